"""A cheap likeness of the Hessian, for conjugate gradients: its diagonal, and one block.

The block holds the commonest terms. Correlated numbers and small categories are among those, and
without it they take most of the iterations.
"""

from typing import NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Indices, Mask, Matrix, Tensor
from foldwise.core.compiler import compiled
from foldwise.solvers.linalg import cholesky
from foldwise.solvers.sparse.rows import Rows

# The diagonal evens out one term for so many rows.
_ROWS_A_TERM = 10
# Added to the block's diagonal of 1, since a category's levels add up to the intercept.
_JITTER = 1e-4


class Preconditioner(NamedTuple):
    inverse: Matrix  # of the diagonal, shape (terms, width); 0 for a weight that may not move
    common: Indices
    factors: Tensor  # for each output, Cholesky's of the block scaled to a diagonal of 1

    @classmethod
    def of(cls, rows: Rows, diagonal: Matrix, l2: Matrix, moving: Mask | bool = True) -> Self:
        """`diagonal` includes `l2`. The terms' cosines stand in for those under the curvature."""
        inverse, (common, cosines) = moving / _raised(diagonal, rows.size), rows.common_cosines
        shares = (diagonal[common] - l2[common]) * inverse[common]
        roots = np.sqrt(np.where(shares > 0, shares, 0)).T
        blocks = cosines * roots[:, None] * roots[:, :, None]
        added = 1 - blocks.diagonal(0, 1, 2)
        return cls(inverse, common, cholesky.factorise(blocks, added, _JITTER))


@compiled
def precondition(
    inverse: Matrix, common: Indices, factors: Tensor, residual: Matrix, out: Matrix
) -> None:
    scales, values, flat = inverse.reshape(-1), residual.reshape(-1), out.reshape(-1)
    for j in range(len(flat)):
        flat[j] = scales[j] * values[j]
    block = np.empty(len(common))
    for k in range(len(factors)):
        for i, term in enumerate(common):
            block[i] = residual[term, k] * np.sqrt(inverse[term, k])
        cholesky.solve(factors[k], block)
        for i, term in enumerate(common):
            out[term, k] = block[i] * np.sqrt(inverse[term, k])


def _raised(diagonal: Matrix, rows: int) -> Matrix:
    """Return the diagonal, raised to a floor where terms are many for the rows.

    Scaling down the common terms removes the largest eigenvalues. Scaling up the rare ones would
    lead the steps out of the rows' span, where only the penalty curves and progress is slow.
    """
    evened = 1 + rows // _ROWS_A_TERM
    floor = np.partition(diagonal, -evened, axis=0)[-evened] if evened < len(diagonal) else 0
    raised: Matrix = np.maximum(diagonal, floor)
    return np.where(raised > 0, raised, 1.0)
