"""The log loss of two classes, log(1 + exp(-s z)), where s is 1 for the later class, else -1."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from foldwise.core.arrays import Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.losses.base import ClassLoss
from foldwise.losses.elementary import decay, log1p

KIND = 1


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
        sign, weight = 2 * target[row] - 1, weights[row]
        margin = sign * scores[0, row]
        odds = decay(abs(margin))
        likelier = 1 / (1 + odds)
        values[row] = log1p(odds) - (0.0 if margin > 0 else margin)
        gradient[0, row] = -weight * sign * likelier * (1.0 if margin < 0 else odds)
        curvature[0, row] = weight * odds * likelier * likelier


@dataclass(frozen=True)
class Logistic(ClassLoss):
    kind, kernel = KIND, kernel
    link = "logit"
    largest_curvature = 0.25

    def mean(self, scores: Tensor) -> Tensor:
        """Return the later class's probability."""
        return np.asarray(special.expit(scores))

    def best_constant(
        self, target: Vector, weights: Vector, offset: Vector | None = None
    ) -> Vector:
        """Both classes must have rows."""
        log_odds = np.log(weights @ target) - np.log(weights @ (1 - target))
        if offset is not None:
            bounds = log_odds - offset.max() - 1, log_odds - offset.min() + 1
            log_odds = optimize.brentq(
                lambda b: weights @ (self.mean(b + offset) - target), *bounds
            )
        return np.array([log_odds])
