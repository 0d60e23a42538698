"""A kernel machine of any size, along a path of costs, in bounded memory.

Each round picks the rows that are furthest from optimal, solves their small problem by SMO, and
passes the changes on to every row's residual. Only that last step needs long rows of the kernel,
and only for the rows that changed: they come from BLAS in blocks, and stay in a bounded cache.
"""

from typing import NamedTuple

import numpy as np

from foldwise.solvers import smo
from foldwise.solvers.arrays import Indices, Matrix, Vector, compiled
from foldwise.solvers.kernels import Kernel, Points
from foldwise.solvers.smo import TOLERANCE, Dual, Path
from foldwise.solvers.team import Team

# Up to this many rows the whole kernel is 4 MB, and SMO on it beats any choice of rows.
_WHOLE = 1000
# A round takes the free rows, at first so many and then more each time, up to what SMO can hold.
_FIRST_FREE, _GROWTH, _MOST_FREE = 256, 1.3, 3000
# To them it adds, from each side, the rows that most want to move: this many, or this share.
_FEWEST_NEW, _NEW_SHARE = 128, 0.15
# The rows left out soon matter more, so a round ends at this share of the gap, or steps a row.
_ROUND_GAP, _ROUND_STEPS = 0.1, 4
# Against the longest point: double precision cannot resolve a hard margin much narrower.
NARROWEST_MARGIN = 1e-5


class Means(NamedTuple):
    """What a fit may use."""

    cache: float  # bytes of kernel rows
    team: Team
    patience: int = 1  # multiplies the limit on iterations
    at_once: int | None = None  # how many fits memory allows side by side


def solve(kernel: Kernel, points: Points, dual: Dual, costs: Vector, means: Means) -> Path:
    """Solve for each of the ascending costs, which multiply the dual's bounds.

    The last may be infinite, which asks a classifier for its hard margin.
    """
    path = Path.empty(len(costs), len(points))
    growths = costs / np.concatenate([[1], costs[:-1]])
    # A well-scaled problem takes under 100 steps a row; a hopeless one is given up in seconds.
    limit = means.patience * (1_000_000 + 1000 * len(points))
    if len(points) <= _WHOLE and costs[-1] < np.inf:
        smo.solve_path(kernel.between(points, points), dual, growths, limit, path)
        return path
    rounds = _Rounds(kernel, points, dual, means)
    for place, growth in enumerate(growths):
        if growth < np.inf:
            smo.grow(dual, growth)
            limit = smo.record(dual, path, place, rounds.soft_margin(limit), limit)
        elif (iterations := rounds.hard_margin(limit)) is None:
            path.gaps[place] = np.inf
        else:
            smo.record(dual, path, place, iterations, limit)
    return path


class _Rounds:
    def __init__(self, kernel: Kernel, points: Points, dual: Dual, means: Means) -> None:
        self._kernel, self._points, self._dual, self._team = kernel, points, dual, means.team
        self._cache = RowCache(kernel, points, means.cache, means.team)
        self._moved = np.zeros(len(points))  # how far each row has moved of late
        self._room = float(_FIRST_FREE)

    def soft_margin(self, limit: int) -> int:
        """Return the iterations spent."""
        iterations, self._room = 0, _FIRST_FREE
        while iterations < limit and (gap := smo.gap(self._dual)) >= TOLERANCE:
            iterations += self._round(gap)
        return iterations

    def hard_margin(self, limit: int) -> int | None:
        """Return the iterations spent, or None if the classes' convex hulls meet.

        The coefficients, scaled to sum to 1 in each class, are a point in each hull, and no margin
        is wider than those two are apart. Giving them their best common scale after each round
        makes that distance fall geometrically where the hulls overlap.
        """
        target, _, lower, upper, coefficients, residual = dual = self._dual
        lower[target < 0], upper[target > 0] = -np.inf, np.inf
        narrowest = NARROWEST_MARGIN**2 * self._kernel.diagonal(self._points.norms).max()
        iterations = 0
        while iterations < limit and (gap := smo.gap(dual)) >= TOLERANCE:
            iterations += self._round(gap)
            total, square = coefficients @ target, coefficients @ (target - residual)
            if not 4 * square > narrowest * total**2:
                return None
            if total > 1.1 * square:
                coefficients *= total / square
                residual[:] = target - total / square * (target - residual)
        return iterations

    def _round(self, gap: float) -> int:
        rows = self._working_set()
        square = self._kernel.matrix(self._points[rows], self._points[rows], self._team)
        tolerance, changes = max(smo.AIM, _ROUND_GAP * gap), np.empty(len(rows))
        steps = smo.descend(square, self._dual, rows, tolerance, _ROUND_STEPS * len(rows), changes)
        self._cache.subtract(self._dual.residual, rows, changes)
        self._moved *= 0.5
        self._moved[rows] += np.abs(changes)
        self._room = min(_GROWTH * self._room, _MOST_FREE)
        return max(steps, len(rows))  # so that the limit bounds the rounds too

    def _working_set(self) -> Indices:
        gains, costs = _slopes(self._dual)
        free = np.flatnonzero((self._dual.coefficients != 0) & np.isfinite(gains - costs))
        free = free[_smallest(-self._moved[free], int(self._room))]
        gains[free], costs[free] = -np.inf, np.inf
        new = max(_FEWEST_NEW, int(_NEW_SHARE * len(free)))
        chosen = np.zeros(len(gains), bool)
        chosen[free] = chosen[_smallest(-gains, new)] = chosen[_smallest(costs, new)] = True
        return np.flatnonzero(chosen)


class RowCache:
    """Rows of a kernel matrix in a ring: a block of new ones overwrites the oldest."""

    def __init__(self, kernel: Kernel, points: Points, memory: float, team: Team) -> None:
        self._kernel, self._points, self._team = kernel, points, team
        size = len(points)
        capacity = int(np.clip(memory // points.norms.nbytes, 1, size))
        self._rows = np.empty((capacity, size), points.norms.dtype)
        self._slots = np.full(size, -1)
        self._next = 0

    def subtract(self, residual: Vector, rows: Indices, changes: Vector) -> None:
        """Subtract `changes @ kernel[rows]`."""
        slots = self._slots[rows]
        smo.subtract_rows(residual, self._rows, slots, np.where(slots >= 0, changes, 0.0))
        missing = np.flatnonzero((slots < 0) & (changes != 0))
        while missing.size:
            batch, missing = np.split(missing, [len(self._rows) - self._next])
            smo.subtract_rows(residual, self._rows, self._load(rows[batch]), changes[batch])

    def _load(self, rows: Indices) -> Indices:
        start, stop = self._next, self._next + len(rows)
        self._slots[(self._slots >= start) & (self._slots < stop)] = -1
        self._slots[rows] = np.arange(start, stop)
        self._next = stop % len(self._rows)
        self._kernel.matrix(self._points[rows], self._points, self._team, self._rows[start:stop])
        return self._slots[rows]


def _smallest(values: Vector, count: int) -> Indices | slice:
    return np.argpartition(values, count)[:count] if count < len(values) else slice(None)


@compiled
def _slopes(dual: Dual) -> Matrix:
    slopes = np.empty((2, len(dual.target)))
    for i in range(len(dual.target)):
        rise, fall = smo.offsets(dual.coefficients[i], dual.lower[i], dual.upper[i], dual.epsilon)
        slopes[0, i], slopes[1, i] = dual.residual[i] + rise, dual.residual[i] + fall
    return slopes
