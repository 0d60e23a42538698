"""What each row costs a model. Every function returns shape (candidates, rows)."""

import numpy as np

from foldwise import losses
from foldwise.core.arrays import Matrix
from foldwise.metrics.scored import Scored

# A probability is floored at machine precision, as scikit-learn floors it.
LARGEST_LOG_LOSS = float(-np.log(np.finfo(np.float64).eps))


def squared_error(scored: Scored) -> Matrix:
    errors = scored.predicted - scored.truth.target
    return np.square(errors, out=errors)


def absolute_error(scored: Scored) -> Matrix:
    errors = scored.predicted - scored.truth.target
    return np.abs(errors, out=errors)


def deviance(scored: Scored, power: float) -> Matrix:
    """Tweedie's unit deviance, which is undefined for a prediction that is not positive."""
    loss, target = losses.Tweedie(power), scored.truth.target
    logs = np.log(np.where(scored.predicted > 0, scored.predicted, np.nan), dtype=np.float64)
    halves = np.array([loss.values(own, target) for own in logs])
    return np.where(loss.accepts(target), 2 * halves, np.nan)


def log_loss(scored: Scored) -> Matrix:
    truth, loss = scored.truth, losses.log_loss(scored.truth.classes)
    values = [loss.values(own.T, truth.target) for own in truth.to_logits(scored.outputs)]
    return np.asarray(np.minimum(values, LARGEST_LOG_LOSS) + scored.undefined[:, None])


def brier(scored: Scored) -> Matrix:
    """The squared error of one probability for two classes, and summed over all for more."""
    truth = scored.truth
    if truth.classes == 2:
        chances = truth.positive_probability(scored.outputs)
        return np.asarray(np.square(chances - (truth.actual == truth.positive)))
    errors = truth.probabilities(scored.outputs)
    errors[:, np.arange(len(truth.actual)), truth.actual] -= 1
    return np.asarray(np.vecdot(errors, errors))


def mistake(scored: Scored) -> Matrix:
    return np.asarray((scored.labels != scored.truth.actual) + scored.undefined[:, None])


def cost(scored: Scored) -> Matrix:
    truth = scored.truth
    assert truth.costs
    missed = truth.actual == truth.positive
    return mistake(scored) * np.where(
        missed, truth.costs.false_negative, truth.costs.false_positive
    )


def misordered(scored: Scored) -> Matrix:
    """The share of other classes' rows that a row is ranked wrongly against."""
    actual, result = scored.truth.actual, np.zeros(scored.outputs.shape[:2])
    for candidate, rankings in enumerate(scored.rankings):
        for label, ranking in rankings.items():
            hits = actual == label
            rows = hits if len(rankings) > 1 else slice(None)
            with np.errstate(invalid="ignore"):
                shares = ranking.misordered(scored.ranked[label][candidate, rows], hits[rows])
            result[candidate, rows] = np.nan_to_num(shares)
    return result
