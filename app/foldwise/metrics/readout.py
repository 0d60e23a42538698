"""From a model's outputs to what it predicts: a number, or probabilities and a label.

Outputs have shape (..., rows, width). The width is 1 for a number, and for two classes, where a
positive output favours the later class. With more classes there is an output for each.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.tasks import Task

# Keeps a wild prediction of a log target, and its square, finite.
LARGEST_LOG = 300


@dataclass(frozen=True, eq=False, kw_only=True)
class Readout:
    """Validation, the test set, `evaluate` and `/predict` all read outputs through this."""

    log_target: bool = False  # whether the outputs are the logarithm of the prediction
    classes: int = 0
    positive: int = 1
    logits: bool = False  # whether the outputs are logits as they stand
    calibration: Vector | None = None  # [slope, offsets...] that make logits of those that are not
    threshold: float | None = None  # on the positive class's probability; else the sign decides

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @property
    def has_probabilities(self) -> bool:
        return bool(self.classes) and (self.logits or self.calibration is not None)

    def predicted(self, outputs: Tensor) -> Matrix:
        if self.log_target:
            return np.exp(np.minimum(outputs[..., 0], LARGEST_LOG), dtype=np.float64)
        return outputs[..., 0]

    def to_logits(self, outputs: Tensor) -> Tensor:
        if self.calibration is None:
            return outputs
        return np.asarray(self.calibration[0] * outputs + self.calibration[1:])

    def probabilities(self, outputs: Tensor) -> Tensor:
        return probabilities(self.to_logits(outputs))

    def positive_probability(self, outputs: Tensor) -> Matrix:
        """For two classes: one column of `probabilities`, to the last bit."""
        logits = self.to_logits(outputs)[..., 0]
        return np.asarray(special.expit(logits * np.float64(2 * self.positive - 1)))

    def labels(self, outputs: Tensor) -> Indices:
        """The one decision rule: each row's place among the classes."""
        if outputs.shape[-1] > 1:
            return np.asarray(outputs.argmax(axis=-1), np.int64)
        if self.threshold is None or not self.has_probabilities:
            return np.asarray(outputs[..., 0] > 0, np.int64)
        reached = self.positive_probability(outputs) >= self.threshold
        return np.asarray(reached if self.positive else ~reached, np.int64)

    def threshold_in_force(self) -> float | None:
        """The threshold as given, else the probability at which the output changes sign."""
        if self.classes != 2 or not self.has_probabilities:
            return None
        if self.threshold is not None:
            return self.threshold
        return float(self.positive_probability(np.zeros((1, 1)))[0])


def probabilities(logits: Tensor) -> Tensor:
    """Return shape (..., classes)."""
    if logits.shape[-1] > 1:
        return np.asarray(special.softmax(logits, axis=-1))
    return np.asarray(special.expit(logits * np.array([-1.0, 1.0])))
