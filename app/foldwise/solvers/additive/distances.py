"""The kernel, exp(-Σ_j min(|a_j - b_j|, cap_j)): Laplace's, on the L1 distance.

It is a product of one kernel for each coordinate, so it holds interactions of every order, and it
is rough enough to follow steps. The cap makes any two levels of a category equally far apart.
Points are stored by coordinate, shape (coordinates, points), in single precision.
"""

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled

# Further than this, products of kernel values would be denormal numbers, which are slow.
_FURTHEST = np.float32(20)
# Relative to the kernel's diagonal: keeps a factorisation in single precision positive definite.
_JITTER = 5e-4


def covariance(points: Matrix, caps: Vector, noise: Vector) -> Matrix:
    """Return the kernel matrix plus the noise on its diagonal. Only the upper triangle is right."""
    matrix = np.empty((points.shape[1],) * 2, np.float32)
    _exponents(points, caps, matrix)
    np.exp(matrix, out=matrix)
    matrix.reshape(-1)[:: len(matrix) + 1] += np.minimum(noise, 1e12) + _JITTER
    return matrix


@compiled
def distances(point: Vector, points: Matrix, caps: Vector, out: Vector) -> None:
    """Write the distances from one point to the last `len(out)` of the others."""
    start = points.shape[1] - len(out)
    for other in range(len(out)):
        out[other] = 0
    for j in range(len(caps)):
        own, cap, values = point[j], caps[j], points[j, start:]
        for other in range(len(out)):
            gap = abs(own - values[other])
            out[other] += gap if gap < cap else cap


@compiled
def _exponents(points: Matrix, caps: Vector, out: Matrix) -> None:
    for i in range(len(out)):
        row, start = out[i], i & ~31  # whole vectors are quicker than the ragged triangle
        for other in range(start):
            row[other] = 0
        own = row[start:]
        distances(points[:, i], points, caps, own)
        for other in range(len(own)):
            own[other] = -(own[other] if own[other] < _FURTHEST else _FURTHEST)
