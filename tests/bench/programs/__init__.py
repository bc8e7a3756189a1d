"""What a family's Python file declares its programs with."""

from collections.abc import Callable
from dataclasses import dataclass

import numba

OPTIONS = {"fastmath": True, "error_model": "numpy"}
helper = numba.njit(**OPTIONS, forceinline=True)


@dataclass
class Program:
    name: str
    numba: Callable  # It takes the kernel's parameters, and its results are the reference.
    make_inputs: Callable  # From a random generator, a dict of the inputs and any other sizes.
    tolerance: float  # Of the largest element, where the dtype's usual one is too tight.
    outliers: float  # The share of elements that may differ, where a rounding decides a branch.


def program(make_inputs, tolerance=0, outliers=0):
    def declare(function):
        parallel = numba.config.NUMBA_NUM_THREADS > 1 and "prange" in function.__code__.co_names
        compiled = numba.njit(function, **OPTIONS, parallel=parallel, cache=True)
        return Program(function.__name__, compiled, make_inputs, tolerance, outliers)

    return declare
