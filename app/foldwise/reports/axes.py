"""Axes: where a value falls along one, and which round values to mark."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from foldwise.analysis.figures import SUFFIXES, setting
from foldwise.core.arrays import Vector
from foldwise.core.options import FLEXIBILITY, Value
from foldwise.metrics.readout import LARGEST_LOG

# As many labels as fit along a phone's width.
_MOST_TICKS = 6
_PADDING = 0.04
# Units of the calendar, and the steps in each that make round dates.
_CALENDAR = {"s": (1, 15), "m": (1, 5, 15), "h": (1, 3, 12), "D": (1, 2, 7), "M": (1, 3, 6)}
_YEARS = (1, 2, 5, 10, 20, 50, 100, 500, 5000)
# Values that differ by less than this share differ by rounding.
_FLAT = 1e-9


class Axis(NamedTuple):
    label: str
    start: float
    end: float
    ticks: dict[float, str]
    log: bool = False

    def place(self, values: ArrayLike) -> Vector:
        """Return 0 at the start and 1 at the end; a missing value is NaN."""
        numbers, ends = np.asarray(values, np.float64), np.array([self.start, self.end])
        if self.log:
            numbers, ends = np.log(np.maximum(numbers, 1e-300)), np.log(ends)
        return np.asarray((numbers - ends[0]) / (ends[1] - ends[0]))

    def marks(self, length: int, letter: float = 0) -> list[tuple[float, str]]:
        """Return the ticks' distances and texts; fewer, if letters this wide would overlap."""
        ticks = list(
            zip((length * self.place(list(self.ticks))).tolist(), self.ticks.values(), strict=True)
        )
        room = letter * (2 + max(map(len, self.ticks.values()), default=0))
        gap = min((abs(b - a) for (a, _), (b, _) in pairwise(ticks)), default=length)
        return ticks[:: max(1, math.ceil(room / gap))]


def linear_axis(label: str, values: ArrayLike, padding: float = _PADDING) -> Axis:
    low, high = extent(values)
    if high - low <= _FLAT * abs(high):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    low, high = low - padding * (high - low), high + padding * (high - low)
    power = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(n * power for n in (1, 2, 5, 10, 20) if high - low < n * power * _MOST_TICKS)
    ticks = step * np.arange(math.ceil(low / step - _FLAT), math.floor(high / step + _FLAT) + 1)
    return Axis(label, low, high, {tick: _round(tick, step) for tick in ticks.tolist()})


def factor_axis(label: str, logarithms: ArrayLike) -> Axis:
    """Place logarithms, and mark the factors that they stand for."""
    axis = linear_axis(label, logarithms)
    ends = np.exp(np.clip([axis.start, axis.end], -LARGEST_LOG, LARGEST_LOG))
    factors = (
        log_axis(label, ends).ticks if ends[1] > 3 * ends[0] else linear_axis(label, ends, 0).ticks
    )
    ticks = {math.log(factor): f"×{text}" for factor, text in factors.items() if factor > 0}
    return axis._replace(ticks={at: text for at, text in ticks.items() if 0 <= axis.place(at) <= 1})


def date_axis(label: str, days: ArrayLike, padding: float = _PADDING) -> Axis:
    """For days since 1970: mark the finest round dates that are few enough."""
    axis = linear_axis(label, days, padding)
    ends = (86_400 * np.array([axis.start, axis.end])).astype("datetime64[s]")
    for unit, steps in (_CALENDAR | {"Y": _YEARS}).items():
        origin = 1970 if unit == "Y" else 0
        first, last = ends.astype(f"datetime64[{unit}]").astype(np.int64) + origin
        if step := next((step for step in steps if last - first <= step * _MOST_TICKS), None):
            counts = step * np.arange(first // step + 1, last // step + 1) - origin
            dates = counts.astype(f"datetime64[{unit}]")
            places = dates.astype("datetime64[s]").astype(np.int64) / 86_400
            shown = dates.astype("datetime64[m]" if unit == "h" else dates.dtype).astype(str)
            texts = (text.replace("T", " ") for text in shown.tolist())
            return axis._replace(ticks=dict(zip(places.tolist(), texts, strict=True)))
    return axis


def log_axis(label: str, values: ArrayLike) -> Axis:
    """For positive values. Over less than a power of ten, a linear axis reads better."""
    low, high = extent(values)
    if not 0 < 10 * low <= high:
        return linear_axis(label, values)
    margin = (high / low) ** _PADDING
    low, high = low / margin, high * margin
    powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks = np.outer(powers, [1, 3] if high < 1000 * low else [1]).ravel()
    shown = _thinned(ticks[(low <= ticks) & (ticks <= high)].tolist())
    return Axis(label, low, high, {tick: _round(tick, tick) for tick in shown}, log=True)


def setting_axis(name: str, values: Sequence[Value]) -> tuple[Axis, list[float]]:
    """Return an axis for a hyperparameter's values, given simplest first, and their places."""
    label, numbers = f"{name}: simple to flexible", [magnitude(value) for value in values]
    if len(values) > _MOST_TICKS and name != "degree" and 0 < min(numbers) < max(numbers) < np.inf:
        axis = log_axis(label, numbers)
        backwards = FLEXIBILITY[name] < 0
        return axis._replace(start=axis.end, end=axis.start) if backwards else axis, numbers
    most = 2 * _MOST_TICKS if name == "degree" else _MOST_TICKS
    return listed_axis(label, values, most), list(range(len(values)))


def listed_axis(label: str, values: Sequence[Value], most: int = _MOST_TICKS) -> Axis:
    """Give each value a slot of its own, at 0, 1, 2 and so on."""
    ticks = _thinned(list(enumerate(values)), most)
    return Axis(label, -0.5, len(values) - 0.5, {place: setting(value) for place, value in ticks})


def magnitude(value: Value) -> float:
    """Read a hyperparameter's value as a number; one that is only a name, such as scale, is 0."""
    return 0.0 if isinstance(value, str) and value != "inf" else float(value)


def extent(values: ArrayLike) -> tuple[float, float]:
    numbers = np.asarray(values, np.float64)
    numbers = numbers[np.isfinite(numbers)]
    return (float(numbers.min()), float(numbers.max())) if numbers.size else (0.0, 1.0)


def _thinned(items: list[Any], most: int = _MOST_TICKS) -> list[Any]:
    return items[:: -(-len(items) // most) or 1]


def _round(tick: float, step: float) -> str:
    """Write a tick briefly, with the digits that tell it from its neighbours."""
    if abs(tick) < step / 2:
        return "0"
    power = math.floor(math.log10(abs(tick)) + _FLAT)
    digits = power - math.floor(math.log10(step) + _FLAT) + 1
    if power // 3 in SUFFIXES and digits <= 3 and step >= 100:
        return f"{tick / 1000 ** (power // 3):.3g}{SUFFIXES[power // 3]}"
    if -4 < power < 15:
        return f"{tick:.{max(digits, power + 1)}g}"
    return np.format_float_scientific(tick, digits - 1, trim="-", exp_digits=1)
