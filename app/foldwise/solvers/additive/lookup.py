"""Between rows and nodes: a table's values at the rows, and the rows' sums at its nodes.

A curve is a table of shape (nodes, 1) and a surface one of shape (nodes, nodes). Between nodes both
are linear, so a row touches two entries of a curve and four of a surface.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled

NO_COLUMN = -1


class Table(NamedTuple):
    first: int
    second: int  # NO_COLUMN for a curve
    values: Matrix


class Lookup(NamedTuple):
    """Many tables in two arrays, so that one compiled call reads them all."""

    layout: Indices  # (tables, 5): the two columns, the shape, and the start in `values`
    values: Vector

    @classmethod
    def of(cls, tables: Sequence[Table]) -> Self:
        starts = np.cumsum([0, *(table.values.size for table in tables)])
        layout = [
            (table.first, table.second, *table.values.shape, start)
            for table, start in zip(tables, starts, strict=False)
        ]
        values = np.concatenate([np.empty(0), *(table.values.ravel() for table in tables)])
        return cls(np.array(layout, np.int64).reshape(-1, 5), values)

    def tables(self) -> list[Table]:
        return [
            Table(first, second, self.values[start : start + rows * width].reshape(rows, width))
            for first, second, rows, width, start in self.layout.tolist()
        ]

    def renumbered(self, columns: Indices) -> Self:
        """Return the same tables, with column j called `columns[j]`."""
        layout = self.layout.copy()
        layout[:, :2] = np.append(columns, NO_COLUMN)[layout[:, :2]]
        return self._replace(layout=layout)

    def add(self, positions: Matrix, slots: Indices, out: Matrix) -> None:
        """Add each table's values at the rows to `out[its slot]`."""
        _interpolate_all(self.layout, self.values, positions, slots, out)


@compiled
def interpolate(table: Matrix, first: Vector, second: Vector, out: Vector) -> None:
    """Add the table's values at these positions to `out`. A curve ignores `second`."""
    rows, width = table.shape
    flat, down, right = table.reshape(-1), np.uint32(width), np.uint32(1)
    if width == 1:
        for row in range(len(out)):
            at, along = _split(first[row], rows)
            out[row] += flat[at] + along * (flat[at + right] - flat[at])
        return
    for row in range(len(out)):
        node, along = _split(first[row], rows)
        other, across = _split(second[row], width)
        at = node * down + other
        near = flat[at] + across * (flat[at + right] - flat[at])
        far = flat[at + down] + across * (flat[at + down + right] - flat[at + down])
        out[row] += near + along * (far - near)


@compiled
def accumulate(values: Vector, first: Vector, second: Vector, table: Matrix) -> None:
    """Share each row's value among the entries that it touches: the transpose of `interpolate`."""
    rows, width = table.shape
    flat, down, right = table.reshape(-1), np.uint32(width), np.uint32(1)
    if width == 1:
        for row in range(len(values)):
            at, along = _split(first[row], rows)
            far = values[row] * along
            flat[at] += values[row] - far
            flat[at + right] += far
        return
    for row in range(len(values)):
        node, along = _split(first[row], rows)
        other, across = _split(second[row], width)
        at, far = node * down + other, values[row] * along
        near = values[row] - far
        flat[at] += near - near * across
        flat[at + right] += near * across
        flat[at + down] += far - far * across
        flat[at + down + right] += far * across


@compiled
def _split(position: float, nodes: int) -> tuple[np.uint32, Any]:
    """Return the node before a position, and the way on to the next.

    Unsigned nodes spare the loops the test for a negative index.
    """
    node = min(np.int32(position), np.int32(nodes - 2))
    return np.uint32(node), position - np.float32(node)


@compiled
def _interpolate_all(
    layout: Indices, values: Vector, positions: Matrix, slots: Indices, out: Matrix
) -> None:
    for place in range(len(layout)):
        rows, width, start = layout[place, 2], layout[place, 3], layout[place, 4]
        table = values[start : start + rows * width].reshape(rows, width)
        first, second = positions[layout[place, 0]], positions[layout[place, 1]]
        interpolate(table, first, second, out[slots[place]])
