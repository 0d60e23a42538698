"""Search, select and refit."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.core.arrays import Tensor, Vector
from foldwise.engines.base import Fit
from foldwise.metrics.calibration import calibrate
from foldwise.metrics.scoring import Scoring
from foldwise.model.fitted import Model
from foldwise.tuning.preparation import Prepared
from foldwise.tuning.search import Candidate, Search
from foldwise.tuning.selection import Selection, select

# Enough residuals for intervals of up to 99.98%.
_MOST_RESIDUALS = 9999


@dataclass(frozen=True)
class Outcome:
    prepared: Prepared
    candidates: list[Candidate]
    selection: Selection
    held_out: Tensor | None  # the selected candidate's outputs; None without folds
    fit: Fit
    model: Model

    @property
    def selected(self) -> Candidate:
        return self.candidates[self.selection.selected]

    @cached_property
    def scoring(self) -> Scoring:
        """The training rows, with outputs read as the finished model reads them."""
        rows = self.selected.search.scoring
        return replace(rows, **vars(self.model.readout))


def tune(prepared: Prepared, pieces: Iterable[dict[int, dict[Hashable, Any]]] = ()) -> Outcome:
    searches = [Search(prepared.problem, options) for options in prepared.spec.models]
    for piece in pieces:
        for place, memo in piece.items():
            searches[place].problem.memo.update(memo)
    candidates = [candidate for search in searches for candidate in search.run()]
    selection = select(candidates, prepared.spec.select)
    selected = candidates[selection.selected]
    sweep = selected.search.sweep
    held_out = sweep.held_out(selected.params) if len(prepared.problem.folds) else None
    fit, scoring = sweep.refit(selected.params), selected.search.scoring
    model = Model(
        selected.type,
        selected.params,
        prepared.target,
        prepared.weights,
        fit.encoder,
        fit.values,
        None if held_out is None else _calibration(selected.search, held_out),
        None if held_out is None else _residuals(selected.search, held_out),
        scoring.threshold,
        scoring.costs and (*scoring.costs,),
        scoring.metric,
        scoring.power,
    )
    model = replace(model, threshold=model.readout.threshold_in_force())
    return Outcome(prepared, candidates, selection, held_out, fit, model)


def _calibration(search: Search, held_out: Tensor) -> Vector | None:
    if not search.scoring.classes or search.family.logits:
        return None
    scoring, outputs = search.scoring.pooled(held_out)
    return calibrate(outputs, scoring)


def _residuals(search: Search, held_out: Tensor) -> Vector | None:
    if search.scoring.classes:
        return None
    residuals = np.sort(search.problem.target - held_out[0, :, 0])
    residuals = residuals[: np.count_nonzero(~np.isnan(residuals))]
    kept = min(len(residuals), _MOST_RESIDUALS)
    return np.asarray(residuals[np.arange(1, kept + 1) * (len(residuals) + 1) // (kept + 1) - 1])
