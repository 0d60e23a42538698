"""Cutting delimited text between rows, although a quoted cell may hold line breaks."""

import re
from collections.abc import Iterator

from foldwise.errors import InvalidInput
from foldwise.tables.formats.content import Content, line_end, line_number, release
from foldwise.tables.formats.dialect import Dialect


def row_pieces(
    content: Content, start: int, end: int, size: int, dialect: Dialect
) -> Iterator[tuple[int, int]]:
    quote = dialect.quote.encode()
    while start < end:
        cut = min(line_end(content, start + size), end)
        opened = _open_quote(content, start, cut, None, dialect)
        while opened is not None:
            if (closing := content.find(quote, cut, end)) < 0:
                raise _unclosed(content, opened)
            known, cut = cut, min(line_end(content, closing), end)
            opened = _open_quote(content, known, cut, opened, dialect)
        release(content, start, cut)
        yield start, cut
        start = cut


def check_quotes(content: Content, start: int, end: int, dialect: Dialect) -> None:
    """Refuse a stray quote that a later one closed, which would swallow the rows between."""
    quote, edge = dialect.quote, re.escape(dialect.separator) + r"\r\n"
    sound = (
        rf"(?:[^{quote}]++|(?<=[^{edge}]){quote}"
        rf"|{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}(?= *(?:[{edge}]|\Z))"
        rf"|{quote}[^{quote}\r\n]*+{quote})*+"
    )
    match = re.compile(sound.encode()).match(content, start, end)
    if match and match.end() < end:
        raise _unclosed(content, match.end())


def _open_quote(
    content: Content, start: int, end: int, opened: int | None, dialect: Dialect
) -> int | None:
    """Return the quote that is open at `end`, given the one that was open at `start`.

    An odd run of quotes opens or closes a cell if it follows a separator. Anywhere else it
    leaves the cell closed, whatever came before, so the search backwards is usually short.
    """
    quote, edges = dialect.quote.encode(), dialect.separator.encode() + b"\r\n"
    toggles, latest = 0, None
    while (last := content.rfind(quote, start, end)) >= 0:
        end = last
        while end > start and content[end - 1] == quote[0]:
            end -= 1
        if (last - end) % 2:
            continue
        if end and content[end - 1] not in edges:
            opened = None
            break
        toggles, latest = toggles + 1, end if latest is None else latest
    if (toggles + (opened is not None)) % 2 == 0:
        return None
    return opened if latest is None else latest


def _unclosed(content: Content, place: int) -> InvalidInput:
    return InvalidInput(
        "unclosed_quote",
        f"The quote that opens a cell on line {line_number(content, place)} is never closed. "
        'Close it, or write a quote within a quoted cell as "".',
    )
