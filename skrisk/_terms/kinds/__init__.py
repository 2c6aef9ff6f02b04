"""The kinds of term. Each knows its columns and its coefficients' names, and is plain data."""

from skrisk._terms.kinds.additive import AdditiveTerm, CurveTerm, LevelsTerm, additive_term
from skrisk._terms.kinds.base import MainTerm, NumberTerm, OmittedTerm, Term, Values, term_from_data
from skrisk._terms.kinds.factor import FactorTerm
from skrisk._terms.kinds.interaction import InteractionTerm
from skrisk._terms.kinds.published import ListedTerm, PowersTerm
from skrisk._terms.kinds.spline import SplineTerm
