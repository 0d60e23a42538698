"""A classifier that earns its accuracy by ignoring a small class."""

import numpy as np

from foldwise.analysis.changes import Advice, Concern
from foldwise.core.arrays import Vector
from foldwise.errors import Notice, quoted
from foldwise.model.answers import Report
from foldwise.model.target import Target
from foldwise.tuning.outcome import Outcome

# A class is neglected if it has at most half an even share, and so few of its rows are found.
_SMALL, _FOUND = 0.5, 0.2
# Accuracy flatters a model that still makes this share of the commonest class's errors.
_AS_MANY_ERRORS = 0.75


def neglected_class(report: Report, target: Target) -> list[Concern]:
    if (matrix := report["confusion_matrix"]) is None:
        return []
    counts = np.array(matrix["counts"], np.float64)
    actual = counts.sum(axis=1)
    shares, found = actual / actual.sum(), counts.diagonal() / np.where(actual, actual, np.nan)
    neglected = np.flatnonzero((shares <= _SMALL / len(shares)) & (found < _FOUND))
    if not neglected.size:
        return []
    worst = neglected[shares[neglected].argmax()]
    name = f"class {quoted([matrix['classes'][worst]])} ({shares[worst]:.1%} of the rows)"
    never = "never rightly predicts" if counts[:, worst].any() else "never predicts"
    finds = f"finds only {found[worst]:.1%} of" if found[worst] else never
    fact, accuracy = f"The model {finds} {name}.", counts.trace() / actual.sum()
    if 1 - accuracy > _AS_MANY_ERRORS * (1 - shares.max()):
        fact += (
            f" Its accuracy of {accuracy:.1%} says little: always answering "
            f"{quoted([matrix['classes'][shares.argmax()]])} gets {shares.max():.1%}."
        )
    return [Concern("imbalance", fact, favour_small_class(shares, target))]


def weighted_probabilities(outcome: Outcome) -> list[Notice]:
    """A calibrated model's probabilities do not depend on the weights; a logistic one's do."""
    if outcome.prepared.spec.class_weight is None or not outcome.selected.search.family.logits:
        return []
    message = (
        "class_weight is set, so the probabilities are those of the reweighted classes and "
        "overstate the favoured ones. For true probabilities, train without it."
    )
    return [Notice(code="weighted_probabilities", message=message)]


def favour_small_class(totals: Vector, target: Target) -> Advice:
    """Advise another decision, and never other weights: those would bend the probabilities."""
    if len(totals) > 2:
        return Advice(
            "To find a small class, act on its probability from /predict, not on the label"
        )
    text = "To find the small class, give the costs of both mistakes, or a threshold"
    threshold = float(f"{totals[target.positive] / totals.sum():.2g}")
    change = {"threshold": threshold, "positive_class": target.classes[target.positive]}
    return Advice(text, change | {"costs": None, "metric": None})
