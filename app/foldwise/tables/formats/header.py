"""Finding the header among the top rows of a CSV file or a sheet."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from foldwise.errors import quoted
from foldwise.tables.dates import looks_like_date
from foldwise.tables.formats.raw import Request
from foldwise.tables.kinds import Kind
from foldwise.tables.names import made_up_names, name_key
from foldwise.tables.numbers import looks_like_number
from foldwise.tables.words import word_kind

Row = list[str]

TOP_ROWS = 100
# Enough cells to tell a header from data, however wide the table.
_JUDGED_ROWS, _JUDGED_COLUMNS = 10, 100
_MOST_EXTRA_ROWS = 3
_VALUES = Kind.NUMBER, Kind.DATE, Kind.BOOLEAN


class Header(NamedTuple):
    row: int | None  # its place among the top rows
    names: list[str]
    first_data_row: int
    width: int  # of most rows
    above: Sequence[Row] = ()  # the names, and the rows around them


def is_comment(row: Row) -> bool:
    return row[0].startswith(("#", "//", "```")) and word_kind(row[0]) == Kind.WORD


def is_value(cell: str) -> bool:
    return _kind(cell) in _VALUES


def shown(row: Row) -> str:
    return quoted([" ".join(filter(None, row[:_JUDGED_COLUMNS]))])


def find_header(rows: Sequence[Row], request: Request, first_line: int = 1) -> Header:
    """At least one of the rows must hold something."""
    top = _Top(rows)
    header = None if request.options.header is False else top.header(request)
    start = top.first_row() if header is None else header
    if titles := [rows[place] for place in top.filled if place < start]:
        message = f"Set aside {len(titles)} line(s) above the table, from {shown(titles[0])} on."
        request.warn("rows_set_aside", message)
    request.form["header_line"] = None if header is None else header + first_line
    if header is None:
        return Header(None, _stand_in_names(top.width, rows[start], request), start, top.width)
    names = [rows[header][0].removeprefix("# "), *rows[header][1:]]
    below = [place for place in top.filled if place > header]
    extra = below[: _count_extra([rows[place] for place in below], top, request)]
    for place in extra:
        request.warn("rows_set_aside", f"Set aside a row of units or labels: {shown(rows[place])}.")
    first_data_row = max([header, *extra]) + 1
    return Header(
        header, names, first_data_row, top.width, _repeatable(rows[:first_data_row], request)
    )


def _count_extra(rows: Sequence[Row], top: _Top, request: Request) -> int:
    """Count the rows under the names that are no data. Qualtrics adds questions, then ids."""
    most = 1 if request.is_format_1 else _MOST_EXTRA_ROWS
    for place, row in enumerate(rows[:most]):
        if row[0].startswith('{"ImportId":'):
            return place + 1
    # In the only row to predict, dashes are gaps, as they always were to the first release.
    ruled = request.wanted is None or (len(rows) > 1 and not request.is_format_1)
    extra = takewhile(lambda row: top.is_units(row) or (ruled and _is_rule(row)), rows[:most])
    return len(list(extra))


def _repeatable(top: Sequence[Row], request: Request) -> list[Row]:
    """Return the rows that could not be data, were they seen again where two files were joined."""
    worded = (row for row in top if any(_kind(cell) == Kind.WORD for cell in row))
    return [] if request.is_format_1 else list(worded)[-_JUDGED_ROWS:]


def _is_rule(row: Row) -> bool:
    """Dashes say "no unit", or underline the names."""
    return len(row) > 1 and not "".join(row).strip("-–—=")


def _stand_in_names(width: int, first: Row, request: Request) -> list[str]:
    names, told = made_up_names(width), request.options.header is False
    if request.wanted is None:
        if not told:
            request.warn(
                "no_header",
                f"The first row, {shown(first)}, looks like data, so the columns are named "
                "column_1, column_2 and so on. If it holds the names, upload with header=true.",
            )
        return names
    wanted = [column.name for column in request.wanted]
    by_place = told or all(name.startswith("column_") for name in wanted)
    return wanted if by_place and len(wanted) == width and set(wanted) - set(names) else names


class _Top:
    """The top rows, and the columns that hold numbers, dates or booleans lower down."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self.filled = [place for place, row in enumerate(rows) if any(row)]
        plain = [rows[place] for place in self.filled if not is_comment(rows[place])]
        if len(plain) < 2:  # They are no comments, but cells such as #ff0000.
            plain = [rows[place] for place in self.filled]
        widths = Counter(map(len, plain))
        self.width = max(widths, key=lambda width: (width > 1, widths[width]))
        self._most_cells = max(_cells(row) for row in plain if len(row) == self.width)
        body = [row for row in plain[1:] or plain if len(row) == self.width][-_JUDGED_ROWS:]
        judged = dict.fromkeys([*range(min(self.width, _JUDGED_COLUMNS)), self.width - 1])
        kinds = {j: _usual_kind([row[j] for row in body]) for j in judged}
        self._valued = {j: kind for j, kind in kinds.items() if kind in _VALUES}

    def header(self, request: Request) -> int | None:
        rows = self._rows
        if request.wanted:
            wanted = {name_key(column.name) for column in request.wanted}
            for place in self.filled:
                if wanted.issubset(map(name_key, rows[place])):
                    return place
        data = self._first_data_row()
        above = [place for place in self.filled if data is None or place < data]
        named = [place for place in above if self._names_all(rows[place])]
        # A row such as "# x,y" is the header only if no other is.
        if named := [place for place in named if not is_comment(rows[place])] or named[-1:]:
            return self._past_details(named[0])
        if data is None:
            return self.first_row()
        if (place := self._past_details(data)) != data:
            return place
        if above and any(rows[above[-1]][1:]) and not is_comment(rows[above[-1]]):
            return above[-1]
        return data if request.options.header or self._numbers_are_names(data, request) else None

    def first_row(self) -> int:
        whole = [place for place in self.filled if len(self._rows[place]) == self.width]
        return next((place for place in whole if self._may_be_data(self._rows[place])), whole[0])

    def is_units(self, row: Row) -> bool:
        values, words = self._split(row)
        if values or not words or any(word[0].isdigit() for word in words) or is_comment(row):
            return False
        alone = self.width > 1 and not any(c for j, c in enumerate(row) if j not in self._valued)
        return len(words) > 1 or alone or words[0][0] + words[0][-1] in ("()", "[]")

    def _may_be_data(self, row: Row) -> bool:
        return bool(self._split(row)[0]) or (self._is_full(row) and not is_comment(row))

    def _first_data_row(self) -> int | None:
        for place in self.filled:
            values, words = self._split(row := self._rows[place])
            if values and not words and self._is_full(row):
                return place
        return None

    def _names_all(self, row: Row) -> bool:
        if len(row) < self.width and any(j >= len(row) for j in self._valued):
            return False
        return self._is_full(row) and all(row[j] for j in self._valued if j)

    def _past_details(self, place: int) -> int:
        """Pairs such as "Source,ERP" pass for a narrow table, until a blank or wider row comes."""
        for end in range(place, len(self._rows) - 1):
            row, below = self._rows[end], self._rows[end + 1]
            if _cells(row) > 2 or (any(row) and is_value(row[0])):
                break
            if any(below) and (not any(row) or _cells(below) > 2):
                values, words = self._split(below)
                names = words and not values and self._names_all(below)
                return end + 1 if names else place
        return place

    def _numbers_are_names(self, place: int, request: Request) -> bool:
        """Names such as 0, 1, 2 or years rise in even steps, and the rows below do not."""
        first, *below = (self._split(row)[0] for row in self._rows[place : place + 2])
        if not _rise_evenly(first) or any(map(_rise_evenly, below)):
            return False
        years = all(1900 <= int(cell) <= 2100 for cell in first)
        if not (years or first[:2] == ["0", "1"] or len(first) >= 5):
            return False
        request.warn(
            "numbers_as_names",
            f"The first row, {shown(self._rows[place])}, was taken for the columns' names. If "
            "it is data, upload with header=false.",
        )
        return True

    def _is_full(self, row: Row) -> bool:
        return 2 * _cells(row) > self._most_cells

    def _split(self, row: Row) -> tuple[list[str], list[str]]:
        """Return the cells that fit the columns of values, and the words that do not."""
        cells = [(row[j], _kind(row[j]), own) for j, own in self._valued.items() if j < len(row)]
        values = [cell for cell, kind, own in cells if kind == own]
        return values, [cell for cell, kind, own in cells if kind not in (own, Kind.EMPTY)]


def _cells(row: Row) -> int:
    return len(row) - row.count("")


def _kind(cell: str) -> Kind:
    if (kind := word_kind(cell)) != Kind.WORD:
        return kind if kind == Kind.BOOLEAN else Kind.EMPTY
    if looks_like_date(cell) and not cell.replace(".", "", 1).isdecimal():
        return Kind.DATE
    return Kind.NUMBER if looks_like_number(cell) else Kind.WORD


def _usual_kind(cells: Row) -> Kind:
    """On a tie values win, since the word may be a name."""
    kinds = Counter(kind for kind in map(_kind, cells) if kind != Kind.EMPTY)
    return max(kinds, key=lambda kind: (kinds[kind], kind in _VALUES), default=Kind.EMPTY)


def _rise_evenly(cells: Row) -> bool:
    if not all(cell.isdecimal() for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(cells[: _JUDGED_COLUMNS - 1])}
    return len(steps) == 1 and min(steps) > 0
