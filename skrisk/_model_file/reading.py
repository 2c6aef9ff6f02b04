"""Check the plain values of a file, and make a model of them."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skrisk._data.columns import indicator_name
from skrisk._inference import Baseline, Hazards, Predictor
from skrisk._pipelines import FlatModel, Recalibration
from skrisk._terms import ModelTerms
from skrisk._typing import Floats
from skrisk.preprocessing import FrameImputer

# Far past any real coefficient or variance, and small enough that products cannot overflow.
_LARGEST = 1e300
_KEYS = (
    *("format", "software", "family", "columns", "imputation", "terms", "coefficient_names"),
    *("coefficients", "intercept", "classes", "threshold", "baseline", "recalibration"),
    *("correction", "means", "scales", "df", "covariance", "checksum"),
)
# These are left out where they are not needed.
_KEYS_OF_FORMAT_2 = ("ranges",)
_DECLARED_KEYS = ("missing_share", "missing_codes", "detection_limits")
#: By kind of main term, its own keys.
_KINDS_OF_FORMAT_1 = {
    "number": [],
    "omitted": [],
    "factor": ["levels", "shares"],
    "spline": ["knots"],
}
_KINDS = _KINDS_OF_FORMAT_1 | {
    "curve": ["knots", *_DECLARED_KEYS],
    "levels": ["levels", "shares", *_DECLARED_KEYS],
    "listed": ["levels"],
    "powers": ["powers", "scale"],
}
#: By family, the keys that are null in every other. Those without any came with format 2.
_FAMILIES = {
    "logistic": ("classes", "threshold", "correction"),
    "cox": ("baseline", "recalibration"),
    "linear": (),
    "poisson": (),
}
_MOST_KNOTS = 100
_FILL_KEYS = ("column", "levels", "typical", "limits", "skipped", "regression", "missing_codes")
_FILL_KEYS_OF_FORMAT_2 = ("range", "missing_share", "detection_limits", "indicator")
# A row's missing values cost the cube of this.
_MOST_PREDICTORS = 500

#: By column, a factor's levels, or None for a continuous variable.
_Levels: TypeAlias = dict[str, set[str] | None]


class DamageError(Exception):
    """The data break the format. The message says where, and quotes nothing."""


@dataclass(frozen=True)
class Field:
    value: Any
    path: str = ""

    def require(self, is_true: object, expected: str) -> None:
        if not is_true:
            raise DamageError(f"{self.path or 'the whole'} must be {expected}")

    def __getitem__(self, key: str) -> "Field":
        self.require(isinstance(self.value, dict) and key in self.value, f"an object with {key!r}")
        return Field(self.value[key], f"{self.path}.{key}" if self.path else key)

    def get(self, key: str) -> "Field":
        """A key that is left out where it is not needed."""
        return self[key] if key in self.value else Field(None)

    def __bool__(self) -> bool:
        return self.value is not None

    def only(self, *keys: str) -> None:
        """An unknown key may stand for a step that this release would skip."""
        is_known = isinstance(self.value, dict) and set(self.value) <= set(keys)
        self.require(is_known, f"an object with no other keys than {', '.join(keys)}")

    def items(self, length: int | None = None) -> list["Field"]:
        self.require(isinstance(self.value, list), "a list")
        self.require(length in (None, len(self.value)), f"a list of {length}")
        return [Field(item, f"{self.path}[{at}]") for at, item in enumerate(self.value)]

    def text(self, among: Collection[str] | None = None, expected: str = "") -> str:
        self.require(isinstance(self.value, str), "text")
        self.require(among is None or self.value in among, expected or f"one of {among}")
        return str(self.value)

    def texts(self) -> list[str]:
        is_list = isinstance(self.value, list) and set(map(type, self.value)) <= {str}
        self.require(
            is_list and len(set(self.value)) == len(self.value), "a list of distinct texts"
        )
        return list(self.value)

    def number(self, least: float = -_LARGEST, most: float = _LARGEST) -> float:
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        self.require(is_number, "a number")
        self.require(least <= self.value <= most, f"between {least:g} and {most:g}")
        return float(self.value)

    def range(self) -> tuple[float, float]:
        low, high = self.array(2).tolist()
        self.require(low <= high, "in order")
        return low, high

    def whole(self, least: int, most: int) -> int:
        self.require((number := self.number(least, most)).is_integer(), "a whole number")
        return int(number)

    def array(self, *shape: int | None, least: float = -_LARGEST, nulls: bool = False) -> Floats:
        """Nested lists of numbers. A size of None is free, and a null becomes NaN."""
        cells, sizes = [self.value], list[int]()
        for size in shape:
            self.require(set(map(type, cells)) <= {list}, f"lists nested {len(shape)} deep")
            lengths = set(map(len, cells)) | ({size} if size is not None else set())
            self.require(len(lengths) <= 1, f"of shape {shape}".replace("None", "any"))
            cells, sizes = list(chain.from_iterable(cells)), [*sizes, max(lengths, default=0)]
        allowed = {int, float, type(None)} if nulls else {int, float}
        self.require(set(map(type, cells)) <= allowed, "made of numbers")
        try:
            values = np.array(cells, dtype=float)
        except OverflowError:
            values = np.array([np.inf])
        n_usable = np.count_nonzero((values >= least) & (values <= _LARGEST))
        self.require(n_usable == len(cells) - nulls * cells.count(None), f"finite, from {least:g}")
        return values.reshape(sizes)


def format_needed(data: dict[str, Any]) -> int:
    """The oldest format that can hold a model, so that older releases load all that they can."""
    keys = {*data, *(key for fill in data["imputation"] for key in fill)}
    kinds = {term["kind"] for term in data["terms"]} - {"interaction", *_KINDS_OF_FORMAT_1}
    is_tabulated = any("tabulated" in x for x in (data["baseline"] or {}).get("strata", ()))
    has_new_keys = keys & {*_KEYS_OF_FORMAT_2, *_FILL_KEYS_OF_FORMAT_2}
    return 2 if has_new_keys or kinds or is_tabulated or not _FAMILIES[data["family"]] else 1


def read_model(file: Field) -> FlatModel:
    file.only(*_KEYS, *_KEYS_OF_FORMAT_2)
    family = file["family"].text(tuple(_FAMILIES))
    for key in (x for other, own in _FAMILIES.items() if other != family for x in own):
        file[key].require(not file[key], "null in this family")
    predictor = _predictor(file, family == "cox")
    flat = FlatModel(
        predictor,
        _classes(file["classes"]) if family == "logistic" else None,
        _imputer(file["imputation"], predictor.design.names),
        _threshold(file["threshold"]) if file["threshold"] else None,
        _correction(file["correction"]) if file["correction"] else None,
        _recalibration(file["recalibration"]) if file["recalibration"] else None,
        None if _FAMILIES[family] else family,
    )
    if flat.correction and flat.correction["filled"] and flat.matched:
        is_filled = flat.imputer and set(flat.matched) <= set(flat.imputer.fills_)
        file["imputation"].require(is_filled, "given for each matched column")
    file["columns"].require(file["columns"].texts() == flat.columns, "the columns that are read")
    file["format"].whole(format_needed(file.value), 2**63)
    return flat


def _predictor(file: Field, is_cox: bool) -> Predictor:
    design, names = _design(file["terms"]), file["coefficient_names"]
    n_coefs = design.n_coefs
    coef = file["coefficients"].array(None if is_cox else 1, n_coefs)
    file["coefficients"].require(len(coef), "given for the event")
    names.require(names.value == design.coef_names, "those of the terms")
    has_strata = any(term.is_stratum for term in design.main)
    file["terms"].require(is_cox or not has_strata, "without strata in this family")
    covariance, size = None, n_coefs + (not is_cox)
    if file["covariance"]:
        covariance = file["covariance"].array(len(coef), size, size, nulls=True)
    return Predictor(
        design,
        coef,
        intercept=file["intercept"].number(0, 0) if is_cox else file["intercept"].number(),
        covariance=covariance,
        df=file["df"].number(0) if file["df"] else np.inf,
        baseline=_baseline(file, coef.shape, has_strata) if is_cox else None,
        means=file["means"].array(n_coefs) if file["means"] else None,
        scales=file["scales"].array(n_coefs, least=0) if file["scales"] else None,
        ranges=_ranges(file["ranges"], design) if file.get("ranges") else None,
    )


def _ranges(field: Field, design: ModelTerms) -> Floats:
    items = field.items(len(design.main))
    return np.reshape([item.range() if item else [np.nan] * 2 for item in items], (-1, 2))


def _design(terms: Field) -> ModelTerms:
    main: dict[str, Any] = {}
    for at, term in enumerate(terms.items()):
        if term["kind"].value == "interaction":
            term.only("kind", "left", "right")
            for side in term["left"], term["right"]:
                is_known = main.get(side["column"].text()) == side.value
                can_interact = side.value["kind"] not in ("omitted", "curve", "levels")
                side.require(is_known and can_interact, "an earlier term")
        else:
            _check_main_term(term)
            term.require(len(main) == at, "before the interactions")
            term.require(term["column"].text() not in main, "the only term of its column")
            main[term["column"].value] = term.value
    return ModelTerms.from_data(terms.value)


def _check_main_term(term: Field) -> None:
    kind = term["kind"].text(tuple(_KINDS))
    term.only("kind", "column", *_KINDS[kind])
    if kind in ("curve", "levels"):
        term["missing_share"].number(0, 1)
        term["missing_codes"].texts()
        is_flag = isinstance(term["detection_limits"].value, bool)
        term["detection_limits"].require(is_flag, "true or false")
    if kind in ("factor", "levels"):
        shares = term["shares"].array(len(term["levels"].texts()), least=0)
        term["shares"].require(abs(shares.sum() - 1) < 1e-6, "shares that add up to 1")
    elif kind in ("spline", "curve"):
        knots, fewest = term["knots"].array(None), 3 if kind == "spline" else 1
        is_sound = fewest <= len(knots) <= _MOST_KNOTS and np.all(np.diff(knots) > 0)
        term["knots"].require(is_sound, f"{fewest} to {_MOST_KNOTS} rising numbers")
    elif kind == "listed":
        term["levels"].require(term["levels"].texts(), "at least one")
    elif kind == "powers":
        powers = term["powers"].array(None)
        term["powers"].require(0 < len(powers) <= 10 and abs(powers).max() <= 10, "few and small")
        term["scale"].number(1e-30)


def _baseline(file: Field, shape: tuple[int, ...], has_strata: bool) -> Baseline:
    field = file["baseline"]
    field.only("centres", "strata")
    items = field["strata"].items(None if has_strata else 1)
    labels = [item["stratum"].text(None if has_strata else ("all",)) for item in items]
    field["strata"].require(len(set(labels)) == len(labels), "distinct")
    hazards = [_hazards(item, *shape, has_intervals=bool(file["covariance"])) for item in items]
    return Baseline(field["centres"].array(shape[0]), dict(zip(labels, hazards, strict=True)))


def _hazards(item: Field, n_causes: int, n_coefs: int, *, has_intervals: bool) -> Hazards:
    keys = "stratum", "last", "times", "increments", "variances", "stretches", "means"
    item.only(*keys, *["tabulated"] * (not has_intervals))
    item.require(item.value.get("tabulated", True) is True, "tabulated, or without that key")
    times = item["times"].array(None, least=0)
    item["times"].require(np.all(np.diff(times) > 0), "rising")
    increments = item["increments"].array(n_causes, len(times), least=0)
    last = item["last"].number(times.max(initial=0))
    if not has_intervals:
        return Hazards(times, increments, last, is_tabulated="tabulated" in item.value)
    variances = item["variances"].array(n_causes, len(times), nulls=True)
    means = item["means"].array(n_causes, None, n_coefs, nulls=True)
    stretches = item["stretches"].array(len(times), least=0)
    item["stretches"].require(np.isin(stretches, range(means.shape[1])).all(), "places in means")
    return Hazards(times, increments, last, variances, stretches.astype(int), means)


def _classes(field: Field) -> NDArray[Any]:
    first, second = labels = [item.value for item in field.items(2)]
    kinds = {float if type(label) is int else type(label) for label in labels}
    if kinds == {float}:
        field.array(2)
    is_sound = kinds in ({bool}, {float}, {str}) and first < second
    field.require(is_sound, "two numbers, booleans or texts, in sorted order")
    return np.array(labels, dtype=object if kinds == {str} else None)


def _threshold(field: Field) -> tuple[int, float]:
    field.only("event", "risk")
    return field["event"].whole(0, 1), field["risk"].number(0, 1)


def _recalibration(field: Field) -> Recalibration:
    field.only("horizon", "intercept", "slope")
    horizon = field["horizon"].number(np.finfo(float).tiny)
    return Recalibration(horizon, field["intercept"].number(), field["slope"].number())


def _imputer(field: Field, columns: list[str]) -> FrameImputer | None:
    fills = field.items()
    levels = {x["column"].text(): set(x["levels"].texts()) if x["levels"] else None for x in fills}
    field.require(len(levels) == len(fills), "one entry for each column")
    made = {*levels, *(indicator_name(x["column"].value) for x in fills if x.get("indicator"))}
    field.require(not fills or set(columns) <= made, "given for each term's column")
    for fill in fills:
        fill.only(*_FILL_KEYS, *_FILL_KEYS_OF_FORMAT_2)
        own = levels[fill["column"].value]
        if fill["typical"] or own is not None:
            _check_value(fill["typical"], own)
        low, high = fill["limits"].array(2, nulls=True)
        fill["limits"].require(not low > high, "in order")
        fill["missing_codes"].texts()
        if "range" in fill.value:
            fill["range"].range()
        if "missing_share" in fill.value:
            fill["missing_share"].number(0, 1)
        for key in {"detection_limits", "indicator"}.intersection(fill.value):
            fill[key].require(fill[key].value is True, "true")
        if fill["skipped"]:
            _check_skipped(fill["skipped"], own, levels)
        if fill["regression"]:
            _check_regression(fill["regression"], 1 if own is None else len(own), levels)
    return FrameImputer.from_data(field.value) if fills else None


def _correction(field: Field) -> dict[str, Any]:
    field.only("offset", "slope", "margin", "matched", "filled")
    field["offset"].number()
    field["slope"].number()
    field["margin"].number(0, 0.5)
    field["filled"].require(isinstance(field["filled"].value, bool), "true or false")
    if matched := field["matched"]:
        matched.only("columns", "strata", "offsets")
        columns = matched["columns"].items()
        names = {column["column"].text() for column in columns}
        matched["columns"].require(0 < len(names) == len(columns), "distinct")
        sizes = [_n_codes(column) for column in columns]
        strata = matched["strata"].array(None, len(columns), least=0)
        are_codes = np.all((strata < sizes) & (strata % 1 == 0))
        is_distinct = 0 < len(strata) == len(np.unique(strata, axis=0))
        matched["strata"].require(are_codes and is_distinct, "distinct combinations of codes")
        matched["offsets"].array(len(strata))
    return dict(field.value)


def _n_codes(column: Field) -> int:
    column.only("column", "levels", "cuts", "effects")
    if column["levels"]:
        size = len(column["levels"].texts())
    else:
        size = len(cuts := column["cuts"].array(None))
        column["cuts"].require(np.all(np.diff(cuts) > 0), "rising")
    return len(column["effects"].array(size + 2))


def _check_value(field: Field, own: set[str] | None) -> None:
    if own is None:
        field.number()
    else:
        field.text(own, "a level of its column")


def _check_skipped(field: Field, own: set[str] | None, levels: _Levels) -> None:
    field.only("gate", "levels", "fill")
    _check_value(field["fill"], own)
    gate = levels[field["gate"].text(levels, "an imputed column")]
    for level in filter(None, field["levels"].items()):
        _check_value(level, gate)


def _check_regression(field: Field, n_scores: int, levels: _Levels) -> None:
    field.only("predictors", "means", "scales", "correlation", "coef")
    size = len(predictors := field["predictors"].items())
    field["predictors"].require(size <= _MOST_PREDICTORS, f"at most {_MOST_PREDICTORS}")
    for predictor in predictors:
        predictor.only("column", "level")
        if (own := levels[predictor["column"].text(levels, "an imputed column")]) is None:
            predictor["level"].require(not predictor["level"], "null for a number")
        else:
            _check_value(predictor["level"], own)
    field["means"].array(size)
    field["scales"].array(size, least=np.finfo(float).tiny)
    field["coef"].array(n_scores, size + 1)
    correlation = field["correlation"].array(size, size, least=-2)
    is_sound = np.all(correlation <= 2) and np.allclose(correlation, correlation.T)
    is_sound = is_sound and np.all(np.linalg.eigvalsh(correlation) > 1e-12)
    field["correlation"].require(is_sound, "a matrix of correlations")
