import numpy as np
import pytest

from skrisk._solvers.kernels.sorting import in_ascending_order


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1, -3), (1, 1e13), (0, 0)])
def test_equals_a_stable_sort(dtype, scale, offset):
    values = scale * np.random.default_rng(0).normal(size=5000) + offset
    values = np.append([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0], values).astype(dtype)
    order, ordered = in_ascending_order(values)
    np.testing.assert_array_equal(order, np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(ordered, np.sort(values))
