"""A study's steps: pure functions that give their results, and their notes as data."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from joblib import Parallel, delayed
from numpy.linalg import LinAlgError
from tqdm import tqdm

from skrisk._solvers.threads import serial_blas
from skrisk._text import Notes
from skrisk.exceptions import InputError


@dataclass(frozen=True)
class Log:
    """By analysis, such as "rates" or "rates: sex", its notes and the reason why it did not run."""

    verbose: bool = False
    notes: dict[str, list[str]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def note(self, name: str, *texts: str) -> None:
        if texts:
            self.notes[name] = list(dict.fromkeys([*self.notes.get(name, []), *texts]))

    @contextmanager
    def attempt(self, name: str) -> Iterator[Notes]:
        """Yield an analysis's notes. If the data cannot support it, the step goes on without it."""
        notes = Notes()
        if self.verbose and ":" not in name:
            tqdm.write(f"{name.replace('_', ' ').capitalize()}...", sys.stderr)
        try:
            with notes.catching():
                yield notes
        except (InputError, LinAlgError) as error:
            self.skipped[name] = str(error)
        finally:
            self.note(name, *notes)


@dataclass(frozen=True)
class Step:
    """A function whose parameters name the earlier results that it needs, and ``log``.

    Attributes
    ----------
    gives : str
        The name of its result or, with spaces between, those of the tuple that it returns.
    resamples : bool
        Whether it spreads its own work through joblib, and so runs alone in the caller's process.
    """

    gives: str
    function: Callable[..., Any]
    resamples: bool = False

    @property
    def needs(self) -> list[str]:
        return [name for name in signature(self.function).parameters if name != "log"]

    def __call__(self, inputs: Mapping[str, Any], verbose: bool) -> tuple[dict[str, Any], Log]:
        log, names = Log(verbose), self.gives.split()
        with serial_blas():
            result = self.function(**inputs, log=log)
        return dict(zip(names, result if len(names) > 1 else [result], strict=True)), log


def run(steps: Sequence[Step], known: Mapping[str, Any], *, verbose: bool) -> dict[str, Any]:
    """Add each step's results to what is ``known``, and the steps' notes as ``log``."""
    found, whole = dict(known), Log()
    for stage in _stages(steps):
        calls = [delayed(step)({x: found[x] for x in step.needs}, verbose) for step in stage]
        done = Parallel()(calls) if len(calls) > 1 else [x(*given) for x, given, _ in calls]
        for results, log in done:
            found |= results
            whole.skipped.update(log.skipped)
            for name, texts in log.notes.items():
                whole.note(name, *texts)
    return found | {"log": whole}


def _stages(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """The runs of neighbouring steps that need nothing of each other."""
    stage: list[Step] = []
    for step in steps:
        if any(x.resamples or step.resamples or {*x.gives.split()} & {*step.needs} for x in stage):
            yield stage
            stage = []
        stage.append(step)
    yield stage
