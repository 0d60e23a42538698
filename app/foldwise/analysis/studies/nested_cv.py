"""The error of the whole search, selection included: it is run again inside each fold."""

import numpy as np

from foldwise.analysis.figures import figure
from foldwise.analysis.studies.holdout import holdout, outer_folds
from foldwise.core.arrays import Indices
from foldwise.core.options import as_json
from foldwise.model.answers import NestedCV, NestedFold, number
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.preparation import variant
from foldwise.tuning.search import Candidate, Search, mean_and_error
from foldwise.tuning.selection import select
from foldwise.tuning.splits import make_folds


def nested_cv(outcome: Outcome) -> NestedCV:
    folds, entries = outer_folds(outcome), []
    for fold in range(len(folds)):
        train = folds.train(fold)
        chosen = _select_within(outcome, train)
        outer = holdout(outcome, chosen.search, train, folds.validation(fold))
        score = number(outer.score([chosen.params])[0].score)
        params = as_json(chosen.params)
        entries.append(NestedFold(fold=fold, type=chosen.type, params=params, score=score))
    scores = np.array([[entry["score"]] for entry in entries], np.float64)
    mean, error = (number(values[0]) for values in mean_and_error(scores))
    metric = outcome.prepared.scoring.metric
    note = (
        f"Tuned without each fold and then scored on it, the model's {metric} is {figure(mean)}, "
        f"against {figure(outcome.selected.score)} on the folds that selected it. Quote the "
        "first: selection cannot have flattered it."
    )
    return NestedCV(metric=metric, mean=mean, std_error=error, folds=entries, note=note)


def _select_within(outcome: Outcome, rows: Indices) -> Candidate:
    """Do on these rows all that the job did on its own, from the folds and the grid onward."""
    spec, problem = outcome.prepared.spec, outcome.prepared.problem
    labels = problem.labels[rows] if problem.classes else None
    keys = None if outcome.prepared.keys is None else outcome.prepared.keys[rows]
    inner = variant(problem, rows, make_folds(spec.cv, len(rows), labels, keys))
    candidates = [c for options in spec.models for c in Search(inner, options).run()]
    return candidates[select(candidates, spec.select).selected]
