"""Kernel ridge regression in overlapping cells, so that its cost grows only with the rows.

Centres are spread among the rows. Each is fitted exactly on the rows that are nearest to being its
own, its landmarks. A new row blends the fits of its two nearest centres, each by how much nearer it
is than the third, so the blend has no jumps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector, cut
from foldwise.core.compiler import compiled
from foldwise.core.threads import ThreadPool
from foldwise.losses.elementary import decay
from foldwise.solvers.additive.distances import covariance, distances
from foldwise.solvers.additive.metric import Metric, Residuals
from foldwise.solvers.linalg import lapack

# Up to here, one exact fit costs no more than cells would.
_ONE_CELL = 1400
# A cell costs the cube of its landmarks, so many rows get smaller cells.
_LANDMARKS, _FEWER_LANDMARKS, _MANY_ROWS = 896, 512, 30_000
_OVERLAP = 2.3
# A row may be a landmark of this many centres, its nearest.
_NEAREST = 6
_BLENDED = 2
_SPREAD_ROWS, _BLOCK_ROWS = 1000, 4096


class Cells(NamedTuple):
    caps: Vector
    centres: Matrix  # (coordinates, cells)
    landmarks: Tensor  # (cells, coordinates, landmarks)
    coefficients: Tensor  # (cells, outputs, landmarks); 0 where a cell has landmarks to spare
    unit: float = 1.0  # apart from the coefficients, whose single precision has a short range

    def predict(self, points: Matrix) -> Matrix:
        """Return shape (outputs, rows)."""
        out = np.zeros((self.coefficients.shape[1], points.shape[1]))
        _predict(points, self.caps, self.centres, self.landmarks, self.coefficients, out)
        return self.unit * out


def cell_shape(rows: int) -> tuple[int, int]:
    """Return the number of cells, and of the landmarks in each."""
    if rows <= _ONE_CELL:
        return 1, rows
    landmarks = _LANDMARKS if rows < _MANY_ROWS else _FEWER_LANDMARKS
    return int(np.ceil(_OVERLAP * rows / landmarks)), landmarks


def fit_cells(
    points: Matrix, metric: Metric, residuals: Sequence[Residuals], pool: ThreadPool
) -> Cells:
    """`points` are scaled by the metric."""
    (count, size), caps = cell_shape(points.shape[1]), metric.scales
    centres = np.column_stack(_centres(points, caps, np.arange(points.shape[1]), count))
    landmarks = np.zeros((count, len(points), size), np.float32)
    coefficients = np.zeros((count, len(residuals), size), np.float32)

    def fit(cell: int) -> None:
        if len(rows := members[cell][:size]):
            landmarks[cell, :, : len(rows)] = own = points.take(rows, axis=1)
            for out, (values, noise) in zip(coefficients[cell], residuals, strict=True):
                factor = covariance(own, caps, metric.noise * noise[rows])
                lapack.factorise(factor)
                out[: len(rows)] = lapack.solve(factor, values[rows])

    members = _members(points, caps, centres, pool)
    pool.map(fit, range(count))
    return Cells(caps, centres, landmarks, coefficients)


def _centres(points: Matrix, caps: Vector, rows: Indices, count: int) -> list[Vector]:
    """Halve the rows along their widest coordinate, and so on, so that cells have equal sizes."""
    sample = points[:, rows[:: max(len(rows) // _SPREAD_ROWS, 1)]]
    middle = np.partition(sample, sample.shape[1] // 2, axis=1)[:, sample.shape[1] // 2]
    if count == 1:
        return [middle]
    widest = np.minimum(np.abs(sample - middle[:, None]), caps[:, None]).sum(axis=1).argmax()
    rows = rows[np.argsort(points[widest, rows], kind="stable")]
    half, split = count // 2, len(rows) * (count // 2) // count
    return _centres(points, caps, rows[:split], half) + _centres(
        points, caps, rows[split:], count - half
    )


def _members(points: Matrix, caps: Vector, centres: Matrix, pool: ThreadPool) -> list[Indices]:
    """Return each cell's rows, ordered by how much further its centre is than their nearest."""
    shape = points.shape[1], min(_NEAREST, centres.shape[1])
    cells, away = np.empty(shape, np.int64), np.empty(shape, np.float32)

    def rank(span: slice) -> None:
        _rank(np.ascontiguousarray(points[:, span]), caps, centres, cells[span], away[span])

    pool.map(rank, cut(shape[0], _BLOCK_ROWS))
    # Among a centre's own rows, the nearer come first.
    margins, flat = (away - 0.999 * away[:, :1]).ravel(), cells.ravel()
    order = np.argsort(flat.astype(np.uint16), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(flat, minlength=centres.shape[1]))[:-1])
    return [group[np.argsort(margins[group], kind="stable")] // shape[1] for group in groups]


@compiled
def _rank(points: Matrix, caps: Vector, centres: Matrix, cells: Indices, away: Matrix) -> None:
    work = np.empty(centres.shape[1], np.float32)
    for row in range(points.shape[1]):
        distances(points[:, row], centres, caps, work)
        _smallest(work, cells[row], away[row])


@compiled
def _smallest(values: Vector, places: Indices, smallest: Vector) -> None:
    """Find as many as `places` holds, in order. Of equal values, the earlier comes first."""
    last = len(places) - 1
    for slot in range(last + 1):
        places[slot], smallest[slot] = 0, np.inf
    for place in range(len(values)):
        if values[place] < smallest[last]:
            slot = last
            while slot > 0 and values[place] < smallest[slot - 1]:
                places[slot], smallest[slot] = places[slot - 1], smallest[slot - 1]
                slot -= 1
            places[slot], smallest[slot] = place, values[place]


@compiled
def _predict(
    points: Matrix,
    caps: Vector,
    centres: Matrix,
    landmarks: Tensor,
    coefficients: Tensor,
    out: Matrix,
) -> None:
    count, _, size = landmarks.shape
    blended = min(_BLENDED, count)
    cells, away = np.empty(_BLENDED + 1, np.int64), np.empty(_BLENDED + 1, np.float32)
    to_centres, to_landmarks = np.empty(count, np.float32), np.empty(size, np.float32)
    shares, kernel = np.ones(blended), np.empty(size)
    for row in range(points.shape[1]):
        if count > 1:  # and then there are at least three
            distances(points[:, row], centres, caps, to_centres)
        _smallest(to_centres[: count * (count > 1)], cells, away)
        total = 0.0
        for place in range(blended):
            shares[place] = (away[_BLENDED] - away[place] + 1e-3) ** 2 if count > 1 else 1.0
            total += shares[place]
        for place in range(blended):
            distances(points[:, row], landmarks[cells[place]], caps, to_landmarks)
            for landmark in range(size):
                kernel[landmark] = decay(np.float64(to_landmarks[landmark]))
            for output in range(len(out)):
                own, value = coefficients[cells[place], output], 0.0
                for landmark in range(size):
                    value += kernel[landmark] * own[landmark]
                out[output, row] += value * shares[place] / total
