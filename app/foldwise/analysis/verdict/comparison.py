"""Whether one set of held-out outputs is better than another, row against row."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from foldwise.analysis.verdict.rivals import BALANCED
from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.metrics.definitions import decide, regression_metrics
from foldwise.metrics.scoring import Scoring
from foldwise.tuning.roles import read_keys
from foldwise.tuning.spec import JobSpec

_RANKING = ("roc_auc", "average_precision")
# A row's difference counts for at most this many times the two mean losses' smaller one. A wild
# prediction would otherwise widen the standard error as fast as it raises the mean.
_LARGEST_DIFFERENCE = 5


class Comparison(NamedTuple):
    """A challenger against a holder."""

    saved: float  # mean row loss
    share: float  # of the holder's mean row loss
    z: float  # the saving, in standard errors


@dataclass(frozen=True)
class Judge:
    """Scores outputs of shape (rows, width) for some of a problem's rows."""

    scoring: Scoring
    spec: JobSpec
    table: pa.Table
    source_rows: Indices

    def on(self, metric: str) -> "Judge":
        return replace(self, scoring=replace(self.scoring, metric=metric))

    def score(self, outputs: Matrix, rows: Indices) -> float:
        scoring = self.scoring
        if scoring.classes:
            return float(scoring(outputs[None], rows)[0])
        predicted = np.ascontiguousarray(scoring.predicted(outputs), np.float64)
        scores = regression_metrics(scoring.target[rows], predicted, scoring.weights[rows])
        return float(scores[scoring.metric][0])

    def losses(self, outputs: Matrix, rows: Indices) -> Vector:
        """Return a loss for each row, whose mean is the metric or moves with it."""
        scoring = self.scoring
        if not scoring.classes:
            return scoring.losses(outputs.astype(np.float64), rows)
        labels = scoring.classified(rows).labels
        if scoring.metric not in ("log_loss", *_RANKING):
            return np.asarray(decide(outputs) != labels, np.float64)
        if outputs.shape[1] == 1:
            outputs = np.hstack([np.zeros_like(outputs), outputs])
        logs = special.log_softmax(outputs.astype(np.float64), axis=1)
        if scoring.metric == "log_loss":
            return np.asarray(-logs[np.arange(len(rows)), labels])
        return _outranked(logs, labels)

    def compare(self, holder: Vector, challenger: Vector, rows: Indices) -> Comparison:
        """Compare two sets of row losses."""
        shares = self.shares(rows)
        held, challenged = float(shares @ holder), float(shares @ challenger)
        if not 0 < held < np.inf or not np.isfinite(challenged):
            return Comparison(0, 0, 0)
        most = _LARGEST_DIFFERENCE * max(min(held, challenged), float(np.median(holder))) or np.inf
        most = np.inf if self.scoring.classes else most
        differences = np.clip(holder - challenger, -most, most) / held
        mean = float(shares @ differences)
        deviations = self._by_observation(shares * (differences - mean), rows)
        count = len(deviations)
        error = float(np.linalg.norm(deviations) * np.sqrt(count / max(count - 1, 1)))
        # Every pair of rows counts in both their losses, so each row sways the mean twice.
        error *= 2 if self.scoring.metric in _RANKING else 1
        return Comparison(held - challenged, 1 - challenged / held, mean / max(error, 1e-9))

    def odds(self, gain: Comparison, rows: Indices) -> float:
        """Return the log of how much likelier the challenger makes the held-out rows.

        It takes squared errors to be normal and absolute ones to be Laplace's.
        """
        shares = self._by_observation(self.shares(rows), rows)
        each = gain.saved if self.scoring.classes else -np.log(max(1 - gain.share, 1e-300))
        return float(each / (shares @ shares) / (2 if self.squared else 1))

    @property
    def squared(self) -> bool:
        return not self.scoring.classes and self.scoring.metric != "mae"

    def shares(self, rows: Indices) -> Vector:
        weights = self.scoring.weights[rows]
        if self.scoring.metric in (*BALANCED, *_RANKING):
            labels = self.scoring.classified(rows).labels
            weights = weights / np.bincount(labels, weights)[labels]
        return np.asarray(weights / weights.sum())

    def _by_observation(self, values: Vector, rows: Indices) -> Vector:
        """Under group folds, a group is one observation."""
        if self.spec.cv.method != "group":
            return values
        groups = read_keys(self.table, self.spec, self.source_rows[rows])
        assert groups is not None
        return np.bincount(groups, values)[1:].astype(float)


def _outranked(scores: Matrix, labels: Indices) -> Vector:
    """Return the share of other classes' rows that score higher than a row for its own class."""
    losses = np.zeros(len(labels))
    for label in np.unique(labels):
        own = labels == label
        others, values = np.sort(scores[~own, label]), scores[own, label]
        below = np.searchsorted(others, values) + np.searchsorted(others, values, "right")
        losses[own] = 1 - below / max(2 * len(others), 1)
    return losses
