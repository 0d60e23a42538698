"""What a cell can turn out to be."""

from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Kind(IntEnum):
    WORD = 0
    EMPTY = auto()
    GAP_WORD = auto()  # NA
    BOOLEAN = auto()
    CLOCK = auto()  # 09:30
    DATE_IF_ASKED = auto()  # 2011/12, which is more often a season
    SPARSE = auto()  # {"3": 0.5}
    NUMBER = auto()  # 12, or a number that the format itself calls one
    CODE = auto()  # 01234, or more digits than a double holds
    INFINITE = auto()
    POINT = auto()  # 1.5
    POINT_OR_MONTH = auto()  # 10.2024
    COMMA = auto()  # 1,5
    POINT_GROUPED = auto()  # 1,234.5
    COMMA_GROUPED = auto()  # 1.234,5
    UNSURE_POINT = auto()  # 1.234
    UNSURE_COMMA = auto()  # 1,234
    DATE = auto()  # 2024-04-03, 3 April 2024
    DAY_FIRST = auto()  # 13/4/2024
    MONTH_FIRST = auto()  # 4/13/2024
    UNSURE_ORDER = auto()  # 3/4/2024


NUMBERS = frozenset(kind for kind in Kind if Kind.NUMBER <= kind <= Kind.UNSURE_COMMA)
DATES = frozenset(kind for kind in Kind if kind >= Kind.DATE)


class Parsed(NamedTuple):
    """Text read as numbers or as dates. What is neither has the kind WORD.

    An unsure cell has two readings: `values` with a decimal point or the day first, and `others`
    with a decimal comma or the month first. Times are as written, whatever their zone.
    """

    kinds: NDArray[np.int8]
    values: NDArray[Any]
    others: NDArray[Any]
    units: dict[str, str]  # each currency or percent sign, with a cell that has it
    zones: NDArray[np.int16]  # minutes ahead of UTC

    @classmethod
    def blank(cls, size: int, dtype: type) -> Parsed:
        kinds, zones = np.zeros(size, np.int8), np.zeros(size, np.int16)
        return cls(kinds, np.zeros(size, dtype), np.zeros(size, dtype), {}, zones)
