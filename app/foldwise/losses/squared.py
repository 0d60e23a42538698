"""Half the squared error, (z - y)² / 2."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.losses.base import Loss

KIND = 0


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
        error = scores[0, row] - target[row]
        values[row] = error * error / 2
        gradient[0, row], curvature[0, row] = weights[row] * error, weights[row]


@dataclass(frozen=True)
class Squared(Loss):
    kind, kernel = KIND, kernel
    largest_curvature = 1.0

    @property
    def has_dispersion(self) -> bool:
        return True

    def best_constant(
        self, target: Vector, weights: Vector, offset: Vector | None = None
    ) -> Vector:
        return np.array(
            [np.average(target if offset is None else target - offset, weights=weights)]
        )
