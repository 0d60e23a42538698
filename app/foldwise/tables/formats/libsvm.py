"""LIBSVM text: a label, then index:value for each feature that is not 0."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.formats.content import Content, line_number, line_pieces, window
from foldwise.tables.formats.raw import Part, RawTable, Request, batch_rows
from foldwise.tables.sparse import cells_of, index_in, repeating_rows

LABEL, FEATURES = "label", "x"

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_PAIR = rf"[ \t]+[0-9]{{1,9}}:{_NUMBER}"
_LINE = rf"^(?:{_NUMBER}(?:{_PAIR})*)?$"
_START = re.compile(
    rf"(?:[ \t]*+(?:[-+.0-9]++[ \t]*+)?(?:#[^\r\n]*+)?[\r\n])*+[ \t]*+[-+.0-9eE]++"
    rf"(?:[ \t]++qid:[0-9]++)?{_PAIR}(?![^\s#])".encode()
)
_IGNORED = re.compile(rb"#[^\r\n]*+|qid:[0-9]++")
_PIECE_BYTES = 16 * 2**20
# The whole file decides how it is stored. So many pieces are kept meanwhile, and the rest parsed
# again.
_KEPT_PIECES = 8
# A table with few columns, or this share of its cells filled, is written out, which suits every
# model type and costs at most 800 bytes a row or 80 a value.
_FEW_COLUMNS, _DENSE_SHARE = 100, 0.1


class _Piece(NamedTuple):
    labels: NDArray[np.float64]
    rows: NDArray[np.int64]  # of each value
    indices: NDArray[np.int64]
    values: NDArray[np.float64]


_Pieces = Callable[[], Iterator[_Piece]]


def is_libsvm(head: bytes) -> bool:
    return bool(_START.match(head))


def read_libsvm(content: Content, request: Request) -> RawTable:
    """The columns are `label`, and either a sparse `x` or `x1`, `x2` and so on."""
    request.form["format"] = "libsvm"
    spans = list(line_pieces(content, _PIECE_BYTES))
    kept = [_parse(content, *span) for span in spans[:_KEPT_PIECES]]

    def pieces() -> Iterator[_Piece]:
        yield from kept
        yield from (_parse(content, *span) for span in spans[_KEPT_PIECES:])

    if request.wanted is None:
        indices, dense = _survey(pieces(), request)
        return (
            _written_out(pieces, indices, request)
            if dense
            else _sparse(pieces, request, indices.start)
        )
    if any((column.name, column.type) == (FEATURES, "sparse") for column in request.wanted):
        return _sparse(pieces, request)
    # A feature that is 0 in every row appears nowhere, and is not missing.
    named = {index_in(column.name, FEATURES) for column in request.wanted}
    return _written_out(pieces, sorted(index for index in named if index is not None), request)


def _survey(pieces: Iterator[_Piece], request: Request) -> tuple[range, bool]:
    """Return the indices, and whether to store a column for each."""
    lowest, highest, rows, values = 1, 0, 0, 0
    for piece in pieces:
        lowest = int(piece.indices.min(initial=lowest))
        highest = int(piece.indices.max(initial=highest))
        rows, values = rows + len(piece.labels), values + len(piece.values)
    indices, types = range(lowest, highest + 1), dict(request.options.types)
    dense = len(indices) <= _FEW_COLUMNS or values >= _DENSE_SHARE * rows * len(indices)
    dense |= any(index_in(name, FEATURES) is not None for name in types)
    if types.get(FEATURES) in ("number", "sparse"):
        dense = types.pop(FEATURES) == "number"
        request.options = replace(request.options, types=types)
    if dense:
        request.limits.check("columns", 1 + len(indices))
        request.check_cells(rows, 1 + len(indices))
    return indices, dense


def _sparse(pieces: _Pieces, request: Request, first_index: int = 0) -> RawTable:
    chosen = request.choose([LABEL, FEATURES])

    def load(piece: _Piece) -> list[pa.Array]:
        starts = np.searchsorted(piece.rows, np.arange(len(piece.labels) + 1))
        columns = pa.array(piece.labels), cells_of(starts, piece.indices, piece.values)
        return [columns[place] for place in chosen.values()]

    def parts(_: object) -> Iterator[Part]:
        return (partial(load, piece) for piece in pieces())

    return RawTable(list(chosen), parts, first_index=first_index)


def _written_out(pieces: _Pieces, indices: Sequence[int], request: Request) -> RawTable:
    chosen = request.choose([LABEL, *(f"{FEATURES}{index}" for index in indices)])
    step = batch_rows(len(chosen))

    def load(piece: _Piece, start: int) -> list[pa.Array]:
        columns = _dense(piece, start, step, np.array(indices, np.int64))
        return [pa.array(columns[place]) for place in chosen.values()]

    def parts(_: object) -> Iterator[Part]:
        for piece in pieces():
            yield from (partial(load, piece, at) for at in range(0, len(piece.labels), step))

    return RawTable(list(chosen), parts)


def _dense(piece: _Piece, start: int, step: int, indices: NDArray[np.int64]) -> NDArray[np.float64]:
    labels = piece.labels[start : start + step]
    cut = slice(*np.searchsorted(piece.rows, [start, start + step]))
    # Features that were not asked for go to a spare last row.
    places = np.searchsorted(indices, piece.indices[cut])
    places[np.append(indices, -1)[places] != piece.indices[cut]] = len(indices)
    columns = np.zeros((len(indices) + 2, len(labels)))
    columns[0] = labels
    columns[places + 1, piece.rows[cut] - start] = piece.values[cut]
    return columns


def _parse(content: Content, start: int, end: int) -> _Piece:
    text = window(content, start, end)
    if b"#" in text or b"q" in text:
        text = _IGNORED.sub(b"", text)
    lines = pc.ascii_trim_whitespace(pa.array(text.splitlines(), pa.string()))
    if (wrong := pc.index(pc.match_substring_regex(lines, _LINE), False).as_py()) >= 0:
        raise _bad_line(content, start, wrong, lines, "is not a label followed by index:value")
    filled = pc.indices_nonzero(pc.binary_length(lines))
    cells = pc.ascii_split_whitespace(pc.replace_substring(lines.take(filled), ":", " "))
    numbers, starts = cells.flatten().cast(pa.float64()).to_numpy(), cells.offsets.to_numpy()
    pairs = np.delete(numbers, starts[:-1])
    rows = np.repeat(np.arange(len(cells)), np.diff(starts) // 2)
    indices = pairs[::2].astype(np.int64)
    if (twice := repeating_rows(rows, indices)).size:
        raise _bad_line(content, start, filled[twice[0]].as_py(), lines, "gives one index twice")
    return _Piece(numbers[starts[:-1]], rows, indices, pairs[1::2])


def _bad_line(content: Content, start: int, line: int, lines: pa.Array, why: str) -> InvalidInput:
    return InvalidInput(
        "invalid_libsvm",
        f"Line {line_number(content, start) + line} of the LIBSVM file {why}: "
        f"{quoted([lines[line].as_py()])}. Write it as 1 3:0.5 7:2.",
    )
