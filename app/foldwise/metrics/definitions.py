"""The metrics, each knowing its own direction. NaN means undefined on these rows."""

from typing import NamedTuple

import numpy as np
from scipy import special

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.core.tasks import Task

_EPSILON = float(np.finfo(np.float64).eps)
# A probability is floored at machine precision, as scikit-learn floors it.
_LARGEST_LOG_LOSS = -np.log(_EPSILON)


class Metric(NamedTuple):
    name: str
    task: Task
    sign: int  # times the score, lower is better
    needs_variety: bool = False  # undefined where all the rows have one target

    def shortfall(self, score: float) -> float:
        """Return how far a score is from perfect."""
        return score if self.sign > 0 else 1 - score


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mse", "regression", 1),
        Metric("rmse", "regression", 1),
        Metric("mae", "regression", 1),
        Metric("r2", "regression", -1, needs_variety=True),
        Metric("log_loss", "classification", 1),
        Metric("error_rate", "classification", 1),
        Metric("accuracy", "classification", -1),
        Metric("balanced_accuracy", "classification", -1, needs_variety=True),
        Metric("f1", "classification", -1, needs_variety=True),
        Metric("roc_auc", "classification", -1, needs_variety=True),
        Metric("average_precision", "classification", -1, needs_variety=True),
    )
}


def metric_names(task: Task) -> list[str]:
    return [metric.name for metric in METRICS.values() if metric.task == task]


def regression_metrics(
    target: Vector, predicted: Vector, weights: Vector, parts: Indices | None = None
) -> dict[str, Vector]:
    """Score each part of the rows at once; with no `parts`, all the rows are one."""
    parts = np.zeros(len(target), np.int64) if parts is None else parts
    mse, mae, variance = _part_errors(target, predicted, weights, parts, parts.max() + 1)
    return {"mse": mse, "rmse": np.sqrt(mse), "mae": mae, "r2": explained(mse, variance)}


def explained(mse: Matrix, variance: Matrix) -> Matrix:
    return 1 - mse / np.where(variance > 0, variance, np.nan)


def variances(target: Vector, weights: Vector, parts: Indices) -> Vector:
    return np.asarray(_part_errors(target, target, weights, parts, parts.max() + 1)[2])


def decide(outputs: Tensor) -> Indices:
    """The one decision rule: the place in `classes` that outputs of shape (..., width) choose."""
    chosen = outputs.argmax(axis=-1) if outputs.shape[-1] > 1 else outputs[..., 0] > 0
    return np.asarray(chosen, np.int64)


def probabilities(logits: Tensor) -> Tensor:
    """Return shape (..., classes)."""
    if logits.shape[-1] > 1:
        return np.asarray(special.softmax(logits, axis=-1))
    return np.asarray(special.expit(logits * np.array([-1.0, 1.0])))


class Classified(NamedTuple):
    """Rows with known classes, against which outputs of shape (candidates, rows, width) score."""

    labels: Indices
    weights: Vector
    classes: int
    positive: int

    def score(self, name: str, outputs: Tensor, logits: bool) -> Vector:
        """`logits` says whether the outputs are; log loss takes them to be."""
        if METRICS[name].needs_variety and self.labels.min() == self.labels.max():
            return np.full(len(outputs), np.nan)
        if name == "log_loss":
            return self._log_loss(outputs)
        if name in ("roc_auc", "average_precision"):
            which = int(name != "roc_auc")
            return np.array([self._ranking(one, logits)[which] for one in outputs])
        scores = self._from_confusion(name, self.confusion(outputs))
        return np.where(np.isnan(outputs).any(axis=(1, 2)), np.nan, scores)

    def confusion(self, outputs: Tensor) -> Tensor:
        """Return weights, shape (candidates, actual, predicted)."""
        cells = self.labels * self.classes + decide(outputs)
        counts = [np.bincount(one, self.weights, self.classes**2) for one in cells]
        return np.reshape(counts, (-1, self.classes, self.classes))

    def _log_loss(self, logits: Tensor) -> Vector:
        if logits.shape[-1] == 1:
            against = logits[..., 0] * (1.0 - 2 * self.labels)
            losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        else:
            losses = -special.log_softmax(logits, axis=-1)[:, range(len(self.labels)), self.labels]
        return np.asarray(np.minimum(losses, _LARGEST_LOG_LOSS) @ self.weights / self.weights.sum())

    def _from_confusion(self, name: str, confusion: Tensor) -> Vector:
        right, actual = confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=2)
        with np.errstate(invalid="ignore"):
            if name == "balanced_accuracy":
                return np.asarray(np.nanmean(right / actual, axis=1))
            if name == "f1":
                f1 = 2 * right / (actual + confusion.sum(axis=1))
                return np.asarray(f1[:, self.positive] if self.classes == 2 else np.nanmean(f1, 1))
        counted = right if name == "accuracy" else actual - right
        return np.asarray(counted.sum(axis=1) / actual.sum(axis=1))

    def _ranking(self, outputs: Matrix, logits: bool) -> Vector:
        """Return the area under the ROC curve and the average precision, one class against all."""
        if np.isnan(outputs).any():
            return np.full(2, np.nan)
        if self.classes == 2:
            ranked = {self.positive: outputs[:, 0] * (2.0 * self.positive - 1)}
        else:
            scores = special.log_softmax(outputs, axis=1) if logits else outputs
            ranked = {label: scores[:, label] for label in np.unique(self.labels)}
        areas = []
        for label, values in ranked.items():
            values = np.ascontiguousarray(values, np.float64)
            areas.append(_areas(values, np.argsort(values), self.labels == label, self.weights))
        return np.asarray(np.mean(areas, axis=0))


@compiled
def _part_errors(
    target: Vector, predicted: Vector, weights: Vector, parts: Indices, size: int
) -> tuple[Vector, Vector, Vector]:
    """Return each part's mean squared and absolute error, and its target's variance."""
    sums, origin = np.zeros((size, 5)), np.zeros(size)
    for i in range(len(target)):
        own, weight, error = sums[parts[i]], weights[i], target[i] - predicted[i]
        if own[0] == 0:
            # Measured from one of its own values, a constant part's variance is exactly 0.
            origin[parts[i]] = target[i]
        offset = target[i] - origin[parts[i]]
        own[0] += weight
        own[1] += weight * error**2
        own[2] += weight * abs(error)
        own[3] += weight * offset
        own[4] += weight * offset**2
    out = np.empty((3, size))
    for part in range(size):
        weight, squares, absolute, first, second = sums[part]
        out[0, part], out[1, part] = squares / weight, absolute / weight
        out[2, part] = second / weight - (first / weight) ** 2
    return out[0], out[1], out[2]


@compiled
def _areas(values: Vector, order: Indices, hits: Indices, weights: Vector) -> tuple[float, float]:
    """Walk down the ranking, taking equal values as one step."""
    true = false = last_true = last_false = roc = precision = 0.0
    for place in range(len(order) - 1, -1, -1):
        row = order[place]
        true += weights[row] * hits[row]
        false += weights[row] * (1 - hits[row])
        if place == 0 or values[order[place - 1]] != values[row]:
            roc += (false - last_false) * (true + last_true) / 2
            precision += (true - last_true) * true / (true + false)
            last_true, last_false = true, false
    return roc / (true * false), precision / true
