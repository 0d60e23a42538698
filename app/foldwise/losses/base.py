"""What a loss provides.

Scores have shape (width, rows), and include any offset. The width is 1, except that a softmax has
a score for each class. A target is a number, or a class's place: 0, 1, and so on.

Each loss is written once, as a compiled kernel over a block of rows:

    kernel(parameter, scores, target, weights, values, gradient, curvature)

It writes each row's loss into `values`, and the row's weight times the first and second derivative
by each score into `gradient` and `curvature`. It reads as many rows as `scores` has.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Tensor, Vector


class Derivatives(NamedTuple):
    value: float  # the weighted sum of the rows' losses
    gradient: Matrix  # (width, rows), weighted
    curvature: Matrix  # (width, rows), weighted; for a softmax, the diagonal of each row's Hessian


class Loss(ABC):
    kind: ClassVar[int]  # its number in `losses.evaluate`
    kernel: ClassVar[Callable[..., None]]
    link: ClassVar[Literal["identity", "log", "logit"]] = "identity"
    # A bound on the curvature of a row of weight 1, in any direction.
    largest_curvature: ClassVar[float] = np.inf
    # Whether adding the same to all of a row's scores changes nothing, which couples them.
    shift_invariant: ClassVar[bool] = False

    @property
    def width(self) -> int:
        return 1

    @property
    def parameter(self) -> float:
        """What the kernel needs to know besides the rows."""
        return 0.0

    @property
    def has_dispersion(self) -> bool:
        """Whether standard errors must estimate the noise's scale, which the mean does not give."""
        return False

    @property
    def domain(self) -> str:
        """The targets that it accepts, in words that follow "needs"."""
        return "a number"

    def accepts(self, target: Vector) -> Mask:
        return np.isfinite(target)

    def mean(self, scores: Tensor) -> Tensor:
        """Invert the link: return the expected target, or the classes' probabilities."""
        return scores

    @abstractmethod
    def best_constant(
        self, target: Vector, weights: Vector, offset: Vector | None = None
    ) -> Vector:
        """Return the intercepts, shape (width,), that minimise the loss with no terms."""

    def values(self, scores: Matrix, target: Vector) -> Vector:
        """Return each row's loss."""
        return self._evaluate(scores, target, np.ones(len(target)))[0]

    def derivatives(self, scores: Matrix, target: Vector, weights: Vector) -> Derivatives:
        """With one score a row, `scores` may be a vector, and the derivatives then are too."""
        values, gradient, curvature = self._evaluate(scores, target, weights)
        shape = scores.shape
        return Derivatives(
            float(values @ weights), gradient.reshape(shape), curvature.reshape(shape)
        )

    def _evaluate(
        self, scores: Matrix, target: Vector, weights: Vector
    ) -> tuple[Vector, Matrix, Matrix]:
        shape = self.width, len(target)
        # One layout for every caller, so that the kernel is compiled once.
        rows = scores.reshape(shape), target, weights.reshape(len(target))
        results = np.empty(len(target)), np.empty(shape), np.empty(shape)
        type(self).kernel(
            self.parameter, *(np.require(r, np.float64, ["C", "W"]) for r in rows), *results
        )
        return results


class ClassLoss(Loss):
    """A loss whose target is a class's place."""

    @property
    def domain(self) -> str:
        return f"one of {max(self.width, 2)} classes"

    def accepts(self, target: Vector) -> Mask:
        return np.isin(target, np.arange(max(self.width, 2)))
