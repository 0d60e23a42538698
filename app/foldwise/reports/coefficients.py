"""A linear model's terms, those that matter first, and the words that matter in its texts."""

from collections.abc import Iterator
from heapq import nlargest

import numpy as np

from foldwise.core.arrays import Vector
from foldwise.model.answers import Coefficient, Description, Report, Stability
from foldwise.model.fitted import Model
from foldwise.model.parts import LinearExplainer
from foldwise.reports.chart import Chart
from foldwise.reports.effect_charts import Cell, Grid, Row
from foldwise.reports.search_charts import path_chart
from foldwise.reports.summary import class_name, signed

# A table is cut at this many rows, and says where the rest are.
MOST_ROWS = 20
_RANKED_TERMS, _WORDS = 500, 12


class Coefficients:
    """Of two classes, the stored ones speak for the later; these speak for the positive."""

    def __init__(self, model: Model, description: Description) -> None:
        self._description = description
        self.flipped = len(model.target.classes) == 2 and model.target.positive == 0
        self.sign = -1 if self.flipped else 1
        self.positive = None
        if "positive_class" in description:
            self.positive = class_name(description, description["positive_class"])
        self._ranks = _ranks(model)
        terms: dict[str, list[Coefficient]] = {}
        for entry in description["coefficients"] or ():
            terms.setdefault(entry["term"], []).append(entry)
        self.terms = {term: own for term, own in terms.items() if any(e["value"] for e in own)}

    def table(self) -> list[list[Coefficient]]:
        """Return each term's entries, one for each class; in the table's order if all will fit."""
        if len(self.terms) <= MOST_ROWS:
            return list(self.terms.values())
        ranked = [term for term in self._ranks if term in self.terms] or list(self.terms)
        return [self.terms[term] for term in ranked[:MOST_ROWS]]

    def stability(self, report: Report) -> list[Stability]:
        last = len(self._ranks)
        return sorted(
            report.get("stability", []), key=lambda own: self._ranks.get(own["term"], last)
        )

    def path(self, report: Report) -> Iterator[Chart]:
        if "coefficient_path" in report:
            whose = f", towards “{self.positive}”" if self.positive else ""
            yield path_chart(report, self._ranks, self.sign, whose)

    def words(self) -> Iterator[Grid]:
        """For each text, the words that push hardest each way, or towards each class."""
        for feature in self._description["features"]:
            if feature["type"] == "text":
                prefix = f"{feature['name']}:"
                own = [entries for term, entries in self.terms.items() if term.startswith(prefix)]
                for side, weights in self._sides(own).items():
                    if best := nlargest(_WORDS, weights):
                        yield _word_bars(f"{feature['name']}: words {side}", best, prefix)

    def _sides(self, terms: list[list[Coefficient]]) -> dict[str, list[tuple[float, float, str]]]:
        whose = f"“{self.positive}”" if self.positive else "a higher prediction"
        sides: dict[str, list[tuple[float, float, str]]] = {
            f"for {whose}": [],
            f"against {whose}": [],
        }
        for entry in (entry for entries in terms for entry in entries):
            value = self.sign * entry["value"]
            if "class" not in entry:
                side = f"{'for' if value > 0 else 'against'} {whose}"
            elif value > 0:
                side = f"for “{class_name(self._description, entry['class'])}”"
            else:
                continue
            sides.setdefault(side, []).append((abs(value), value, entry["term"]))
        return sides


def _word_bars(title: str, best: list[tuple[float, float, str]], prefix: str) -> Grid:
    rows = [
        Row(term.removeprefix(prefix), None, [Cell(signed(value, best[0][0]), value / best[0][0])])
        for _, value, term in best
    ]
    return Grid(title, "Weights on TF-IDF terms.", [], rows)


def _ranks(model: Model) -> dict[str, int]:
    if not isinstance(model.explainer, LinearExplainer):
        return {}
    best = np.argsort(-_strengths(model, model.explainer), kind="stable")[:_RANKED_TERMS]
    names = ["(intercept)", *(model.encoder.layout.names[term] for term in best.tolist())]
    return {name: rank for rank, name in enumerate(names)}


def _strengths(model: Model, explainer: LinearExplainer) -> Vector:
    """Estimate how far each term moves the average row's score: a rare level moves few rows."""
    layout, profile = model.encoder.layout, model.profile
    weights = np.abs(np.asarray(model.values["coefficients"], float)[:, 1:]).max(axis=0)
    strengths = weights.copy()
    if profile:
        # A column's terms share what it does as a whole, whatever their scale.
        largest = np.zeros(len(explainer.parts))
        np.maximum.at(largest, explainer.owners, weights)
        strengths *= (profile["spreads"] / np.where(largest > 0, largest, 1))[explainer.owners]
    for place, category in enumerate(model.schema.categories):
        counts = profile["levels"][place] if profile else np.ones(category.size)
        places, shares = layout.level_terms[place, : len(counts)], counts / counts.sum()
        terms = layout.dense + places[places >= 0]
        strengths[terms] = weights[terms] * (2 * shares * (1 - shares))[places >= 0]
        if profile:
            # Levels that all differ alike from a rare first one do little.
            strengths[terms] = np.minimum(
                strengths[terms], profile["spreads"][explainer.owners[terms]]
            )
    return np.asarray(strengths)
