"""1 where the scores choose a wrong class. It has no slope, so it scores fits but makes none."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.losses.base import ClassLoss

KIND = 5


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
    """The first of the largest scores wins; a lone score competes with 0."""
    width, rows = scores.shape
    lone, best = width == 1, gradient[0]
    for row in range(rows):
        best[row], values[row] = 0.0 if lone else -np.inf, 0.0
    for k in range(width):
        for row in range(rows):
            score, leader, chosen = scores[k, row], best[row], values[row]
            values[row] = k + lone if score > leader else chosen
            best[row] = score if score > leader else leader
    for row in range(rows):
        values[row] = values[row] != target[row]
    for k in range(width):
        for row in range(rows):
            gradient[k, row] = curvature[k, row] = 0.0


@dataclass(frozen=True)
class ZeroOne(ClassLoss):
    classes: int

    kind, kernel = KIND, kernel

    @property
    def width(self) -> int:
        return self.classes if self.classes > 2 else 1

    def best_constant(
        self, target: Vector, weights: Vector, offset: Vector | None = None
    ) -> Vector:
        totals = np.bincount(target.astype(np.int64), weights, self.classes)
        return np.asarray(totals if self.width > 1 else np.diff(totals), np.float64)
