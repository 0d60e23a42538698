"""Weighted means, spreads and ranges that merge without cancellation."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from foldwise.features.layout import Scale
from foldwise.solvers.arrays import Matrix, Vector, compiled

# Values a few rounding errors apart, relative to their own size, are one value.
_CONSTANT = 8 * np.finfo(np.float64).eps


class Summary(NamedTuple):
    """One entry a column. Gaps count only in `weight`, as if filled with the mean."""

    weight: Vector
    present: Vector
    mean: Vector
    squares: Vector  # about the mean
    low: Vector
    high: Vector

    def scaling(self, scale: Scale) -> tuple[Vector, Vector]:
        """Return the centre and divisor of each column."""
        if scale == "none":
            return np.zeros_like(self.mean), np.ones_like(self.mean)
        constant = self.high - self.low <= _CONSTANT * np.abs(self.mean)
        if scale == "minmax":
            centre, spread = (self.high + self.low) / 2, (self.high - self.low) / 2
        else:
            centre, spread = self.mean, np.sqrt(self.squares / self.weight)
        return centre, np.where(constant | (spread == 0), 1.0, spread)


def summarise(columns: Matrix, weights: Vector) -> Matrix:
    """Summarise one block, shape (columns, rows), in the form that `merge` takes."""
    return _summarise(columns, weights, 0, len(weights))


def summarise_slices(columns: Matrix, weights: Vector, bounds: Sequence[int]) -> list[Matrix]:
    return [_summarise(columns, weights, start, stop) for start, stop in pairwise(bounds)]


def merge(blocks: Sequence[Matrix] | Matrix) -> Summary:
    weight, present, mean, squares, low, high = np.asarray(blocks).transpose(1, 0, 2)
    seen = present > 0
    total = present.sum(axis=0)
    lowest = np.where(total > 0, np.where(seen, low, np.inf).min(axis=0), 0.0)
    highest = np.where(total > 0, np.where(seen, high, -np.inf).max(axis=0), 0.0)
    # Clipping gives a constant column its own value as its mean, to the last bit.
    overall = (present * mean).sum(axis=0) / np.where(total > 0, total, 1)
    overall = overall.clip(lowest, highest)
    spread = (squares + present * (mean - overall) ** 2).sum(axis=0)
    return Summary(weight.sum(axis=0), total, overall, spread, lowest, highest)


@compiled
def _summarise(columns: Matrix, weights: Vector, start: int, stop: int) -> Matrix:
    out = np.zeros((6, len(columns)))
    weights = weights[start:stop]
    out[0] = weights.sum()
    for j in range(len(columns)):
        values = columns[j, start:stop]
        present = total = squares = 0.0
        for i in range(len(values)):
            known = values[i] == values[i]
            present += weights[i] if known else 0.0
            total += weights[i] * values[i] if known else 0.0
        if present == 0:
            continue
        low, high = np.inf, -np.inf
        for value in values:
            low = value if value < low else low
            high = value if value > high else high
        mean = min(max(total / present, low), high)
        for i in range(len(values)):
            squares += weights[i] * (values[i] - mean) ** 2 if values[i] == values[i] else 0.0
        out[1, j], out[2, j], out[3, j], out[4, j], out[5, j] = present, mean, squares, low, high
    return out
