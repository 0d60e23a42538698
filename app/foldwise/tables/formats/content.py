"""A file's bytes: mapped, unpacked, decoded and cut into pieces, never all in memory at once."""

import codecs
import gzip
import io
import mmap
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import chardet
import pyarrow as pa

from foldwise.errors import InvalidInput
from foldwise.tables.formats.raw import Request, damaged

Content = bytes | mmap.mmap

BLOCK = 2**20
_IN_MEMORY = 16 * 2**20
_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "cp1252"
# Bytes searched at a time for a line end, since a file may lack one of the two kinds.
_LINE_SEARCH = 2**14


def open_content(source: Path | bytes) -> Content:
    if isinstance(source, bytes):
        return source
    with source.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.peek(1) else b""


def release(content: Content, start: int, end: int) -> None:
    """Unmap pages that have been read, or a large file would count as memory in use."""
    if isinstance(content, mmap.mmap) and start < len(content):
        start -= start % mmap.PAGESIZE
        content.madvise(mmap.MADV_DONTNEED, start, end - start)


def window(content: Content, start: int, end: int) -> bytes:
    piece = content[start:end]
    release(content, start, end)
    return piece


def blocks(content: Content, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    end = len(content) if end is None else end
    return (window(content, at, min(at + BLOCK, end)) for at in range(start, end, BLOCK))


def line_end(content: Content, start: int) -> int:
    """Return the place just past the first line end from `start` on."""
    for at in range(start, len(content), _LINE_SEARCH):
        ends = [content.find(mark, at, at + _LINE_SEARCH) for mark in (b"\r", b"\n")]
        if max(ends) >= 0:
            end = min(place for place in ends if place >= 0)
            return end + (2 if content[end : end + 2] == b"\r\n" else 1)
    return len(content)


def line_pieces(content: Content, size: int, start: int = 0) -> Iterator[tuple[int, int]]:
    while start < len(content):
        yield start, (start := line_end(content, start + size))


def line_number(content: Content, place: int) -> int:
    lines, last = 1, b""
    for block in blocks(content, 0, place):
        lines += block.count(b"\n") + block.count(b"\r") - (last + block).count(b"\r\n")
        last = block[-1:]
    return lines


def spool(pieces: Iterable[bytes], request: Request) -> Content:
    """Join pieces under the limit: in memory while they are few, then in a nameless file."""
    folder = str(request.scratch) if request.scratch else None
    with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=folder) as file:
        for piece in pieces:
            request.limits.check("decompressed_bytes", file.tell() + len(piece))
            file.write(piece)
        size = file.tell()
        file.seek(0)
        if size <= _IN_MEMORY:
            return file.read()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def gunzip(content: Content, request: Request) -> Content:
    request.form["compression"] = "gzip"
    try:
        with gzip.open(pa.BufferReader(content)) as file:
            return spool(_in_lines(iter(lambda: file.read(BLOCK), b""), request), request)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged("gzip file", error) from None


def _in_lines(pieces: Iterable[bytes], request: Request) -> Iterator[bytes]:
    """A line of text is held whole, as JSON is, so stop unpacking at one that is too long."""
    length = 0
    for piece in pieces:
        length = 0 if any(end in piece for end in b"\n\r\0") else length + len(piece)
        request.limits.check("json_bytes", length, "Once unpacked, a line is over {} bytes")
        yield piece


def as_utf8(content: Content, request: Request) -> Content:
    """Return text as UTF-8 with no byte-order mark."""
    sample = next((block for block in blocks(content) if not block.isascii()), b"")
    detected = chardet.detect(sample, max_bytes=BLOCK, include_encodings=_ENCODINGS)
    encoding = request.options.encoding or detected["encoding"] or "utf-8"
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)  # Unlike `lookup`, it refuses zlib and the like.
    except LookupError, ValueError:
        detail = f'encoding is "{encoding:.80}", which is unknown. Use a name such as cp1250.'
        raise InvalidInput("invalid_encoding", detail) from None
    request.form["encoding"] = encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    if encoding == "utf-8" and not sample:  # ASCII needs no copy.
        return content
    return spool(_recoded(content, encoding), request)


def _recoded(content: Content, encoding: str) -> Iterator[bytes]:
    try:
        for place, text in enumerate(codecs.iterdecode(blocks(content), encoding)):
            yield (text if place else text.removeprefix("\ufeff")).encode()
    except UnicodeError as error:
        raise InvalidInput(
            "invalid_encoding",
            f"The file is not {encoding} text throughout ({error!s:.200}). Name its encoding, as "
            "in encoding=cp1250, or save it as UTF-8.",
        ) from None
