"""Every metric of each fold, from the selected candidate's held-out outputs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Matrix, Tensor, Vector
from foldwise.core.folds import Folds
from foldwise.metrics.definitions import metric_names, regression_metrics
from foldwise.metrics.scoring import Scoring

Logits = Callable[[Matrix], Matrix | None]

# A class that a fold never trained on gets this share of the baseline's probability.
_ABSENT = 1e-15


def fold_metrics(
    scoring: Scoring, folds: Folds, outputs: Tensor, logits: Logits
) -> dict[str, Vector]:
    """Return each metric's score on each fold, from outputs of shape (repeats, rows, width)."""
    names = metric_names(scoring.task)
    if not scoring.classes:
        predicted = np.ascontiguousarray(scoring.predicted(outputs), np.float64)
        repeats = [
            regression_metrics(scoring.target, own, scoring.weights, parts)
            for own, parts in zip(predicted, folds.parts, strict=True)
        ]
        return {name: folds.validated([scores[name] for scores in repeats]) for name in names}
    scores = []
    for fold in range(len(folds)):
        rows = folds.validation(fold)
        own = outputs[folds.locate(fold)[0], rows]
        scores.append(scoring.take(rows).every_metric(own, logits(own)))
    return {name: np.array([own[name] for own in scores]) for name in names}


def constant_model(scoring: Scoring, folds: Folds) -> tuple[Scoring, Tensor]:
    """Return the baseline's scorer and held-out outputs: each fold's training mean or shares."""
    weights, target = scoring.weights, scoring.target
    if scoring.classes:
        totals = [folds.sums(weights * (target == label))[0] for label in range(scoring.classes)]
        constants = np.log(np.maximum(np.transpose(totals), _ABSENT * weights.sum()))
        constants = np.diff(constants) if scoring.classes == 2 else constants
    else:
        constants = (folds.sums(weights * target)[0] / folds.sums(weights)[0])[:, None]
    by_part = np.full((len(folds.parts), folds.size, constants.shape[1]), np.nan)
    by_part[:, int(folds.ordered) :] = constants.reshape(len(folds.parts), -1, constants.shape[1])
    outputs = np.array([own.take(p, axis=0) for own, p in zip(by_part, folds.parts, strict=True)])
    return replace(scoring, log_target=False, logits=True), outputs


def baseline_metrics(scoring: Scoring, folds: Folds) -> dict[str, float]:
    """Average over the folds, or pool them where a fold is too small for a metric."""
    scoring, outputs = constant_model(scoring, folds)
    scores = fold_metrics(scoring, folds, outputs, lambda logits: logits)
    means = {name: float(values.mean()) for name, values in scores.items()}
    if not np.isnan(list(means.values())).any():
        return means
    pool, pooled = scoring.pooled(outputs)
    if scoring.classes:
        # Pooled as they are, the folds' shares would rank every row exactly wrong.
        pooled[:] = pooled.mean(axis=0)
    whole = pool.every_metric(pooled, pooled)
    return {name: whole[name] if np.isnan(mean) else mean for name, mean in means.items()}
