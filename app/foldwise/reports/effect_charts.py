"""What each column and pair does to the score: as curves, bars, or a shaded table or map."""

from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar, NamedTuple

import numpy as np

from foldwise.analysis.plots import COLOURS
from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.model import effects
from foldwise.model.answers import Description
from foldwise.model.explanation import ScoreScale
from foldwise.model.fitted import Model
from foldwise.reports.axes import extent, factor_axis, linear_axis
from foldwise.reports.chart import Chart
from foldwise.reports.summary import class_name, factor, signed
from foldwise.reports.training_rows import Stretch, TrainingRows
from foldwise.terms.calendar import Cycle

MOST_EFFECTS = 120
# What a small card has room for.
_MOST_LEVELS, _MOST_LINES, _MOST_COLUMNS = 12, 6, 4
_WIDTH, _HEIGHT = 250, 150
_SHADES, _RARE = 5, 0.01


class Cell(NamedTuple):
    text: str
    share: float  # of the largest on its card, from -1 to 1


class Row(NamedTuple):
    name: str
    rows: float | None  # its share of the training rows
    cells: list[Cell]


@dataclass
class Grid:
    """A table of signed values: bars if it has no `columns`, else shaded cells."""

    title: str
    caption: str
    columns: list[str]
    rows: list[Row]
    is_grid: ClassVar[bool] = True


class Shown(NamedTuple):
    scale: ScoreScale
    baseline: float | None  # in the target's units
    cards: list[Chart | Grid]
    complete: bool


def effect_charts(model: Model, description: Description) -> Shown:
    described = effects.describe_effects(model, MOST_EFFECTS)
    scale, baseline = described["scale"], described["baseline"]
    painter = _Painter(model, description, scale)
    parts = [list(own) for _, own in groupby(described["effects"], lambda effect: effect["name"])]
    used = [own for own in parts if any(np.ptp(effect["values"]) > 0 for effect in own)]
    typical = None
    if model.profile and scale in ("prediction", "log") and isinstance(baseline, float):
        typical = float(model.readout.predicted(np.array([[baseline]]))[0])
    return Shown(scale, typical, list(map(painter.card, used)), len(used) < MOST_EFFECTS)


class _Painter:
    def __init__(self, model: Model, description: Description, scale: ScoreScale) -> None:
        self._log = scale == "log"
        self._classes = [class_name(description, own) for own in description["classes"] or ()]
        self._label = "added to the prediction"
        if scale in ("log_odds", "decision"):
            self._label = "added to the class's score"
            if "positive_class" in description:
                self._label = f"towards “{class_name(description, description['positive_class'])}”"
        if self._log:
            self._label = "times the prediction"
        self._training = TrainingRows(model)
        self._cycles = {own.name for own in model.schema.categories if isinstance(own, Cycle)}

    def card(self, by_class: list[effects.Effect]) -> Chart | Grid:
        axes, values = by_class[0]["axes"], np.array([own["values"] for own in by_class])
        if len(axes) == 2:
            return self._pair(axes, values)
        if "x" in axes[0]:
            return self._curve(axes[0], values, by_class[0].get("missing"))
        return self._levels(axes[0], values)

    def _curve(self, axis: effects.Axis, values: Matrix, gap: float | None) -> Chart:
        classes, caption = _strongest_classes(values, COLOURS)
        if len(values) == 1 and gap is not None:
            caption = f"A gap: {self._written(gap, abs(gap))}. "
        names = [self._classes[own] for own in classes] if len(values) > 1 else [""]
        stretch = self._training.stretch(axis, "")
        return self._lines(axis["name"], caption, stretch, names, values[classes])

    def _levels(self, axis: effects.Axis, values: Matrix) -> Grid:
        levels, caption = self._weightiest(axis, values, _MOST_LEVELS)
        classes, others = _strongest_classes(values, _MOST_COLUMNS)
        if len(values) == 1 and axis["name"] not in self._cycles:
            levels = levels[np.argsort(-values[0, levels], kind="stable")]
        columns = [self._classes[own] for own in classes] if len(values) > 1 else []
        rows = self._rows(axis, levels, values[classes].T[levels])
        return Grid(axis["name"], caption + others, columns, rows)

    def _pair(self, axes: list[effects.Axis], values: Tensor) -> Chart | Grid:
        title, [own] = " × ".join(axis["name"] for axis in axes), _strongest_classes(values, 1)[0]
        caption = f"For “{self._classes[own]}”, which it moves most. " if len(values) > 1 else ""
        # A number runs along the chart, and the longer list of levels down the table.
        (first, second), surface = axes, values[own]
        sizes = [len(axis["levels"]) if "levels" in axis else np.inf for axis in axes]
        if sizes[0] < sizes[1]:
            first, second, surface = second, first, surface.T
        if "x" in second:
            return self._map(title, caption, first, second, surface)
        across, cut = self._common(second, _MOST_LINES if "x" in first else _MOST_COLUMNS)
        names, surface = [second["levels"][level] for level in across], surface[:, across]
        if "x" in first:
            stretch = self._training.stretch(first, first["name"])
            return self._lines(title, caption + cut, stretch, names, surface.T)
        down, also = self._common(first, _MOST_LEVELS)
        return Grid(title, caption + also + cut, names, self._rows(first, down, surface[down]))

    def _map(
        self, title: str, caption: str, first: effects.Axis, second: effects.Axis, surface: Matrix
    ) -> Chart:
        across, up = (self._training.stretch(axis, axis["name"]) for axis in (first, second))
        surface, caption = up.values(across.values(surface, 0)).T, caption + across.note + up.note
        chart = Chart(title, caption, across.axis, up.axis, width=_WIDTH, height=_HEIGHT)
        # Faint layers, each over the last, so that a stronger effect is darker.
        steps = (np.arange(_SHADES) + 0.5) / _SHADES * np.abs(surface).max()
        for sign, style in ((1, "area c0"), (-1, "area c1")):
            most = float((sign * surface).max())
            for step in steps[steps < most]:
                chart.region(across.x, up.x, sign * surface - step, style)
            if most > steps[0]:
                chart.legend.append((f"to {self._written(sign * most, most)}", f"{style} strong"))
        chart.rug(across.marks)
        return chart

    def _lines(
        self, title: str, caption: str, stretch: Stretch, names: list[str], values: Matrix
    ) -> Chart:
        values = stretch.values(values)
        y = (factor_axis if self._log else linear_axis)(self._label, [0, *extent(values)])
        chart = Chart(title, caption + stretch.note, stretch.axis, y, width=_WIDTH, height=_HEIGHT)
        chart.level(0, "dashed grey", "")
        chart.rug(stretch.marks)
        for colour, (name, line) in enumerate(zip(names, values, strict=True)):
            chart.line(stretch.x, line, f"c{colour}", name)
        return chart

    def _rows(self, axis: effects.Axis, levels: Indices, values: Matrix) -> list[Row]:
        largest, shares = np.abs(values).max() or 1, self._training.shares(axis)
        return [
            Row(
                axis["levels"][level],
                shares[level] if shares.any() else None,
                [Cell(self._written(value, largest), value / largest) for value in row],
            )
            for level, row in zip(levels, values.tolist(), strict=True)
        ]

    def _weightiest(self, axis: effects.Axis, values: Matrix, most: int) -> tuple[Indices, str]:
        """The levels that move many rows far."""
        shares = self._training.shares(axis)
        weights = np.abs(values).sum(axis=0) * (shares if shares.any() else 1)
        cut = f"The {most} of {len(shares):,} levels that matter most. " * (len(shares) > most)
        return _largest(weights, most), cut

    def _common(self, axis: effects.Axis, most: int) -> tuple[Indices, str]:
        """A rare level says little of how it varies with another column."""
        shares, total = self._training.shares(axis), self._training.level_count(axis)
        common = np.count_nonzero(shares >= _RARE) if shares.any() else most
        levels, which = (
            _largest(shares, min(max(int(common), 2), most)),
            "commonest" if shares.any() else "first",
        )
        cut = f"The {len(levels)} {which} of {total:,} levels of {axis['name']}. "
        return levels, cut * (len(levels) < total)

    def _written(self, value: float, largest: float) -> str:
        return (factor if self._log else signed)(value, largest)


def _strongest_classes(values: Tensor, most: int) -> tuple[Indices, str]:
    cut = f"The {most} of {len(values)} classes that it moves most. " * (len(values) > most)
    return _largest(np.ptp(values.reshape(len(values), -1), axis=1), most), cut


def _largest(values: Vector, most: int) -> Indices:
    return np.sort(np.argsort(-values, kind="stable")[:most])
