"""The log loss of several classes, log Σ exp(z_k) - z_y, with a score for each."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from foldwise.core.arrays import Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.losses.base import ClassLoss
from foldwise.losses.elementary import decay, log

KIND = 2


@compiled
def kernel(
    _parameter: float,
    scores: Matrix,
    target: Vector,
    weights: Vector,
    values: Vector,
    gradient: Matrix,
    curvature: Matrix,
) -> None:
    width, rows = scores.shape
    largest, total = np.full(rows, -np.inf), np.zeros(rows)
    for k in range(width):
        for row in range(rows):
            largest[row] = scores[k, row] if scores[k, row] > largest[row] else largest[row]
    for k in range(width):
        for row in range(rows):
            gradient[k, row] = decay(largest[row] - scores[k, row])
            total[row] += gradient[k, row]
    for row in range(rows):
        largest[row] -= scores[int(target[row]), row]
    for row in range(rows):
        values[row] = log(total[row]) + largest[row]
        total[row] = 1 / total[row]
    for k in range(width):
        for row in range(rows):
            probability = gradient[k, row] * total[row]
            gradient[k, row] = weights[row] * (probability - (target[row] == k))
            curvature[k, row] = weights[row] * probability * abs(1 - probability)


@dataclass(frozen=True)
class Softmax(ClassLoss):
    classes: int

    kind, kernel = KIND, kernel
    link = "logit"
    largest_curvature = 0.5
    shift_invariant = True

    @property
    def width(self) -> int:
        return self.classes

    def mean(self, scores: Tensor) -> Tensor:
        return np.asarray(special.softmax(scores, axis=-2))

    def best_constant(
        self, target: Vector, weights: Vector, offset: Vector | None = None
    ) -> Vector:
        """Every class must have rows. An offset, added to all the scores, changes nothing."""
        logs = np.log(np.bincount(target.astype(np.int64), weights, self.classes))
        return np.asarray(logs - logs.mean())
