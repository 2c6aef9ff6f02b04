"""Write a model as an SQL query or as a calculator."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from skrisk._inference import require_followed
from skrisk._model_file.export.formula import Formula
from skrisk._model_file.export.sql import query
from skrisk._model_file.export.translation import formula_of
from skrisk._model_file.files import shareable_data
from skrisk._outcomes import event_position, read_moment
from skrisk._pipelines import FlatModel, flatten, without_intervals
from skrisk._text import listing, replacing, writable_file
from skrisk.exceptions import InputError


def export_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    table: str = "cohort",
    horizon: float | None = None,
    event: object = None,
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> Path:
    """Write a fitted model as one SQL query, or as a calculator page that works offline.

    Both impute missing values as the model does, and hold no participant's row.

    Parameters
    ----------
    model : fitted estimator or pipeline
        Any that :func:`save_model` takes, or that :func:`load_model` or :func:`published_model`
        returned.
    path : str or path
        Ending in ``.sql``, for a SELECT that adds the column ``risk`` to a table in DuckDB, SQLite
        or PostgreSQL; or in ``.html``, for the calculator. Where the model would refuse a row,
        its ``risk`` is NULL. The calculator also refuses a value outside the training range.
    table : str, default="cohort"
        The table that the query reads, such as ``"cohort"`` or ``"clinic.visits"``.
    horizon : float, optional
        For a model of time to an event, the time by which the risk is.
    event : label, optional
        The class whose risk is given. It defaults to 1, True or "yes".
    title : str, optional
        The calculator's heading.
    labels : dict, optional
        By column, its name in the calculator, such as ``{"age": "Age (years)"}``.

    Returns
    -------
    pathlib.Path
        The file written.

    Examples
    --------
    >>> import sqlite3, tempfile
    >>> from skrisk import export_model, published_model
    >>> score = published_model({"age": 0.05}, intercept=-5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     query = export_model(score, f"{folder}/risk.sql").read_text()
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE cohort AS SELECT 100 AS age")
    >>> database.execute(query).fetchall()
    [(100, 0.5)]
    >>> database.close()
    """
    if isinstance(model, str | os.PathLike):
        raise InputError("export_model takes the model first, then the path.")
    if (ending := writable_file(path).suffix.lower()) not in (".sql", ".html"):
        raise InputError(
            f"export_model writes .sql or .html, not {Path(path).name!r}. For JSON, use save_model."
        )
    if not (isinstance(table, str) and (ending == ".sql" or table == "cohort")):
        raise InputError("table is the name of the table that an .sql query reads.")
    if ending == ".sql" and (title or labels):
        raise InputError("title and labels are for an .html calculator. Leave them out.")
    flat = without_intervals(flatten(model, "export_model"))
    data = shareable_data(flat, "export_model")
    if flat.regression and ending != ".sql":
        raise InputError("The calculator shows risks, which this model does not give. Write .sql.")
    if flat.predictor.baseline is None and horizon is not None:
        raise InputError("This model has no follow-up, so horizon does not apply. Leave it out.")
    if flat.classes is None and event is not None:
        raise InputError("This model's event is fixed, so event does not apply. Leave it out.")
    horizon = _horizon(flat, horizon) if flat.predictor.baseline else None
    formula = formula_of(
        data,
        1 if flat.classes is None else event_position(flat.classes, event),
        [] if horizon is None else _steps_by(flat, horizon),
    )
    if ending == ".sql":
        text = query(formula, table, "prediction" if flat.regression else "risk")
    else:
        outcome = "Risk" if horizon is None else f"Risk by time {horizon:g}"
        text = _page(formula, title or "Risk calculator", outcome, labels or {})
    with replacing(path) as draft:
        draft.write_bytes(text.encode())
    return Path(path)


def _horizon(flat: FlatModel, horizon: float | None) -> float:
    own = flat.recalibration and flat.recalibration.horizon
    if horizon is None and own is None:
        raise InputError("This model is of time to an event. Say by when the risk is in horizon=.")
    wanted = read_moment(own if horizon is None else horizon, "horizon")
    if own not in (None, wanted):
        raise InputError(f"This model was recalibrated for risks by {own:g}, not by {wanted:g}.")
    return wanted


def _steps_by(flat: FlatModel, horizon: float) -> list[int]:
    assert flat.predictor.baseline is not None
    strata = flat.predictor.baseline.strata.values()
    if not strata:
        raise InputError("The model's strata are too small to give absolute risks. Pool them.")
    for hazards in strata:
        require_followed(hazards, np.array([horizon]))
    return [int(hazards.steps_by(horizon)) for hazards in strata]


def _page(formula: Formula, title: str, outcome: str, labels: Mapping[str, str]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    columns = [x.column for x in formula.inputs]
    if not isinstance(labels, Mapping) or labels.keys() - set(columns):
        raise InputError(f"labels must be a dict by the model's columns, {listing(columns, 10)}.")
    environment = Environment(
        loader=PackageLoader("skrisk._model_file.export", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    inputs = [asdict(x) | {"label": labels.get(x.column, x.column)} for x in formula.inputs]
    steps = [*formula.steps.items(), ("result", formula.result)]
    model = asdict(formula) | {"inputs": inputs, "steps": steps}
    return environment.get_template("calculator.html").render(
        title=title, outcome=outcome, model=model
    )
