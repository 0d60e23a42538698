"""Outputs beside the truth. What several metrics need of them is computed once."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.metrics.ranking import Ranking
from foldwise.metrics.readout import Readout


class Costs(NamedTuple):
    false_positive: float
    false_negative: float


@dataclass(frozen=True, eq=False)
class Truth(Readout):
    """Rows with known targets, and how outputs for them are read."""

    target: Vector  # in the user's units, or each row's place among the classes
    weights: Vector
    costs: Costs | None = None
    power: float | None = None  # of the Tweedie loss that the models minimise, if they do
    offset: Vector | None = None  # for the baseline: a model's outputs include it already

    @cached_property
    def actual(self) -> Indices:
        return self.target.astype(np.int64)

    @cached_property
    def class_totals(self) -> Vector:
        return np.bincount(self.actual, self.weights, self.classes).astype(np.float64)

    def mean(self, values: Matrix) -> Vector:
        return np.asarray(values @ self.weights / self.weights.sum())

    def variances(self, parts: Indices | None = None) -> Vector:
        """Of the target in each part; with no `parts`, all the rows are one."""
        parts = np.zeros(len(self.target), np.int64) if parts is None else parts
        return _variances(self.target, self.weights, parts)


@dataclass(frozen=True, eq=False)
class Scored:
    """Outputs of shape (candidates, rows, width)."""

    truth: Truth
    outputs: Tensor

    @cached_property
    def predicted(self) -> Matrix:
        return self.truth.predicted(self.outputs)

    @cached_property
    def labels(self) -> Indices:
        return self.truth.labels(self.outputs)

    @cached_property
    def confusion(self) -> Tensor:
        """Weights of shape (candidates, actual, predicted)."""
        truth, classes = self.truth, self.truth.classes
        cells = truth.actual * classes + self.labels
        counts = [np.bincount(one, truth.weights, classes**2) for one in cells]
        return np.reshape(counts, (-1, classes, classes))

    @cached_property
    def undefined(self) -> Vector:
        """NaN for a candidate that failed on some row, and 0 for the others."""
        return np.where(np.isnan(self.outputs).any(axis=(1, 2)), np.nan, 0.0)

    @cached_property
    def ranked(self) -> dict[int, Matrix]:
        """The values that rank each class against the rest; of two classes, the positive alone."""
        truth, outputs = self.truth, self.outputs
        if truth.classes == 2:
            return {truth.positive: outputs[..., 0] * (2.0 * truth.positive - 1)}
        values = special.log_softmax(outputs, axis=-1) if truth.logits else outputs
        return {int(label): values[..., label] for label in np.flatnonzero(truth.class_totals)}

    @cached_property
    def rankings(self) -> list[dict[int, Ranking]]:
        """For each candidate, those of the classes in `ranked`."""
        truth = self.truth
        return [
            {
                label: Ranking.of(values[candidate], truth.actual == label, truth.weights)
                for label, values in self.ranked.items()
            }
            for candidate in range(len(self.outputs))
        ]


@compiled
def _variances(target: Vector, weights: Vector, parts: Indices) -> Vector:
    size = parts.max() + 1
    origin, total, first, second = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    for i in range(len(target)):
        part = parts[i]
        if total[part] == 0:
            # Measured from one of its own values, a constant part's variance is exactly 0.
            origin[part] = target[i]
        offset = target[i] - origin[part]
        total[part] += weights[i]
        first[part] += weights[i] * offset
        second[part] += weights[i] * offset**2
    return second / total - (first / total) ** 2
