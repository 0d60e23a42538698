"""Weighted means, spreads and ranges that merge without cancellation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.features.layout import Scale
from foldwise.solvers.arrays import Matrix, Vector, compiled

# Values a few rounding errors apart, relative to their own size, are one value.
_CONSTANT = 8 * np.finfo(np.float64).eps
_MAGNITUDE = 2**63 - 1
_INFINITY = 0x7FF << 52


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
        centre, spread = self.mean, np.sqrt(self.squares / self.weight)
        if scale == "minmax":
            centre, spread = (self.high + self.low) / 2, (self.high - self.low) / 2
        return centre, np.where(constant | (spread == 0), 1.0, spread)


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
def summarise(columns: Matrix, weights: Vector) -> Matrix:
    """Summarise one block, shape (columns, rows), in the form that `merge` takes."""
    out = np.zeros((6, len(columns)))
    out[0] = weights.sum()
    for j in range(len(columns)):
        values = columns[j]
        present = total = squares = 0.0
        for i in range(len(values)):
            known = values[i] == values[i]
            present += weights[i] if known else 0.0
            total += weights[i] * (values[i] if known else 0.0)
        if present == 0:
            continue
        low, high = _range(values)
        mean = min(max(total / present, low), high)
        for i in range(len(values)):
            squares += weights[i] * (values[i] - mean if values[i] == values[i] else 0.0) ** 2
        out[1, j], out[2, j], out[3, j], out[4, j], out[5, j] = present, mean, squares, low, high
    return out


@compiled
def _range(values: Vector) -> tuple[float, float]:
    """Skip NaN. Doubles are compared as integers, because only that loop vectorises."""
    bits = values.view(np.int64)
    low, high = _MAGNITUDE, -_MAGNITUDE
    for i in range(len(bits)):
        key, known = _flip(bits[i]), (bits[i] & _MAGNITUDE) <= _INFINITY
        low = min(low, key if known else _MAGNITUDE)
        high = max(high, key if known else -_MAGNITUDE)
    return np.int64(_flip(low)).view(np.float64), np.int64(_flip(high)).view(np.float64)


@compiled
def _flip(bits: int) -> int:
    """Make negative doubles' bits ascend as their values do; its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)
