"""Rows with known targets, and the metric on which outputs for them are scored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.folds import Folds
from foldwise.losses import Logistic, Loss, Squared, Tweedie
from foldwise.metrics.definitions import METRICS, Deviance, Fused, Metric
from foldwise.metrics.readout import LARGEST_LOG
from foldwise.metrics.scored import Scored, Truth


@dataclass(frozen=True, eq=False, kw_only=True)
class Scoring(Truth):
    """The `Scorer` that sweeps are given.

    To a sweep, `rmse` and `r2` are `mse`, which adds up over rows; `finish` converts them.
    """

    metric: str

    @property
    def definition(self) -> Metric:
        return METRICS[self.metric]

    @property
    def reported(self) -> list[Metric]:
        return [m for m in METRICS.values() if m.is_reported(self) or m.name == self.metric]

    @property
    def loss(self) -> Fused | None:
        moved = self.threshold is not None and self.definition.reads == "labels"
        return None if self.log_target or moved else self.definition.fused

    @property
    def deviance(self) -> Loss | None:
        metric = self.definition
        if not (self.log_target and isinstance(metric, Deviance)):
            return None
        power = metric.power or self.power
        return Tweedie(power) if power else None

    def __call__(self, outputs: Tensor, rows: Indices) -> Vector:
        scored, metric = Scored(self.take(rows), outputs), self.definition
        return metric.scores(scored) if self.classes else scored.truth.mean(metric.losses(scored))

    def losses(self, outputs: Tensor, rows: Indices | slice = slice(None)) -> Matrix:
        """Return each row's loss, from outputs of shape (candidates, rows, width)."""
        return self.definition.losses(Scored(self.take(rows), outputs))

    def score(self, outputs: Matrix) -> float:
        """Score one model's outputs on all the rows."""
        return float(self.definition.scores(self.scored(outputs))[0])

    def every_metric(self, outputs: Matrix) -> dict[str, float]:
        return self.every_score(self.scored(outputs))

    def every_score(self, scored: Scored) -> dict[str, float]:
        return {metric.name: float(metric.scores(scored)[0]) for metric in self.reported}

    def scored(self, outputs: Matrix) -> Scored:
        return Scored(self, outputs[None])

    def take(self, rows: Indices | slice) -> Self:
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, target=self.target[rows], weights=self.weights[rows], offset=offset)

    def for_constants(self) -> Self:
        """Return the scorer of outputs that are plain numbers or logits, as a constant's are."""
        return replace(self, log_target=False, logits=True, calibration=None)

    def constant_losses(self) -> Vector:
        """Return each row's loss under the best constant for these very rows."""
        if self.offset is None:
            outputs = np.tile(self.definition.constant(self), (1, len(self.target), 1))
        else:
            intercept = self.intercepts(lambda values: values.sum(keepdims=True))
            outputs = self.beside_offset(intercept)[None, :, None]
        return np.asarray(self.for_constants().losses(outputs)[0])

    def intercepts(self, total: Callable[[Vector], Vector]) -> Vector:
        """Return the best to add to the offset, for each set of rows that `total` sums over."""
        assert self.offset is not None
        weights, target, offset = self.weights, self.target, self.offset
        if self.log_target:
            power, centre = self.power or 1, offset.mean()
            scale = weights * np.exp((1 - power) * (offset - centre))
            with np.errstate(divide="ignore"):
                rates = np.log(total(scale * target) / total(scale * np.exp(offset - centre)))
            return np.asarray(np.maximum(rates - centre, -LARGEST_LOG))
        # One Newton step from the best for all the rows, which for a squared loss is exact.
        loss = Logistic() if self.classes else Squared()
        mixed = not self.classes or self.class_totals.all()
        start = loss.best_constant(target, weights, offset) if mixed else np.zeros(1)
        _, gradient, curvature = loss.derivatives(start + offset, target, weights)
        return np.asarray(start - total(gradient) / total(curvature))

    def beside_offset(self, intercepts: Matrix) -> Matrix:
        """Return a constant model's outputs, as `for_constants` reads them."""
        assert self.offset is not None
        return self.predicted((intercepts + self.offset)[..., None])

    def finish(self, train: Matrix, validation: Matrix, folds: Folds) -> tuple[Matrix, Matrix]:
        """Turn a sweep's scores, shape (folds, candidates), into the metric's."""
        if self.classes:
            return train, validation
        finish = self.definition.finish
        return (
            finish(train, lambda: self._training_variances(folds)[:, None]),
            finish(validation, lambda: self.validation_variances(folds)[:, None]),
        )

    def validation_variances(self, folds: Folds) -> Vector:
        return folds.validated([self.variances(parts) for parts in folds.parts])

    def _training_variances(self, folds: Folds) -> Vector:
        offsets = self.target - self.mean(self.target)
        weight, first, second = (folds.sums(self.weights * offsets**k)[0] for k in range(3))
        return second / weight - (first / weight) ** 2

    def pooled(self, outputs: Tensor) -> tuple[Self, Matrix]:
        """Line up all the repeats' held-out outputs with the rows that they belong to."""
        held_out = ~np.isnan(outputs[..., 0])
        if len(outputs) == 1 and held_out.all():
            return self, outputs[0].copy()
        repeats, rows = np.nonzero(held_out)
        return self.take(rows), outputs[repeats, rows]
