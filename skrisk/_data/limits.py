"""Sizes past which input is refused before anything large is allocated."""

from skrisk.exceptions import InputError

MAX_LEVELS = 2_000
MAX_UNDECLARED_GROUPS = 20
MAX_INTERACTION_TERMS = 50_000
MAX_INTERACTION_CELLS = 250_000_000
MAX_SQUARE_TERMS = 10_000
MAX_SCALE = 1e120
MAX_WEIGHT = 1e100


def require_square_fits(n_terms: int, method: str, remedy: str) -> None:
    """Refuse a design too wide for a method that needs a terms-by-terms matrix."""
    if n_terms > MAX_SQUARE_TERMS:
        raise InputError(
            f"{method} needs a square matrix of all terms, and X gives {n_terms:,} terms; "
            f"the limit is {MAX_SQUARE_TERMS:,}. {remedy}"
        )
