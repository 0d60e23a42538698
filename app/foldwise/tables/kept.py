"""Columns of new rows that go back with their predictions, as they were sent."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from foldwise.errors import InvalidInput, quoted
from foldwise.tables import arrays
from foldwise.tables.columns import Column
from foldwise.tables.numbers import EXACT_BELOW


class Kept:
    """It gathers raw cells, so text keeps its spelling: an id of 007 is not the number 7."""

    def __init__(self, names: Sequence[str]) -> None:
        self._cells: dict[str, list[pa.Array]] = {name: [] for name in names}

    def beside(self, columns: Sequence[Column]) -> list[Column]:
        """Return the columns to read: these, and then any kept ones that they lack."""
        read = {column.name: column for column in columns} if self._cells else {}
        if sparse := [name for name in self._cells if name in read and read[name].type == "sparse"]:
            raise InvalidInput(
                "invalid_request", f"keep cannot return the sparse {quoted(sparse)}."
            )
        return [*columns, *(Column(name, "text") for name in self._cells if name not in read)]

    def places(self, names: list[str]) -> set[int]:
        return {names.index(name) for name in self._cells}

    def add(self, names: list[str], raws: list[pa.Array]) -> None:
        for name, parts in self._cells.items():
            parts.append(raws[names.index(name)])

    def table(self) -> pa.Table:
        return pa.table({name: _joined(parts) for name, parts in self._cells.items()})


def _joined(parts: list[pa.Array]) -> pa.ChunkedArray:
    """Readers hold every number as a double, and type each batch by itself."""
    kinds = {part.type for part in parts if part.null_count < len(part)}
    if len(kinds) != 1:
        return pa.chunked_array(list(map(arrays.as_text, parts)), arrays.TEXT)
    kind = kinds.pop()
    if kind == arrays.DOUBLE and all(_is_whole(part) for part in parts if part.type == kind):
        kind = pa.int64()
    typed = [p.cast(kind) if p.null_count < len(p) else pa.nulls(len(p), kind) for p in parts]
    return pa.chunked_array(typed, kind)


def _is_whole(cells: pa.Array) -> bool:
    values = cells.drop_null().to_numpy()
    return bool(((np.abs(values) < EXACT_BELOW) & (values == np.floor(values))).all())
