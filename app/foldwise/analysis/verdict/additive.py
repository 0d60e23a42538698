"""The additive model as the strong probe, on as many rows as the job's own cost allows.

Costs are estimates, never the clock, so that a job's verdict is the same on every run.
"""

from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from foldwise.analysis.studies.holdout import holdout_search, outer_folds
from foldwise.analysis.verdict.probes import Probe, evens_classes
from foldwise.core.options import Options
from foldwise.engines.additive.options import AdditiveOptions
from foldwise.errors import TrainingFailed
from foldwise.families import FAMILIES
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.splits import some_rows

# The probe may take this share of the job's time or, where the verdict needs it, these seconds.
_SHARE, _SECONDS = 0.05, 0.12
# On fewer rows it seldom finds more than the quick probes do, so it is never cut down to them.
_FEWEST_ROWS = 300
_FEW_COLUMNS = 4
# It is scored on this many held-out rows, if the folds and the time allow.
_SCORED_ROWS = 3000
# It is not begun, or is given up, with only this share of the time limit left.
_RESERVED = 0.2
_LOSSES = {1.0: "poisson", 1.5: "tweedie", 2.0: "gamma"}


def stronger_additive(outcome: Outcome) -> dict[str, Any] | None:
    """Return the options of the next additive model that the search did not try, if any is left."""
    tried = {candidate.search: candidate.search.options for candidate in outcome.candidates}
    paired = [m for m in tried.values() if isinstance(m, AdditiveOptions) and m.pairs == "auto"]
    lost = outcome.selected.type != "additive"
    if paired and (lost or any(model.has_kernel for model in paired)):
        return None
    options: dict[str, Any] = {"kernel": True} if paired else {}
    if power := outcome.scoring.power:
        options["loss"] = _LOSSES.get(power, "tweedie")
        options |= {} if power in _LOSSES else {"power": power}
    return options


def needs_additive(outcome: Outcome) -> bool:
    """Whether the model bends more than the quick probes do, so that they cannot vouch for it."""
    params = outcome.selected.params
    straight = params.get("degree", 1) == 1 and params.get("kernel", "linear") == "linear"
    enough = outcome.prepared.size.rows >= 2 * _FEWEST_ROWS
    return enough and not straight and stronger_additive(outcome) is not None


def has_few_columns(outcome: Outcome) -> bool:
    """Whether the table may be a map or a grid, whose free shapes the quick probes miss."""
    size = outcome.prepared.size
    return len(size.schema.columns) <= _FEW_COLUMNS and size.rows >= 2 * _FEWEST_ROWS


def additive_probe(outcome: Outcome, needed: bool) -> tuple[Probe | None, bool]:
    """Return the probe, if one is affordable, and whether it had half of the model's rows."""
    if (fields := stronger_additive(outcome)) is None:
        return None, False
    options = AdditiveOptions(type="additive", **fields)
    size, allowed = outcome.prepared.size, max(_share_of_job(outcome), _SECONDS * needed)
    rows = size.rows - size.rows // max(size.folds // outcome.prepared.spec.cv.repeats, 2)
    for halvings in range(max((rows // _FEWEST_ROWS).bit_length(), needed)):
        cost = FAMILIES["additive"].cost(options, replace(size, rows=rows >> halvings, folds=0))
        if cost.seconds <= allowed and cost.memory <= size.budget.memory / 2:
            try:
                with outcome.prepared.problem.context.leaving(_RESERVED):
                    fits = int(allowed / max(cost.seconds, 1e-3))
                    return _cross_validate(outcome, options, rows >> halvings, fits), halvings < 2
            except TrainingFailed:
                break
    return None, False


def _share_of_job(outcome: Outcome) -> float:
    spec, size = outcome.prepared.spec, outcome.prepared.size
    job = sum(FAMILIES[model.type].cost(model, size).seconds for model in spec.models)
    # The job has all the threads, and one fit of the probe mostly one.
    return _SHARE * job / 2


def _cross_validate(outcome: Outcome, options: Options, most_rows: int, fits: int) -> Probe:
    problem, folds = outcome.prepared.problem, outer_folds(outcome)
    if evens_classes(outcome):
        problem = replace(problem, class_weight="balanced")
    rows, outputs, scores = [], [], []
    for fold in list(reversed(range(len(folds))))[:fits]:
        train, held = folds.train(fold), folds.validation(fold)
        train = train[some_rows(len(train), most_rows)]
        held = held[some_rows(len(held), _SCORED_ROWS)]
        search = holdout_search(problem, options, train, held)
        [fit] = search.run()
        rows.append(held)
        outputs.append(search.sweep.outputs([fit.params], 0)[0])
        scores.append(fit.train_mean)
        if sum(map(len, rows)) >= _SCORED_ROWS:
            break
    held = np.concatenate(rows)
    training = partial(fmean, scores)
    return Probe("additive", held, np.concatenate(outputs), training, problem.fit_weights(held))
