"""Rows with known targets, against which outputs are scored."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.folds import Folds
from foldwise.core.tasks import Task
from foldwise.metrics.definitions import (
    Classified,
    explained,
    metric_names,
    regression_metrics,
    variances,
)

# Keeps a wild prediction of a log target, and its square, finite.
_LARGEST_LOG = 300
_ADDITIVE: dict[str, Literal["squared", "log_loss", "error"]] = {
    "mse": "squared",
    "rmse": "squared",
    "r2": "squared",
    "log_loss": "log_loss",
    "error_rate": "error",
}


def from_log(outputs: Tensor) -> Tensor:
    return np.exp(np.minimum(outputs, _LARGEST_LOG), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Scoring:
    """The `Scorer` that sweeps are given.

    To a sweep, `rmse` and `r2` are `mse`, which adds up over rows; `finish` converts them.
    """

    metric: str
    target: Vector  # in the user's units, or each row's place among the classes
    weights: Vector
    log_target: bool = False
    classes: int = 0
    positive: int = 1
    logits: bool = False

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @property
    def loss(self) -> Literal["squared", "log_loss", "error"] | None:
        return None if self.log_target else _ADDITIVE.get(self.metric)

    def __call__(self, outputs: Tensor, rows: Indices) -> Vector:
        if self.classes:
            return self.classified(rows).score(self.metric, outputs, self.logits)
        weights = self.weights[rows]
        return np.asarray(self.losses(outputs, rows) @ (weights / weights.sum()))

    def losses(self, outputs: Tensor, rows: Indices) -> Matrix:
        errors = self.predicted(outputs) - self.target[rows]
        return np.abs(errors, out=errors) if self.metric == "mae" else np.square(errors, out=errors)

    def predicted(self, outputs: Tensor) -> Matrix:
        return from_log(outputs[..., 0]) if self.log_target else outputs[..., 0]

    def classified(self, rows: Indices | slice = slice(None)) -> Classified:
        labels = self.target[rows].astype(np.int64)
        return Classified(labels, self.weights[rows], self.classes, self.positive)

    def take(self, rows: Indices) -> Self:
        return replace(self, target=self.target[rows], weights=self.weights[rows])

    def finish(self, train: Matrix, validation: Matrix, folds: Folds) -> tuple[Matrix, Matrix]:
        """Turn a sweep's scores, shape (folds, candidates), into the metric's."""
        if self.metric == "rmse":
            return np.sqrt(train), np.sqrt(validation)
        if self.metric != "r2":
            return train, validation
        offsets = self.target - np.average(self.target, weights=self.weights)
        weight, first, second = (folds.sums(self.weights * offsets**k)[0] for k in range(3))
        spread = second / weight - (first / weight) ** 2
        own = folds.validated([variances(self.target, self.weights, p) for p in folds.parts])
        return explained(train, spread[:, None]), explained(validation, own[:, None])

    def every_metric(self, outputs: Matrix, logits: Matrix | None = None) -> dict[str, float]:
        """Score one model's outputs on all the rows; log loss is taken from `logits`."""
        if not self.classes:
            predicted = np.ascontiguousarray(self.predicted(outputs), np.float64)
            scores = regression_metrics(self.target, predicted, self.weights)
            return {name: float(score[0]) for name, score in scores.items()}
        rows, result = self.classified(), {}
        for name in metric_names(self.task):
            scored = logits if name == "log_loss" else outputs
            result[name] = (
                np.nan if scored is None else rows.score(name, scored[None], self.logits)[0]
            )
        return result

    def pooled(self, outputs: Tensor) -> tuple[Self, Matrix]:
        """Line up all the repeats' held-out outputs with the rows that they belong to."""
        repeats, rows = np.nonzero(~np.isnan(outputs[..., 0]))
        return self.take(rows), outputs[repeats, rows]
