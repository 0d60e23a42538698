"""Dates in their common spellings, as microseconds since 1970. A time with a zone becomes UTC."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from foldwise.tables.kinds import Kind, Parsed
from foldwise.tables.shapes import Group, groups

Whole = NDArray[np.int64]
Mask = NDArray[np.bool_]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_ORDINAL = r"(?:st|nd|rd|th|\.)?"
_TIME = (
    r"(?:(?:t|,? +|:)(?P<hour>99?)(?::(?P<minute>99)(?::(?P<second>99)"
    "(?:[.,](?P<fraction>9{1,6})9*)?)?)?[ \u202f]?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<zone>[-+])(?P<zone_hour>99):?(?P<zone_minute>99)?)?)?"
)
# Where the order is open, "day" and "month" name the reading with the day first.
_OPEN_ORDER = (
    r"(?P<day>99?)[-/](?P<month>99?)[-/](?P<year>9999|99)",
    r"(?P<day>99?)\. ?(?P<month>99?)\. ?(?P<year>9999)",
    r"(?P<day>99)\.(?P<month>99)\.(?P<year>99)",  # 1.2.10 is a version
)
_FIXED_ORDER = (
    r"(?P<year>9999)[-/.](?P<month>99?)[-/.](?P<day>99?)",
    r"(?P<year>9999)(?P<month>99)(?P<day>99)",
    r"(?P<year>9999)-(?P<month>99)(?P<day>)",
    rf"(?P<day>99?){_ORDINAL}[-/ ]?(?P<month>{_NAME}),?[-/ ]?(?P<year>9999|99)",
    rf"(?P<month>{_NAME})[-/ ](?P<day>99?){_ORDINAL}(?:, ?|[-/ ])(?P<year>9999|99)",
    rf"(?P<year>9999)[-/ ](?P<month>{_NAME})[-/ ](?P<day>99?)",
    rf"(?P<month>{_NAME})[- ](?P<year>9999)(?P<day>)",
)
_SPELLINGS = [re.compile(_WEEKDAY + date + _TIME) for date in _OPEN_ORDER + _FIXED_ORDER]
_ANY = re.compile(
    re.sub(r"\?P<\w+>", "?:", f"{_WEEKDAY}(?:{'|'.join(_OPEN_ORDER + _FIXED_ORDER)}){_TIME}")
)
# As POSIX reads two digits: 69 is 1969, and 68 is 2068.
_PIVOT_YEAR = 69
_SECOND = 1_000_000


def looks_like_date(cell: str) -> bool:
    return len(cell) < 50 and bool(_ANY.fullmatch(re.sub("[0-8]", "9", cell.lower())))


def parse_dates(cells: pa.Array) -> Parsed:
    parsed = Parsed.blank(len(cells), np.int64)
    for group in groups(cells, _ANY):
        for place, spelling in enumerate(_SPELLINGS):
            if match := spelling.fullmatch(group.match.string):
                _parse_group(group._replace(match=match), place < len(_OPEN_ORDER), parsed)
                break
    return parsed


def _parse_group(group: Group, open_order: bool, parsed: Parsed) -> None:
    year, month, day = _fields(group)
    time, on_the_clock = _time_of_day(group)
    date, real = _midnight(year, month, day)
    kinds = np.where(real, Kind.DATE, Kind.WORD)
    if open_order:
        swapped, real_swapped = _midnight(year, day, month)
        either = np.where(day == month, Kind.DATE, Kind.UNSURE_ORDER)
        swapped_only = np.where(real_swapped, Kind.MONTH_FIRST, Kind.WORD)
        kinds = np.where(real, np.where(real_swapped, either, Kind.DAY_FIRST), swapped_only)
        parsed.others[group.rows] = swapped + time
    parsed.kinds[group.rows] = np.where(on_the_clock, kinds, Kind.WORD)
    parsed.values[group.rows] = date + time


def _fields(group: Group) -> tuple[Whole, Whole, Whole]:
    match, year, day = group.match, group.whole("year"), group.whole("day")
    if len(match["year"]) == 2:
        year += np.where(year < _PIVOT_YEAR, 2000, 1900)
    if match["month"].isdigit():
        month = group.whole("month")
    else:
        month = np.full_like(year, _MONTHS.index(match["month"][:3]) + 1)
    return year, month, day if match["day"] else day + 1


def _midnight(year: Whole, month: Whole, day: Whole) -> tuple[Whole, Mask]:
    """Return each day's start, and whether the calendar has such a day."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (year >= 1) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return days.astype("datetime64[us]").astype(np.int64), real


def _time_of_day(group: Group) -> tuple[Whole | int, Mask | bool]:
    match = group.match
    if not match["hour"]:
        return 0, True
    hour, minute, second = (group.whole(name) for name in ("hour", "minute", "second"))
    real = (hour <= (12 if match["half"] else 23)) & (minute < 60) & (second < 60)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    zone = 60 * group.whole("zone_hour") + group.whole("zone_minute")
    minutes = 60 * hour + minute + (zone if match["zone"] == "-" else -zone)
    fraction = group.whole("fraction") * 10 ** (6 - len(match["fraction"] or ""))
    return (60 * minutes + second) * _SECOND + fraction, real
