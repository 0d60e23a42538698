"""A classifier that earns its accuracy by ignoring a small class."""

from typing import NamedTuple

import numpy as np

from foldwise.analysis.figures import setting
from foldwise.core.arrays import Vector
from foldwise.errors import Notice, quoted
from foldwise.model.answers import Report
from foldwise.tuning.outcome import Outcome

# A class is neglected if it has at most half an even share, and so few of its rows are found.
_SMALL, _FOUND = 0.5, 0.2


class Neglect(NamedTuple):
    fact: str
    remedy: str

    def notice(self) -> Notice:
        return Notice(code="imbalance", message=f"{self.fact} {self.remedy}")


def neglected_class(report: Report, positive: int) -> Neglect | None:
    if (matrix := report["confusion_matrix"]) is None:
        return None
    counts = np.array(matrix["counts"], np.float64)
    actual = counts.sum(axis=1)
    shares, found = actual / actual.sum(), counts.diagonal() / np.where(actual, actual, np.nan)
    neglected = np.flatnonzero((shares <= _SMALL / len(shares)) & (found < _FOUND))
    if not neglected.size:
        return None
    worst = neglected[shares[neglected].argmax()]
    name = f"class {quoted([matrix['classes'][worst]])} ({shares[worst]:.1%} of the rows)"
    never = "never rightly predicts" if counts[:, worst].any() else "never predicts"
    finds = f"finds only {found[worst]:.1%} of" if found[worst] else never
    fact = (
        f"The model {finds} {name}. Its accuracy of {counts.trace() / actual.sum():.1%} says "
        f"little: always answering {quoted([matrix['classes'][shares.argmax()]])} gets "
        f"{shares.max():.1%}."
    )
    return Neglect(fact, _remedy(shares, positive))


def weighted_probabilities(outcome: Outcome) -> list[Notice]:
    """A calibrated model's probabilities do not depend on the weights; a logistic one's do."""
    if outcome.prepared.spec.class_weight is None or not outcome.selected.search.family.logits:
        return []
    message = (
        "class_weight is set, so the probabilities are those of the reweighted classes and "
        "overstate the favoured ones. For true probabilities, train logistic without it."
    )
    return [Notice(code="weighted_probabilities", message=message)]


def _remedy(shares: Vector, positive: int) -> str:
    """Advise another decision, and never other weights: those would bend the probabilities."""
    if len(shares) > 2:
        return "To find that class, act on its probability, which /predict gives, not on the label."
    return (
        f"To find that class, set threshold to {setting(shares[positive])}, or give costs for a "
        "false_positive and a false_negative."
    )
