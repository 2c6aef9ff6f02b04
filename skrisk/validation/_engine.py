"""The one loop over resamples: seeding, parallel dispatch, progress and counting of failures."""

import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from joblib import parallel_config
from joblib.parallel import get_active_backend
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from skrisk._solvers.threads import serial_blas
from skrisk._text import warn
from skrisk._typing import Seed
from skrisk.exceptions import InputError, ResamplingWarning

Result = TypeVar("Result")
MAX_FAILED_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Resampling:
    """What happened in a loop over resamples.

    Attributes
    ----------
    n_resamples, n_failed : int
        The resamples that were tried, and those of them that could not be fitted.
    failures : Series
        The error of each failed resample, indexed by its number.
    warnings : Series
        By warning category, the number of resamples that gave one.
    """

    n_resamples: int
    n_failed: int
    failures: pd.Series
    warnings: pd.Series


@dataclass(frozen=True, eq=False)
class _Job(Generic[Result]):
    """The task with its data bound to it."""

    task: Callable[[int, np.random.Generator], Result]
    entropy: int

    def __sizeof__(self) -> int:
        # joblib sends an argument to the Dask cluster once only if it looks larger than 1 kB.
        return 1 << 20


@dataclass(frozen=True)
class _Failure:
    message: str


@dataclass(frozen=True)
class Loop:
    """The options that every loop takes. All randomness derives from ``entropy``."""

    entropy: int
    parallel: Parallel
    verbose: bool

    @classmethod
    @contextmanager
    def start(cls, random_state: Seed, n_jobs: int | None, verbose: bool) -> Iterator["Loop"]:
        """Take the user's backend for the resamples, and keep all other work off it."""
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
        try:
            entropy = check_random_state(random_state).randint(2**62, dtype=np.int64)
        except ValueError as error:
            raise InputError(f"random_state must be a seed or a RandomState. {error}") from None
        # The multiprocessing backend can only return all results at once.
        is_lazy = get_active_backend()[0].supports_return_generator
        parallel = Parallel(n_jobs, return_as="generator" if is_lazy else "list")
        with _in_this_process():
            yield cls(int(entropy), parallel, bool(verbose))

    def generator(self) -> np.random.Generator:
        """The stream for draws outside the resamples."""
        return np.random.default_rng(self.entropy)

    def _attempts(self, calls: Iterator[Any]) -> Generator[Any, None, None]:
        yield from self.parallel(calls)

    def run(
        self,
        task: Callable[[int, np.random.Generator], Result],
        n_resamples: int,
        label: str,
        *,
        collect: Callable[[int, Result], None],
        max_failed_share: float = MAX_FAILED_SHARE,
    ) -> Resampling:
        """Run ``task(number, rng)`` and hand each result to ``collect``, in order, keeping none."""
        job = _Job(task, self.entropy)
        calls = (delayed(_attempt)(job, number) for number in range(n_resamples))
        failures: dict[int, str] = {}
        warned: Counter[str] = Counter()
        # Threads share warning filters, so those are restored out here as well. BLAS stays serial
        # because its threads change the order of sums, which would make results depend on n_jobs.
        # With one job, skrisk's own fits spend those threads on whole blocks of rows.
        with (
            warnings.catch_warnings(action="ignore"),
            serial_blas(),
            closing(self._attempts(calls)) as attempts,
            tqdm(attempts, label, n_resamples, disable=not self.verbose) as progress,
        ):
            for number, (result, categories) in enumerate(progress):
                warned.update(categories)
                if not isinstance(result, _Failure):
                    collect(number, result)
                    continue
                failures[number] = result.message
                if len(failures) > max_failed_share * n_resamples:
                    raise _too_many(failures, number + 1, max_failed_share)
        if failures:
            warn(
                f"{_describe(failures, n_resamples)} They are left out of the result, and listed "
                "in its resampling.failures.",
                ResamplingWarning,
            )
        return Resampling(
            n_resamples,
            len(failures),
            pd.Series(failures, dtype=object, name="error").rename_axis("resample"),
            pd.Series(dict(sorted(warned.items())), dtype=int, name="resamples"),
        )


def _attempt(job: _Job[Result], number: int) -> tuple[Result | _Failure, set[str]]:
    rng = np.random.default_rng(np.random.SeedSequence(job.entropy, spawn_key=[number]))
    result: Result | _Failure
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        serial_blas(),
        _in_this_process(),
    ):
        try:
            result = job.task(number, rng)
        except (MemoryError, SystemError):
            # The second is what Ctrl-C becomes as compiled code returns.
            raise
        except Exception as error:
            result = _Failure(f"{type(error).__name__}: {error}")
    return result, {warning.category.__name__ for warning in caught}


def _too_many(failures: dict[int, str], n_tried: int, limit: float) -> InputError:
    if not limit:
        return InputError(f"A fit that the result needs has failed. {failures[n_tried - 1]}")
    return InputError(
        f"Too many resamples failed: the limit is {limit:.0%} of all. So far, "
        f"{_describe(failures, n_tried)} Remove that cause: often there are too few cases, or a "
        "level is too rare."
    )


def _describe(failures: dict[int, str], n_tried: int) -> str:
    message, count = Counter(failures.values()).most_common(1)[0]
    return f"{len(failures):,} of {n_tried:,} resamples failed, {count:,} with [{message}]."


def _in_this_process() -> Any:
    """Under Dask, a forest would otherwise send its rows back to the cluster at every fit."""
    return parallel_config(backend="threading", n_jobs=1)
