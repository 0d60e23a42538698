"""Each column as a position along a row of nodes, at which its curve has values.

A number's nodes are its knots, and a value lies between two of them, or at the nearest end. A
category's nodes are its levels. Both have one more node, the last, for a gap or an unseen level.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled

MOST_KNOTS = 64
# Knots follow the rows' quantiles, but these shares follow the distinct values and the range, so
# that a value which most rows have does not take them all, and a long tail gets some.
_BY_DISTINCT, _BY_RANGE = 0.2, 0.2
# The share of rows at each end that is left out of that range, as possible outliers.
_TAIL = 0.001


class Nodes(NamedTuple):
    """The nodes of every column: the numbers, then the categories."""

    knots: Matrix  # (numbers, any): each row ascends, and is padded with its last knot
    sizes: Indices  # (columns,), the last node included

    @classmethod
    def place(cls, numbers: Matrix, levels: Sequence[int]) -> Self:
        """Place knots among these values, of shape (numbers, rows)."""
        placed = [_knots(values) for values in numbers]
        knots = np.empty((len(placed), max(map(len, placed), default=1)))
        for row, own in zip(knots, placed, strict=True):
            row[: len(own)], row[len(own) :] = own, own[-1]
        return cls(knots, np.array([*map(len, placed), *levels], np.int64) + 1)

    def knots_of(self, column: int) -> Vector | None:
        """None for a category."""
        return self.knots[column, : self.sizes[column] - 1] if column < len(self.knots) else None

    def take(self, columns: Indices) -> Self:
        """`columns` ascend."""
        return type(self)(self.knots[columns[columns < len(self.knots)]], self.sizes[columns])

    def locate(self, numbers: Matrix, codes: Indices) -> Matrix:
        """Return positions, shape (columns, rows): 2.5 is halfway from node 2 to node 3."""
        positions = np.empty((len(self.sizes), numbers.shape[1]))
        _locate(self.knots, self.sizes, numbers, codes, positions)
        return positions


def _knots(values: Vector) -> Vector:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= MOST_KNOTS:
        return distinct if len(distinct) else np.zeros(1)
    ranks = np.cumsum(counts) - counts / 2
    ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    low, high = np.interp([_TAIL, 1 - _TAIL], ranks, distinct)
    spacing = (1 - _BY_DISTINCT - _BY_RANGE) * ranks
    spacing += _BY_DISTINCT * np.linspace(0, 1, len(distinct))
    spacing += _BY_RANGE * (distinct.clip(low, high) - low) / ((high - low) or 1.0)
    places = np.searchsorted(spacing, np.linspace(0, spacing[-1], MOST_KNOTS))
    return np.asarray(distinct[np.unique(places)])


@compiled
def _locate(knots: Matrix, sizes: Indices, numbers: Matrix, codes: Indices, out: Matrix) -> None:
    for column in range(len(numbers)):
        own, last = knots[column], sizes[column] - 2
        for row in range(numbers.shape[1]):
            value = numbers[column, row]
            if own[0] < value < own[last]:
                low, span = 0, last
                while span > 1:  # a bisection with no branch to mispredict
                    half = span >> 1
                    low += half * (own[low + half] <= value)
                    span -= half
                out[column, row] = low + (value - own[low]) / (own[low + 1] - own[low])
            else:
                out[column, row] = 0 if value <= own[0] else last + (value != value)
    for category in range(len(codes)):
        column = len(numbers) + category
        for row in range(codes.shape[1]):
            code = codes[category, row]
            out[column, row] = code if code >= 0 else sizes[column] - 1
