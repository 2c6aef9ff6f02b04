"""Write a formula as one SELECT that DuckDB, SQLite and PostgreSQL all run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement, zip_longest
from textwrap import indent

import numpy as np

from skrisk._data import Factor, label_of
from skrisk._data.text import is_number
from skrisk._model_file.export.formula import (
    LARGEST_LOG,
    Expression,
    Formula,
    Regression,
    case,
    names_in,
    number_of,
)
from skrisk._model_file.writing import Input
from skrisk._text import listing, sql_text
from skrisk.exceptions import InputError

# PostgreSQL's limit on the values in a row.
_MOST_VALUES = 1664
_FUNCTIONS = {"exp": "EXP", "ln": "LN", "^": "POWER"}
_NO_NUMBER = "NA", "NaN", "nan"
_LINE = 90


def query(formula: Formula, table: str, result: str) -> str:
    """``table``, which may follow its schema and a point, with one more column named ``result``."""
    names = [*table.split("."), *(x.column for x in formula.inputs)]
    texts = [text for x in formula.inputs for text in (*(x.levels or ()), *x.missing_codes)]
    if unfit := [text for text in (*names, *texts) if "\0" in text] + [x for x in names if not x]:
        raise InputError(f"SQL cannot hold the name or level {listing(unfit)}. Rename it.")
    spellings = Counter(x.column.lower() for x in formula.inputs)
    if twins := [x.column for x in formula.inputs if spellings[x.column.lower()] > 1]:
        raise InputError(f"DuckDB and SQLite take {listing(twins)} for one column. Rename one.")
    stages = dict[str, int]()
    for name, expression in formula.steps.items():
        stages[name] = 1 + max((stages.get(x, 0) for x in names_in(expression)), default=0)
    parts = [*_hazards(formula), *_first_stage(formula), *_later_stages(formula, stages)]
    inner = "WITH " + "RECURSIVE " * bool(formula.regressions) + ",\n".join(parts)
    inner += f"\nSELECT {_sql(formula.result)} FROM stage{max(stages.values(), default=0)}"
    source = ".".join(sql_text(name, '"') for name in table.split("."))
    # DuckDB reorders rows for a subquery, unless it is told to keep them as they came.
    return (
        f"SELECT person.*, (\n{indent(inner, '  ')}\n) AS {result}\n"
        f"FROM {source} AS person\nORDER BY ROW_NUMBER() OVER ()\n"
    )


def _select(values: Sequence[str], rest: str) -> str:
    if len(values) > _MOST_VALUES:
        raise InputError(
            f"This model needs over {_MOST_VALUES:,} values in a row, which is more than a "
            "database takes. Select fewer columns, or export it as a calculator."
        )
    return "SELECT\n" + indent(",\n".join(values) or "1", "  ") + f"\n{rest}".rstrip()


def _stage(name: str, values: Sequence[str], rest: str) -> str:
    # Merged into one expression, each use of a step would repeat all of its work.
    return f"{name} AS MATERIALIZED (\n{indent(_select(values, rest), '  ')}\n)"


def _first_stage(formula: Formula) -> Iterator[str]:
    inputs = [f"{_input(x)} AS {x.name}" for x in formula.inputs]
    # SQLite would read a word as 0. A row that is left out here gets no result.
    words = ",\n".join(_holds_words(x) for x in formula.inputs if x.levels is None)
    rest = f"WHERE 1 NOT IN (\n{indent(words, '  ')}\n)" * bool(words)
    yield _stage("inputs" if formula.regressions else "stage0", inputs, rest)
    if not formula.regressions:
        return
    yield from _regressions(formula.regressions)
    names = [name for regression in formula.regressions for name in regression.scores]
    scores = [f"MAX(CASE WHEN id = {at} THEN score END) AS {x}" for at, x in enumerate(names)]
    yield _stage("scores", scores, "FROM elimination WHERE turns = 0")
    yield _stage("stage0", [*(x.name for x in formula.inputs), *names], "FROM inputs, scores")


def _later_stages(formula: Formula, stages: Mapping[str, int]) -> Iterator[str]:
    """Each holds its own steps, and passes on the earlier values that later ones use."""
    last = max(stages.values(), default=0)
    for stage in range(1, last + 1):
        later = [formula.result, *(x for name, x in formula.steps.items() if stages[name] > stage)]
        held = dict.fromkeys(x for own in later for x in names_in(own) if stages.get(x, 0) < stage)
        own = [f"{_sql(x)} AS {name}" for name, x in formula.steps.items() if stages[name] == stage]
        yield _stage(f"stage{stage}", [*held, *own], f"FROM stage{stage - 1}")


def _regressions(regressions: Sequence[Regression]) -> Iterator[str]:
    """One recursion for all scores that a row needs, as PostgreSQL is slow to compile long queries.

    ``z`` are the predictors less their means so far, ``c`` their covariances, and ``s`` those with
    the score. Each turn conditions on the first predictor, and moves the others up by one.
    """
    size = max(len(x.predictors) for x in regressions)
    pairs = list(combinations_with_replacement(range(size), 2))
    numbers = ["score", *(f"s{i}" for i in range(size)), *(f"c{i}_{j}" for i, j in pairs)]
    rows: list[list[float]] = []
    for at, own in enumerate(regressions):
        padding = size - len(own.predictors)
        upper = np.pad(own.correlation, (0, padding))[np.triu_indices(size)].tolist()
        for score in own.scores.values():
            rows.append([len(rows), at, size - padding, *score, *[0.0] * padding, *upper])
    yield _values("regressions", ["id", "target", "turns", *numbers], rows)

    def by_target(values: Iterable[Expression]) -> str:
        return _sql(case([(["=", "target", at], x) for at, x in enumerate(values) if x], None))

    def turned(name: str, source: str, product: str) -> str:
        change = f"CASE WHEN z0 IS NULL THEN 0 ELSE {product} / c0_0 END"
        return f"{source} - {change}" if source in (*numbers, *residuals) else name

    residuals = [f"z{i}" for i in range(size)]
    start = [by_target(x) for x in zip_longest(*(own.predictors for own in regressions))]
    start = [f"CAST({x} AS DOUBLE PRECISION)" for x in (*start, *numbers)]
    is_needed = by_target(["missing", own.target] for own in regressions)
    turn = [
        *(turned(f"z{i}", f"z{i + 1}", f"c0_{i + 1} * z0") for i in range(size)),
        turned("score", "score", "-s0 * z0"),
        *(turned(f"s{i}", f"s{i + 1}", f"c0_{i + 1} * s0") for i in range(size)),
        *(turned(f"c{i}_{j}", f"c{i + 1}_{j + 1}", f"c0_{i + 1} * c0_{j + 1}") for i, j in pairs),
    ]
    body = _select(["id, turns", *start], f"FROM inputs, regressions WHERE {is_needed}")
    body += "\nUNION ALL\n" + _select(["id, turns - 1", *turn], "FROM elimination WHERE turns > 0")
    columns = ", ".join(["id", "turns", *residuals, *numbers])
    yield f"elimination({columns}) AS (\n{indent(body, '  ')}\n)"


def _values(name: str, columns: Sequence[str], rows: Iterable[Sequence[float]]) -> str:
    cells = (", ".join(str(x) if isinstance(x, int) else _sql(x) for x in row) for row in rows)
    body = ",\n".join(f"  ({row})" for row in cells)
    return f"{name}({', '.join(columns)}) AS (VALUES\n{body}\n)"


def _input(own: Input) -> str:
    """Whatever the column's type: a number, or the place of a level, or NULL."""
    column, levels = "person." + sql_text(own.column, '"'), own.levels or ()
    text = f"CAST({column} AS TEXT)"
    for run in ("\N{NO-BREAK SPACE}", "    ", "  ", "  ") if " " in "".join(levels) else ():
        text = f"REPLACE({text}, '{run}', ' ')"
    text = f"COALESCE(TRIM({text}), '')"
    blanks = ["", *(("NaN", "nan") if levels else _NO_NUMBER), *_spellings(own.missing_codes)]
    places = dict.fromkeys(blanks, "NULL") | {x: str(at) for x, at in _spellings(levels).items()}
    other = str(len(levels)) if levels else f"CAST({column} AS DOUBLE PRECISION)"
    places |= {} if levels else {"true": "1", "false": "0"}
    if own.has_detection_limits:
        limit = f"CAST(LTRIM({text}, '<≤>≥= ') AS DOUBLE PRECISION)"
        other = f"{limit} / CASE WHEN SUBSTR({text}, 1, 1) IN ('<', '≤') THEN 2 ELSE 1 END"
    for code in filter(is_number, () if levels else own.missing_codes):
        other = f"NULLIF({other}, {_sql(float(code))})"
    branches = [f"WHEN {sql_text(spelling)} THEN {at}" for spelling, at in places.items()]
    return _joined(f"CASE {text} ", [*branches, f"ELSE {other}"], " END")


def _holds_words(own: Input) -> str:
    text = "TRIM(CAST(person." + sql_text(own.column, '"') + " AS TEXT))"
    allowed = ", ".join(map(sql_text, ["true", "false", *_NO_NUMBER, *own.missing_codes]))
    marks = "0123456789.+-eE" + "<≤>≥= " * own.has_detection_limits
    is_word = f"LTRIM({text}, '{marks}') <> '' AND {text} NOT IN ({allowed})"
    return f"CASE WHEN {is_word} THEN 1 ELSE 0 END"


def _spellings(levels: Sequence[str]) -> dict[str, int]:
    """The place of the level for which skrisk takes each text that a database may give for it."""
    found = {level: at for at, level in enumerate(levels)}
    for level in levels:
        if (number := number_of(level.title())) is None:
            continue
        word = str(bool(number)) if number in (0, 1) else ""
        texts = {label_of(number), repr(number), word, word.lower(), word.upper()}
        for text in texts - {"", *found}:
            if Factor("", np.zeros(1, int), (text,)).spelt_as(levels).levels == (level,):
                found[text] = found[level]
    return dict(sorted(found.items(), key=lambda item: item[::-1]))


def _sql(expression: Expression) -> str:
    if expression is None or isinstance(expression, str):
        return expression or "NULL"
    if not isinstance(expression, list):
        # Without an exponent, DuckDB reads a decimal, whose products it rounds.
        text = repr(float(expression))
        text = text if "e" in text else text.removesuffix(".0") + "e0"
        return f"({text})" if text.startswith("-") else text
    operation, parts = expression[0], list(map(_sql, expression[1:]))
    if operation in _FUNCTIONS:
        return f"{_FUNCTIONS[operation]}({', '.join(parts)})"
    if operation == "missing":
        return f"{parts[0]} IS NULL"
    if operation == "incidence":
        return _incidence(*parts)
    if operation == "case":
        branches = [f"WHEN {a} THEN {b}" for a, b in zip(parts[::2], parts[1::2], strict=False)]
        return _joined("CASE ", [*branches, f"ELSE {parts[-1]}"], " END")
    return _joined("(", [parts[0], *(f"{operation.upper()} {part}" for part in parts[1:])], ")")


def _joined(start: str, parts: Sequence[str], end: str) -> str:
    if len(line := " ".join(parts)) <= _LINE:
        return start + line + end
    return start.strip() + "\n" + indent("\n".join(parts), "  ") + "\n" + end.strip()


def _hazards(formula: Formula) -> Iterator[str]:
    if formula.hazards:
        causes = [f"cause{at}" for at in range(len(formula.hazards[0][0]))]
        rows = (
            [at, turn, *x] for at, own in enumerate(formula.hazards) for turn, x in enumerate(own)
        )
        yield _values("increments", ["stratum", "turn", *causes], rows)


def _incidence(stratum: str, *relative: str) -> str:
    """The product limit, as the exponential of a running sum of logarithms."""
    every = " + ".join(f"{name} * cause{at}" for at, name in enumerate(relative))
    least = _sql(-LARGEST_LOG)
    return f"""(
  SELECT SUM(own / CASE WHEN total > 1 THEN total ELSE 1 END
    * EXP(CASE WHEN log_free < {least} THEN {least} ELSE log_free END))
  FROM (
    SELECT own, total, COALESCE(SUM(CASE WHEN total < 1 THEN LN(1 - total) ELSE {least} END)
      OVER (ORDER BY turn ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS log_free
    FROM (
      SELECT turn, {relative[0]} * cause0 AS own, {every} AS total
      FROM increments WHERE increments.stratum = {stratum}
    ) AS hazards
  ) AS survival
)"""
