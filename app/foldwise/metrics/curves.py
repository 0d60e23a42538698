"""What a classifier's probabilities are worth: calibration, and the choice of a threshold."""

from typing import Annotated, NotRequired, TypedDict

import numpy as np
from pydantic import Field

from foldwise.metrics.scored import Scored

_BINS = 10
# Hundredths, and finer steps towards either end, where a rare class's threshold lies.
_ENDS = np.array([0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005])
_THRESHOLDS = np.concatenate([_ENDS, np.arange(101) / 100, 1 - _ENDS])


class CalibrationBin(TypedDict):
    predicted: Annotated[float, Field(description="The mean probability given to these rows.")]
    observed: Annotated[float, Field(description="The share of them for which it came true.")]
    rows: Annotated[int, Field(description="How many held-out predictions the bin holds.")]


class ThresholdPoint(TypedDict):
    threshold: Annotated[float, Field(description="The probability from which a row is flagged.")]
    flagged: Annotated[float, Field(description="The share of all rows that are flagged.")]
    precision: Annotated[float | None, Field(description="The share of those that are positive.")]
    recall: Annotated[float | None, Field(description="The share of positives that are flagged.")]
    cost: NotRequired[Annotated[float, Field(description="Per row, where the job has `costs`.")]]


def calibration_bins(scored: Scored) -> list[CalibrationBin]:
    """Cut the rows into tenths by probability: the positive class's, or else the label's."""
    truth, outputs = scored.truth, scored.outputs[0]
    if truth.classes == 2:
        chances, hits = truth.positive_probability(outputs), truth.actual == truth.positive
    else:
        chances, hits = truth.probabilities(outputs).max(axis=1), scored.labels[0] == truth.actual
    ordered = np.sort(chances)
    bins = np.searchsorted(ordered[np.arange(1, _BINS) * len(ordered) // _BINS], chances, "right")
    rows = np.bincount(bins)
    total, predicted, observed = (np.bincount(bins, truth.weights * v) for v in (1, chances, hits))
    return [
        CalibrationBin(
            predicted=float(predicted[own] / total[own]),
            observed=float(observed[own] / total[own]),
            rows=int(rows[own]),
        )
        for own in np.flatnonzero(rows)
    ]


def threshold_curve(scored: Scored) -> list[ThresholdPoint]:
    """For two classes. The threshold in force is one of the points."""
    truth = scored.truth
    thresholds = np.unique(np.append(_THRESHOLDS, truth.threshold_in_force() or 0))
    ranking = scored.rankings[0][truth.positive]
    # A probability rises with the output, so the outputs' ranking serves for it too.
    cuts = truth.positive_probability(ranking.cuts[:, None] * (2.0 * truth.positive - 1))
    at = np.maximum(np.searchsorted(-cuts, -thresholds, "right") - 1, 0)
    positives, total = ranking.true[-1].item(), truth.weights.sum().item()
    points = []
    counts = np.column_stack([thresholds, ranking.true[at], ranking.false[at]])
    for threshold, true, false in counts.tolist():
        point = ThresholdPoint(
            threshold=threshold,
            flagged=(true + false) / total,
            precision=true / (true + false) if true + false else None,
            recall=true / positives if positives else None,
        )
        if costs := truth.costs:
            missed = positives - true
            point["cost"] = (false * costs.false_positive + missed * costs.false_negative) / total
        points.append(point)
    return points
