"""Quick models to set against the selected one, cross-validated on a sample of its own folds.

Each is a least-squares fit to one Newton step of the task's loss, from a constant or from the
selected model's own outputs. For a squared loss that is a plain fit to the residuals.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from foldwise import losses
from foldwise.analysis.sample import Sample
from foldwise.analysis.verdict.least_squares import Effect, Fitted, ridge, stepwise
from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.model.answers import ProbeName
from foldwise.tuning.outcome import Outcome

# The least curvature granted to a row, as a share of the mean: it bounds that row's step.
_FLATTEST = 0.1
_SEARCH_STEPS = 4
# Classes are uneven where one has this many times the weight of another.
_UNEVEN = 2

Fitter = Callable[[Matrix, Matrix, Vector], Fitted]


@dataclass(frozen=True)
class Probe:
    """Its outputs are as a model's, and logits for classes; its rows are the problem's."""

    name: ProbeName
    rows: Indices
    outputs: Matrix  # held out
    training_score: Callable[[], float]  # needed only of a probe that leads
    weights: Vector  # those that `rows` would be fitted with
    effects: Counter[Effect] = field(default_factory=Counter)  # the gains of those most folds chose


def quick_probes(outcome: Outcome, sample: Sample, enough: int) -> list[Probe]:
    """Fit the sample's folds until `enough` rows have been held out."""
    assert outcome.held_out is not None
    if not len(sample.folds) or not len(sample.terms):
        return []
    own = outcome.scoring.to_logits(outcome.held_out[0, sample.rows].astype(np.float64)).T
    run = partial(_cross_validate, outcome, sample, enough)
    # The other folds' residuals do depend on a fold's rows, but against them: what the model took
    # from those rows is missing from the residuals. So `extended` errs on the model's side.
    probes = run("straight", ridge), run("stepwise", stepwise), run("extended", stepwise, own)
    return [probe for probe in probes if len(probe.rows) > 1]


def evens_classes(outcome: Outcome) -> bool:
    """Whether the metric rewards weighing uneven classes equally, which the spec does not do."""
    scoring, spec = outcome.prepared.scoring, outcome.prepared.spec
    rewarded = scoring.definition.balanced and scoring.definition.reads == "labels"
    if not rewarded or scoring.threshold is not None or spec.class_weight is not None:
        return False
    return bool(scoring.class_totals.max() > _UNEVEN * scoring.class_totals.min())


def _fit_weights(outcome: Outcome, rows: Indices) -> Vector:
    problem = outcome.prepared.problem
    if not evens_classes(outcome):
        return problem.fit_weights(rows)
    weights, labels = problem.weights[rows], problem.labels[rows]
    return np.asarray(weights / np.bincount(labels, weights)[labels])


def _cross_validate(
    outcome: Outcome,
    sample: Sample,
    enough: int,
    name: ProbeName,
    fitter: Fitter,
    start: Matrix | None = None,
) -> Probe:
    loss, target = _loss(outcome), sample.problem.target[sample.rows]
    weights = _fit_weights(outcome, sample.rows)
    # Time folds never hold out their first rows, so the model has no outputs there.
    usable = np.isfinite(target if start is None else start.sum(axis=0))
    rows: list[Indices] = [np.empty(0, np.int64)]
    outputs: list[Matrix] = [np.empty((0, loss.width))]
    trained: list[tuple[Indices, Matrix]] = []
    gains, votes = Counter[Effect](), Counter[Effect]()
    # Of ordered folds, the last have the most to learn from.
    for fold in reversed(range(len(sample.folds))):
        train, held = sample.folds.train(fold), sample.folds.validation(fold)
        train, held = train[usable[train]], held[usable[held]]
        if not train.size or sum(map(len, rows)) >= enough:
            break
        given = np.zeros(len(target))
        given[train] = weights[train] / weights[train].mean()
        base = _constant(sample, loss, given) if start is None else np.where(usable, start, 0)
        fitted = _newton_step(fitter, sample.terms, loss, base, target, given)
        rows.append(held)
        outputs.append(fitted.outputs.T[held])
        trained.append((train, fitted.outputs.T))
        gains.update(fitted.gains)
        votes.update(fitted.gains.keys())
    steady = Counter({key: gain for key, gain in gains.items() if 2 * votes[key] > len(trained)})
    held, training = np.concatenate(rows), partial(_training_score, outcome, sample, trained)
    return Probe(name, sample.rows[held], np.concatenate(outputs), training, weights[held], steady)


def _training_score(outcome: Outcome, sample: Sample, fits: list[tuple[Indices, Matrix]]) -> float:
    scoring = replace(outcome.prepared.scoring, logits=True)
    scores = [scoring.take(sample.rows[rows]).score(outputs[rows]) for rows, outputs in fits]
    return float(np.mean(scores))


def _loss(outcome: Outcome) -> losses.Loss:
    scoring = outcome.scoring
    if scoring.classes:
        return losses.log_loss(scoring.classes)
    return losses.Tweedie(scoring.power) if scoring.power else losses.Squared()


def _constant(sample: Sample, loss: losses.Loss, weights: Vector) -> Matrix:
    problem, classes = sample.problem, len(sample.problem.classes)
    target = problem.target[sample.rows]
    offset = None if problem.offset is None else problem.offset[sample.rows]
    if classes and not np.bincount(target.astype(np.int64), weights, classes).all():
        # These training rows lack a class, which has no best constant. Any start will do.
        return np.zeros((loss.width, len(target)))
    constant = loss.best_constant(target, weights, offset)
    return constant[:, None] + (np.zeros(len(target)) if offset is None else offset)


def _newton_step(
    fitter: Fitter, terms: Matrix, loss: losses.Loss, base: Matrix, target: Vector, weights: Vector
) -> Fitted:
    """`weights` are 0 for held-out rows, whose targets therefore count for nothing."""
    if isinstance(loss, losses.Squared):
        step, gains = _least_squares(fitter, terms, (target - base) * (weights > 0), weights)
        return Fitted(base + step, gains)
    _, gradient, curvature = loss.derivatives(base, target, weights)
    curvature = curvature.mean(axis=0)
    curvature = np.maximum(curvature, _FLATTEST * weights * curvature.sum() / weights.sum())
    if not 0 < curvature.sum() < np.inf:
        return Fitted(base, {})
    wanted = np.divide(-gradient, curvature, out=np.zeros_like(gradient), where=curvature > 0)
    step, gains = _least_squares(fitter, terms, wanted, curvature * weights.sum() / curvature.sum())
    return Fitted(_line_search(loss, base, step, target, weights), gains)


def _least_squares(fitter: Fitter, terms: Matrix, wanted: Matrix, weights: Vector) -> Fitted:
    """Bring the targets near 1, since float32 holds neither 1e30 nor 1e-30 squared."""
    size = np.abs(wanted).max() or 1.0
    outputs, gains = fitter(terms, wanted / size, weights.astype(np.float32))
    return Fitted(size * outputs, gains)


def _line_search(
    loss: losses.Loss, base: Matrix, step: Matrix, target: Vector, weights: Vector
) -> Matrix:
    """Fit each output's intercept and the step's length, which one Newton step misjudges."""
    scores, at = base, loss.derivatives(base, target, weights)
    damping = 1 - loss.shift_invariant / loss.width
    for _ in range(_SEARCH_STEPS):
        total = at.curvature.sum(axis=1, keepdims=True) + 1e-12
        centred = step - (at.curvature * step).sum(axis=1, keepdims=True) / total
        length = np.vdot(at.gradient, centred) / (np.vdot(at.curvature * centred, centred) + 1e-12)
        move = -damping * (at.gradient.sum(axis=1, keepdims=True) / total + length * centred)
        for _ in range(2 * _SEARCH_STEPS):
            if (tried := loss.derivatives(scores + move, target, weights)).value < at.value:
                scores, at = scores + move, tried
                break
            move /= 2
        else:
            break
    return scores
