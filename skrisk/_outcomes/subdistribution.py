"""Follow-up whose models are of the subdistribution hazard, which governs cumulative incidence."""

from dataclasses import dataclass, fields
from typing import Any, Self

from skrisk._outcomes.time_to_event import TimeToEvent
from skrisk._solvers.families import Family
from skrisk._solvers.families.subdistribution import SubdistributionFamily
from skrisk._typing import Floats, Ints
from skrisk.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Subdistribution(TimeToEvent):
    @classmethod
    def from_follow_up(cls, outcome: TimeToEvent) -> Self:
        if outcome.entry is not None:
            raise InputError(
                "hazard='subdistribution' cannot take delayed entry or rows of start and stop. "
                "Leave entry out, or use cause-specific hazards."
            )
        return cls(**{x.name: getattr(outcome, x.name) for x in fields(outcome)})

    def notes(self) -> list[str]:
        if not self.has_competing:
            return ["No cause competes, so this is Cox's model, with robust standard errors."]
        return [
            f"Hazards are subdistribution hazards (Fine and Gray): a ratio above 1 means a higher "
            f"cumulative incidence of {self.event_label!r}. Standard errors are robust."
        ]

    def family(self, weights: Floats, strata: Ints | None = None, **ties: Any) -> Family:
        return SubdistributionFamily(
            self.y, weights, time=self.time, competing=self.cause > 1, strata=strata, **ties
        )
