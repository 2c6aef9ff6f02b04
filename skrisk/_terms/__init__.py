"""A model's terms: how columns become its matrix."""

from skrisk._terms.bands import FEW_VALUES, MOST_BANDS, Bands, Distribution, read_values, written
from skrisk._terms.fit_terms import FitTerms
from skrisk._terms.kinds import (
    AdditiveTerm,
    FactorTerm,
    InteractionTerm,
    ListedTerm,
    MainTerm,
    NumberTerm,
    OmittedTerm,
    PowersTerm,
    SplineTerm,
    Term,
    Values,
    term_from_data,
)
from skrisk._terms.knots import Splines, quantile_knots
from skrisk._terms.model_terms import (
    INTERCEPT,
    Interactions,
    ModelTerms,
    read_pairs,
    require_distinct_terms,
)
