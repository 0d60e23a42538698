"""Bias and variance along the complexity axis, from models fitted to bootstrap resamples.

A row is predicted by the models that did not draw it. Its variance is half the mean loss between
two such predictions; the rest of its error is bias² plus noise, which no data can tell apart. For
squared error that is the textbook's split, and for classes Kohavi and Wolpert's of the error rate.
"""

from collections.abc import Callable, Iterator

import numpy as np

from foldwise.analysis.studies.holdout import holdout
from foldwise.core.arrays import Indices, Mask, Matrix, Tensor, Vector
from foldwise.core.options import FLEXIBILITY, Params, as_json
from foldwise.errors import TrainingFailed
from foldwise.model.answers import BiasVariance, BiasVariancePoint, number
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.search import Candidate
from foldwise.tuning.splits import some_rows

# A large table's models differ little from each other, and each takes longer.
_ROUNDS, _FEWER_ROUNDS, _LARGE = 30, 10, 20_000
_MOST_POINTS, _MOST_SCORED_ROWS = 10, 10_000
_NOTE = (
    "Bias² and noise cannot be told apart on real data, so their sum is given; the noise is the "
    "same at every setting. A resample holds only 63% of the rows, so these errors run above the "
    "cross-validated ones, most of all for flexible models on few rows."
)

Loss = Callable[[Tensor, Tensor], Tensor]


def bias_variance(outcome: Outcome) -> BiasVariance:
    scoring, (parameter, line) = outcome.prepared.scoring, _line(outcome.selected)
    rows = _scored_rows(outcome)
    rounds = [_predict(outcome, line, counts, rows) for counts in _resamples(outcome)]
    seen, predictions = map(np.array, zip(*rounds, strict=True))
    loss: Loss = (lambda a, b: np.sign(a - b) ** 2) if scoring.classes else _squared
    errors, variances = _split(predictions, seen, scoring.target[rows], scoring.weights[rows], loss)
    points = [
        BiasVariancePoint(
            params=as_json(params),
            error=number(error),
            variance=number(variance),
            bias_squared_plus_noise=number(error - variance),
        )
        for params, error, variance in zip(line, errors.tolist(), variances.tolist(), strict=True)
    ]
    metric = "error_rate" if scoring.classes else "mse"
    return BiasVariance(
        metric=metric, parameter=parameter, resamples=len(rounds), points=points, note=_NOTE
    )


def _line(selected: Candidate) -> tuple[str | None, list[Params]]:
    """Vary the weightiest hyperparameter that the search varied, from simple to flexible."""
    axes, params = selected.search.axes, selected.params
    for name, way in FLEXIBILITY.items():
        values = {value for value in axes.get(name, ()) if not isinstance(value, str)}
        if len(values) > 1 and params.get(name) in values:
            ordered = sorted(values, reverse=way < 0)
            step = -(-len(ordered) // _MOST_POINTS)
            kept = ordered[ordered.index(params[name]) % step :: step]
            return name, [params | {name: value} for value in kept]
    return None, [params]


def _scored_rows(outcome: Outcome) -> Indices:
    folds = outcome.prepared.problem.folds
    rows = folds.validation(len(folds) - 1) if folds.ordered else folds.train(None)
    return rows[some_rows(len(rows), _MOST_SCORED_ROWS)]


def _resamples(outcome: Outcome) -> Iterator[Indices]:
    """Yield how often each row is drawn: whole groups are, and under time folds only the past."""
    problem = outcome.prepared.problem
    folds, random = problem.folds, np.random.default_rng(0)
    pool = folds.train(len(folds) - 1 if folds.ordered else None)
    keys = None if folds.ordered else outcome.prepared.keys
    units = np.arange(len(pool)) if keys is None else np.unique(keys, return_inverse=True)[1]
    size = int(units.max()) + 1
    for _ in range(_ROUNDS if len(pool) < _LARGE else _FEWER_ROUNDS):
        counts = np.zeros(problem.design.size, np.int64)
        counts[pool] = np.bincount(random.integers(size, size=size), minlength=size)[units]
        yield counts


def _predict(
    outcome: Outcome, line: list[Params], counts: Indices, rows: Indices
) -> tuple[Mask, Matrix]:
    """Return which of the rows a resample left out, and each candidate's predictions for them."""
    problem, unseen = outcome.prepared.problem, counts[rows] == 0
    train, validation = np.flatnonzero(counts), rows[unseen]
    predictions = np.zeros((len(line), len(rows)))
    if not validation.size or np.ptp(problem.target[train]) == 0:
        return np.zeros_like(unseen), predictions
    weights = np.concatenate([problem.weights[train] * counts[train], problem.weights[validation]])
    search = holdout(outcome, outcome.selected.search, train, validation, weights)
    converged = np.array([[fit.converged] for fit in search.score(line)])
    outputs = search.sweep.outputs(line, 0)
    values = (search.scoring.labels if problem.classes else search.scoring.predicted)(outputs)
    predictions[:, unseen] = np.where(converged, values, np.nan)
    return unseen, predictions


def _split(
    predictions: Tensor, scored: Mask, target: Vector, weights: Vector, loss: Loss
) -> tuple[Vector, Vector]:
    """Return each candidate's error and variance, from shape (rounds, candidates, rows)."""
    counts = scored.sum(axis=0)
    weights = np.where(counts > 1, weights, 0)
    if not weights.any():
        raise TrainingFailed("too_few_rows", "No row was left out of two resamples. Add rows.")
    errors, differences = np.zeros((2, *predictions.shape[1:]))
    for place, (own, known) in enumerate(zip(predictions, scored, strict=True)):
        errors += loss(own, target) * known
        for other, also in zip(predictions[:place], scored, strict=False):
            differences += loss(own, other) * (known & also)
    shares = weights / weights.sum() / np.maximum(counts, 2)
    error = errors @ shares
    # Where a few wild fits make nearly all the error, the estimate of the variance can exceed it.
    return error, np.minimum(differences @ (shares / np.maximum(counts - 1, 1)), error)


def _squared(first: Tensor, second: Tensor) -> Tensor:
    with np.errstate(over="ignore"):
        return np.square(first - second)
