"""Dates in their common spellings, as microseconds since 1970. A period is its first day."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from foldwise.tables.kinds import Kind, Parsed
from foldwise.tables.shapes import Group, groups, shape_of

Whole = NDArray[np.int64]
Mask = NDArray[np.bool_]

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = f"(?:(?:{'|'.join(WEEKDAYS)})[a-z]*,? )?"
_ORDINAL = r"(?:st|nd|rd|th|\.)?"
_CLOCK = (
    r"(?P<hour>99?)(?::(?P<minute>99)(?::(?P<second>99)"
    "(?:[.,](?P<fraction>9{1,6})9*)?)?)?[ \u202f]?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<zone>[-+])(?P<zone_hour>99):?(?P<zone_minute>99)?)?"
)
_TIME = f"(?:(?:t|,? +|:){_CLOCK})?"
# Where the order is open, "day" and "month" name the reading with the day first.
_OPEN_ORDER = (
    r"(?P<day>99?)[-/](?P<month>99?)[-/](?P<year>9999|99)",
    r"(?P<day>99?)\. ?(?P<month>99?)\. ?(?P<year>9999)",
    r"(?P<day>99)\.(?P<month>99)\.(?P<year>99)",  # 1.2.10 is a version
)
_FIXED_ORDER = (
    r"(?P<year>9999)[-/.](?P<month>99?)[-/.](?P<day>99?)",
    r"(?P<year>9999)(?P<month>99)(?P<day>99)",
    r"(?P<year>9999)-(?P<month>99)",
    r"(?P<year>9999)[年년] ?(?P<month>99?)[月월](?: ?(?P<day>99?)[日일])?",
    rf"(?P<day>99?){_ORDINAL}[-/ ]?(?P<month>{_NAME}),?[-/ ]?(?P<year>9999|99)",
    rf"(?P<month>{_NAME})[-/ ](?P<day>99?){_ORDINAL}(?:, ?|[-/ ])(?P<year>9999|99)",
    rf"(?P<year>9999)[-/ ](?P<month>{_NAME})[-/ ](?P<day>99?)",
    rf"(?P<month>{_NAME})[- ](?P<year>9999)",
)
_PERIODS = (
    r"(?P<month>99?)[-/.](?P<year>9999)",
    rf"(?P<month>{_NAME})(?:-| ?')(?P<year>99)",
    rf"(?P<month>{_NAME})/?(?P<year>9999)",
    rf"(?P<year>9999)[-/ ]?(?P<month>{_NAME})",
    r"(?P<year>9999)[- ]?m(?P<month>99?)",
    r"(?P<year>9999)[-/:. ]?q(?P<quarter>9)",
    r"q(?P<quarter>9)[-/ ]?(?P<year>9999)",
    r"(?P<year>9999)[- ]?w(?P<week>99)",
)
_IF_ASKED = (
    r"(?P<year>9999)(?:[/.]?(?P<month>99))?",
    r"(?P<year>9999)/(?P<month>9)",
    rf"(?P<month>{_NAME}) ?(?P<year>99)",
)
_SPELLINGS = {
    **{re.compile(_WEEKDAY + date + _TIME): Kind.UNSURE_ORDER for date in _OPEN_ORDER},
    **{re.compile(_WEEKDAY + date + _TIME): Kind.DATE for date in _FIXED_ORDER},
    **{re.compile(period): Kind.DATE for period in _PERIODS},
    **{re.compile(period): Kind.DATE_IF_ASKED for period in _IF_ASKED},
    re.compile(_CLOCK): Kind.CLOCK,
}
_ANY = re.compile(re.sub(r"\?P<\w+>", "?:", "|".join(own.pattern for own in _SPELLINGS)))
# As POSIX reads two digits: 69 is 1969, and 68 is 2068.
_PIVOT_YEAR = 69
_SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * _SECOND, 3600 * _SECOND, 86_400 * _SECOND


def looks_like_date(cell: str) -> bool:
    found = len(cell) < 50 and _ANY.fullmatch(shape := shape_of(cell)) and _spelling(shape)
    return bool(found and found[1] != Kind.DATE_IF_ASKED)


def parse_dates(cells: pa.Array) -> Parsed:
    """A time of day falls on 1970-01-01."""
    parsed = Parsed.blank(len(cells), np.int64)
    for group in groups(cells, _ANY):
        if found := _spelling(group.match.string):
            _parse_group(group._replace(match=found[0]), found[1], parsed)
    return parsed


def _spelling(shape: str) -> tuple[re.Match[str], Kind] | None:
    for spelling, kind in _SPELLINGS.items():
        if match := spelling.fullmatch(shape):
            bare_hour = kind == Kind.CLOCK and not (match["minute"] or match["half"])
            return None if bare_hour else (match, kind)
    return None


def _parse_group(group: Group, kind: Kind, parsed: Parsed) -> None:
    year, month, day = _fields(group)
    time, on_the_clock = _time_of_day(group)
    date, real = (
        _week(year, group.whole("week")) if group.has("week") else _midnight(year, month, day)
    )
    if group.match.re.pattern in _PERIODS + _IF_ASKED:  # 1/4000 is a fraction.
        real &= (year >= 1800) & (year < 2200)
    kinds = np.where(real, kind, Kind.WORD)
    if kind == Kind.UNSURE_ORDER:
        swapped, real_swapped = _midnight(year, day, month)
        either = np.where(day == month, Kind.DATE, Kind.UNSURE_ORDER)
        swapped_only = np.where(real_swapped, Kind.MONTH_FIRST, Kind.WORD)
        kinds = np.where(real, np.where(real_swapped, either, Kind.DAY_FIRST), swapped_only)
        parsed.others[group.rows] = swapped + time
    parsed.kinds[group.rows] = np.where(on_the_clock, kinds, Kind.WORD)
    parsed.values[group.rows] = date + time
    if group.has("zone"):
        ahead = 60 * group.whole("zone_hour") + group.whole("zone_minute")
        parsed.zones[group.rows] = -ahead if group.match["zone"] == "-" else ahead


def _fields(group: Group) -> tuple[Whole, Whole, Whole]:
    match, year = group.match, group.whole("year", 1970)
    if group.has("year") and len(match["year"]) == 2:
        year += np.where(year < _PIVOT_YEAR, 2000, 1900)
    if group.has("month") and not match["month"].isdigit():
        month = np.full_like(year, MONTHS.index(match["month"][:3]) + 1)
    else:
        month = group.whole("month", 1) + 3 * (group.whole("quarter", 1) - 1)
    return year, month, group.whole("day", 1)


def _week(year: Whole, week: Whole) -> tuple[Whole, Mask]:
    """An ISO week starts on a Monday, and the first holds 4 January."""
    fourth = _midnight(year, np.ones_like(year), np.full_like(year, 4))[0] // DAY
    return (fourth - (fourth + 3) % 7 + 7 * (week - 1)) * DAY, (week >= 1) & (week <= 53)


def _midnight(year: Whole, month: Whole, day: Whole) -> tuple[Whole, Mask]:
    """Return each day's start, and whether the calendar has such a day."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (year >= 1) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return days.astype("datetime64[us]").astype(np.int64), real


def _time_of_day(group: Group) -> tuple[Whole | int, Mask | bool]:
    match = group.match
    if not group.has("hour"):
        return 0, True
    hour, minute, second = (group.whole(name) for name in ("hour", "minute", "second"))
    real = (hour <= (12 if match["half"] else 23)) & (minute < 60) & (second < 60)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    fraction = group.whole("fraction") * 10 ** (6 - len(match["fraction"] or ""))
    return (60 * hour + minute) * MINUTE + second * _SECOND + fraction, real
