"""Write and read the file: its text, its limits, its format number and its checksum."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from skrisk._model_file.loaded import LoadedModel
from skrisk._model_file.reading import DamageError, Field, format_needed, read_model
from skrisk._model_file.writing import model_data
from skrisk._pipelines import FlatModel, flatten, without_intervals
from skrisk._text import listing, replacing
from skrisk._version import __version__
from skrisk.exceptions import InputError

#: The newest format.
FORMAT = 2
#: Room for the covariance of about 1,400 coefficients.
MAX_BYTES = 50_000_000
# A list or an object takes thirty times the memory of its brackets.
_MAX_CONTAINERS = 1_000_000


def save_model(model: Any, path: str | os.PathLike[str], *, intervals: bool = True) -> Path:
    """Write a fitted model to a JSON file that every later release will load.

    The file holds the columns that the model uses, with their levels, knots, rough ranges and
    imputation, the coefficients and any baseline hazard. It holds no participant's row or label,
    so strata that may be single participants are refused. An older file at ``path`` is
    replaced only once the new one is complete.

    Parameters
    ----------
    model : fitted estimator or pipeline
        One of skrisk's regression models. It may be inside a ``ResampledClassifier`` or a
        search, follow feature selectors and a ``FrameImputer``, as a study's ``pipeline_`` does,
        or be recalibrated. Any other step is refused by name.
    path : str or path
        The file to write, of at most 50 MB.
    intervals : bool, default=True
        Keep the coefficients' covariance, which intervals need. A penalised model has none.

    Returns
    -------
    pathlib.Path
        The file written.

    See Also
    --------
    load_model
    """
    if isinstance(model, str | os.PathLike):
        raise InputError("save_model takes the model first, then the path.")
    flat = flatten(model, "save_model")
    flat = flat if intervals else without_intervals(flat)
    if (covariance := flat.predictor.covariance) is not None and 5 * covariance.size > MAX_BYTES:
        raise _too_large_error()
    data = shareable_data(flat, "save_model")
    data["checksum"] = checksum(data)
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in data.items()]
    text = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if _is_too_large(text):
        raise _too_large_error()
    with replacing(path) as draft:
        draft.write_bytes(text)
    return Path(path)


def shareable_data(flat: FlatModel, user: str) -> dict[str, Any]:
    """The values of a model's file, checked on behalf of the function ``user``."""
    if (predictor := flat.predictor).baseline and predictor.baseline.is_personal:
        names = listing(predictor.design.names[at] for at in predictor.strata_positions)
        raise InputError(
            f"The strata of {names} are so small that they may be single participants, and a model "
            "file lists each stratum's label with its event times. Pool them into wider strata or, "
            "for repeated rows of the same people, pass that column as cluster= in place of strata."
        )
    data = model_data(flat)
    data = {"format": format_needed(data), "software": f"skrisk {__version__}"} | data
    try:
        read_model(Field(data))
    except DamageError as error:
        raise InputError(f"{user} cannot hold this model: {error}.") from None
    return data


def load_model(path: str | os.PathLike[str]) -> LoadedModel:
    """Read a file that ``save_model`` wrote, in this or any earlier release.

    Loading runs no code and imports nothing that the file names. A file that is damaged, of a
    newer format or over 50 MB is refused.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    LoadedModel
        It predicts from any table that has its columns, in any order.

    Examples
    --------
    >>> import tempfile
    >>> from skrisk import Logistic, load_model, save_model
    >>> from skrisk.datasets import make_cohort
    >>> X, y = make_cohort(return_X_y=True, random_state=0)
    >>> fitted = Logistic().fit(X[["age", "sex"]], y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model = load_model(save_model(fitted, f"{folder}/model.json"))
    >>> model.feature_names_in_.tolist(), model.predict_proba(X.head(3)).shape
    (['age', 'sex'], (3, 2))
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_model takes the path of a file, not a {type(path).__name__}.")
    name = repr(os.fspath(path))
    text = _read_bytes(Path(path), name)
    try:
        data = _parse(text)
        number = Field(data)["format"].whole(1, 2**63)
        if number > FORMAT:
            raise InputError(
                f"{name} has format {number}, which is newer than skrisk {__version__} reads "
                f"(format {FORMAT}). Upgrade skrisk."
            )
        if data.get("checksum") != checksum(data):
            raise DamageError("its checksum does not match, so it was changed after it was saved")
        return LoadedModel(read_model(Field(data)))
    except (DamageError, RecursionError) as error:
        raise InputError(
            f"{name} is damaged, or is no skrisk model file: {error}. Get a fresh copy, or write "
            "it again with save_model."
        ) from None


def checksum(data: dict[str, Any]) -> str:
    """Of the values alone: spacing, the order of keys and the spelling of numbers may change."""
    text = json.dumps({key: value for key, value in data.items() if key != "checksum"})
    values = json.loads(text, parse_int=float, parse_float=lambda number: float(number) + 0.0)
    canonical = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _read_bytes(path: Path, name: str) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{name} is not a file. Give the path that save_model wrote to.")
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    if _is_too_large(text):
        raise InputError(
            f"{name} is too large for a model file; the limit is {MAX_BYTES // 10**6} MB and "
            f"{_MAX_CONTAINERS:,} lists or objects. Check that it is what save_model wrote."
        )
    return text


def _is_too_large(text: bytes) -> bool:
    return len(text) > MAX_BYTES or text.count(b"[") + text.count(b"{") > _MAX_CONTAINERS


def _parse(text: bytes) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_distinct_keys)
    except (ValueError, RecursionError):
        raise DamageError("it is not complete, plain JSON") from None


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers in other languages might take the other of two values."""
    if len(found := dict(pairs)) < len(pairs):
        raise DamageError("an object has a key twice")
    return found


def _too_large_error() -> InputError:
    return InputError(
        f"The model's file would be too large; the limit is {MAX_BYTES // 10**6} MB. Pass "
        "intervals=False to leave out the covariance, or use fewer columns."
    )
