"""CSV and its relatives, parsed by Arrow a piece at a time."""

from collections.abc import Iterator, Set
from functools import partial

import pyarrow as pa
import pyarrow.csv

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.arrays import DOUBLE, TEXT
from foldwise.tables.columns import Mark
from foldwise.tables.formats import footer
from foldwise.tables.formats.content import Content, line_number, release
from foldwise.tables.formats.dialect import settle_dialect, table_start, top_lines
from foldwise.tables.formats.header import Header, Row, find_header, is_comment
from foldwise.tables.formats.quotes import check_quotes, row_pieces
from foldwise.tables.formats.raw import Part, RawTable, Request, batch_rows, empty_table
from foldwise.tables.numbers import sure_mark
from foldwise.tables.shapes import text_bytes
from foldwise.tables.words import GAP_WORDS

# A file is cut in at least this many pieces, so that parsing overlaps typing and writing.
_FEWEST_PIECES, _SMALLEST_PIECE, _LARGEST_PIECE = 8, 4 * 2**20, 64 * 2**20
# Past this width, fewer visits to each column gain more than the overlap does.
_WIDE = 300
# Arrow converts a block column by column, which is fastest in cache but with many rows.
_BLOCK_BYTES, _ROWS_A_BLOCK = 4 * 2**20, 1000
_BOTTOM_BYTES = 2**16


def read_delimited(content: Content, request: Request) -> RawTable:
    request.form["format"] = "csv"
    file = _File(content, request)
    return RawTable(list(file.chosen), file.parts, file.decimal)


class _File:
    def __init__(self, content: Content, request: Request) -> None:
        self._request = request
        start = table_start(content, request)
        self._content, self._dialect = settle_dialect(content, start, request)
        lines = top_lines(self._content, start)
        top = list(self._dialect.rows(lines))
        rows = [row for row, _ in top]
        if not any(map(any, rows)):
            raise empty_table()
        header = find_header(rows, request, line_number(content, start))
        above = top[header.first_data_row - 1][1] if header.first_data_row else 0
        self._start = start + sum(map(len, lines[:above]))
        body = [row for row in rows[header.first_data_row :] if len(row) == header.width]
        names = _names(header, body, b"".join(lines[above : above + 1]))
        self.chosen, self._width = request.choose(names), len(names)
        self._above, self._end = header.above, self._data_end()
        self._row_bytes = max(len(line) for line in lines[-3:])
        self.decimal, self._fractions = self._fraction_columns(body)

    def parts(self, verbatim: Set[int]) -> Iterator[Part]:
        fractions = [place for place in self._fractions if place not in verbatim]
        size = batch_rows(self._width) * self._row_bytes
        if self._width < _WIDE:
            size = min(size, len(self._content) // _FEWEST_PIECES)
        size = min(max(size, _SMALLEST_PIECE), _LARGEST_PIECE)
        for span in row_pieces(self._content, self._start, self._end, size, self._dialect):
            yield partial(self._load, *span, fractions)

    def _load(self, start: int, end: int, fractions: list[int]) -> list[pa.Array]:
        try:
            columns = self._parse(start, end, fractions)
        except pa.ArrowInvalid:  # Some cell is no bare number, or some row outgrew its block.
            columns = self._parse(start, end, [], block=end - start + 1)
        if self._content.find(self._dialect.quote.encode(), start, end) >= 0:  # noqa: SIM102
            if any(_has_line_break(cells) for cells in columns if cells.type == TEXT):
                check_quotes(self._content, start, end, self._dialect)
        release(self._content, start, end)
        columns = footer.without_blank_rows(columns, self._request)
        columns = footer.without_headers(columns, self._above, self._request)
        if end == self._end:
            columns = footer.without_totals(columns, start == self._start, self._request)
        return [columns[place] for place in self.chosen.values()]

    def _parse(self, start: int, end: int, fractions: list[int], block: int = 0) -> list[pa.Array]:
        ragged: list[pyarrow.csv.InvalidRow] = []
        quoted_cells = self._content.find(self._dialect.quote.encode(), start, end) >= 0
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=min(block or max(_BLOCK_BYTES, _ROWS_A_BLOCK * self._row_bytes), 2**31 - 1),
            column_names=list(map(str, range(self._width))),
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._dialect.separator,
            quote_char=quoted_cells and self._dialect.quote,
            newlines_in_values=quoted_cells,
            ignore_empty_lines=self._width > 1,
            invalid_row_handler=partial(self._judge, ragged),
        )
        converting = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(map(str, fractions), DOUBLE),
            default_column_type=TEXT,
            null_values=["", *GAP_WORDS],
            decimal_point="," if self.decimal == "comma" else ".",
        )
        piece = pa.BufferReader(pa.py_buffer(self._content)[start:end])
        try:
            table = pyarrow.csv.read_csv(piece, reading, parsing, converting)
        except pa.ArrowInvalid:
            if ragged:
                raise self._ragged(ragged[0], start, end) from None
            raise
        return [cells.chunk(0) for cells in table.combine_chunks().columns]

    def _judge(self, ragged: list[pyarrow.csv.InvalidRow], row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(" \t\0\x1a" + self._dialect.separator):
            return "skip"
        if is_comment([row.text.partition(self._dialect.separator)[0].lstrip()]):
            self._request.warn("rows_set_aside", "Set aside the comment lines within the table.")
            return "skip"
        if next(self._dialect.rows([row.text.encode()]), [None])[0] in self._above:
            self._request.warn("rows_set_aside", f"Set aside a repeat of {quoted([row.text])}.")
            return "skip"
        ragged.append(row)
        return "error"

    def _ragged(self, row: pyarrow.csv.InvalidRow, start: int, end: int) -> InvalidInput:
        check_quotes(self._content, start, end, self._dialect)
        content, text = self._content, row.text.encode()
        place = content.find(text, start, end)
        while place >= 0 and not _is_whole_line(content, place, place + len(text)):
            place = content.find(text, place + 1, end)
        return InvalidInput(
            "ragged_row",
            f"Line {line_number(content, max(place, start))} has {row.actual_columns} cell(s) "
            f"where the table has {self._width} columns: {quoted([row.text])}. Add or remove "
            f"cells, and put quotes around any that holds {self._dialect.separator!r}.",
        )

    def _data_end(self) -> int:
        """Return where the data ends, before any notes and blank rows."""
        content, end = self._content, len(self._content)
        start = max(self._start, end - _BOTTOM_BYTES)
        lines = content[start:end].splitlines(keepends=True)[start > self._start :]
        filled = max((i for i, line in enumerate(lines) if line.strip(b' \t\r\n,;|"')), default=0)
        rows: list[Row] = []
        for line in reversed(lines[max(0, filled - footer.BOTTOM_ROWS) :]):
            if line.count(self._dialect.quote.encode()) % 2:  # It is part of a longer row.
                rows.append(["", "..."])
                break
            rows.append(next(self._dialect.rows([line]), (["", "..."], 0))[0])
        cut = len(rows) - footer.data_rows(rows[::-1], self._width, self._request)
        return end - sum(map(len, lines[len(lines) - cut :]))

    def _fraction_columns(self, body: list[Row]) -> tuple[Mark | None, list[int]]:
        """Find the columns that the parser itself can read as numbers, at twice the speed."""
        options, wanted = self._request.options, self._request.wanted
        numbers = {c.name: c.decimal for c in wanted or () if c.type == "number"}
        found: dict[Mark, list[int]] = {"point": [], "comma": []}
        for name, place in self.chosen.items():
            cells = (row[place] for row in body[:10] if place < len(row))
            mark = next(filter(None, map(sure_mark, cells)), None)
            allowed = numbers.get(name) if wanted else options.decimal or mark
            if mark and mark == allowed and options.types.get(name, "number") == "number":
                found[mark].append(place)
        mark = max(found, key=lambda mark: len(found[mark]))
        return (mark if found[mark] else None), found[mark]


def _names(header: Header, body: list[Row], first_line: bytes) -> list[str]:
    """Fit the header to the rows, where they differ only by a habit of the writing program."""
    names, width = header.names, header.width
    if names[0] == "#" and len(names) == width + 1:  # numpy's "# x y"
        return names[1:]
    if not body or not any(any(row[min(width, len(names)) :]) for row in [names, *body]):
        return (names + [""] * width)[:width] if body else names
    row_names = len(names) == width - 1 and first_line.startswith(b'"')  # R's write.table
    return ["", *names] if row_names and len({row[0] for row in body}) == len(body) else names


def _has_line_break(cells: pa.Array) -> bool:
    data = text_bytes(cells)[0]
    return bool(data.min(initial=255) <= ord("\r") and ((data == 10) | (data == 13)).any())


def _is_whole_line(content: Content, start: int, end: int) -> bool:
    return content[max(start - 1, 0) : start] in b"\r\n" and content[end : end + 1] in b"\r\n"
