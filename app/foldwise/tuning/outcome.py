"""Search, select and refit."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.core.arrays import Tensor, Vector
from foldwise.core.options import as_json
from foldwise.engines.base import Fit
from foldwise.errors import Notice, TrainingFailed
from foldwise.metrics.calibration import calibrate
from foldwise.metrics.scoring import Scoring
from foldwise.model.fitted import Model
from foldwise.model.intervals import Intervals, Residuals
from foldwise.tuning.pieces import RESERVED, adopt_pieces
from foldwise.tuning.preparation import Prepared
from foldwise.tuning.search import Candidate, Search
from foldwise.tuning.selection import Selection, select
from foldwise.tuning.splits import some_rows

# Intervals are learned from so many held-out rows, enough for those of up to 99.98%.
_MOST_RESIDUALS = 12_000
# After so many of a search's refits have failed, its other candidates would too.
_MOST_REFITS = 3


@dataclass(frozen=True)
class Outcome:
    prepared: Prepared
    candidates: list[Candidate]
    selection: Selection
    held_out: Tensor | None  # the selected candidate's outputs; None without folds
    fit: Fit
    model: Model
    notices: list[Notice]  # of searches and refits that failed

    @property
    def selected(self) -> Candidate:
        return self.candidates[self.selection.selected]

    @cached_property
    def scoring(self) -> Scoring:
        """The training rows, with outputs read as the finished model reads them."""
        rows = self.selected.search.scoring
        return replace(rows, **vars(self.model.readout))


def tune(prepared: Prepared, pieces: Iterable[dict[str, Any]] = ()) -> Outcome:
    searches = [Search(prepared.problem, options) for options in prepared.spec.models]
    adopt_pieces(searches, pieces)
    notices: list[Notice] = []
    candidates = _run(searches, notices)
    selection, fit = _refit_best(candidates, prepared.spec.select, notices)
    selected = candidates[selection.selected]
    sweep, scoring = selected.search.sweep, selected.search.scoring
    held_out = sweep.held_out(selected.params) if len(prepared.problem.folds) else None
    model = Model(
        selected.type,
        selected.params,
        prepared.target,
        prepared.weights,
        fit.encoder,
        fit.values,
        None if held_out is None else _calibration(selected.search, held_out),
        scoring.threshold,
        scoring.costs and (*scoring.costs,),
        scoring.metric,
        scoring.power,
        selected.search.log_link,
        intervals=None if held_out is None else _intervals(prepared, selected.search, held_out),
    )
    model = replace(model, threshold=model.readout.threshold_in_force())
    return Outcome(prepared, candidates, selection, held_out, fit, model, notices)


def _run(searches: list[Search], notices: list[Notice]) -> list[Candidate]:
    """Run the searches in turn. One that fails or runs out of time keeps what it has scored."""
    candidates: list[Candidate] = []
    failures = []
    for search in searches:
        usable = any(candidate.loss < np.inf for candidate in candidates)
        try:
            with search.problem.context.leaving(RESERVED if usable else -np.inf):
                candidates += search.run()
        except TrainingFailed as error:
            candidates += search.scored
            failures.append(error)
            message = (
                f"The search of {search.options.type} was stopped, and the best of the candidates "
                f"scored so far was selected. {error}"
            )
            notices.append(Notice(code="search_stopped", message=message))
    if failures and all(candidate.loss == np.inf for candidate in candidates):
        raise failures[0]
    return candidates


def _refit_best(
    candidates: list[Candidate], rule: str, notices: list[Notice]
) -> tuple[Selection, Fit]:
    """Select and refit. A candidate whose refit fails is marked unconverged, and the next tried."""
    failures: Counter[Search] = Counter()
    while True:
        selection = select(candidates, rule)
        failed = candidates[selection.selected]
        try:
            return selection, failed.search.sweep.refit(failed.params)
        except TrainingFailed as error:
            failures[failed.search] += 1
            hopeless = failures[failed.search] == _MOST_REFITS
            for place, other in enumerate(candidates):
                if other is failed or (hopeless and other.search is failed.search):
                    candidates[place] = replace(other, converged=False)
            if all(candidate.loss == np.inf for candidate in candidates):
                raise
            message = (
                f"{failed.type} with {json.dumps(as_json(failed.params))} was selected, but could "
                f"not be refitted on all the rows, so the next best took its place. {error}"
            )
            notices.append(Notice(code="refit_failed", message=message))


def _calibration(search: Search, held_out: Tensor) -> Vector | None:
    if not search.scoring.classes or search.family.logits:
        return None
    scoring, outputs = search.scoring.pooled(held_out)
    return calibrate(outputs, scoring)


def _intervals(prepared: Prepared, search: Search, held_out: Tensor) -> Intervals | None:
    if prepared.size.classes:
        return None
    rows = np.flatnonzero(np.isfinite(held_out[0, :, 0]))
    rows = rows[some_rows(len(rows), _MOST_RESIDUALS)]
    scoring, design = search.scoring.take(rows), prepared.problem.design.take(rows)
    # A Tweedie variable's deviation grows as its mean to half the power.
    kind = Residuals(
        log=prepared.target.log,
        exponent=(scoring.power or 0) / 2 * search.log_link,
        floor=0 if prepared.scoring.target.min() >= 0 else -np.inf,
    )
    predicted = scoring.predicted(held_out[0, rows].astype(np.float64))
    return Intervals.fit(kind, design, scoring.target, predicted, scoring.weights)
