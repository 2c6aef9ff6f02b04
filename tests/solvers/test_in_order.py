"""Tasks on threads behave as a plain ``map`` would."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from skrisk._solvers.threads import in_order, n_own_threads, serial_blas


@pytest.fixture(autouse=True)
def _two_threads():
    with threadpool_limits(2), serial_blas():
        if n_own_threads() < 2:
            pytest.skip("BLAS has one thread")
        yield


def test_the_caller_and_a_thread_both_work_and_treat_overflow_alike():
    both = threading.Barrier(2, timeout=60)

    def task(number):
        both.wait()
        nested = list(in_order(lambda _: threading.get_ident(), [0, 1]))
        both.wait()
        return number, np.geterr()["over"], nested == [threading.get_ident()] * 2

    with np.errstate(over="raise"):
        assert list(in_order(task, range(2))) == [(0, "raise", True), (1, "raise", True)]


def test_the_first_error_in_order_is_raised_whichever_comes_first_in_time():
    second_failed = threading.Event()

    def task(number):
        if number:
            second_failed.set()
        second_failed.wait(60)
        raise ValueError(f"task {number}")

    with pytest.raises(ValueError, match="task 0"):
        list(in_order(task, range(2)))
