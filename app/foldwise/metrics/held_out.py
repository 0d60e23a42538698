"""Every metric of each fold, from the selected candidate's held-out outputs."""

from functools import partial

import numpy as np

from foldwise.core.arrays import Indices, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.core.folds import Folds
from foldwise.metrics.definitions import ABSENT
from foldwise.metrics.scored import Scored
from foldwise.metrics.scoring import Scoring


def fold_metrics(scoring: Scoring, folds: Folds, outputs: Tensor) -> dict[str, Vector]:
    """Return each metric's score on each fold, from outputs of shape (repeats, rows, width)."""
    if not scoring.classes:
        return _all_folds_at_once(scoring, folds, outputs)
    scores = []
    for fold in range(len(folds)):
        rows = folds.validation(fold)
        scores.append(scoring.take(rows).every_metric(outputs[folds.locate(fold)[0], rows]))
    return {m.name: np.array([own[m.name] for own in scores]) for m in scoring.reported}


def constant_model(scoring: Scoring, folds: Folds) -> tuple[Scoring, Tensor]:
    """Return the baseline's scorer and held-out outputs: each fold's training mean or shares."""
    weights, target = scoring.weights, scoring.target
    if scoring.offset is not None:
        constants = scoring.intercepts(lambda values: folds.sums(values)[0])[:, None]
    elif scoring.classes:
        totals = [folds.sums(weights * (target == label))[0] for label in range(scoring.classes)]
        constants = np.log(np.maximum(np.transpose(totals), ABSENT * weights.sum()))
        constants = np.diff(constants) if scoring.classes == 2 else constants
    else:
        constants = (folds.sums(weights * target)[0] / folds.sums(weights)[0])[:, None]
    by_part = np.full((len(folds.parts), folds.size, constants.shape[1]), np.nan)
    by_part[:, int(folds.ordered) :] = constants.reshape(len(folds.parts), -1, constants.shape[1])
    outputs = np.array([own.take(p, axis=0) for own, p in zip(by_part, folds.parts, strict=True)])
    if scoring.offset is not None:
        outputs = scoring.beside_offset(outputs[..., 0])[..., None]
    return scoring.for_constants(), outputs


def baseline_metrics(scoring: Scoring, folds: Folds) -> dict[str, float]:
    """Average over the folds, or pool them where a fold is too small for a metric."""
    scoring, outputs = constant_model(scoring, folds)
    scores = fold_metrics(scoring, folds, outputs)
    means = {name: float(values.mean()) for name, values in scores.items()}
    if not np.isnan(list(means.values())).any():
        return means
    pool, pooled = scoring.pooled(outputs)
    if scoring.classes and scoring.offset is None:
        # Pooled as they are, the folds' shares would rank every row exactly wrong.
        pooled[:] = pooled.mean(axis=0)
    whole = pool.every_metric(pooled)
    return {name: whole[name] if np.isnan(mean) else mean for name, mean in means.items()}


def _all_folds_at_once(scoring: Scoring, folds: Folds, outputs: Tensor) -> dict[str, Vector]:
    """Every metric of a number comes from a mean loss, so leave-one-out needs no loop."""
    scored, variances = Scored(scoring, outputs), partial(scoring.validation_variances, folds)
    means = {
        losses: folds.validated(_part_means(losses(scored), scoring.weights, folds.parts))
        for losses in {metric.losses for metric in scoring.reported}
    }
    return {m.name: m.finish(means[m.losses], variances) for m in scoring.reported}


@compiled
def _part_means(values: Tensor, weights: Vector, parts: Indices) -> list[Vector]:
    means: list[Vector] = []
    for repeat in range(len(parts)):
        sums, totals = np.zeros(parts.max() + 1), np.zeros(parts.max() + 1)
        for row, part in enumerate(parts[repeat]):
            sums[part] += weights[row] * values[repeat, row]
            totals[part] += weights[row]
        means.append(sums / totals)
    return means
