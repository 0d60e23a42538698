"""The selected candidate's scores as its training rows grow: would more rows help?"""

import numpy as np

from foldwise.analysis.figures import figure
from foldwise.analysis.studies.holdout import holdout, outer_folds
from foldwise.analysis.verdict.comparison import Judge
from foldwise.core.arrays import Indices, Vector
from foldwise.engines.problem import Problem
from foldwise.metrics.definitions import METRICS
from foldwise.model.answers import LearningCurve, LearningPoint, number
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.search import mean_and_error

# Each size is half the next, down to a few rows, or a few for each class.
_HALVINGS, _FEWEST_ROWS, _FEWEST_A_CLASS = 5, 8, 3
# Every size is scored on the same rows, so this many show the curve's shape clearly.
_ENOUGH_ROWS = 20_000
# The last doubling must save this share of the loss for more rows to be worth collecting.
_WORTHWHILE = 0.02
# And the saving must be this many standard errors, row against row.
_CLEAR = 2


def learning_curve(outcome: Outcome) -> LearningCurve:
    problem, folds, selected = outcome.prepared.problem, outer_folds(outcome), outcome.selected
    fewest = max(_FEWEST_ROWS, _FEWEST_A_CLASS * len(problem.classes))
    shortest = min(len(folds.train(fold)) for fold in range(len(folds)))
    halvings = [h for h in range(_HALVINGS, -1, -1) if shortest >> h >= fewest or not h]
    judge = Judge(outcome.scoring, outcome.prepared.groups)
    runs, held_out, losses = [], [], []
    # Of ordered folds, the last have the most to learn from.
    for fold in reversed(range(len(folds))):
        train, validation = _stratified_shuffle(problem, folds.train(fold)), folds.validation(fold)
        own = []
        for halving in halvings:
            rows = np.sort(train[: len(train) >> halving])
            search = holdout(outcome, selected.search, rows, validation)
            [fit] = search.score([selected.params])
            scores = (fit.train_mean, fit.score) if fit.converged else (np.nan, np.nan)
            runs.append((len(rows), *scores))
            if halving < 2:
                own.append(judge.losses(search.sweep.outputs([fit.params], 0)[0], validation))
        losses.append(own)
        held_out.append(validation)
        if sum(map(len, held_out)) >= _ENOUGH_ROWS:
            break
    by_size = np.reshape(runs, (-1, len(halvings), 3)).transpose(1, 0, 2)
    points = [_point(*mean_and_error(own[:, 1:]), own[:, 0].mean()) for own in by_size]
    metric = selected.search.scoring.metric
    paired = np.hstack(losses)
    clear = judge.compare(paired[0], paired[-1], np.concatenate(held_out)).z >= _CLEAR
    return LearningCurve(metric=metric, points=points, note=_note(points, metric, clear))


def _stratified_shuffle(problem: Problem, rows: Indices) -> Indices:
    """Shuffle the rows so that any leading stretch has every class, in about its share."""
    rows = np.random.default_rng(0).permutation(rows)
    if not problem.classes:
        return rows
    labels, places = problem.labels[rows], np.empty(len(rows))
    for label, count in enumerate(np.bincount(labels)):
        places[labels == label] = np.arange(count) / max(int(count), 1)
    return rows[np.argsort(places, kind="stable")]


def _point(means: Vector, errors: Vector, rows: float) -> LearningPoint:
    train, validation = map(number, means)
    return LearningPoint(
        rows=round(rows), train=train, validation=validation, std_error=number(errors[1])
    )


def _note(points: list[LearningPoint], metric: str, clear: bool) -> str:
    scored = [(p["rows"], p["validation"]) for p in points if p["validation"] is not None]
    if len(scored) < 2:
        return "There are too few rows to show a trend."
    (half, before), (whole, after) = scored[-2:]
    shortfall = METRICS[metric].shortfall
    helps = shortfall(after) < (1 - _WORTHWHILE) * shortfall(before)
    outlook = "more rows alone are unlikely to help these settings"
    if helps:
        outlook = "more rows would probably help" if clear else "a gain within the noise"
    return (
        f"From {half:,} to {whole:,} training rows, the held-out {metric} went from "
        f"{figure(before)} to {figure(after)}: {outlook}."
    )
