"""The widest margin between two classes, exactly.

Minimises ‖w‖ subject to w · (x_i - x_j) >= 2 for each row i of one class and j of the other,
which leaves the intercept out. That is least distance programming, which Lawson and Hanson
reduce to non-negative least squares. Only the pairs found too close so far are given to it.
"""

import numpy as np
from scipy import optimize

from foldwise.core.arrays import Indices, Mask, Matrix, Vector

_MOST_ROUNDS = 1000
_FEWEST_NEW_PAIRS = 20
# How far inside the margin rounding may leave a row.
SLACK = 1e-6
# A gap between the classes this much narrower than the data is rounding.
_NARROWEST = 1e-9


def widest_margin(columns: Matrix, later: Mask) -> Vector | None:
    """Return [intercept, weights...] for columns of shape (terms, rows), or None if none exist."""
    ups, downs = np.flatnonzero(later), np.flatnonzero(~later)
    size = float(np.ptp(columns, axis=1).max(initial=0))
    if size == 0:
        return None
    gaps: Matrix = np.empty((len(columns), 0))
    outputs = (columns @ np.where(later, 1 / len(ups), -1 / len(downs))) @ columns
    for _ in range(_MOST_ROUNDS):
        up, down = _closest_pairs(
            outputs[ups], outputs[downs], max(len(columns), _FEWEST_NEW_PAIRS)
        )
        gaps = np.hstack([gaps, (columns[:, ups[up]] - columns[:, downs[down]]) / size])
        weights, gaps = _shortest(gaps)
        if weights is None:
            return None
        outputs = (weights / size) @ columns
        lowest, highest = outputs[ups].min(), outputs[downs].max()
        if lowest - highest >= 2 - SLACK:
            return np.append(-(lowest + highest) / 2, weights / size)
    return None


def _closest_pairs(ups: Vector, downs: Vector, most: int) -> tuple[Indices, Indices]:
    """Pair the worst rows of one class with those of the other, rank by rank and shifted by one."""
    up, down = _lowest(ups, most), _lowest(-downs, most)
    ranks = np.arange(2 * max(len(up), len(down)))
    return up[ranks // 2 % len(up)], down[(ranks + 1) // 2 % len(down)]


def _lowest(values: Vector, most: int) -> Indices:
    places = np.argpartition(values, min(most, len(values)) - 1)[:most]
    return places[np.argsort(values[places])]


def _shortest(gaps: Matrix) -> tuple[Vector | None, Matrix]:
    """Return the shortest w with w · gap >= 2 for each column, and the columns that bind it."""
    system, goal = np.vstack([gaps, np.ones(gaps.shape[1])]), np.append(np.zeros(len(gaps)), 1)
    multipliers, distance = optimize.nnls(system, goal, maxiter=30 * gaps.shape[1])
    binding = gaps[:, multipliers > 0]
    if distance < _NARROWEST:
        return None, binding
    # The residual also gives w, but loses twice the digits to a narrow margin.
    return np.linalg.lstsq(binding.T, np.full(binding.shape[1], 2.0))[0], binding
