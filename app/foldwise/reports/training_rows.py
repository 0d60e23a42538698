"""Where a model's training rows lay, so that a chart spends its room there."""

from typing import NamedTuple

import numpy as np

from foldwise.analysis.figures import setting
from foldwise.core.arrays import Tensor, Vector
from foldwise.model import effects
from foldwise.model.drift import Reference
from foldwise.model.fitted import Model
from foldwise.reports.axes import Axis, date_axis, linear_axis, log_axis

# A positive number gets a log axis if half its rows lie within this share of its range.
_CROWDED = 0.05
_LOG_POINTS = 30


class Stretch(NamedTuple):
    """The part of a number's range that is drawn."""

    axis: Axis
    x: Vector
    knots: Vector
    marks: Vector  # about equally many rows lie between each and the next
    note: str

    def values(self, at_knots: Tensor, dimension: int = -1) -> Tensor:
        return np.apply_along_axis(
            lambda own: np.interp(self.x, self.knots, own), dimension, at_knots
        )


class TrainingRows:
    """Nothing is known of those of a model of format 1."""

    def __init__(self, model: Model) -> None:
        self._shares: dict[str, dict[str, float]] = {}
        self._edges: dict[str, Vector] = {}
        if model.profile:
            for own, counts in zip(model.schema.categories, model.profile["levels"], strict=True):
                shares = (counts / counts.sum()).tolist()
                self._shares[own.name] = dict(zip(own.labels(), shares, strict=False))
            reference = Reference(model)
            columns = (model.schema.columns[j] for j in reference.watched.columns)
            edges = zip(columns, reference.edges, strict=True)
            self._edges = {column.name: own for column, own in edges if column.type == "number"}

    def shares(self, axis: effects.Axis) -> Vector:
        """Each level's share of the rows, or zeros."""
        shares = self._shares.get(axis["name"], {})
        return np.array([shares.get(f"{axis['name']}={level}", 0) for level in axis["levels"]])

    def level_count(self, axis: effects.Axis) -> int:
        return len(self._shares.get(axis["name"], axis["levels"]))

    def stretch(self, axis: effects.Axis, label: str) -> Stretch:
        """A few far rows would squeeze all the others into a corner."""
        knots, edges = np.array(axis["x"]), self._edges.get(axis["name"], np.empty(0))
        marks, (low, high) = edges[np.isfinite(edges)], knots[[0, -1]]
        if len(marks) < 8:
            scale = date_axis if "dates" in axis else linear_axis
            return Stretch(scale(label, knots, 0), knots, knots, marks, "")
        if 0 < 10 * low < high and np.median(marks) - low < _CROWDED * (high - low):
            x = np.union1d(knots, np.geomspace(low, high, _LOG_POINTS))
            return Stretch(log_axis(label, x), x, knots, marks, "")
        reach = (marks[-2] - marks[1]) * 0.75
        x = np.unique(knots.clip(marks[1] - reach, marks[-2] + reach))
        beyond = [setting(end) for end in (low, high) if not x[0] <= end <= x[-1]]
        note = f"A few rows reach {' and '.join(beyond)}{label and f' in {label}'}. " * bool(beyond)
        return Stretch(linear_axis(label, x, 0), x, knots, marks, note)
