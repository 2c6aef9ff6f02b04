"""Every command and every option, declared once, as data.

An option's name is its key in a plan, its flag with hyphens for underscores, and the keyword under
which the library takes it. A study needs only its entry in ``COMMANDS`` and its own options.
Nothing heavy is imported here, so that ``--help`` is immediate.
"""

from argparse import Namespace
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal


@dataclass(frozen=True)
class Value:
    """The type of an option's value.

    Attributes
    ----------
    shown : str
        Its placeholder in the help.
    read : callable
        Turns typed text into one value, or raises ValueError.
    shape : str
        "one" value, a "list" of them, "pairs" that make a dict, "lists" that make a dict of lists,
        or a "switch".
    wanted : str
        What to type, for the message when ``read`` fails.
    key : str
        The pattern of what comes before the equals sign in a pair.
    named : Value, optional
        The pairs or lists that may be given instead.
    """

    shown: str
    read: Callable[[str], object] = str
    shape: Literal["one", "list", "pairs", "lists", "switch"] = "one"
    wanted: str = ""
    key: str = "[^=]*"
    named: "Value | None" = None

    @property
    def is_dict(self) -> bool:
        return self.shape in ("pairs", "lists")

    @property
    def is_path(self) -> bool:
        return self.shown in ("FILE", "FOLDER")

    def of(self, given: object) -> Any:
        """The option's value from text, numbers, and lists and dicts of them; or a ValueError."""
        if self.named and isinstance(given, dict):
            return self.named.of(given)
        if self.shape == "switch" or self.is_dict:
            if not isinstance(given, dict if self.is_dict else bool):
                raise ValueError(f"give {self.shown or 'true or false'}, not {given!r}")
            if isinstance(given, dict):
                return {name: self._items(x, self.shape == "lists") for name, x in given.items()}
            return given
        return self._items(given, self.shape == "list")

    def _items(self, given: object, is_list: bool) -> Any:
        items = given if isinstance(given, list) else [given]
        try:
            if any(isinstance(x, list | dict) for x in items) or not (is_list or len(items) == 1):
                raise ValueError(given)
            values = [self.read(str(item)) for item in items]
        except ValueError:
            wanted = self.wanted or ("a list of " if is_list else "one ") + self.shown
            raise ValueError(
                f"give {wanted}, not {items[0] if len(items) == 1 else given!r}"
            ) from None
        return values if is_list else values[0]


class Section(Enum):
    """The headings of the help. A study takes the options of OUTCOME and STUDY as keywords."""

    INPUT = "input"
    FURTHER = "further input"
    OUTPUT = "output"
    OUTCOME = "outcome and design"
    STUDY = "variables and methods"
    COHORT = "exclusions, and follow-up from dates"
    READING = "reading the file"


@dataclass(frozen=True)
class Option:
    """An option of some ``commands``. Those of ``Section.INPUT`` are typed without a flag.

    Columns named by an option that ``names_factors`` keep the spelling of their cells.
    """

    name: str
    value: Value
    help: str
    commands: Collection[str]
    default: object = None
    letter: str | None = None
    is_required: bool = False
    names_factors: bool = False


@dataclass(frozen=True)
class Command:
    """A command that runs a ``study`` names its class, and can be run from a plan."""

    usage: str
    description: str
    example: str
    study: str | None = None


def _whole(is_allowed: Callable[[int], bool], wanted: str) -> Value:
    def read(text: str) -> int:
        if not (is_allowed(number := int(text)) and number < 2**32):
            raise ValueError(text)
        return number

    return Value("N", read, wanted=f"a whole number {wanted}")


def _at_least(least: int) -> Value:
    return _whole(lambda number: number >= least, f"of {least} or more")


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def _choice(*choices: str, shown: str = "") -> Value:
    wanted = " or ".join(map(repr, choices))
    return Value(shown or "|".join(choices), lambda x: choices[choices.index(x)], wanted=wanted)


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


#: The command that runs when none is named.
DEFAULT_COMMAND = "factors"
COMMANDS = {
    "factors": Command(
        "skrisk [FILE --outcome COLUMN] [options]",
        "Find, rank and check the risk factors in a cohort. Prints the findings and writes a "
        "report. Without a file, it studies a history of cancer in NHANES 2017-2018.",
        "skrisk cohort.csv --outcome cancer --time years --exposure smoking",
        "RiskFactorStudy",
    ),
    "exposure": Command(
        "skrisk exposure FILE --outcome COLUMN --exposure COLUMN [options]",
        "Estimate what one exposure or treatment does, given named confounders.",
        "skrisk exposure cohort.dta --outcome cancer --exposure smoking --adjust age sex",
        "ExposureStudy",
    ),
    "develop": Command(
        "skrisk develop FILE --outcome COLUMN [options]",
        "Develop a model of a person's risk, validate it, and report it as TRIPOD+AI asks.",
        "skrisk develop cohort.csv --outcome cancer --external other.csv --save-model model.json",
        "PredictionStudy",
    ),
    "scan": Command(
        "skrisk scan FILE --outcomes COLUMN [COLUMN ...] [options]",
        "Test many exposures against many outcomes, at a false discovery rate of 5%.",
        "skrisk scan biobank.parquet --outcomes lung bowel --adjust age sex --export results",
        "ScanStudy",
    ),
    "describe": Command(
        "skrisk describe FILE [--plan PLAN] [options]",
        "Show how each column is read and what is doubtful, and write a first plan.",
        "skrisk describe cohort.csv --outcome cancer --plan plan.toml",
    ),
    "run": Command(
        "skrisk run PLAN [options]",
        "Run the study in a plan: a TOML file whose keys are that study's options. Any flags "
        "after it take precedence.",
        "skrisk run plan.toml --output draft.html",
    ),
    "score": Command(
        "skrisk score MODEL FILE [options]",
        "Write a copy of a table with each row's predicted risk.",
        "skrisk score model.json clinic.csv --output risks.xlsx",
    ),
    "validate": Command(
        "skrisk validate MODEL FILE --outcome COLUMN [options]",
        "Check a saved model's predictions in another cohort.",
        "skrisk validate model.json hospital.csv --outcome cancer --plot calibration.pdf",
    ),
}

STUDIES = tuple(name for name, command in COMMANDS.items() if command.study)
_FACTORS, _EXPOSURE, _DESCRIBE = ("factors",), ("exposure",), ("describe",)
_DEVELOP, _SCORE, _VALIDATE = ("develop",), ("score",), ("validate",)
_SCAN, _OF_ONE_OUTCOME = ("scan",), tuple(name for name in STUDIES if name != "scan")
_WITH_MODEL, _WITH_OUTCOME = _SCORE + _VALIDATE, STUDIES + _VALIDATE
_WITH_RATIOS = set(STUDIES) - set(_DEVELOP)
_PLANNED, _ALL = STUDIES + _DESCRIBE, STUDIES + _DESCRIBE + _WITH_MODEL

_FILE, _FILES = Value("FILE"), Value("FILE", shape="list")
_COLUMN, _COLUMNS = Value("COLUMN"), Value("COLUMN", shape="list")
_BY_OUTCOME = Value("COLUMN", shape="list", named=Value("OUTCOME=COLUMN", shape="pairs"))
_LEVEL, _SWITCH = Value("VALUE"), Value("", shape="switch")
_NUMBER = Value("NUMBER", float, wanted="a number")
_TIME = Value("TIME", _positive, wanted="a number above 0")
_KNOTS = Value("COLUMN=KNOTS", float, "lists", "numbers")
_MEASURES = "odds_ratio", "risk_ratio", "hazard_ratio", "rate_ratio", "mean_difference"
_FORMATS = "a CSV, Parquet, Excel, Stata, SAS or SPSS file"
# The equals sign of a pair is not that of a comparison.
_CRITERIA = Value(
    "WORDS=CONDITION", shape="pairs", key="[^=]*(?<![<>!])(?==[^=].*(?:[<>=≤≥]| is ))"
)

# fmt: off
#: A name is declared twice where it means something else to other commands.
OPTIONS: dict[Section, tuple[Option, ...]] = {
    Section.INPUT: (
        Option("model", Value("MODEL"), "a model saved by --save-model", _WITH_MODEL,
               is_required=True),
        Option("file", _FILE, _FORMATS, set(_ALL) - {DEFAULT_COMMAND}, is_required=True),
        Option("file", _FILE, _FORMATS, [DEFAULT_COMMAND]),
        Option("plan", Value("PLAN"), "a plan, as from skrisk describe or a report", ["run"],
               is_required=True),
    ),
    Section.FURTHER: (
        Option("external", _FILE, "another cohort in which to validate the model", _DEVELOP),
        Option("model_file", _FILE, "a saved model, to be validated as it stands", _DEVELOP),
    ),
    Section.OUTPUT: (
        Option("output", _FILES, "the reports to write, .html or .docx", STUDIES,
               default=["report.html"], letter="o"),
        Option("output", _FILE, "the table to write, .csv or .xlsx", _SCORE,
               default="risks.csv", letter="o"),
        Option("output", _FILE, "write a report as .html or .docx, or the estimates as .csv or "
               ".xlsx", _VALIDATE, letter="o"),
        Option("export", Value("FOLDER"), "write each table and figure to this folder", STUDIES),
        Option("plot", _FILE, "draw the calibration as .pdf, .svg or .png", _VALIDATE),
        Option("save_model", _FILE, "write the study's model as JSON", _FACTORS + _DEVELOP),
        Option("save_model", _FILE, "write the recalibrated model as JSON", _VALIDATE),
        Option("plan", _FILE, "write a first plan, as .toml", _DESCRIBE),
        Option("quiet", _SWITCH, "show no progress", _ALL, letter="q"),
    ),
    Section.OUTCOME: (
        Option("outcome", _COLUMN, "the disease, or the status at the end of follow-up",
               _OF_ONE_OUTCOME + _VALIDATE + _DESCRIBE),
        Option("outcomes", _COLUMNS, "the diseases, or each one's status at the end of follow-up",
               _SCAN),
        Option("event", _LEVEL, "the outcome's value in a case (default: 1, True or yes)",
               STUDIES + _WITH_MODEL),
        Option("time", _COLUMN, "the follow-up time, for an analysis of time to the event",
               _OF_ONE_OUTCOME + _VALIDATE + _DESCRIBE),
        Option("time", _BY_OUTCOME, "the follow-up time: one column, or one per outcome", _SCAN),
        Option("hazard", _choice("cause_specific", "subdistribution"),
               "the hazard under competing events (default: cause_specific)", _SCAN),
        Option("entry", _COLUMN, "the time of delayed entry (left truncation)", _WITH_OUTCOME),
        Option("censored", _LEVEL, "the outcome's value for no event (default: 0, False or no)",
               _WITH_OUTCOME),
        Option("horizon", _TIME, "the time by which risks are given",
               _OF_ONE_OUTCOME + _WITH_MODEL),
        Option("measure", _choice(*_MEASURES, shown="MEASURE"),
               f"{', '.join(_MEASURES)}; the last declares a continuous outcome", _WITH_RATIOS),
        Option("person_time", _COLUMN, "how long each row was observed, for a count",
               _FACTORS + _EXPOSURE + _VALIDATE),
        Option("person_time", _BY_OUTCOME, "likewise how long each row was observed, for counts",
               _SCAN),
        Option("design", _choice("cohort", "trial", "cross-sectional", "case-control"),
               "the study's design (default: cohort)", _EXPOSURE),
        Option("matched", _COLUMN, "the matched sets of a case-control study", _EXPOSURE + _SCAN,
               names_factors=True),
        Option("prevalence", _NUMBER, "the share of cases in a case-control study's population",
               _EXPOSURE),
        Option("strata", _COLUMNS, "columns whose levels each have their own baseline hazard",
               _EXPOSURE + _SCAN, names_factors=True),
        Option("weights", _COLUMN, "sampling weights", _WITH_OUTCOME),
        Option("counts", _COLUMN, "frequency weights: how many people each row stands for",
               STUDIES),
        Option("cluster", _COLUMN, "the person, family, centre or sampling unit that rows share",
               _WITH_OUTCOME, names_factors=True),
        Option("survey_strata", _COLUMN, "the strata of a survey", _WITH_OUTCOME,
               names_factors=True),
    ),
    Section.STUDY: (
        Option("features", _COLUMNS, "the candidates (default: every column without another role)",
               _FACTORS + _DEVELOP),
        Option("model", _choice("additive", "full", "selected"),
               "a penalised additive model, the plain regression on every feature, or the lasso's "
               "selection (default: additive)", _DEVELOP),
        Option("exposure", _COLUMN, "the variable of special interest", _FACTORS + _DESCRIBE),
        Option("exposure", _COLUMN, "the exposure, or the arm of a trial", _EXPOSURE),
        Option("adjust", Value("COLUMN", shape="list", named=Value("MODEL=COLUMNS", shape="lists")),
               "the confounders, or named models as in 'Model 1=age' 'Model 2=age,sex'", _EXPOSURE),
        Option("exposures", _COLUMNS, "the exposures (default: every column without another role)",
               _SCAN),
        Option("adjust", _COLUMNS, "the confounders of every model", _SCAN),
        Option("categories", Value("NAME=COLUMNS", shape="lists"),
               "groups of exposures for the Manhattan plot, as in Diet=fiber,alcohol", _SCAN),
        Option("subgroups", _COLUMNS, "variables that each define subgroups",
               _EXPOSURE + _DEVELOP + _VALIDATE),
        Option("characteristics", _COLUMNS, "further variables for Table 1", _EXPOSURE),
        Option("cuts", Value("NUMBER", float, "list", "numbers"),
               "where to cut a continuous exposure (default: at its quartiles)", _EXPOSURE),
        Option("method", _choice("regression", "ipw", "aipw"),
               "how risks or means are standardised (default: regression)", _EXPOSURE),
        Option("target", _choice("everyone", "exposed", "overlap"),
               "to whom they are standardised (default: everyone)", _EXPOSURE),
        Option("sensitivity_lag", _TIME, "the follow-up that the lagged analysis leaves out",
               _EXPOSURE),
        Option("by", _COLUMN, "the subgroups", _FACTORS + _SCAN),
        Option("missing", _choice("impute", "drop"),
               "impute missing values, or analyse the complete cases (default: impute)",
               _OF_ONE_OUTCOME),
        Option("missing_codes", Value("COLUMN=CODES", _number_or_text, "lists"),
               "values that mean missing, as in age=998,999; age= says that all are real", _ALL),
        Option("blanks", Value("COLUMN=MEANING", shape="pairs"),
               "what a pattern of blanks means: bmi=unmeasured 'per_day=not applicable'", _PLANNED),
        Option("detection_limits", _COLUMNS,
               "columns in which <3.66 is half that limit, and >1210 that limit", _PLANNED),
        Option("censoring", _choice("conditional", "marginal"),
               "whether the weights for censoring depend on the predicted risk (default: "
               "conditional)", _FACTORS + _DEVELOP + _VALIDATE),
        Option("splines", Value("COLUMN", shape="list", named=_KNOTS),
               "the continuous variables to fit as splines, or none, or their knots as in age=4 "
               "(default: auto)", STUDIES),
        Option("categorical_features", _COLUMNS, "numeric columns to treat as factors", _PLANNED,
               names_factors=True),
        Option("reference", Value("COLUMN=LEVEL", shape="pairs"), "reference levels", _PLANNED),
        Option("variance", _choice("auto", "corrected", "plain"),
               "the kind of robust standard errors (default: auto)", STUDIES),
        Option("per", Value("COLUMN=NUMBER", float, "pairs", "a number"),
               "the units of ratios, as in age=10", _WITH_RATIOS),
        Option("labels", Value("COLUMN=LABEL", shape="pairs", key="[^=]*(?:=[^=, ]+(?==))?"),
               "words for the report, as in 'age=Age (years)' or, for a value, sex=1=male",
               STUDIES + _VALIDATE),
        Option("drop_flagged", _SWITCH, "set aside the rows that the robust fit flags", _FACTORS),
        Option("n_resamples", _at_least(2), "refits for stability and validation (default: 100)",
               _FACTORS + _DEVELOP),
        Option("n_jobs", _whole(bool, "other than 0"), "parallel jobs; -1 uses every core",
               STUDIES),
        Option("random_state", _at_least(0), "the seed", _OF_ONE_OUTCOME, default=0),
    ),
    Section.COHORT: (
        Option("exclude", Value("CONDITION", shape="list", named=_CRITERIA),
               "whom to leave out, as in 'age < 40' or 'Under 40=age < 40'", STUDIES),
        Option("start", _COLUMN, "the date of entry", STUDIES),
        Option("end", _COLUMN, "the date of last contact", STUDIES),
        Option("events", Value("OUTCOME=COLUMN", shape="pairs"),
               "the date of each outcome, as in cancer=diagnosed", STUDIES),
        Option("competing", _COLUMN, "the date of death, or of another competing event", STUDIES),
        Option("close", Value("DATE"), "the last day of follow-up, as in 2020-12-31", STUDIES),
        Option("lag", _NUMBER, "start follow-up this many years after entry", STUDIES),
        Option("date_order", _choice("day-first", "month-first"), "how to read 01/02/2020",
               STUDIES),
    ),
    Section.READING: (
        Option("ignore", _COLUMNS, "columns to leave out, such as IDs and dates", _ALL),
        Option("sep", Value("CHARACTER"),
               r"the separator; \t is a tab (default: found from the file)", _ALL),
        Option("decimal", _choice(".", ",", shown="MARK"), "the decimal mark (default: .)", _ALL),
        Option("thousands", Value("MARK"), "the mark between thousands", _ALL),
        Option("encoding", Value("NAME"), "such as cp1252 or utf-16 (default: utf-8)", _ALL),
        Option("skip_rows", _at_least(0), "the rows above the column names", _ALL),
        Option("na", Value("TEXT", shape="list"),
               "what marks a missing value, beside a blank (default: NA)", _ALL),
        Option("sheet", Value("NAME"), "the sheet of a workbook (default: the first visible one)",
               _ALL),
    ),
}
# fmt: on


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def options_of(command: str, *sections: Section) -> dict[str, Option]:
    """By name, the options that a command takes in these sections, or in any."""
    declared = (option for section in sections or Section for option in OPTIONS[section])
    return {option.name: option for option in declared if command in option.commands}


def settled(command: str, values: dict[str, Any]) -> Namespace:
    """What an action is given: ``command`` and each of its options, with defaults filled in."""
    defaults = {name: option.default for name, option in options_of(command).items()}
    return Namespace(command=command, **defaults | values)


def given(options: Namespace, *sections: Section) -> dict[str, Any]:
    """By name, those options in these sections that have a value."""
    values = {name: getattr(options, name) for name in options_of(options.command, *sections)}
    return {name: value for name, value in values.items() if value is not None}
