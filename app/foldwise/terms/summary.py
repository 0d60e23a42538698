"""Weighted means, spreads and ranges that merge without cancellation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.terms.base import Scale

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
        values, first = columns[j], 0
        while first < len(values) and np.isnan(values[first]):
            first += 1
        if first < len(values):
            _summarise_column(values, weights, values[first], out[1:, j])
    return out


@compiled
def _summarise_column(values: Vector, weights: Vector, origin: float, out: Vector) -> None:
    """Measure from one of the values, so that the one pass cancels few digits.

    Doubles are compared as integers, because only that loop vectorises.
    """
    bits = values.view(np.int64)
    present = total = squares = 0.0
    low, high = _MAGNITUDE, -_MAGNITUDE
    for i in range(len(values)):
        key, known = _flip(bits[i]), (bits[i] & _MAGNITUDE) <= _INFINITY
        weight, offset = weights[i], values[i] - origin if known else 0.0
        present += weight if known else 0.0
        total += weight * offset
        squares += weight * offset * offset
        low = min(low, key if known else _MAGNITUDE)
        high = max(high, key if known else -_MAGNITUDE)
    out[0], out[1], out[2] = present, origin + total / present, max(squares - total**2 / present, 0)
    out[3], out[4] = np.int64(_flip(low)).view(np.float64), np.int64(_flip(high)).view(np.float64)


@compiled
def _flip(bits: int) -> int:
    """Make negative doubles' bits ascend as their values do; its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)
