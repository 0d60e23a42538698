"""A table's sources, read block by block without copying the table."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import msgspec
import numba
import numpy as np
import pyarrow as pa
from numba.extending import intrinsic

from foldwise.core.arrays import Indices, Vector
from foldwise.core.compiler import compiled
from foldwise.core.sparse import Sparse
from foldwise.terms.base import Scale
from foldwise.terms.block import Block
from foldwise.terms.categories import FEW_LEVELS, Coder
from foldwise.terms.offsets import total_offset
from foldwise.terms.schema import Schema

_DOUBLE = pa.float64()


class Design:
    """Rows 0 to `size` of a problem. Number columns stay where Arrow has them, mapped or not."""

    def __init__(
        self,
        schema: Schema,
        table: pa.Table,
        first_row: int = 1,
        coders: Sequence[Coder] = (),
        sparse: Sequence[Sparse] = (),
    ) -> None:
        """Pass `schema.coders()` if there are many tables to read: it visits every level."""
        self.schema = schema
        self.source_rows: Indices = np.arange(table.num_rows)
        columns = schema.columns
        cells = [table.column(column.name) for column in columns]
        numbers = [n.read(cells[n.column], columns[n.column], first_row) for n in schema.numbers]
        # The batches own the memory that the addresses point into.
        self._batches = pa.table(numbers, names=[""] * len(numbers)).to_batches()
        self._starts = np.cumsum([0] + [batch.num_rows for batch in self._batches])
        self._addresses = np.array(
            [[_address(array) for array in batch.columns] for batch in self._batches], np.int64
        ).reshape(len(self._batches), len(numbers), 3)
        self._codes = np.empty((len(schema.categories), table.num_rows), np.int32)
        for codes, coder in zip(self._codes, coders or schema.coders(), strict=True):
            codes[:] = coder.codes(table.column(coder.column.name))
        self._sparse = sparse or [source.read(cells[source.column]) for source in schema.sparse]
        added = (cells[offset.column].to_numpy() for offset in schema.offsets)
        self._offset = total_offset(schema.offsets, added, first_row)

    @classmethod
    def for_training(cls, schema: Schema, table: pa.Table, rows: Indices, weights: Vector) -> Self:
        """Find the sparse sources' terms in these rows, and read the whole table."""
        if not schema.sparse:
            return cls(schema, table)
        spread: Any = np.bincount(rows, weights, table.num_rows)
        completed = [own.complete(table.column(own.name), spread) for own in schema.sparse]
        schema = msgspec.structs.replace(schema, sparse=[source for source, _ in completed])
        return cls(schema, table, sparse=[read for _, read in completed])

    @property
    def size(self) -> int:
        return len(self.source_rows)

    @property
    def offset(self) -> Vector | None:
        return None if self._offset is None else self._offset[self.source_rows]

    def take(self, rows: Indices) -> Self:
        """Return a design of these rows alone, sharing this one's memory."""
        subset = copy.copy(self)
        subset.source_rows = self.source_rows[rows]
        return subset

    def narrowed(self) -> Self:
        """Return the same rows with terms few enough to write out: none sparse, and few levels."""
        narrow, categories = copy.copy(self), list(self.schema.categories)
        if large := [j for j, category in enumerate(categories) if category.size > FEW_LEVELS]:
            counts, narrow._codes = self.level_counts(), self._codes.copy()
            for j in large:
                categories[j], codes = categories[j].narrowed(counts[j])
                narrow._codes[j] = codes[self._codes[j]]
        narrow.schema = msgspec.structs.replace(self.schema, categories=categories, sparse=[])
        narrow._sparse = ()
        return narrow

    def level_counts(self) -> list[Indices]:
        """Count each category's codes, none of which may be unseen."""
        pairs = zip(self.schema.categories, self._codes, strict=True)
        return [np.bincount(codes[self.source_rows], minlength=own.size) for own, codes in pairs]

    def read(self, rows: Indices | slice = slice(None)) -> Block:
        return self.read_together([rows])[0]

    def read_together(self, groups: Sequence[Indices | slice]) -> list[Block]:
        """Read a block for each group. Where their rows interleave, memory is fetched once."""
        sources = [self.source_rows[rows] for rows in groups]
        width, bounds = len(self.schema.numbers), np.cumsum([0, *map(len, sources)])
        cells = np.empty(width * bounds[-1])
        if cells.size:
            _gather(self._addresses, self._starts, np.concatenate(sources), bounds, cells)
        return [
            Block(
                cells[start:end].reshape(width, len(rows)),
                self._codes.take(rows, axis=1),
                tuple(own.take(rows) for own in self._sparse),
                None if self._offset is None else self._offset[rows],
            )
            for rows, (start, end) in zip(sources, pairwise(width * bounds), strict=True)
        ]

    def factors(self, rows: Indices, weights: Vector, scale: Scale) -> list[Vector]:
        """Learn each sparse source's factors from these rows and their weights."""
        if not self._sparse:
            return []
        spread: Any = np.bincount(self.source_rows[rows], weights, self._sparse[0].rows)
        return [
            source.learn(own, spread, scale)
            for source, own in zip(self.schema.sparse, self._sparse, strict=True)
        ]


def _address(array: pa.Array) -> tuple[int, int, int]:
    """Return where the values and the validity bits (0 if all are valid) start, and the offset."""
    if array.type != _DOUBLE:
        raise TypeError(f"A number column must hold doubles, not {array.type}.")
    validity, values = array.buffers()
    return values.address, validity.address if array.null_count else 0, array.offset


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), generate


@compiled
def _gather(
    addresses: Indices, starts: Indices, rows: Indices, bounds: Indices, out: Vector
) -> None:
    """Copy from all the columns at once: a Python call for each costs more than the copy."""
    # Unsigned places spare the inner loop the test for a negative index.
    places = np.empty(len(rows), np.uint32)
    runs = np.empty((len(rows) + 1, 3), np.int64)  # the first row, batch and group of each run
    count, width = 0, addresses.shape[1]
    for group in range(len(bounds) - 1):
        batch = -1
        for i in range(bounds[group], bounds[group + 1]):
            if batch < 0 or not starts[batch] <= rows[i] < starts[batch + 1]:
                batch = 0
                while rows[i] >= starts[batch + 1]:
                    batch += 1
                runs[count, 0], runs[count, 1], runs[count, 2] = i, batch, group
                count += 1
            places[i] = rows[i] - starts[batch]
    runs[count, 0] = len(rows)
    for column in range(width):
        for run in range(count):
            first, last, batch, group = runs[run, 0], runs[run + 1, 0], runs[run, 1], runs[run, 2]
            at = (width - 1) * bounds[group] + column * (bounds[group + 1] - bounds[group]) + first
            length = starts[batch + 1] - starts[batch]
            _copy(addresses[batch, column], length, places[first:last], out[at:])


@compiled
def _copy(address: Indices, length: int, places: Indices, out: Vector) -> None:
    values_at, validity_at, offset = address[0], address[1], address[2]
    values = numba.carray(_pointer(values_at + 8 * offset), length, np.float64)
    for i in range(len(places)):
        out[i] = values[places[i]]
    if validity_at:
        validity = numba.carray(_pointer(validity_at), (offset + length + 7) // 8, np.uint8)
        for i in range(len(places)):
            bit = offset + places[i]
            if not (validity[bit >> 3] >> (bit & 7)) & 1:
                out[i] = np.nan
