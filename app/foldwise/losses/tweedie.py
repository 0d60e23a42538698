"""Half the Tweedie deviance under a log link, for a power p from 1 to 2. With mean m = exp(z):

    p = 1, Poisson   y log(y / m) - y + m
    p = 2, gamma     log(m / y) + y / m - 1
    between          y^(2-p) / ((1-p) (2-p)) - y m^(1-p) / (1-p) + m^(2-p) / (2-p)

Each has the gradient m^(2-p) - y m^(1-p), and is convex in z.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from foldwise.core.arrays import Mask, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.losses.base import Loss
from foldwise.losses.elementary import exp, log

KIND = 4
# Keeps a wild score's mean, and its square, finite.
_LARGEST_SCORE = 300.0


@compiled
def kernel(
    power: float,
    scores: Matrix,
    target: Vector,
    weights: Vector,
    values: Vector,
    gradient: Matrix,
    curvature: Matrix,
) -> None:
    """A loop for each case, so that each vectorises."""
    if power == 1:
        for row in range(scores.shape[1]):
            score, y = _bounded(scores[0, row]), target[row]
            mean = exp(score)
            values[row] = y * (log(y) - score) - y + mean
            gradient[0, row], curvature[0, row] = weights[row] * (mean - y), weights[row] * mean
    elif power == 2:
        for row in range(scores.shape[1]):
            score, y = _bounded(scores[0, row]), target[row]
            ratio = y * exp(-score)
            values[row] = score - log(y) + ratio - 1
            gradient[0, row], curvature[0, row] = weights[row] * (1 - ratio), weights[row] * ratio
    else:
        low, high = 1 - power, 2 - power
        for row in range(scores.shape[1]):
            score, y = _bounded(scores[0, row]), target[row]
            observed, expected = y * exp(low * score), exp(high * score)
            saturated = exp(high * _bounded(log(y))) * (y > 0)
            values[row] = saturated / (low * high) - observed / low + expected / high
            gradient[0, row] = weights[row] * (expected - observed)
            curvature[0, row] = weights[row] * (high * expected - low * observed)


@compiled
def _bounded(score: float) -> float:
    """NaN stays NaN."""
    score = _LARGEST_SCORE if score > _LARGEST_SCORE else score
    return -_LARGEST_SCORE if score < -_LARGEST_SCORE else score


@dataclass(frozen=True)
class Tweedie(Loss):
    power: float

    kind, kernel = KIND, kernel
    link = "log"

    @property
    def parameter(self) -> float:
        return float(self.power)

    @property
    def has_dispersion(self) -> bool:
        return self.power > 1

    @property
    def domain(self) -> str:
        return "a number above 0" if self.power == 2 else "a number of 0 or more"

    def accepts(self, target: Vector) -> Mask:
        return target > 0 if self.power == 2 else target >= 0

    def mean(self, scores: Tensor) -> Tensor:
        return np.exp(np.minimum(scores, _LARGEST_SCORE), dtype=np.float64)

    def best_constant(
        self, target: Vector, weights: Vector, offset: Vector | None = None
    ) -> Vector:
        """Where every target is 0, it is the lowest score that the kernel tells apart."""
        if not (total := weights @ target):
            return np.array([-_LARGEST_SCORE])
        if offset is None:
            return np.log([total / weights.sum()])
        observed = special.logsumexp((1 - self.power) * offset, b=weights * target)
        return np.array([observed - special.logsumexp((2 - self.power) * offset, b=weights)])
