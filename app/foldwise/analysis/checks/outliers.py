"""A few rows whose held-out errors make up much of the score."""

import numpy as np

from foldwise.analysis.figures import figure
from foldwise.errors import Notice
from foldwise.tuning.outcome import Outcome

# Each such row holds this share of all the loss, and so many times an average row's: a squared
# error of seven standard deviations.
_OWN_SHARE, _TIMES_THE_MEAN = 0.05, 50
_JOINT_SHARE, _MOST_NAMED = 0.25, 5
# Below this share of the target's size, errors are rounding.
_ROUNDING = 1e-6


def outliers(outcome: Outcome) -> list[Notice]:
    scoring = outcome.scoring
    if outcome.held_out is None or scoring.classes:
        return []
    predicted = scoring.predicted(outcome.held_out[0])
    errors = np.abs(predicted - scoring.target)
    losses = np.fmax(scoring.losses(outcome.held_out[:1])[0], 0)
    total = losses @ scoring.weights
    rows = np.flatnonzero(losses > _TIMES_THE_MEAN * total / scoring.weights.sum())
    shares = losses[rows] * scoring.weights[rows] / total
    ranked = np.argsort(-shares)[: min(np.count_nonzero(shares >= _OWN_SHARE), _MOST_NAMED)]
    rows, share = rows[ranked], shares[ranked].sum()
    if share < _JOINT_SHARE or errors[rows[0]] < _ROUNDING * np.abs(scoring.target).max():
        return []
    numbers = [str(row + 1) for row in outcome.prepared.problem.design.source_rows[rows]]
    message = (
        f"{share:.0%} of the held-out error comes from {len(rows)} of {len(errors):,} rows "
        f"({', '.join(numbers)}). In row {numbers[0]} the target is "
        f"{figure(scoring.target[rows[0]])} and the prediction {figure(predicted[rows[0]])}. "
        "Look there for a mistyped or extreme value, which may be deciding which model wins."
    )
    return [Notice(code="outliers", message=message)]
