"""The metrics. Each knows its task, direction, row loss and best constant.

Nothing else tests for a metric's name. A score of NaN means undefined on these rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from foldwise.core.arrays import Mask, Matrix, Vector
from foldwise.core.tasks import Task
from foldwise.metrics import row_losses
from foldwise.metrics.ranking import Ranking
from foldwise.metrics.scored import Scored, Truth

Fused = Literal["squared", "log_loss", "error"]

# A class that the rows lack gets this share of a constant's probability.
ABSENT = 1e-15
_USUAL_POWER = 1.5


@dataclass(frozen=True)
class Metric:
    """The weighted mean of a row loss, or a function of that mean."""

    name: str
    reads: Literal["numbers", "probabilities", "labels", "ranking"]
    losses: Callable[[Scored], Matrix]  # their mean is the score, or moves with it
    sign: int = 1  # times the score, lower is better
    fused: Fused | None = None  # the name by which an engine can add up the loss by itself
    needs_variety: bool = False  # undefined where all the rows have one target
    needs_costs: bool = False
    balanced: bool = False  # whether a rare class counts as much as a common one
    exponent: int = 1  # the mean loss is in proportion to the shortfall to this power

    @property
    def task(self) -> Task:
        return "regression" if self.reads == "numbers" else "classification"

    def shortfall(self, score: float) -> float:
        """Return how far a score is from perfect."""
        return score if self.sign > 0 else 1 - score

    def is_reported(self, truth: Truth) -> bool:
        """Whether it is given for these rows even when another metric selects."""
        return self.task == truth.task and (truth.costs is not None or not self.needs_costs)

    def scores(self, scored: Scored) -> Vector:
        """Return each candidate's score."""
        truth = scored.truth
        if self.reads == "probabilities" and not truth.has_probabilities:
            return np.full(len(scored.outputs), np.nan)
        return self.finish(truth.mean(self.losses(scored)), truth.variances)

    def finish(self, mean: Matrix, variance: Callable[[], Matrix]) -> Matrix:
        """Turn mean losses into scores, given a way to the target's variance on the same rows."""
        if self.sign < 0:
            return 1 - mean
        # Under leave-one-out, a needless copy of the scores is larger than the table.
        return mean if self.exponent == 1 else mean ** (1 / self.exponent)

    def influence(self, scored: Scored) -> Vector:
        """Return one candidate's derivative by each row's weight, which gives standard errors."""
        truth, losses = scored.truth, self.losses(scored)[0]
        mean = truth.mean(losses)
        slope = self.sign * (mean or 1) ** (1 / self.exponent - 1) / self.exponent
        return np.asarray(slope * (losses - mean) / truth.weights.sum())

    def constant(self, truth: Truth) -> Vector:
        """Return the best constant for these rows: a number in the target's units, or logits."""
        if not truth.classes:
            return truth.mean(truth.target[None])
        logs = np.log(np.maximum(truth.class_totals / truth.weights.sum(), ABSENT))
        return np.asarray(np.diff(logs) if truth.classes == 2 else logs)


class AbsoluteError(Metric):
    def constant(self, truth: Truth) -> Vector:
        median = np.quantile(truth.target, 0.5, weights=truth.weights, method="inverted_cdf")
        return np.array([median])


class ExplainedVariance(Metric):
    def finish(self, mean: Matrix, variance: Callable[[], Matrix]) -> Matrix:
        spread = variance()
        return 1 - mean / np.where(spread > 0, spread, np.nan)

    def influence(self, scored: Scored) -> Vector:
        truth, losses = scored.truth, self.losses(scored)[0]
        squares = np.square(truth.target - truth.mean(truth.target))
        unexplained = truth.mean(losses) / truth.mean(squares)
        return np.asarray((unexplained * squares - losses) / (squares @ truth.weights))


@dataclass(frozen=True)
class Deviance(Metric):
    power: float | None = None  # None takes the models' own

    @classmethod
    def of(cls, name: str, power: float | None = None) -> Deviance:
        def losses(scored: Scored) -> Matrix:
            return row_losses.deviance(scored, power or scored.truth.power or _USUAL_POWER)

        return cls(name, "numbers", losses, power=power)

    def is_reported(self, truth: Truth) -> bool:
        return truth.power == self.power if self.power else truth.power not in (None, 1, 2)


@dataclass(frozen=True)
class ByClass(Metric):
    """A mean over the classes, each against the rest, which is no mean over the rows."""

    sign: int = -1
    needs_variety: bool = True
    balanced: bool = True

    def scores(self, scored: Scored) -> Vector:
        if np.count_nonzero(scored.truth.class_totals) < 2:
            return np.full(len(scored.outputs), np.nan)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nanmean(self.by_class(scored), axis=1) + scored.undefined)

    def by_class(self, scored: Scored) -> Matrix:
        """Return shape (candidates, classes that count), with NaN for one that is absent."""
        raise NotImplementedError


class BalancedAccuracy(ByClass):
    def by_class(self, scored: Scored) -> Matrix:
        return scored.confusion.diagonal(axis1=1, axis2=2) / scored.truth.class_totals

    def influence(self, scored: Scored) -> Vector:
        actual, totals = scored.truth.actual, scored.truth.class_totals
        with np.errstate(invalid="ignore"):
            leads = (scored.labels[0] == actual) - self.by_class(scored)[0, actual]
        return np.asarray(leads / totals[actual] / np.count_nonzero(totals))


class F1(ByClass):
    def by_class(self, scored: Scored) -> Matrix:
        return np.asarray(2 * scored.confusion.diagonal(axis1=1, axis2=2) / self._sizes(scored))

    def influence(self, scored: Scored) -> Vector:
        actual, labels, sizes = scored.truth.actual, scored.labels[0], self._sizes(scored)[0]
        with np.errstate(invalid="ignore"):
            f1 = self.by_class(scored)[0]
        each, lost = np.nan_to_num([1 / sizes, f1 / sizes]) / np.count_nonzero(sizes > 0)
        return np.asarray(2 * (actual == labels) * each[actual] - lost[actual] - lost[labels])

    def _sizes(self, scored: Scored) -> Matrix:
        """Each class's actual and predicted rows; of two classes, the positive alone counts."""
        truth = scored.truth
        sizes = truth.class_totals + scored.confusion.sum(axis=1)
        counts = (truth.classes > 2) | (np.arange(truth.classes) == truth.positive)
        return np.where(counts & (sizes > 0), sizes, np.nan)


@dataclass(frozen=True, kw_only=True)
class Area(ByClass):
    area: Callable[[Ranking], float]
    area_influence: Callable[[Ranking, Vector, Mask], Vector]

    def by_class(self, scored: Scored) -> Matrix:
        return np.array([list(map(self.area, own.values())) for own in scored.rankings])

    def influence(self, scored: Scored) -> Vector:
        each = [
            self.area_influence(ranking, scored.ranked[label][0], scored.truth.actual == label)
            for label, ranking in scored.rankings[0].items()
        ]
        return np.asarray(np.mean(each, axis=0))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mse", "numbers", row_losses.squared_error, fused="squared"),
        Metric("rmse", "numbers", row_losses.squared_error, fused="squared", exponent=2),
        AbsoluteError("mae", "numbers", row_losses.absolute_error),
        ExplainedVariance("r2", "numbers", row_losses.squared_error, -1, "squared", True),
        Deviance.of("poisson_deviance", 1),
        Deviance.of("gamma_deviance", 2),
        Deviance.of("tweedie_deviance"),
        Metric("log_loss", "probabilities", row_losses.log_loss, fused="log_loss"),
        Metric("error_rate", "labels", row_losses.mistake, fused="error"),
        Metric("accuracy", "labels", row_losses.mistake, sign=-1),
        BalancedAccuracy("balanced_accuracy", "labels", row_losses.mistake),
        F1("f1", "labels", row_losses.mistake),
        Area(
            "roc_auc",
            "ranking",
            row_losses.misordered,
            area=Ranking.roc_auc,
            area_influence=Ranking.roc_auc_influence,
        ),
        Area(
            "average_precision",
            "ranking",
            row_losses.misordered,
            area=Ranking.average_precision,
            area_influence=Ranking.average_precision_influence,
        ),
        Metric("brier", "probabilities", row_losses.brier),
        Metric("cost", "labels", row_losses.cost, needs_costs=True),
    )
}


def metric_names(task: Task) -> list[str]:
    return [metric.name for metric in METRICS.values() if metric.task == task]
