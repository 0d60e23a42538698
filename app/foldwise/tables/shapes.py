"""Parsing many cells by their few shapes.

"$1,234.50" has the shape "$9,999.99". A column of a million cells has a handful of shapes, so a
pattern is matched once for each, and the digits are then cut from all its cells at once.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

ZERO = ord("0")
_TO_SHAPE = bytes.maketrans(b"012345678", b"9" * 9).lower()
# Not Unicode's compatibility form, which would also make 52 of 5².
_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)}
_TO_ASCII |= {zero + digit: ZERO + digit for zero in (0x660, 0x6F0) for digit in range(10)}
_TO_ASCII |= str.maketrans("\u3000￥٫٬", " ¥.,")
# No number or date is longer, and the patterns need not be safe on longer text.
_LONGEST = 100
# Past this many shapes, compiling the pattern for Arrow costs less than matching in Python.
_MANY_SHAPES = 1000


class Group(NamedTuple):
    """The cells of one shape."""

    match: re.Match[str]
    rows: NDArray[np.intp]
    chars: Bytes  # (rows, bytes)

    def part(self, name: str) -> Bytes:
        """Return each cell's bytes under one group of the pattern."""
        shape = self.match.string
        start, end = (len(shape[:place].encode()) for place in self.match.span(name))
        return self.chars[:, start:end]

    def has(self, name: str) -> bool:
        return name in self.match.re.groupindex and bool(self.match[name])

    def whole(self, name: str, otherwise: int = 0) -> NDArray[np.int64]:
        """Return the digits under one group as a number, if the shape has that group."""
        if not self.has(name):
            return np.full(len(self.rows), otherwise, np.int64)
        digits = self.part(name).astype(np.int64) - ZERO
        return np.asarray(digits @ 10 ** np.arange(digits.shape[1] - 1, -1, -1))


def shape_of(cell: str) -> str:
    return re.sub("[0-8]", "9", _in_ascii(cell).lower())


def with_ascii_digits(cells: pa.Array) -> pa.Array:
    """Respell numerals that are full-width, as East Asian keyboards type them, or Arabic."""
    if text_bytes(cells)[0].max(initial=0) < 0xD9:  # In UTF-8, each starts with a higher byte.
        return cells
    return pa.array(list(map(_in_ascii, cells.to_pylist())), pa.string())


def _in_ascii(cell: str) -> str:
    return cell if cell.isascii() else cell.translate(_TO_ASCII)


def groups(cells: pa.Array, pattern: re.Pattern[str]) -> Iterator[Group]:
    """Yield the cells whose shape fits the pattern, which both Python and RE2 must understand."""
    data, offsets = text_bytes(cells)
    shapes = text_array(data.tobytes().translate(_TO_SHAPE), offsets).dictionary_encode()
    if not (matches := _matches(shapes.dictionary, pattern)):
        return
    codes = shapes.indices.to_numpy()
    # Short integers get a radix sort.
    order = np.argsort(codes.astype(np.min_scalar_type(len(shapes.dictionary))), kind="stable")
    bounds = np.concatenate([[0], np.bincount(codes).cumsum()])
    for code, match in matches:
        rows, width = order[bounds[code] : bounds[code + 1]], len(match.string.encode())
        windows = np.ndarray((len(data) - width + 1, width), np.uint8, data, strides=(1, 1))
        yield Group(match, rows, windows[offsets[rows]])


def text_bytes(cells: pa.Array) -> tuple[Bytes, NDArray[np.int32]]:
    """Return a string array's bytes, and where in them each cell starts and the last one ends."""
    _, offsets, data = cells.buffers()
    starts = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    chars = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    return chars, starts - starts[0] if starts[0] else starts


def text_array(data: bytes | Bytes, offsets: NDArray[np.int32]) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def _matches(shapes: pa.Array, pattern: re.Pattern[str]) -> list[tuple[int, re.Match[str]]]:
    codes = list(range(len(shapes)))
    if len(shapes) > _MANY_SHAPES:
        fitting = pc.indices_nonzero(pc.match_substring_regex(shapes, f"^(?:{pattern.pattern})$"))
        codes, shapes = fitting.to_pylist(), shapes.take(fitting)
    return [
        (code, match)
        for code, shape in zip(codes, shapes.to_pylist(), strict=True)
        if len(shape) <= _LONGEST and (match := pattern.fullmatch(shape))
    ]
