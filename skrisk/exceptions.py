"""The errors and warnings that skrisk raises."""

__all__ = [
    "AliasedTermsWarning",
    "BlankColumnWarning",
    "InputError",
    "MissingCodeWarning",
    "OutOfRangeWarning",
    "ResamplingWarning",
    "SamplingWarning",
    "SeparationWarning",
    "UnseenLevelWarning",
]


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy."""


class UnseenLevelWarning(UserWarning):
    """A factor has a level that the training rows did not have."""


class MissingCodeWarning(UserWarning):
    """A column holds what looks like a code for a missing value, such as 999."""


class OutOfRangeWarning(UserWarning):
    """A continuous variable has values far outside those of the training rows."""


class BlankColumnWarning(UserWarning):
    """A column that had values in the training rows is missing in every new row."""


class SeparationWarning(UserWarning):
    """Some variables predict the outcome perfectly, so maximum likelihood has no solution."""


class AliasedTermsWarning(UserWarning):
    """Some terms are linear combinations of others and have no estimate."""


class SamplingWarning(UserWarning):
    """The sample could not be drawn exactly as asked."""


class ResamplingWarning(UserWarning):
    """Some resamples could not be fitted."""
