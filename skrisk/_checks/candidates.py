"""What a check is shown: the variables of an analysis, and as much of its design as it needs."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from skrisk._data import Column
from skrisk._text.questions import Question
from skrisk._typing import Bools, Floats


@dataclass(frozen=True, eq=False)
class Candidates:
    """The variables of an analysis, in the rows that it can use.

    Attributes
    ----------
    frequencies : array
        How many participants each row stands for.
    is_case : array or None
        None without an outcome that has cases.
    options : collection of str
        Those options that only some outcomes take, such as "time", and this one does.
    named : collection of str
        The columns that the user named as variables, which answers whether they are any.
    declared : collection of str
        Those in ``categorical_features``, which answers whether their levels are people.
    groups : sequence of Column
        The columns that define subgroups.
    gates : dict
        For each column that ``blanks`` names, the column whose levels its blanks follow.
    """

    columns: Sequence[Column]
    frequencies: Floats
    is_case: Bools | None = None
    options: Collection[str] = ("matched",)
    is_clustered: bool = False
    named: Collection[str] = ()
    declared: Collection[str] = ()
    groups: Sequence[Column] = ()
    gates: Mapping[str, str] = field(default_factory=dict)

    @property
    def unnamed(self) -> list[Column]:
        return [column for column in self.columns if column.name not in self.named]


Check: TypeAlias = Callable[[Candidates], Iterable[Question]]
