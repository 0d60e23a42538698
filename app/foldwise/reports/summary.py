"""How good a model is, in a sentence and a few figures that need no statistics."""

from typing import NamedTuple

import numpy as np

from foldwise.analysis.figures import figure
from foldwise.core.tasks import Label
from foldwise.metrics.readout import LARGEST_LOG
from foldwise.model.answers import ConfusionMatrix, Description, Metrics, Report


class Figure(NamedTuple):
    label: str
    held_out: str
    constant: str | None
    test: str | None


def percent(share: float) -> str:
    """Write a share with the digits that tell it from none and from all."""
    if not (edge := min(abs(share), abs(1 - share))):
        return f"{share:.0%}"
    return f"{share:.{min(3, max(0, int(np.ceil(-np.log10(10 * edge) - 0.5))))}%}"


def rounded(value: float) -> str:
    return figure(float(f"{value:.3g}"))


def signed(value: float, largest: float) -> str:
    """Write an effect to the places that the largest beside it needs."""
    places = _places(largest)
    size = round(abs(value), places)
    text = f"{size:,.{max(places, 0)}f}" if -4 < places < 7 else figure(size)
    return ("" if not size else "−" if value < 0 else "+") + text


def factor(logarithm: float, largest: float) -> str:
    """Write what a logarithm multiplies by, with the places that tell the largest from 1."""
    value = float(np.exp(min(logarithm, LARGEST_LOG)))
    return "×" + (
        f"{value:.{min(max(_places(largest), 2), 9)}f}" if 0.1 < value < 10 else rounded(value)
    )


def _places(largest: float) -> int:
    """How many decimals give two or three digits."""
    return 1 - int(np.floor(np.log10(largest or 1))) + (largest >= 1)


_FIGURES = {
    "rmse": ("Typical error (rmse)", rounded),
    "mae": ("Average miss (mae)", rounded),
    "accuracy": ("Right answers (accuracy)", percent),
    "roc_auc": ("Ranking (roc_auc)", figure),
    "cost": ("Cost per row", figure),
}


def class_name(description: Description, label: Label) -> str:
    """Numbers and truth values say little without their column's name."""
    return label if isinstance(label, str) else f"{description['target']} = {label}"


def headline(description: Description, report: Report) -> str:
    """Return nothing if no rows were held out."""
    scores = _held_out(report)
    if (error := scores.get("rmse")) is not None:
        if (explained := scores.get("r2")) is None:
            return f"Typically off by {rounded(error)}."
        share = percent(explained) if explained >= 0.005 else "none"
        return f"Typically off by {rounded(error)}; explains {share} of the variation."
    if (accuracy := scores.get("accuracy")) is None:
        return ""
    matrix = report["confusion_matrix"]
    found = _found(description, matrix) if matrix and "positive_class" in description else ""
    constant = report["baseline"].get("accuracy") or 0
    caveat = ", no better than a constant" if accuracy <= constant else ""
    return f"Right on {percent(accuracy)} of rows{caveat}.{found}"


def key_figures(report: Report) -> list[Figure]:
    """The plainest metrics, and the one that selected the model."""
    sets = _held_out(report), report["baseline"], report["test"] or {}
    figures = []
    for metric in dict.fromkeys([*_FIGURES, report["metric"]]):
        label, write = _FIGURES.get(metric, (metric, figure))
        scores = (own.get(metric) for own in sets)
        held_out, constant, test = (None if score is None else write(score) for score in scores)
        if held_out or test:
            figures.append(Figure(label, held_out or "–", constant, test))
    return figures


def _held_out(report: Report) -> Metrics:
    """Each metric's mean over the folds; pooled where they are too small for that."""
    first, second = report["mean"], report["pooled"]
    if "pooled" in report["candidates"][report["selected"]["index"]]:
        first, second = second, first
    return second | {name: score for name, score in first.items() if score is not None}


def _found(description: Description, matrix: ConfusionMatrix) -> str:
    label, counts = description["positive_class"], np.array(matrix["counts"])
    own, name = matrix["classes"].index(label), class_name(description, label)
    hits, actual, flagged = counts[own, own], counts[own].sum(), counts[:, own].sum()
    if not hits:
        return f" Finds none of the “{name}” ones."
    return (
        f" Finds {percent(hits / actual)} of the “{name}” ones, "
        f"and {percent(hits / flagged)} of its flags are right."
    )
