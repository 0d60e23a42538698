"""Whether one set of held-out outputs is better than another, row against row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.metrics.row_losses import absolute_error
from foldwise.metrics.scoring import Scoring

# In standard errors: a hint, a finding that chance gives about one time in fifty, and no doubt.
HINT, CLEAR, CERTAIN = 1.3, 2.0, 4.0
# Saving this share of a loss is clear in itself: a few wild predictions can double an unbounded
# loss without being many.
GROSS = 0.5
# A row's difference counts for at most this many times the two mean losses' smaller one. A wild
# prediction would otherwise widen the standard error as fast as it raises the mean.
_LARGEST_DIFFERENCE = 5


class Comparison(NamedTuple):
    """A challenger against a reference."""

    saved: float  # mean row loss
    share: float  # of the reference's mean row loss
    z: float  # the saving, in standard errors


@dataclass(frozen=True)
class Judge:
    """Scores outputs of shape (rows, width) for some of a problem's rows."""

    scoring: Scoring
    groups: Indices | None  # rows that share one are a single observation

    def score(self, outputs: Matrix, rows: Indices) -> float:
        return self.scoring.take(rows).score(outputs)

    def losses(self, outputs: Matrix, rows: Indices) -> Vector:
        """Return a loss for each row, whose mean is the metric or moves with it."""
        return np.asarray(self.scoring.losses(outputs[None].astype(np.float64), rows)[0])

    def compare(self, reference: Vector, challenger: Vector, rows: Indices) -> Comparison:
        """Compare two sets of row losses."""
        shares = self.shares(rows)
        before, after = float(shares @ reference), float(shares @ challenger)
        if not 0 < before < np.inf or not np.isfinite(after):
            return Comparison(0, 0, 0)
        most = _LARGEST_DIFFERENCE * max(min(before, after), float(np.median(reference))) or np.inf
        most = np.inf if self.scoring.classes else most
        differences = np.clip(reference - challenger, -most, most) / before
        mean = float(shares @ differences)
        deviations = self._by_observation(shares * (differences - mean), rows)
        count = len(deviations)
        error = float(np.linalg.norm(deviations) * np.sqrt(count / max(count - 1, 1)))
        # Every pair of rows counts in both their losses, so each row sways the mean twice.
        error *= 2 if self.scoring.definition.reads == "ranking" else 1
        return Comparison(before - after, 1 - after / before, mean / max(error, 1e-9))

    def odds(self, gain: Comparison, rows: Indices) -> float:
        """Return the log of how much likelier the challenger makes the held-out rows.

        It takes squared errors to be normal and absolute ones to be Laplace's.
        """
        shares = self._by_observation(self.shares(rows), rows)
        each = gain.saved if self.scoring.classes else -np.log(max(1 - gain.share, 1e-300))
        return float(each / (shares @ shares) / (2 if self.squared else 1))

    @property
    def squared(self) -> bool:
        return not self.scoring.classes and self.scoring.definition.losses is not absolute_error

    def shares(self, rows: Indices) -> Vector:
        weights = self.scoring.weights[rows]
        if self.scoring.definition.balanced:
            labels = self.scoring.actual[rows]
            weights = weights / np.bincount(labels, weights)[labels]
        return np.asarray(weights / weights.sum())

    def _by_observation(self, values: Vector, rows: Indices) -> Vector:
        if self.groups is None:
            return values
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return np.bincount(groups, values).astype(float)
