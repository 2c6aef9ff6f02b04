"""Compiled loops. Only they use the vector extension; their callers lay out arrays in lanes."""

from skrisk._solvers.kernels.jit import is_small
from skrisk._solvers.kernels.vectors import aligned_zeros, in_lanes, lanes_of, prefetch
