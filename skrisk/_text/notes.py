"""What the reader of a result must know, and which of it deserves a warning."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from skrisk._text.messages import warn

_Result = TypeVar("_Result")
_ABOUT_CODE = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)
_MOST_IN_A_WARNING = 3


@dataclass
class Notes:
    """Sentences in order and without repeats, each with its category of warning, or None."""

    categories: dict[str, type[Warning] | None] = field(default_factory=dict)

    def __iter__(self) -> Iterator[str]:
        return iter(self.categories)

    def __len__(self) -> int:
        return len(self.categories)

    def add(self, text: str, category: type[Warning] | None = None) -> None:
        self.categories.setdefault(text, category)

    def extend(self, other: "Notes", prefix: str = "") -> None:
        for text, category in other.categories.items():
            self.add(prefix + text, category)

    def issue(self) -> list[str]:
        """Warn once per category, and return every note."""
        for category in dict.fromkeys(filter(None, self.categories.values())):
            texts = [text for text, own in self.categories.items() if own is category]
            more = " The result's notes have more." if len(texts) > _MOST_IN_A_WARNING else ""
            warn(" ".join(texts[:_MOST_IN_A_WARNING]) + more, category)
        return list(self)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Turn warnings about the data into notes. Those about code are passed on."""
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                yield
        finally:
            for warning in caught:
                if issubclass(warning.category, _ABOUT_CODE):
                    warn(str(warning.message), warning.category)
                else:
                    self.add(str(warning.message), warning.category)


#: A result with its notes, of which none has been issued as a warning.
Noted: TypeAlias = tuple[_Result, Notes]


def issued(result: _Result, notes: Notes) -> _Result:
    """The result of a public function, after the warnings that its notes deserve."""
    notes.issue()
    return result
