"""Settling a column's decimal mark or date order, from the cells that can be read one way only."""

from collections.abc import Iterable, Sequence

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.cells import Census, misfit
from foldwise.tables.columns import Column, Mark
from foldwise.tables.formats.raw import Request
from foldwise.tables.kinds import DATES, Kind

_MARKS: dict[Kind, Mark] = {
    Kind.POINT: "point",
    Kind.POINT_OR_MONTH: "point",
    Kind.POINT_GROUPED: "point",
    Kind.COMMA: "comma",
    Kind.COMMA_GROUPED: "comma",
}
# Another column settles a mark only by using it: 2.5 there does not prove 1,234 over a thousand.
_SAME_MARK = {
    Kind.UNSURE_POINT: {Kind.POINT, Kind.POINT_OR_MONTH, Kind.POINT_GROUPED, Kind.COMMA_GROUPED},
    Kind.UNSURE_COMMA: {Kind.COMMA, Kind.COMMA_GROUPED, Kind.POINT_GROUPED},
}
_THOUSANDS = {
    "point": {Kind.POINT_GROUPED, Kind.UNSURE_COMMA},
    "comma": {Kind.COMMA_GROUPED, Kind.UNSURE_POINT},
}


class Conventions:
    """`in_file` holds the kinds of cell in all the table's number columns."""

    def __init__(self, request: Request, in_file: set[Kind]) -> None:
        self._options, self._in_file = request.options, in_file
        self._continental = request.form.get("separator") == ";" or Kind.COMMA in in_file
        self._usual_mark: Mark = "comma" if _marks(in_file) == {"comma"} else "point"

    def number(self, name: str, census: Census) -> Column:
        if self._options.decimal:
            return Column(name, "number", self._options.decimal, grouped=True)
        marks = _marks(census)
        if unsure := sorted(census.keys() & _SAME_MARK.keys()):
            if not marks and len(unsure) == 1:
                marks = self._marks_elsewhere(unsure[0])
            if len(marks) != 1:
                raise misfit(Column(name, "number"), unsure[0], census[unsure[0]])
        mark = marks.pop() if len(marks) == 1 else self._usual_mark
        return Column(name, "number", mark, grouped=not _THOUSANDS[mark].isdisjoint(census))

    def datetime(self, name: str, census: Census) -> Column:
        day_first = self._options.day_first
        day, month = census.get(Kind.DAY_FIRST), census.get(Kind.MONTH_FIRST)
        if day_first is None and day and month:
            raise InvalidInput(
                "mixed_dates",
                f"Column {quoted([name])} has the day first in {day.shown} and the month first "
                f"in {month.shown}. Write all its dates one way, best as 2024-12-31.",
            )
        if day_first is None and (day or month):
            day_first = bool(day)
        clock = Kind.CLOCK in census and DATES.isdisjoint(census)
        return Column(name, "datetime", day_first=day_first, clock=clock)

    def _marks_elsewhere(self, unsure: Kind) -> set[Mark]:
        marks = _marks(self._in_file & _SAME_MARK[unsure])
        if not marks and unsure == Kind.UNSURE_POINT and not self._continental:
            return {"point"}  # Fractions rounded to three places are everywhere.
        return marks


def check_new_marks(
    numbers: Sequence[tuple[Column, Census]], semicolons: bool, first_row: int
) -> None:
    """Refuse a 1.234 among new rows that seem to follow another convention than training did."""
    foreign = any(_marks(census) - {column.decimal} for column, census in numbers)
    continental = semicolons and not any("point" in _marks(census) for _, census in numbers)
    for column, census in numbers:
        doubtful = foreign or (continental and column.decimal == "point" and not column.grouped)
        unsure = sorted(census.keys() & _SAME_MARK.keys())
        if unsure and doubtful and _marks(census) != {column.decimal}:
            cell = census[unsure[0]]
            raise misfit(column, unsure[0], cell._replace(row=cell.row + first_row))


def _marks(kinds: Iterable[Kind]) -> set[Mark]:
    return {_MARKS[kind] for kind in kinds if kind in _MARKS}
