"""Counts and costs under a squared loss, which a model with a log link would suit better."""

from typing import Any

import numpy as np

from foldwise.analysis.changes import Advice, Concern, changed_preprocessing, other_model
from foldwise.core.arrays import Vector
from foldwise.metrics.row_losses import absolute_error
from foldwise.tuning.outcome import Outcome

# Negative predictions matter once they are this share of the rows, and this share of the mean.
_MANY_NEGATIVE, _ROUNDING = 0.005, 0.01
# Predictions that add up to less than this share of the actual total are no use for a budget.
_SHORT_TOTAL = 0.9


def unsuited_link(outcome: Outcome) -> list[Concern]:
    scoring = outcome.scoring
    if outcome.held_out is None or scoring.classes or scoring.power or scoring.target.min() < 0:
        return []
    if outcome.prepared.spec.offset and not scoring.log_target:
        return []  # It would mean something else under a log link.
    scoring, outputs = scoring.pooled(outcome.held_out[:1])
    predicted, mean = scoring.predicted(outputs), scoring.mean(scoring.target)
    name = f'"{outcome.prepared.spec.target}"'
    if scoring.log_target:
        share = float(scoring.mean(predicted) / mean)
        if share >= _SHORT_TOTAL or scoring.definition.losses is absolute_error:
            return []
        fact = (
            "With a log target the predictions are medians, and they total only "
            f"{share:.0%} of the actual {name}."
        )
        change = _with_loss(outcome, "gamma") | changed_preprocessing(outcome, target=None)
        return [Concern("median_predictions", fact, Advice("For means, use gamma", change))]
    share = float(np.mean(predicted < -_ROUNDING * mean))
    if share < _MANY_NEGATIVE or scoring.target.max() <= 1:
        return []
    fact = f"{name} is never negative, but {share:.1%} of the held-out predictions are."
    loss = _suited_loss(scoring.target)
    advice = Advice(f"Use {loss}, whose predictions are positive", _with_loss(outcome, loss))
    return [Concern("negative_predictions", fact, advice)]


def _suited_loss(target: Vector) -> str:
    if target.min() <= 1 and not (target % 1).any():
        return "poisson"
    return "gamma" if target.min() > 0 else "tweedie"


def _with_loss(outcome: Outcome, loss: str) -> dict[str, Any]:
    """Keep the curves, if the model has any."""
    if "degree" in outcome.selected.params:
        return other_model(outcome, loss) | {"metric": None}
    return other_model(outcome, "additive", loss=loss) | {"metric": None}
