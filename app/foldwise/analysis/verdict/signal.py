"""How surely held-out outputs beat a constant prediction, in standard errors."""

from dataclasses import replace

import numpy as np

from foldwise.analysis.verdict.comparison import CLEAR, GROSS, Judge
from foldwise.analysis.verdict.probes import Probe
from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.metrics.held_out import constant_model
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.splits import some_rows

# The model meets the constant on more rows than the probes use, to find a faint signal.
_MOST_ROWS = 20_000
# These log odds count as clear too. On few rows they show a signal much sooner than z does.
_CLEAR_ODDS = 3.0


def model_signal(outcome: Outcome) -> float:
    rows, outputs = _held_out(outcome)
    problem, weighted = outcome.prepared.problem, outcome.selected.search.family.logits
    weights = problem.fit_weights(rows) if weighted else problem.weights[rows]
    logits = outcome.scoring.to_logits(outputs)
    return _signal(outcome, rows, logits, weights, len(outcome.candidates))


def probe_signal(outcome: Outcome, probe: Probe) -> float:
    return _signal(outcome, probe.rows, probe.outputs, probe.weights, 1)


def label_signal(outcome: Outcome) -> float:
    """On the job's own metric, which may see nothing of what the probabilities know."""
    rows, outputs = _held_out(outcome)
    judge = Judge(outcome.scoring, outcome.prepared.groups)
    return judge.compare(_constant(outcome, judge, rows), judge.losses(outputs, rows), rows).z


def _held_out(outcome: Outcome) -> tuple[Indices, Matrix]:
    assert outcome.held_out is not None
    rows = some_rows(outcome.prepared.size.rows, _MOST_ROWS)
    rows = rows[np.isfinite(outcome.held_out[0, rows]).all(axis=1)]
    return rows, outcome.held_out[0, rows]


def _signal(outcome: Outcome, rows: Indices, outputs: Matrix, weights: Vector, tried: int) -> float:
    """Judge outputs on what was fitted: classes on log loss, and a log target on its logarithm.

    Probabilities can be informative where labels never vary, and medians where means are not.
    """
    prepared = outcome.prepared
    scoring = replace(prepared.scoring, logits=True)
    if scoring.classes:
        scoring = replace(scoring, metric="log_loss")
        outputs = outputs - _logit_shift(outcome, rows, weights)
    elif prepared.target.log:
        scoring = replace(scoring, metric="mse", target=prepared.problem.target, log_target=False)
    judge = Judge(scoring, prepared.groups)
    gain = judge.compare(_constant(outcome, judge, rows), judge.losses(outputs, rows), rows)
    # A grid's neighbours are much alike, so it gives chance about its root's worth of tries.
    odds = (judge.odds(gain, rows) - np.log(tried) / 2) / _CLEAR_ODDS
    # Log odds grow as the square of the standard errors.
    return float(max(gain.z, CLEAR * np.sqrt(max(odds, 0)), CLEAR * (gain.share >= GROSS)))


def _constant(outcome: Outcome, judge: Judge, rows: Indices) -> Vector:
    """Return the losses of the best constant for these rows or, in time, of the past's mean."""
    folds = outcome.prepared.problem.folds
    if not folds.ordered:
        return judge.scoring.take(rows).constant_losses()
    scoring, outputs = constant_model(judge.scoring, folds)
    return Judge(scoring, judge.groups).losses(outputs[0, rows], rows)


def _logit_shift(outcome: Outcome, rows: Indices, weights: Vector) -> Vector:
    """Return what fitting with these weights, and not the rows' own, adds to the logits."""
    problem, classes = outcome.prepared.problem, outcome.prepared.size.classes
    given, own = (
        np.bincount(problem.labels[rows], w, classes) for w in (weights, problem.weights[rows])
    )
    logs = np.log(np.divide(given, own, out=np.ones(classes), where=own > 0))
    return np.asarray(np.diff(logs) if classes == 2 else logs)
