"""LAPACK's Cholesky routines, in single precision and in place.

scipy's own wrappers hold the GIL, so folds would take turns, and numpy's work in double precision.
A symmetric matrix in C order is its own transpose, so it can be handed to Fortran as it is.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from foldwise.core.arrays import Matrix, Vector


def factorise(matrix: Matrix) -> None:
    """Overwrite the upper triangle with U, where the matrix is U'U."""
    size = len(matrix)
    _call("spotrf", size, matrix, size)


def solve(factor: Matrix, right: Vector) -> Vector:
    solution, size = right.astype(np.float32), len(factor)
    _call("spotrs", size, 1, factor, size, solution, size)
    return solution


def invert(factor: Matrix) -> None:
    """Overwrite the factor, in the upper triangle, with that triangle of the matrix's inverse."""
    size = len(factor)
    _call("spotri", size, factor, size)


def _call(name: str, *arguments: int | Matrix) -> None:
    status = ctypes.c_int()
    _routine(name, len(arguments) + 2)(b"L", *map(_pointer, arguments), ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError(f"{name} failed with status {status.value}.")


def _pointer(argument: int | Matrix) -> object:
    if isinstance(argument, int):
        return ctypes.byref(ctypes.c_int(argument))
    if argument.dtype != np.float32 or not argument.flags.c_contiguous:
        raise TypeError("LAPACK needs single precision in C order.")
    return argument.ctypes.data


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
