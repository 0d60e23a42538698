"""How a delimited file separates and quotes its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from foldwise.tables.arrays import tidy
from foldwise.tables.dates import looks_like_date
from foldwise.tables.formats.content import BLOCK, Content, line_end, line_pieces, spool, window
from foldwise.tables.formats.header import TOP_ROWS, Row, is_comment, is_value
from foldwise.tables.formats.raw import Request
from foldwise.tables.numbers import looks_like_number

Edit = tuple[bytes, bytes]  # a pattern and its replacement

# On a tie the rarer mark wins: "1,5;2,5" has two cells.
_SEPARATORS = "\t;|,"
# For a single column, a mark that no text holds.
_NO_SEPARATOR = "\x1f"
_TOP_BYTES, _FEWEST_LINES = 2**18, 5
_LONGEST_TOP = 2**25
_SEP_LINE = re.compile(rb'"?sep=([\t -!#-~])"?[,;]*(?:\r\n?|\n)', re.IGNORECASE)
_BLANK_LINES = re.compile(rb"[\r\n]++")
_LEADING_COMMENTS = re.compile(rb"(?:(?:#[^\r\n]*+)?(?:\r\n?+|\n)(?=#))++")
_SPACED_THOUSANDS = re.compile(r"^\D*\d{1,3}( \d{3})+([.,]\d+)?\D*$")
_QUOTED = rb'"[^"\r\n]*+"'


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'

    def rows(self, lines: Sequence[bytes]) -> Iterator[tuple[Row, int]]:
        """Yield each row with the number of lines read so far."""
        text = (line.decode(errors="replace") for line in lines)
        reader = csv.reader(text, delimiter=self.separator, quotechar=self.quote)
        with suppress(csv.Error):  # A huge cell ends the sample.
            for row in reader:
                yield [tidy(cell) for cell in row], reader.line_num


def table_start(content: Content, request: Request) -> int:
    """Skip a `sep=` line, blank lines, and comments so many that they would hide the header."""
    start = declared.end() if (declared := _SEP_LINE.match(content)) else 0
    start = blank.end() if (blank := _BLANK_LINES.match(content, start)) else start
    comments = _LEADING_COMMENTS.match(content, start)
    if comments and len(comments[0].splitlines()) > TOP_ROWS // 2:
        request.warn("rows_set_aside", "Set aside the comment lines above the table.")
        return comments.end()
    return start


def top_lines(content: Content, start: int) -> list[bytes]:
    lines: list[bytes] = []
    end = start
    while end < len(content) and len(lines) < TOP_ROWS and end - start < _LONGEST_TOP:
        if end - start > _TOP_BYTES and len(lines) >= _FEWEST_LINES:
            break
        lines.append(content[end : (end := min(line_end(content, end), end + _LONGEST_TOP))])
    return lines


def settle_dialect(content: Content, start: int, request: Request) -> tuple[Content, Dialect]:
    """Return the dialect, and the text with those habits removed that Arrow's parser lacks."""
    lines = top_lines(content, start)
    top = b"".join(lines)
    request.limits.check("columns", _plainly_wider(lines))
    if declared := _SEP_LINE.match(content):
        separator = declared[1].decode()
    elif _names_the_only_column(lines, request):
        separator = _NO_SEPARATOR
    else:
        separator = _separator(lines, top)
        if separator == "\t" and not request.is_format_1 and _tabs_among_spaces(lines):
            separator = " "
    if separator != _NO_SEPARATOR:
        request.form["separator"] = separator
    mark = re.escape(separator.encode())
    if edits := _edits(top, separator):
        content = spool(_edited(content, start, edits), request)
    single = re.match(rb"'[^'\r\n]+'" + mark + b"'", top) and not re.search(mark + b'"', top)
    return content, Dialect(separator, "'" if single else '"')


def _names_the_only_column(lines: Sequence[bytes], request: Request) -> bool:
    wanted = [column.name.encode() for column in request.wanted or ()]
    return wanted == [line.strip() for line in lines[:1]]


def _edits(top: bytes, separator: str) -> list[Edit]:
    edits, mark = [], re.escape(separator.encode())
    if separator == " ":  # Columns aligned with runs of blanks
        edits.append((rb"(?m)^[ \t]++|(?<![ \t])[ \t]++(?=\r|$)", b""))
        edits += [(b"(" + _QUOTED + rb")|(?<=[ \t])[ \t]++", rb"\1"), (rb"\t", b" ")]
    elif re.search(mark + rb' +"', re.sub(_closed(mark), b"", top)):  # 1, "a"
        edits.append((b"(" + _closed(mark) + b")|(?<=" + mark + rb') +(?=")', rb"\1"))
    if re.search(rb'\\"[^"\r\n' + mark + b"]", top):  # \" for a quote within a cell
        edits.append((rb'(\\\\)|\\(")', rb"\1\2\2"))
    return edits


def _closed(mark: bytes) -> bytes:
    return rb"(?<![^\r\n" + mark + rb'])"(?:[^"]++|"")*+"'


def _edited(content: Content, start: int, edits: list[Edit]) -> Iterator[bytes]:
    yield content[:start]
    for span in line_pieces(content, BLOCK, start):
        piece = window(content, *span)
        for pattern, replacement in edits:
            piece = re.sub(pattern, replacement, piece)
        yield piece


def _plainly_wider(lines: Sequence[bytes]) -> int:
    """Bound the first line's cells without parsing it, if up to half the marks are quoted."""
    if not lines or len(lines[0]) < _TOP_BYTES:
        return 0
    return 1 + max(lines[0].count(mark.encode()) for mark in _SEPARATORS) // 2


def _separator(lines: Sequence[bytes], top: bytes) -> str:
    """Choose the mark that cuts most rows into the same number of cells."""
    shares = {}
    for mark in _SEPARATORS:
        if mark.encode() in top and (share := _regularity(_plain_rows(lines, mark), mark)):
            shares[mark] = share
    if shares and max(shares.values()) > 0.5:
        return max(shares, key=shares.__getitem__)
    rows = _spaced_rows(lines)
    if _regularity(rows, " ") > max(shares.values(), default=0) and _spaced_values(rows):
        return " "
    return max(shares, key=shares.__getitem__, default=_NO_SEPARATOR)


def _tabs_among_spaces(lines: Sequence[bytes]) -> bool:
    """Whether tabs only align some columns, and spaces part the numbers between them."""
    tabbed = _plain_rows(lines, "\t")
    if not any(map(_holds_several, tabbed[-1][:100])):
        return False
    return _regularity(_spaced_rows(lines), " ") >= _regularity(tabbed, "\t")


def _holds_several(cell: str) -> bool:
    pieces = cell.split()
    numbers = sum(map(looks_like_number, pieces[:100]))
    return numbers > 1 and not (_SPACED_THOUSANDS.search(cell) or looks_like_date(cell.strip()))


def _spaced_rows(lines: Sequence[bytes]) -> list[Row]:
    return _plain_rows([b" ".join(line.split()) for line in lines], " ")


def _plain_rows(lines: Sequence[bytes], mark: str) -> list[Row]:
    text = (line.decode(errors="replace") for line in lines)
    rows: list[Row] = []
    with suppress(csv.Error):
        rows.extend(filter(any, csv.reader(text, delimiter=mark, skipinitialspace=True)))
    plain = [row for row in rows if not is_comment(row)]
    return plain if len(plain) > 1 else rows


def _regularity(rows: Sequence[Row], mark: str) -> float:
    """Return the share of rows that have the commonest number of cells, if that is over one."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    regular = max(widths.values())
    if len(rows[0]) == 1:
        # The mark may be part of the cells of a single column: "1,5", or a few "Smith, Ann".
        numbers = all(is_value(mark.join(row)) for row in rows[1:] if len(row) > 1)
        if numbers or ((regular == 1 or len(rows[-1]) == 1) and 2 * regular <= len(rows)):
            return 0
    return regular / len(rows)


def _spaced_values(rows: Sequence[Row]) -> bool:
    """Spaces part the cells of a table of numbers, but not the words of one column of text."""
    last = rows[-1]
    fits_header = len(last) > 2 or len(rows[0]) == len(last)
    return fits_header and len(rows[0]) > 1 and any(map(is_value, last[:100]))
