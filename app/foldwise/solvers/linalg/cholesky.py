"""Cholesky factors: solving with one, and keeping it up as rows and columns come and go.

`factor[:count, :count]` is the upper triangle U of a matrix U'U, so that every inner loop runs
along memory. `members[:count]` names its rows and columns.
"""

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled


def factorise(blocks: Tensor, added: Matrix, rounding: float) -> Tensor:
    """Factorise each block with `added` on its diagonal, and as little more as it needs."""
    blocks = blocks.copy()
    diagonal = np.einsum("bii->bi", blocks)
    diagonal += added
    diagonal += diagonal == 0
    while True:
        diagonal *= 1 + rounding
        try:
            return np.linalg.cholesky(blocks, upper=True)
        except np.linalg.LinAlgError:
            if (rounding := rounding * 30) > 1e3:
                raise


@compiled
def solve(factor: Matrix, values: Vector) -> None:
    """Overwrite `values` with the solution of U'U x = values. Their length is the count."""
    forward(factor, values)
    backward(factor, values)


@compiled
def forward(factor: Matrix, values: Vector) -> None:
    """Solve U' x = values, in place."""
    for k in range(len(values)):
        value = values[k] = values[k] / factor[k, k]
        row, later = factor[k, k + 1 :], values[k + 1 :]
        for j in range(len(later)):
            later[j] -= value * row[j]


@compiled
def backward(factor: Matrix, values: Vector) -> None:
    """Solve U x = values, in place."""
    for k in range(len(values) - 1, -1, -1):
        row, later, value = factor[k, k + 1 :], values[k + 1 :], values[k]
        for j in range(len(later)):
            value -= row[j] * later[j]
        values[k] = value / factor[k, k]


@compiled
def append(factor: Matrix, column: Vector, diagonal: float, jitter: float) -> None:
    """Extend the factor by a member, whose entries against the others are `column`, used up here.

    `jitter` is a share of the diagonal that outweighs rounding, so that the factor stays defined
    when members depend on each other. A Newton step is then very long in the dependent direction,
    and ends at the first bound that it meets.
    """
    count, left = len(column), diagonal
    forward(factor, column)
    for k in range(count):
        factor[k, count], left = column[k], left - column[k] ** 2
    factor[count, count] = np.sqrt(max(left, 0.0) + jitter * diagonal)


@compiled
def remove(factor: Matrix, members: Indices, count: int, place: int) -> None:
    """Drop a member's column, and rotate the rows below it back into a triangle."""
    for k in range(count):
        row = factor[k, max(place, k - 1) : count]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for k in range(place, count - 1):
        members[k] = members[k + 1]
        above, below = factor[k, k : count - 1], factor[k + 1, k : count - 1]
        length = np.hypot(above[0], below[0])
        cosine, sine = above[0] / length, below[0] / length
        for j in range(len(above)):
            above[j], below[j] = (
                cosine * above[j] + sine * below[j],
                cosine * below[j] - sine * above[j],
            )
