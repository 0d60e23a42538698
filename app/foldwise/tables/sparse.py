"""Sparse columns: each cell maps indices to numbers, and an absent index is 0.

A column `x` stands for the columns `x1`, `x2` and so on, and new rows may also be written that way.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Indices, Vector
from foldwise.core.sparse import Sparse
from foldwise.errors import InvalidInput, quoted
from foldwise.tables.columns import ARROW_TYPES

SPARSE = ARROW_TYPES["sparse"]
_MOST_DIGITS = 9


def cells_of(starts: Indices, indices: Indices, values: Vector) -> pa.Array:
    return pa.MapArray.from_arrays(
        pa.array(starts, pa.int32()), pa.array(indices, pa.int32()), pa.array(values), SPARSE
    )


def rows_of(cells: pa.Array | pa.ChunkedArray) -> Sparse:
    """A null value becomes NaN."""
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    parts = [Sparse.blank(0)]
    for chunk in filter(len, chunks):
        starts = chunk.offsets.to_numpy().astype(np.int64)
        entries = chunk.values[starts[0] : starts[-1]].flatten()
        arrays = (own.to_numpy(zero_copy_only=False) for own in entries)
        parts.append(Sparse(starts - starts[0] + parts[-1].starts[-1], *arrays))
    starts, indices, values = zip(*parts, strict=True)
    bounds = np.concatenate([[0], *(own[1:] for own in starts)])
    return Sparse(bounds, np.concatenate(indices), np.concatenate(values))


def index_in(name: str, column: str) -> int | None:
    """Return 17 for the name `x17` and the column `x`."""
    digits = name.removeprefix(column) if name.startswith(column) else ""
    return int(digits) if _is_index(digits) else None


def from_objects(cells: Sequence[Mapping[str, Any] | None]) -> pa.Array | None:
    """Take JSON cells such as {"3": 0.5}; None if they are anything else."""
    keys = [key for cell in cells for key in cell or ()]
    values = [value for cell in cells for value in (cell or {}).values()]
    if not (all(map(_is_index, keys)) and set(map(type, values)) <= {int, float}):
        return None
    starts = np.cumsum([0, *(len(cell or ()) for cell in cells)])
    return cells_of(starts, np.array(keys, np.int32), np.array(values, np.float64))


def nested(row: dict[str, Any], column: str) -> dict[str, Any]:
    """Gather a JSON row's `x3` and `x7` into its `x`."""
    own = {str(i): cell for key, cell in row.items() if (i := index_in(key, column)) is not None}
    return {column: own} | row if own or not row else row


def gathered(columns: Sequence[pa.Array], indices: Sequence[int]) -> pa.Array:
    """Join number columns into one sparse one."""
    matrix = np.column_stack([cells.to_numpy(zero_copy_only=False) for cells in columns])
    rows, places = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return cells_of(starts, np.take(indices, places), matrix[rows, places])


def checked(cells: pa.Array, name: str, first_row: int) -> pa.Array:
    """Return the cells with no null among them, or name the first that cannot be stored."""
    if cells.null_count:
        cells = pc.fill_null(cells, pa.scalar([], SPARSE))
    starts, indices, values = rows_of(cells)
    rows = np.repeat(np.arange(len(cells)), np.diff(starts))
    faults = {
        "has a value that is no finite number": rows[~np.isfinite(values)],
        "has an index below 0": rows[indices < 0],
        "gives one index twice": repeating_rows(rows, indices),
    }
    for fault, wrong in faults.items():
        if wrong.size:
            raise InvalidInput(
                "invalid_cell",
                f"In the sparse column {quoted([name])}, row {wrong[0] + first_row} {fault}. Fix "
                "the cell: an index that is left out is 0.",
            )
    return cells


def repeating_rows(rows: Indices, indices: Indices) -> Indices:
    """Return the rows, given for each value, that hold an index twice."""
    if (np.diff(keys := rows << 32 | indices) <= 0).any():
        keys.sort()
    return np.asarray(keys[1:][np.diff(keys) == 0] >> 32)


def _is_index(digits: str) -> bool:
    return digits.isascii() and digits.isdecimal() and len(digits) <= _MOST_DIGITS
