"""Raw cells: whatever a format holds, as an Arrow array of text, doubles, booleans or times."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.columns import ARROW_TYPES
from foldwise.tables.numbers import EXACT_BELOW
from foldwise.tables.shapes import text_bytes
from foldwise.tables.sparse import SPARSE, from_objects

TEXT, DOUBLE, BOOLEAN, TIME = (ARROW_TYPES[t] for t in ("text", "number", "boolean", "datetime"))

_PADDING = " \t\r\n\v\f\0\u00a0\u2009\u200b\u202f\u3000\ufeff"
_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def from_python(cells: Sequence[Any], name: str, first_row: int = 1) -> pa.Array:
    """Take a column of a JSON table or a workbook. Cells of mixed types become text."""
    types = set(map(type, cells)) - {type(None)}
    if types <= {str}:
        return pa.array(cells, TEXT)
    if types == {bool}:
        return pa.array(cells, BOOLEAN)
    if types <= {int, float}:
        try:
            return pa.array(cells, DOUBLE)
        except pa.ArrowInvalid, OverflowError:
            pass  # Whole numbers too long for a double keep their digits as text.
    if types == {dict} and (sparse := from_objects(cells)) is not None:
        return sparse
    if types & {list, dict}:
        row = next(row for row, cell in enumerate(cells) if isinstance(cell, list | dict))
        raise _not_flat(name, f"row {row + first_row} holds a list or an object")
    return pa.array([None if cell is None else spell(cell) for cell in cells], TEXT)


def spell(cell: Any) -> str:
    """Write a typed cell so that it is read back as itself, under any decimal mark."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < EXACT_BELOW:
        return str(int(cell))
    text = "" if cell != cell else repr(cell)
    return text + "0" if _THREE_DECIMALS.fullmatch(text) else text


def from_arrow(cells: pa.Array, name: str) -> pa.Array:
    kind, types = cells.type, pa.types
    if kind in (DOUBLE, TEXT, BOOLEAN):
        return cells
    if isinstance(cells, pa.ExtensionArray):
        return from_arrow(cells.storage, name)
    if types.is_dictionary(kind):
        return from_arrow(cells.dictionary, name).take(cells.indices)
    if types.is_timestamp(kind) or types.is_date(kind):
        return pc.cast(cells, options=pc.CastOptions(TIME, allow_time_truncate=True))
    if types.is_duration(kind):
        seconds = cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
        return pa.array(seconds)
    if types.is_fixed_size_binary(kind):
        return pa.array([cell and cell.hex() for cell in cells.to_pylist()], TEXT)
    if types.is_map(kind) and types.is_integer(kind.key_type) and _is_number(kind.item_type):
        return cells.cast(SPARSE)
    if types.is_nested(kind):
        raise _not_flat(name, f"its type is {kind!s:.80}")
    if types.is_decimal(kind):
        return cells.cast(TEXT).cast(DOUBLE)  # The direct cast is off in the last digit.
    try:
        return cells.cast(DOUBLE if _is_number(kind) else TEXT)
    except pa.ArrowInvalid:
        if not types.is_integer(kind):
            raise _not_flat(name, "it holds bytes that are not text") from None
        return cells.cast(TEXT)


def concatenated(raws: Sequence[pa.Array]) -> pa.Array:
    mixed = len({raw.type.id for raw in raws}) > 1
    return pa.concat_arrays(list(map(as_text, raws)) if mixed else raws)


def as_text(raw: pa.Array) -> pa.Array:
    if raw.type == SPARSE:
        raise InvalidInput(
            "nested_value",
            "A column that needs one plain value in each row holds objects of indices and numbers. "
            "Give it plain values, or upload it with types=COLUMN:sparse.",
        )
    if raw.type == DOUBLE:
        if np.abs(doubles(raw)).max(initial=0) < EXACT_BELOW:
            with suppress(pa.ArrowInvalid):  # Whole numbers, such as ids, need no Python loop.
                return raw.cast(pa.int64()).cast(TEXT)
        distinct = raw.dictionary_encode()
        spelled = [spell(number) for number in distinct.dictionary.to_pylist()]
        return pa.array(spelled, TEXT).take(distinct.indices)
    if raw.type == TIME:
        return pc.replace_substring_regex(raw.cast(TEXT), r"( 00:00:00)?\.000000$", "")
    return raw if raw.type == TEXT else raw.cast(TEXT)


def tidy(cell: str) -> str:
    """Trim a cell, and join accents to their letters, which macOS stores apart."""
    return unicodedata.normalize("NFC", cell.strip(_PADDING))


def tidied(text: pa.Array) -> pa.Array:
    """Do as `tidy` does to every cell."""
    text = pc.utf8_trim(text, _PADDING)
    # In UTF-8, no character that composes starts with a lower byte.
    if text_bytes(text)[0].max(initial=0) < 0xCC:
        return text
    return pa.array([cell and tidy(cell) for cell in text.to_pylist()], TEXT)


def without_empties(text: pa.Array) -> pa.Array:
    """Turn empty text into nulls."""
    offsets = text_bytes(text)[1]
    filled = offsets[1:] != offsets[:-1]
    return text if filled.all() else masked(text, filled)


def masked(cells: pa.Array, valid: NDArray[np.bool_]) -> pa.Array:
    if cells.null_count or cells.offset:
        return pc.if_else(valid, cells, pa.scalar(None, cells.type))
    validity = pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(cells.type, len(cells), [validity, *cells.buffers()[1:]])


def doubles(cells: pa.Array) -> NDArray[np.float64]:
    """View the values without a copy. The place of a null holds anything."""
    return np.frombuffer(cells.buffers()[1], np.float64, len(cells), 8 * cells.offset)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _not_flat(name: str, why: str) -> InvalidInput:
    return InvalidInput(
        "nested_value",
        f"Column {quoted([name])} needs one plain value in each row, but {why}. Spread it over "
        "columns of its own, or remove it.",
    )
