"""A classifier that earns its accuracy by ignoring a small class."""

from typing import NamedTuple

import numpy as np

from foldwise.errors import Notice, quoted
from foldwise.metrics.definitions import METRICS
from foldwise.model.answers import Report
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.spec import JobSpec

# A class is neglected if it has at most half an even share, and so few of its rows are found.
_SMALL, _FOUND = 0.5, 0.2


class Neglect(NamedTuple):
    fact: str
    remedy: str

    def notice(self) -> Notice:
        return Notice(code="imbalance", message=f"{self.fact} {self.remedy}")


def neglected_class(spec: JobSpec, report: Report) -> Neglect | None:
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
    return Neglect(fact, _remedy(spec))


def weighted_probabilities(outcome: Outcome) -> list[Notice]:
    """A calibrated model's probabilities do not depend on the weights; a logistic one's do."""
    if outcome.prepared.spec.class_weight is None or not outcome.selected.search.family.logits:
        return []
    message = (
        "class_weight is set, so the probabilities are those of the reweighted classes and "
        "overstate the favoured ones. For true probabilities, train logistic without it."
    )
    return [Notice(code="weighted_probabilities", message=message)]


def _remedy(spec: JobSpec) -> str:
    settings = ['class_weight to "balanced"'] * (spec.class_weight != "balanced")
    metric = METRICS[str(spec.metric)]
    settings += ["metric to balanced_accuracy"] * (not metric.balanced or metric.reads != "labels")
    if not settings:
        return "To find that class, it needs more rows, or columns that set it apart."
    return f"To find that class, set {' and '.join(settings)}."
