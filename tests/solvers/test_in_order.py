"""Tasks on threads behave as a plain ``map`` would."""

import threading
from contextvars import ContextVar

import pytest
from threadpoolctl import threadpool_limits

from skrisk._solvers.threads import in_order, n_own_threads, own_threads

SETTING = ContextVar("setting", default="default")


@pytest.fixture(autouse=True)
def _two_threads():
    with threadpool_limits(2), own_threads():
        if n_own_threads() < 2:
            pytest.skip("BLAS has one thread")
        yield


def test_the_caller_and_a_thread_both_work_and_see_the_callers_context():
    both = threading.Barrier(2, timeout=60)

    def task(number):
        both.wait()
        nested = list(in_order(lambda _: threading.get_ident(), [0, 1]))
        return number, SETTING.get(), nested == [threading.get_ident()] * 2

    token = SETTING.set("the caller's")
    try:
        assert list(in_order(task, range(6))) == [(at, "the caller's", True) for at in range(6)]
    finally:
        SETTING.reset(token)


def test_the_first_error_in_order_is_raised_whichever_comes_first_in_time():
    second_failed = threading.Event()

    def task(number):
        if number:
            second_failed.set()
        second_failed.wait(60)
        raise ValueError(f"task {number}")

    with pytest.raises(ValueError, match="task 0"):
        list(in_order(task, range(2)))
