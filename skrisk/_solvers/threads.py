"""The one guard on BLAS's threads, which are spent on whole tasks instead.

A pass over the rows mixes matrix products with other work, which BLAS threads would leave
serial. Tasks are cut by the data's size and combined in order, so the number of threads never
changes a result.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

from threadpoolctl import ThreadpoolController

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_Queue: TypeAlias = deque[tuple[Callable[[], _Result], Future[_Result]]]

#: On fewer rows NumPy's calls are so short that threads mostly wait for the interpreter.
LONG_ROWS = 40_000

_taken: ContextVar[tuple[ThreadPoolExecutor | None, int]] = ContextVar("taken", default=(None, 1))
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


class _SerialBlas:
    """BLAS's thread count is global, so concurrent fits share one hold on it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit = ExitStack()

    @contextmanager
    def hold(self) -> Iterator[int]:
        """Yield the number of threads that this caller took over."""
        with self._lock:
            threads = min((library["num_threads"] for library in _blas().info()), default=1)
            if not self._holders:
                self._limit.enter_context(_blas().limit(limits=1))
            self._holders += 1
        try:
            yield threads
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.close()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


#: Within this context BLAS runs on one thread. The last caller to leave restores the count.
serial_blas = _SerialBlas().hold


@contextmanager
def own_threads(pays: bool = True) -> Iterator[None]:
    """Within this context BLAS runs on one thread and, if it ``pays``, ``in_order`` on the rest."""
    with serial_blas() as count, ExitStack() as stack:
        if count > 1:
            taken = stack.enter_context(ThreadPoolExecutor(count - 1)), count
            stack.callback(_taken.reset, _taken.set(taken))
        stack.callback(_pool.reset, _pool.set(_taken.get()[0] if pays else None))
        yield


def n_own_threads() -> int:
    """How many threads an enclosing ``own_threads`` took over."""
    return _taken.get()[1]


def in_order(function: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> Iterator[_Result]:
    """``map`` on the threads of ``own_threads``. Tasks see the caller's context variables."""
    if (pool := _pool.get()) is None or len(tasks) < 2:
        return map(function, tasks)
    alone = copy_context()
    alone.run(_taken.set, (None, 1))
    alone.run(_pool.set, None)
    calls = [partial(Context.run, alone.copy(), function, task) for task in tasks]
    return _results(deque((call, pool.submit(call)) for call in calls))


def _results(queue: _Queue[_Result]) -> Iterator[_Result]:
    try:
        while queue:
            _work_until_first_is_done(queue)
            yield queue.popleft()[1].result()
    finally:
        for _, future in queue:
            future.cancel()


def _work_until_first_is_done(queue: _Queue[_Result]) -> None:
    """The caller takes tasks too, since waking a thread can take as long as one."""
    for at in range(len(queue)):
        if queue[0][1].done():
            return
        if queue[at][1].cancel():
            queue[at] = queue[at][0], Future()
            try:
                queue[at][1].set_result(queue[at][0]())
            except Exception as error:
                # It waits its turn, so that it is the same error on any number of threads.
                queue[at][1].set_exception(error)
