"""Numbers as people write them: 1,234.5, 1.234,5, 1 234,5, 12%, $5, (5)."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from foldwise.tables.columns import Mark
from foldwise.tables.kinds import Kind, Parsed
from foldwise.tables.shapes import ZERO, Group, groups, shape_of, text_array

# From here on, doubles no longer tell whole numbers apart.
EXACT_BELOW = 2**53
_UNIT = r"[$€£¥₹₩₽%]|us\$|r\$|usd|eur|gbp|chf"

_SPACES = " \u00a0\u2009\u202f"
_NUMBER = re.compile(
    rf"(?P<before>[-+−–({_SPACES}]*(?:(?:{_UNIT})[-+−–({_SPACES}]*)?)"
    rf"(?P<body>[.,]?9(?:[9.,'’{_SPACES}]*9)?\.?)(?P<exponent>e[-+]?9+)?"
    rf"(?P<after>[){_SPACES}]*(?:{_UNIT})?[-)]?)"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "−": -1, "–": -1, "()": -1}
_BODIES = {
    # The second way to group is India's: 12,34,567.
    mark: re.compile(
        rf"(9*|9{{1,3}}(?P<group>[{other}'’{_SPACES}])(99(?P=group))*999((?P=group)999)*)"
        rf"([{mark}]9*)?"
    )
    for mark, other in (".,", ",.")
}
_SURE_MARK = re.compile(
    r" *[-+]?(0?(?P<a>[.,])\d+|\d{4,}(?P<b>[.,])\d+|\d+(?P<c>[.,])(\d\d?|\d{4,}))"
    r"([eE][-+]?\d+)? *",
    re.ASCII,
)
_MAYBE_MONTH = re.compile(r" *(0?[1-9]|1[0-2])\.(19|20)\d\d *")


def sure_mark(cell: str) -> Mark | None:
    """Return the decimal mark of a bare fraction that can be read in one way only."""
    if not (match := _SURE_MARK.fullmatch(cell)) or _MAYBE_MONTH.fullmatch(cell):
        return None
    return "point" if "." in match.group("a", "b", "c") else "comma"


def looks_like_number(cell: str) -> bool:
    return len(cell) < 50 and bool(_NUMBER.fullmatch(shape_of(cell)))


def parse_numbers(cells: pa.Array) -> Parsed:
    parsed = Parsed.blank(len(cells), np.float64)
    for group in groups(cells, _NUMBER):
        affixes = group.match["before"] + group.match["after"]
        if sign := _SIGNS.get("".join(char for char in affixes if char in "-+−–()")):
            _parse_group(group, sign, parsed)
            if (place := parsed.values[group.rows].nonzero()[0]).size:  # 0 is 0 in any unit.
                unit = "".join(re.findall(_UNIT, affixes))
                parsed.units.setdefault(unit, group.chars[place[0]].tobytes().decode())
    parsed.kinds[np.isinf(parsed.values)] = Kind.INFINITE
    return parsed


def _parse_group(group: Group, sign: int, parsed: Parsed) -> None:
    body, rows = group.match["body"], group.rows
    point, comma = (_BODIES[mark].fullmatch(body) for mark in ".,")
    if not (fit := point or comma):
        return
    parsed.values[rows] = values = sign * _values(group, "." if point else ",")
    zero_first = group.part("body")[:, 0] == ZERO
    if point and comma and ("." in body or "," in body):
        # No one writes a thousands mark after a leading zero.
        parsed.others[rows] = others = sign * _values(group, ",")
        if "." in body:
            sure = zero_first | bool(group.match["exponent"])
            parsed.kinds[rows] = np.where(sure, Kind.POINT, Kind.UNSURE_POINT)
        else:
            parsed.kinds[rows] = np.where(zero_first, Kind.COMMA, Kind.UNSURE_COMMA)
            parsed.values[rows] = np.where(zero_first, others, values)
    elif fit["group"]:
        parsed.kinds[rows] = np.where(zero_first, Kind.WORD, _kind(body, bool(point)))
    elif group.match.string in ("9.9999", "99.9999"):
        month, year = np.divmod(np.rint(values * 10_000), 10_000)
        may_be = (month >= 1) & (month <= 12) & (year >= 1900) & (year < 2100)
        parsed.kinds[rows] = np.where(may_be, Kind.POINT_OR_MONTH, Kind.POINT)
    elif group.match.string.strip("9") or len(body) == 1:
        parsed.kinds[rows] = _kind(body, bool(point))
    else:
        parsed.kinds[rows] = np.where(zero_first | (values >= EXACT_BELOW), Kind.CODE, Kind.NUMBER)


def _kind(body: str, point: bool) -> Kind:
    if not point:
        return Kind.COMMA_GROUPED if "." in body else Kind.COMMA
    return Kind.POINT_GROUPED if "," in body else Kind.POINT if "." in body else Kind.NUMBER


def _values(group: Group, mark: str) -> NDArray[np.float64]:
    """Leave the rounding to Arrow, so that every spelling of a number gives the same double."""
    body = np.frombuffer(group.match["body"].encode(), np.uint8)
    kept = (body == ord("9")) | (body == ord(mark))
    chars = group.part("body")[:, kept]
    chars[:, body[kept] == ord(mark)] = ord(".")
    if group.match["exponent"]:
        chars = np.hstack([chars, group.part("exponent")])
    offsets = np.arange(0, chars.size + 1, chars.shape[1], dtype=np.int32)
    return np.asarray(text_array(chars.tobytes(), offsets).cast(pa.float64()).to_numpy())
