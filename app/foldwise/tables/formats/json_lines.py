"""JSON Lines: an object on each line, read a piece at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json

from foldwise.errors import InvalidInput
from foldwise.tables.arrays import DOUBLE, TEXT, doubles
from foldwise.tables.formats.content import Content, line_end, line_number, line_pieces, window
from foldwise.tables.formats.json_table import (
    Rows,
    all_keys,
    columns_from,
    no_table,
    with_sparse_cells,
)
from foldwise.tables.formats.json_text import decode_json
from foldwise.tables.formats.raw import Part, RawTable, Request
from foldwise.tables.numbers import EXACT_BELOW
from foldwise.tables.sparse import SPARSE

# As Python objects, a piece takes about ten times its bytes.
_PIECE_BYTES = 8 * 2**20
_SAMPLE_BYTES = 2**14
# Any line may bring a new key, so all are parsed before any is stored. Pieces within this many
# bytes of the start are kept meanwhile; the rest are parsed again.
_KEPT_BYTES = 2**28
_OBJECT = re.compile(rb"\s*+\{")


class _Piece(NamedTuple):
    rows: int
    columns: dict[str, pa.Array]


def is_json_lines(content: Content) -> bool:
    if not (first := _OBJECT.match(content)):
        return False
    end = line_end(content, first.end())
    closed = content[max(end - 100, 0) : end].rstrip(b" \t\r\n,").endswith(b"}")
    return closed and bool(_OBJECT.match(content, end))


def read_json_lines(content: Content, request: Request) -> RawTable:
    request.form["format"] = "jsonl"
    spans = list(line_pieces(content, _PIECE_BYTES))
    for start, end in spans:
        request.limits.check("json_bytes", end - start - _PIECE_BYTES)
    if request.wanted is None:
        return _whole_table(content, spans, request)
    names = [column.name for column in request.wanted]

    def parts(_: object) -> Iterator[Part]:
        first_row = 1
        for span in spans:
            rows = with_sparse_cells(_objects(content, *span, request), request)
            yield partial(columns_from, rows, names, first_row, True)
            first_row += len(rows)

    return RawTable(names, parts)


def _whole_table(content: Content, spans: list[tuple[int, int]], request: Request) -> RawTable:
    keys: dict[str, None] = {}
    pieces: list[tuple[_Piece | None, int, int, int]] = []
    rows = 0
    for start, end in spans:
        piece = _parse(content, start, end, rows + 1, request)
        pieces.append((piece if end <= _KEPT_BYTES else None, start, end, rows + 1))
        keys |= dict.fromkeys(piece.columns)
        request.limits.check("columns", len(keys))
        request.check_cells(rows := rows + piece.rows, len(keys))

    def load(kept: _Piece | None, start: int, end: int, first_row: int) -> list[pa.Array]:
        rows, columns = kept or _parse(content, start, end, first_row, request)
        gaps = pa.nulls(rows, TEXT)
        return [columns.get(key, gaps) for key in keys]

    names = list(request.choose(list(keys)))
    return RawTable(names, lambda _: (partial(load, *piece) for piece in pieces))


def _parse(content: Content, start: int, end: int, first_row: int, request: Request) -> _Piece:
    """Arrow is five times as fast as Python, if all the lines are like the first few."""

    def in_python(until: int) -> _Piece:
        rows = _objects(content, start, until, request)
        keys = all_keys(rows, request)
        return _Piece(
            len(rows), dict(zip(keys, columns_from(rows, keys, first_row, False), strict=True))
        )

    sampled = min(line_end(content, start + _SAMPLE_BYTES), end)
    sample = in_python(sampled)
    if sampled == end:
        return sample
    if any(cells.type == SPARSE for cells in sample.columns.values()):
        return in_python(end)
    return _in_arrow(window(content, start, end), sample, request) or in_python(end)


def _in_arrow(text: bytes, sample: _Piece, request: Request) -> _Piece | None:
    if 8 * text.count(b"{") * len(sample.columns) > request.limits.decompressed_bytes:
        return None
    schema = pa.schema((key, cells.type) for key, cells in sample.columns.items())
    parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
    with suppress(pa.ArrowInvalid):
        table = pyarrow.json.read_json(pa.BufferReader(text), parse_options=parsing)
        table.validate(full=True)
        columns = [cells.combine_chunks() for cells in table.columns]
        numbers = (doubles(cells) for cells in columns if cells.type == DOUBLE)
        if not any((np.abs(own) >= EXACT_BELOW).any() for own in numbers):  # Long ids lose digits.
            return _Piece(len(table), dict(zip(sample.columns, columns, strict=True)))
    return None


def _objects(content: Content, start: int, end: int, request: Request) -> Rows:
    lines = window(content, start, end).splitlines()
    with suppress(InvalidInput):
        rows = [decode_json(line, request.limits) for line in lines if line.strip()]
        if set(map(type, rows)) <= {dict}:
            return rows
    # Counting the lines above takes a pass over them, so it waits until one must be named.
    number = next(
        number
        for number, line in enumerate(lines, line_number(content, start))
        if line.strip() and not isinstance(decode_json(line, request.limits, number), dict)
    )
    raise no_table(f"Line {number} is not a JSON object.")
