"""One class against the rest as the threshold falls: the ROC and precision-recall curves."""

from typing import NamedTuple, Self

import numpy as np

from foldwise.core.arrays import Indices, Mask, Vector
from foldwise.core.compiler import compiled


class Ranking(NamedTuple):
    """The weight of rows scored at least each distinct value. It starts above all, with none."""

    cuts: Vector  # descending
    true: Vector  # of the class's own rows
    false: Vector  # of the others

    @classmethod
    def of(cls, values: Vector, hits: Mask, weights: Vector) -> Self:
        values = np.ascontiguousarray(values, np.float64)
        return cls(*_accumulate(values, np.argsort(values), hits, weights))

    def roc_auc(self) -> float:
        area = np.diff(self.false) @ (self.true[1:] + self.true[:-1]) / 2
        return float(area / (self.true[-1] * self.false[-1]))

    def average_precision(self) -> float:
        return float(np.diff(self.true) @ self.precisions() / self.true[-1])

    def precisions(self) -> Vector:
        """At each cut after the first."""
        return np.asarray(self.true[1:] / (self.true[1:] + self.false[1:]))

    def places(self, values: Vector) -> Indices:
        """Return the last cut that is at least each value."""
        return np.asarray(np.searchsorted(-self.cuts, -values, "right") - 1)

    def roc_auc_influence(self, values: Vector, hits: Mask) -> Vector:
        """Return the area's derivative by each row's weight, as in DeLong's test."""
        lead = 1 - self.misordered(values, hits) - self.roc_auc()
        return np.asarray(lead / np.where(hits, self.true[-1], self.false[-1]))

    def average_precision_influence(self, values: Vector, hits: Mask) -> Vector:
        """A row enters the precision at its own cut, and at every lower one."""
        at, precisions = self.places(values) - 1, self.precisions()
        shares = np.diff(self.true) / (self.true[1:] + self.false[1:])
        every, precise = (np.cumsum(own[::-1])[::-1][at] for own in (shares, shares * precisions))
        gained = hits * (precisions[at] + every - self.average_precision())
        return np.asarray((gained - precise) / self.true[-1])

    def misordered(self, values: Vector, hits: Mask) -> Vector:
        """Return the share of the other side that each row is ranked wrongly against.

        A tie counts half. Over either side's rows, the mean is 1 less the area under the curve.
        """
        at = self.places(values)
        above = (self.false[at] + self.false[at - 1]) / (2 * self.false[-1])
        below = 1 - (self.true[at] + self.true[at - 1]) / (2 * self.true[-1])
        return np.asarray(np.where(hits, above, below))


@compiled
def _accumulate(
    values: Vector, order: Indices, hits: Mask, weights: Vector
) -> tuple[Vector, Vector, Vector]:
    """Walk down the ranking, taking equal values as one step."""
    cuts, true, false = np.empty(len(order) + 1), np.zeros(len(order) + 1), np.zeros(len(order) + 1)
    cuts[0], step = np.inf, 0
    for row in order[::-1]:
        if step == 0 or values[row] != cuts[step]:
            step += 1
            cuts[step], true[step], false[step] = values[row], true[step - 1], false[step - 1]
        true[step] += weights[row] * hits[row]
        false[step] += weights[row] * (1 - hits[row])
    return cuts[: step + 1], true[: step + 1], false[: step + 1]
