"""A study's steps: pure functions that give their results, and their notes as data."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, TypeVar

from joblib import Parallel, delayed
from numpy.linalg import LinAlgError
from tqdm import tqdm

from skrisk._solvers.threads import serial_blas
from skrisk._text import Notes
from skrisk.exceptions import InputError

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Log:
    """By analysis, such as "rates" or "rates: sex", its notes and the reason why it did not run."""

    verbose: bool = False
    notes: dict[str, list[str]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def note(self, name: str, *texts: str) -> None:
        if texts:
            self.notes[name] = list(dict.fromkeys([*self.notes.get(name, []), *texts]))

    def keep(self, name: str, notes: Notes) -> None:
        """Keep those of an analysis's notes that deserve a warning."""
        self.note(name, *(text for text, warning in notes.categories.items() if warning))

    @contextmanager
    def attempt(self, name: str) -> Iterator[Notes]:
        """Yield an analysis's notes, and ``keep`` them.

        If the data cannot support the analysis, the step goes on without it.
        """
        notes = Notes()
        if self.verbose and ":" not in name:
            tqdm.write(f"{name.replace('_', ' ').capitalize()}...", sys.stderr)
        try:
            yield notes
        except (InputError, LinAlgError) as error:
            self.skipped[name] = str(error)
        finally:
            self.keep(name, notes)


def noting(notes: Notes, result: _Result, own: Notes) -> _Result:
    """The result of a function on cohorts, whose ``own`` notes join ``notes``."""
    notes.extend(own)
    return result


@dataclass(frozen=True)
class Step:
    """A function whose parameters name the earlier results that it needs, and ``log``.

    Attributes
    ----------
    gives : str
        The name of its result or, with spaces between, those of the tuple that it returns.
    runs_alone : bool
        Whether it stays in the caller's process, as one must that spreads its own resamples.
    """

    gives: str
    function: Callable[..., Any]
    runs_alone: bool = False

    @property
    def needs(self) -> list[str]:
        return [name for name in signature(self.function).parameters if name != "log"]

    def __call__(self, inputs: Mapping[str, Any], verbose: bool) -> tuple[dict[str, Any], Log]:
        log, names = Log(verbose), self.gives.split()
        with serial_blas():
            result = self.function(**inputs, log=log)
        return dict(zip(names, result if len(names) > 1 else [result], strict=True)), log


def run(
    steps: Sequence[Step], known: Mapping[str, Any], n_jobs: int | None, *, verbose: bool
) -> dict[str, Any]:
    """Add each step's results to what is ``known``, and the steps' notes as ``log``."""
    found, whole = dict(known), Log()
    for stage in _stages(steps):
        calls = [delayed(step)({x: found[x] for x in step.needs}, verbose) for step in stage]
        # Threads share the cohort. The user's ``parallel_config`` can choose processes or Dask.
        parallel = Parallel(n_jobs, prefer="threads")
        done = parallel(calls) if len(calls) > 1 else [step(*given) for step, given, _ in calls]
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
        awaited = {name for x in stage for name in x.gives.split()}.intersection(step.needs)
        if stage and (awaited or step.runs_alone or stage[0].runs_alone):
            yield stage
            stage = []
        stage.append(step)
    yield stage
