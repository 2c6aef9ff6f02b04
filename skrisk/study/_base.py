"""What every study shares: its options, the run of its steps, and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from html import escape
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from skrisk._data.sklearn_private import Interval, StrOptions
from skrisk._options import FollowUpOptions, MeasureOptions, MissingOptions, Option, VarianceOptions
from skrisk._terms import Splines
from skrisk._typing import ColumnKey, Seed, TableLike
from skrisk.epi import BuiltCohort
from skrisk.study._plan import changed_settings, plan_of
from skrisk.study._reading import read_participants
from skrisk.study._report import Outline, Report
from skrisk.study._results import StudyResults, shareable
from skrisk.study._steps import Step, run

COLUMN = [str, Integral, None]
COLUMNS = ["array-like", str, None]
#: The attributes of every study, for its docstring.
ATTRIBUTES = """
    Attributes
    ----------
    features_ : list of str
        The variables that were analysed.
    flow_, missing_, baseline_, left_out_, chains_ : DataFrame
        Rows at each stage, missing values, Table 1, complete against incomplete rows, and the
        chains of the ``n_imputations_`` imputations.
    horizon_ : float or None
    notes_, skipped_ : dict
        By analysis: its warnings, and the reason why it did not run.
    plan_ : dict
        The plan that repeats the study with ``skrisk run``. The report prints it.
    seed_ : int
        The ``random_state`` that reproduces these results.
    """


class BasicOptions(FollowUpOptions, MissingOptions, VarianceOptions, total=False):
    """What every study takes, also one without a table of ratios."""

    time: Annotated[
        ColumnKey | None,
        Option("str or int", "The time to the event or to censoring, for a survival analysis."),
    ]
    horizon: Annotated[
        float | None,
        Option(
            "float",
            "The time by which risks are given and checked. The default is a round time below the "
            "median follow-up; with ``entry`` there is none.",
        ),
    ]
    splines: Annotated[
        Splines,
        Option(
            '"auto", list, dict or None',
            'The continuous variables that may be splines. "auto" lets the data decide.',
            "auto",
        ),
    ]
    labels: Annotated[
        Mapping[Any, Any] | None,
        Option(
            "dict",
            'Words for the report: by column its name, as in ``{"age": "Age (years)"}``, and by '
            '"column=value" those for a value, as in ``{"sex=1": "male"}``.',
        ),
    ]
    n_jobs: Annotated[int | None, Option("int", "Parallel jobs. No result depends on them.")]
    random_state: Annotated[
        Seed,
        Option("int or RandomState", "By default a seed is drawn, and stated in the report."),
    ]
    verbose: Annotated[bool, Option("bool", "Show progress.", False)]


class ValidatedOptions(BasicOptions, total=False):
    """For a study that validates predictions."""

    censoring: Annotated[
        str,
        Option(
            '{"conditional", "marginal"}',
            "At the horizon, whether the weights for censoring depend on the predicted risk, or "
            "come from one Kaplan-Meier curve, as in most papers.",
            "conditional",
        ),
    ]


class StudyOptions(BasicOptions, total=False):
    per: Annotated[
        Mapping[Any, float] | None,
        Option("dict", 'The unit of a continuous variable\'s ratio, such as ``{"age": 10}``.'),
    ]


class AnyMeasureOptions(StudyOptions, MeasureOptions, total=False):
    """For a study that takes every kind of outcome."""


class Study(BaseEstimator):
    """A list of steps, the class that gathers their results, and the outline of a report.

    The first step can ask for ``people`` and for ``settings``, which are the study's options.
    """

    _steps: ClassVar[Sequence[Step]]
    _results: ClassVar[type[StudyResults]]
    _outline: ClassVar[Outline]
    #: The attributes with something of each row. They are None in a pickled study.
    _holds_rows: ClassVar[Sequence[str]] = ()
    #: A study that takes no resamples is the same in every run, unless the user seeds it.
    _default_seed: ClassVar[int | None] = None
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **dict.fromkeys(["time", "entry", "weights", "counts", "cluster", "survey_strata"], COLUMN),
        "missing": [StrOptions({"impute", "drop"})],
        "categorical_features": COLUMNS,
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def fit(self, data: TableLike | BuiltCohort) -> Self:
        """Run the study.

        Parameters
        ----------
        data : pandas or polars frame, or the result of ``epi.build_cohort``
            A row per participant, with the outcome among its columns. It is not changed. A built
            cohort supplies ``time``, and its exclusions open the flow diagram.

        Returns
        -------
        self
        """
        return self._run(data)

    def _read(self, data: TableLike, options: Mapping[str, Any]) -> dict[str, Any]:
        """What the steps can ask for by name, ``roles`` included. Bad input is refused here."""
        people = read_participants(data, options)
        return {"people": people, "roles": people.roles}

    def _run(self, data: TableLike, **inputs: Any) -> Self:
        """The steps can ask for any further ``inputs`` too."""
        self._validate_params()
        settings = self.get_params(deep=False)
        if (seed := settings.get("random_state")) is None:
            seed = self._default_seed
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        settings["random_state"] = int(seed)
        built = data if isinstance(data, BuiltCohort) else None
        if built:
            data = built.for_options(settings)
            if role := _role_of_follow_up(settings):
                settings[role] = built.times.get(settings.get("outcome", ""))
        inputs |= {"settings": settings} | self._read(data, settings)
        found = run(self._steps, inputs, settings["n_jobs"], verbose=bool(settings["verbose"]))
        results = self._results(**{x.name: found[x.name] for x in fields(self._results)})
        self.__dict__.update(results.attributes())
        outline = self._outline_for(results)
        self.plan_ = plan_of(outline.command, changed_settings(type(self), settings), built)
        self._report = Report(outline, results, self.plan_)
        return self

    def _outline_for(self, results: Any) -> Outline:
        return self._outline

    def report(self, path: str | PathLike[str]) -> Path:
        """Write the report as one self-contained HTML file, or as a Word file.

        Parameters
        ----------
        path : str or path
            Ending in ``.html`` or ``.docx``, in a folder that exists. An existing file is replaced
            once the new one is complete.

        Returns
        -------
        Path
            The file's absolute path.
        """
        check_is_fitted(self)
        return self._report.write(path)

    def export(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the report's tables to a workbook and as CSV, and its figures as PDF, SVG, PNG.

        Parameters
        ----------
        folder : str or path
            It is made if need be. Files of the same name are replaced, and none is deleted.

        Returns
        -------
        list of Path
            The files that were written.
        """
        check_is_fitted(self)
        return self._report.export(folder)

    def to_html(self) -> str:
        """Return the report's HTML."""
        check_is_fitted(self)
        return self._report.html()

    def to_text(self) -> str:
        """Return the findings and the main tables as plain text."""
        check_is_fitted(self)
        return self._report.text

    def _repr_html_(self) -> str:
        if not self.__sklearn_is_fitted__():
            return str(estimator_html_repr(self))
        # A frame keeps the report's styles to itself, but cannot link to its own sections.
        return (
            '<iframe title="Report of the study" style="width:100%;height:80vh;border:0" '
            f'srcdoc="{escape(self._report.html(has_contents=False))}"></iframe>'
        )

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "seed_")

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: None if name in self._holds_rows else shareable(value)
            for name, value in super().__getstate__().items()
        }


def _role_of_follow_up(settings: Mapping[str, Any]) -> str | None:
    """The option, if any, that is left for the time of a built cohort's outcome to fill."""
    roles = {None: "time", "hazard_ratio": "time", "rate_ratio": "person_time"}
    is_open = settings["time"] is None and settings.get("person_time") is None
    return roles.get(settings.get("measure")) if is_open else None
