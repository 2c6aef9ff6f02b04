"""Recognise models whose partial dependence needs no prediction for every row and value."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.base import is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

from skrisk._data import Table
from skrisk._outcomes import kind_of
from skrisk._pipelines import Chain, column_origins, keeps_cells, steps
from skrisk._terms import ModelTerms
from skrisk._typing import Floats

# Risks that are kept only this far from 0 and 1 are as good as untouched.
_NEGLIGIBLE_MARGIN = 1e-9
# Each output of these depends on one input column. Subclasses may not keep to that.
_COLUMNWISE = (
    SimpleImputer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
)


@dataclass(frozen=True)
class Structure:
    """What is known about a model without predicting.

    Attributes
    ----------
    additive : frozenset of int
        The columns whose effect on the log odds, or log hazard, is the same in every row.
    design, coef : optional
        The terms and their coefficients, if the model reads the input's cells unchanged.
    places : dict
        For each input column that reaches such a model, the position of its term.
    """

    chain: Chain
    additive: frozenset[int] = frozenset()
    design: ModelTerms | None = None
    coef: Floats | None = None
    places: dict[int, int] = field(default_factory=dict)

    @property
    def factors(self) -> set[int]:
        factors = self.design.factors if self.design else {}
        return {at for at, place in self.places.items() if place in factors}

    @property
    def is_log_mean(self) -> bool:
        """Whether the model is a regressor whose terms add up to its log prediction."""
        model = self.chain.model
        return is_regressor(model) and kind_of(None, model).measures[0].is_ratio

    @property
    def imputes(self) -> bool:
        """Whether the first step is skrisk's imputer, whose values can depend on other columns."""
        first = self.chain.transformers[:1]
        return bool(first) and keeps_cells(first[0]) and hasattr(first[0], "statistics_")


def structure_of(estimator: Any, table: Table, horizon: float | None) -> Structure:
    """Look through searches, pipelines and resampling."""
    chain = Chain.of(estimator)
    if not all(map(_is_columnwise, chain.transformers)):
        return Structure(chain)
    design, coef, entangled = _terms(chain.model, horizon)
    if entangled is None:
        return Structure(chain)
    additive = set(range(table.n_columns))
    for depth, wrapper in chain.wrappers:
        if (correction := getattr(wrapper, "correction_", None)) is None:
            continue
        # ResampledClassifier scales the log odds, and shifts them by an amount that only matched
        # columns change.
        coef = None if coef is None else coef * correction.slope
        if correction.margin > _NEGLIGIBLE_MARGIN or (depth and correction.strata):
            additive.clear()
        elif correction.strata:
            additive -= set(correction.strata.rules)
    if not all(map(keeps_cells, chain.transformers)):
        # A regressor has no method that gives its linear predictor, by which to probe it.
        is_opaque = entangled or is_regressor(chain.model)
        return Structure(chain, frozenset(() if is_opaque else additive))
    sources = column_origins(chain.transformers, table.take_rows(np.arange(1))).indices.tolist()
    additive -= {sources[place] for place in entangled if place < len(sources)}
    places = {at: place for place, at in enumerate(sources)}
    return Structure(chain, frozenset(additive), design, coef, places)


def _terms(model: Any, horizon: float | None) -> tuple[ModelTerms | None, Any, set[int] | None]:
    """A linear model's design, coefficients, and inputs that are not additive; else None."""
    if type(model) in (LogisticRegression, LogisticRegressionCV):
        # Before scikit-learn 1.8, a multinomial fit's coefficients are half the log odds.
        is_halved = getattr(model, "multi_class", None) == "multinomial"
        if is_halved or not isinstance(model.coef_, np.ndarray):
            return None, None, set()
        return (
            ModelTerms.linear(f"x{at}" for at in range(model.n_features_in_)),
            model.coef_[0],
            set(),
        )
    if not isinstance(design := getattr(model, "design_", None), ModelTerms):
        return None, None, None
    coef = np.ravel(model.coef_)
    pairs = zip(design.pairs, design.slices[len(design.main) :], strict=True)
    entangled = {at for pair, own in pairs if coef[own].any() for at in pair}
    if horizon is not None:
        # Strata move the baseline, and competing causes have coefficients of their own.
        entangled |= {at for at, term in enumerate(design.main) if term.is_stratum}
        if len(coefs := model.predictor_.coef) > 1:
            entangled |= set(design.term_of_coef[coefs.any(axis=0)].tolist())
    return design, coef, entangled


def _is_columnwise(step: Any) -> bool:
    if type(step) is ColumnTransformer:
        return all(_is_columnwise(x) for _, branch, _ in step.transformers_ for x in steps(branch))
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    return type(step) in _COLUMNWISE or keeps_cells(step)
