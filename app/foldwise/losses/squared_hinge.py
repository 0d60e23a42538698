"""The squared slack of an SVM, max(0, 1 - s z)², where s is 1 for the later class, else -1."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.losses.base import ClassLoss

KIND = 3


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
    for row in range(scores.shape[1]):
        sign = 2 * target[row] - 1
        error = scores[0, row] - sign
        inside = 1.0 * (error * sign < 0)
        values[row] = inside * error * error
        gradient[0, row] = 2 * weights[row] * inside * error
        curvature[0, row] = 2 * weights[row] * inside


@dataclass(frozen=True)
class SquaredHinge(ClassLoss):
    kind, kernel = KIND, kernel
    largest_curvature = 2.0

    def best_constant(
        self, target: Vector, weights: Vector, offset: Vector | None = None
    ) -> Vector:
        assert offset is None
        return np.array([2 * np.average(target, weights=weights) - 1])
