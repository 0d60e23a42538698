"""LIBSVM text: a label, then index:value for each feature that is not 0."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.formats.content import Content, line_number, line_pieces, window
from foldwise.tables.formats.raw import Part, RawTable, Request, batch_rows

LABEL = "label"

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_PAIR = rf"[ \t]+[0-9]{{1,9}}:{_NUMBER}"
_LINE = rf"^(?:{_NUMBER}(?:{_PAIR})*)?$"
_START = re.compile(
    rf"(?:[ \t]*+(?:[-+.0-9]++[ \t]*+)?(?:#[^\r\n]*+)?[\r\n])*+[ \t]*+[-+.0-9eE]++"
    rf"(?:[ \t]++qid:[0-9]++)?{_PAIR}(?![^\s#])".encode()
)
_IGNORED = re.compile(rb"#[^\r\n]*+|qid:[0-9]++")
_PIECE_BYTES = 16 * 2**20


class _Piece(NamedTuple):
    labels: NDArray[np.float64]
    rows: NDArray[np.int64]  # of each value
    indices: NDArray[np.int64]
    values: NDArray[np.float64]


def is_libsvm(head: bytes) -> bool:
    return bool(_START.match(head))


def read_libsvm(content: Content, request: Request) -> RawTable:
    """The columns are `label`, `x1`, `x2` and so on."""
    request.form["format"] = "libsvm"
    spans = list(line_pieces(content, _PIECE_BYTES))
    first = _parse(content, *spans[0])

    def pieces() -> Iterator[_Piece]:
        yield first
        yield from (_parse(content, *span) for span in spans[1:])

    if request.wanted is None:
        indices = _indices_used(pieces(), request)
    else:  # A feature that is 0 in every row appears nowhere, and is not missing.
        named = (re.fullmatch("x([0-9]{1,9})", column.name) for column in request.wanted)
        indices = sorted({int(match[1]) for match in named if match})
    chosen = request.choose([LABEL, *(f"x{index}" for index in indices)])
    step = batch_rows(len(chosen))

    def load(piece: _Piece, start: int) -> list[pa.Array]:
        columns = _dense(piece, start, step, np.array(indices, np.int64))
        return [pa.array(columns[place]) for place in chosen.values()]

    def parts(_: object) -> Iterator[Part]:
        for piece in pieces():
            yield from (partial(load, piece, at) for at in range(0, len(piece.labels), step))

    return RawTable(list(chosen), parts)


def _indices_used(pieces: Iterator[_Piece], request: Request) -> list[int]:
    lowest, highest, rows = 1, 0, 0
    for piece in pieces:
        lowest = int(piece.indices.min(initial=lowest))
        highest = int(piece.indices.max(initial=highest))
        request.limits.check("columns", highest - lowest + 2)
        request.check_cells(rows := rows + len(piece.labels), highest - lowest + 2)
    return list(range(lowest, highest + 1))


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
    if (np.diff(keys := rows << 32 | indices) <= 0).any():
        keys.sort()
        if (twice := keys[1:][np.diff(keys) == 0]).size:
            line = filled[twice[0] >> 32].as_py()
            raise _bad_line(content, start, line, lines, "gives one index twice")
    return _Piece(numbers[starts[:-1]], rows, indices, pairs[1::2])


def _bad_line(content: Content, start: int, line: int, lines: pa.Array, why: str) -> InvalidInput:
    return InvalidInput(
        "invalid_libsvm",
        f"Line {line_number(content, start) + line} of the LIBSVM file {why}: "
        f"{quoted([lines[line].as_py()])}. Write it as 1 3:0.5 7:2.",
    )
