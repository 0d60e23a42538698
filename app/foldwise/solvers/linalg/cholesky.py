"""A Cholesky factor of some rows and columns of a matrix, kept up as they come and go.

`factor[:count, :count]` is lower triangular, and `members[:count]` names its rows.
"""

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled

# Added to every diagonal entry, it outweighs rounding, so the factor stays defined when members
# depend on each other. A Newton step is then very long in the dependent direction, and ends at
# the first weight that it brings to zero.
_JITTER = 1e-10


@compiled
def append(
    factor: Matrix, members: Indices, count: int, gram: Matrix, ridge: float, term: int
) -> None:
    """Extend the factor of `gram + ridge I` by one term."""
    row = factor[count]
    for i in range(count):
        row[i] = gram[term, members[i]]
    _forward(factor, count, row)
    diagonal = gram[term, term] + ridge
    row[count] = np.sqrt(max(diagonal - _dot(row, row, count), 0.0) + _JITTER * diagonal)
    members[count] = term


@compiled
def remove(factor: Matrix, members: Indices, count: int, place: int) -> None:
    """Delete one member; rotations bring the later rows back to a triangle."""
    cosines, sines = np.empty(count), np.empty(count)
    for i in range(place, count - 1):
        members[i] = members[i + 1]
        source, row = factor[i + 1], factor[i]
        for j in range(place):
            row[j] = source[j]
        carried = source[place]
        for j in range(place, i):
            row[j] = cosines[j] * carried + sines[j] * source[j + 1]
            carried = cosines[j] * source[j + 1] - sines[j] * carried
        row[i] = np.sqrt(carried**2 + source[i + 1] ** 2)
        cosines[i], sines[i] = carried / row[i], source[i + 1] / row[i]


@compiled
def solve(factor: Matrix, count: int, vector: Vector) -> None:
    """Solve in place."""
    _forward(factor, count, vector)
    for i in range(count - 1, -1, -1):
        row = factor[i]
        vector[i] = value = vector[i] / row[i]
        for j in range(i):
            vector[j] -= value * row[j]


@compiled
def _forward(factor: Matrix, count: int, vector: Vector) -> None:
    for i in range(count):
        vector[i] = (vector[i] - _dot(factor[i], vector, i)) / factor[i, i]


@compiled
def _dot(left: Vector, right: Vector, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total
