"""The probes as cross-validated rivals of the selected model, on a sample of its own folds."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foldwise.analysis.sample import Sample
from foldwise.analysis.verdict.probes import Fitted, ridge, stepwise, with_bumps
from foldwise.core.arrays import Indices, Mask, Matrix, Vector
from foldwise.engines.problem import Problem
from foldwise.metrics.readout import probabilities
from foldwise.model.answers import ProbeName
from foldwise.tuning.outcome import Outcome

# In more dimensions than this, a few dozen bumps cover too little of the space.
_FEW_TERMS = 4
# The least curvature granted to a row's log loss, which bounds a Newton step.
_FLATTEST = 0.02

Probe = Callable[[Matrix, Matrix, Vector], Fitted]


@dataclass(frozen=True)
class Rival:
    """Its outputs are as a model's, and logits for classes; its rows are the problem's."""

    name: ProbeName
    rows: Indices
    held_out: Matrix
    training: list[tuple[Indices, Matrix]]  # each fold's own rows, and the outputs for them
    gains: Counter[tuple[int, ...]]  # as in `Fitted`, for effects that most folds chose
    tilt: Vector  # what the classes' weights add to the logits


def run_rivals(outcome: Outcome, sample: Sample, enough: int) -> list[Rival]:
    """Return straight lines, a few chosen terms, the model with such terms added, and bumps.

    Folds are run until `enough` rows have been held out.
    """
    assert outcome.held_out is not None
    if not len(sample.folds) or not len(sample.terms):
        return []
    problem, classes = outcome.prepared.problem, outcome.prepared.size.classes
    targets, weights = _targets(problem.target[sample.rows], classes), _weights(outcome, sample)
    outputs = outcome.held_out[0, sample.rows].astype(np.float64)
    own = outcome.scoring.to_logits(outputs)

    def afresh(probe: Probe, terms: Matrix = sample.terms) -> Callable[[Vector], Fitted]:
        return lambda given: _afresh(probe, terms, targets, given, classes)

    fits: dict[ProbeName, Callable[[Vector], Fitted]] = {
        "straight": afresh(ridge),
        "stepwise": afresh(stepwise),
        "extended": _extension(sample.terms, targets, own.T, classes),
    }
    if len(sample.terms) <= _FEW_TERMS:
        fits["local"] = afresh(ridge, with_bumps(sample.terms))
    known = np.asarray(np.isfinite(outputs).all(axis=1))
    return [
        _cross_validate(name, fit, sample, weights, known, enough) for name, fit in fits.items()
    ]


def tilt(problem: Problem, rows: Indices, weights: Vector) -> Vector:
    """Return what fitting with these weights, and not the rows' own, adds to a model's outputs."""
    if not problem.classes:
        return np.zeros(1)
    labels, classes = problem.labels[rows], len(problem.classes)
    given, own = (np.bincount(labels, w, classes) for w in (weights, problem.weights[rows]))
    logs = np.log(np.divide(given, own, out=np.ones(classes), where=own > 0))
    return np.asarray(np.diff(logs) if classes == 2 else logs)


def _cross_validate(
    name: ProbeName,
    fit: Callable[[Vector], Fitted],
    sample: Sample,
    weights: Vector,
    known: Mask,
    enough: int,
) -> Rival:
    rows, held_out, training = [], [], []
    gains, votes = Counter[tuple[int, ...]](), Counter[tuple[int, ...]]()
    # Of ordered folds, the last have the most to learn from.
    for fold in reversed(range(len(sample.folds))):
        train, validation = sample.folds.train(fold), sample.folds.validation(fold)
        given = np.zeros(len(weights), np.float32)
        given[train] = weights[train] / weights[train].mean()
        fitted, validation = fit(given), validation[known[validation]]
        rows.append(sample.rows[validation])
        held_out.append(fitted.outputs.T[validation])
        training.append((sample.rows[train], fitted.outputs.T[train]))
        gains.update(fitted.gains)
        votes.update(fitted.gains.keys())
        if sum(map(len, rows)) >= enough:
            break
    steady = Counter({key: gain for key, gain in gains.items() if 2 * votes[key] > len(rows)})
    tilted = tilt(sample.problem, sample.rows, weights)
    return Rival(name, np.concatenate(rows), np.concatenate(held_out), training, steady, tilted)


def _afresh(probe: Probe, terms: Matrix, targets: Matrix, weights: Vector, classes: int) -> Fitted:
    fitted = _in_own_units(probe, terms, targets, weights)
    if not classes:
        return fitted
    # Least squares on a class's 0/1 indicator is linear discriminant analysis, rescaled.
    shares = np.clip(targets @ weights / weights.sum(), 1e-6, 1 - 1e-6)[:, None]
    errors = np.square(targets - fitted.outputs) @ weights / weights.sum()
    variances = shares * (1 - shares)
    errors = np.maximum(errors[:, None], _FLATTEST * variances)
    odds = (fitted.outputs - 0.5) / errors + (0.5 - shares) / variances
    odds += np.log(shares / (1 - shares))
    return fitted._replace(outputs=odds if classes == 2 else -np.logaddexp(0, -odds))


def _extension(
    terms: Matrix, targets: Matrix, own: Matrix, classes: int
) -> Callable[[Vector], Fitted]:
    """Fit what the model's held-out outputs missed; for classes, by one Newton step.

    Other folds' residuals do depend on this fold's rows, but against them: whatever the model
    took from those rows is missing from the residuals. So this errs on the model's side.
    """
    known = np.asarray(np.isfinite(own).all(axis=0))
    own = np.where(known, own, 0)
    curvature, missed = np.ones(len(known)), targets - own
    if classes:
        chances = probabilities(own.T).T
        spread = 1 - np.square(chances).sum(axis=0)
        curvature = np.maximum(spread / max(classes - 1, 2), _FLATTEST)
        missed = (targets - chances[-len(targets) :]) / curvature

    def fit(weights: Vector) -> Fitted:
        weights = (weights * curvature * known).astype(np.float32)
        if not weights.any():
            return Fitted(own, {})
        step = _in_own_units(stepwise, terms, missed, weights)
        return step._replace(outputs=own + step.outputs)

    return fit


def _in_own_units(probe: Probe, terms: Matrix, targets: Matrix, weights: Vector) -> Fitted:
    """Bring targets near 1 for the probe, whose float32 holds neither 1e9 + 1 nor 1e-30 squared."""
    given = np.where(weights > 0, targets - targets[:, [weights.argmax()]], 0)
    size = np.abs(given).max() or 1.0
    fitted = probe(terms, given / size, weights)
    return fitted._replace(outputs=fitted.outputs * size + targets[:, [weights.argmax()]])


def _targets(target: Vector, classes: int) -> Matrix:
    if not classes:
        return target[None]
    return np.asarray(target == np.arange(classes == 2, classes)[:, None], np.float64)


def _weights(outcome: Outcome, sample: Sample) -> Vector:
    problem = outcome.prepared.problem
    metric = outcome.scoring.definition
    if not metric.balanced or metric.reads != "labels":
        return problem.fit_weights(sample.rows)
    weights, labels = problem.weights[sample.rows], problem.labels[sample.rows]
    return np.asarray(weights / np.bincount(labels, weights)[labels])
