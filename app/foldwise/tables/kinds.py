"""What a cell can turn out to be."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Kind(IntEnum):
    WORD = 0
    EMPTY = 1
    GAP_WORD = 2  # NA
    BOOLEAN = 3
    NUMBER = 4  # 12, or a number that the format itself calls one
    CODE = 5  # 01234, or more digits than a double holds
    INFINITE = 6
    POINT = 7  # 1.5
    COMMA = 8  # 1,5
    POINT_GROUPED = 9  # 1,234.5
    COMMA_GROUPED = 10  # 1.234,5
    UNSURE_POINT = 11  # 1.234
    UNSURE_COMMA = 12  # 1,234
    DATE = 13  # 2024-04-03, 3 April 2024
    DAY_FIRST = 14  # 13/4/2024
    MONTH_FIRST = 15  # 4/13/2024
    UNSURE_ORDER = 16  # 3/4/2024
    SPARSE = 17  # {"3": 0.5}


NUMBERS = frozenset(kind for kind in Kind if Kind.NUMBER <= kind <= Kind.UNSURE_COMMA)
DATES = frozenset(kind for kind in Kind if Kind.DATE <= kind < Kind.SPARSE)


class Parsed(NamedTuple):
    """Text read as numbers or as dates. What is neither has the kind WORD.

    An unsure cell has two readings: `values` with a decimal point or the day first, and `others`
    with a decimal comma or the month first.
    """

    kinds: NDArray[np.int8]
    values: NDArray[Any]
    others: NDArray[Any]
    units: dict[str, str]

    @classmethod
    def blank(cls, size: int, dtype: type) -> "Parsed":
        return cls(np.zeros(size, np.int8), np.zeros(size, dtype), np.zeros(size, dtype), {})
