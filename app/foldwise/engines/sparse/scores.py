"""Each text or sparse column as a number, for models that take few columns.

The number is that column's part of a linear model's score, one for each output. A training row's
comes from a model that never saw it, so what is then fitted trusts it only as far as new rows
will bear out. New rows get the mean of those models.
"""

from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.sparse import add_products
from foldwise.engines.problem import Problem
from foldwise.engines.sparse.training import Training
from foldwise.losses import Loss
from foldwise.penalties import Penalty
from foldwise.solvers.sparse.rows import Rows
from foldwise.terms.block import Block
from foldwise.terms.encoder import Encoder

_FEWEST_PARTS, _MOST_PARTS = 3, 5
# Ridges to try, against a row's squared length times its curvature, until one does worse.
_RIDGES = np.geomspace(300, 0.03, 9)
_TOLERANCE = 1e-3
# What follows can stretch a shrunken score, so a ridge is judged at the best of these.
_STRETCHES = (1.0, 1.3, 1.7, 2.2, 3.0)
# A term's own log odds are shrunk by this much curvature, and their square has this floor.
_PRIOR, _FLOOR = 1.0, 0.1


class SparseScores(NamedTuple):
    encoder: Encoder
    coefficients: Matrix  # (width, 1 + terms); only those of text and sparse terms are used

    def of(self, block: Block) -> Matrix:
        """Return shape (sparse sources · width, rows)."""
        scores = np.zeros((len(block.sparse), block.rows, len(self.coefficients)))
        for group, span in self.encoder.layout.sourced_groups:
            entries = group.entries(block, self.encoder)
            add_products(*entries, self.coefficients, 1 + span.start, scores[group.place])
        return scores.transpose(0, 2, 1).reshape(-1, block.rows)


def cross_fit(problem: Problem, fold: int | None, loss: Loss) -> tuple[SparseScores, Matrix]:
    """Learn from the fold's training rows; also return the scores of all the problem's rows.

    The linear models have the table's other terms too, so words need not stand in for them.
    """
    rows, encoder = problem.folds.train(fold), problem.encoder(problem.layout(), fold)
    parts, block = _parts(problem, rows), problem.design.read()
    penalty, models, held_out = None, [], []
    for part in range(parts.max() + 1):
        training, own = Training(problem, encoder, rows[parts != part], loss), rows[parts == part]
        if problem.classes:
            training.emphasise(_emphasis(training))
        if penalty is None:
            penalty, coefficients = _choose(training, own)
        else:
            coefficients = next(training.follow([penalty], _TOLERANCE)).coefficients
        scores = SparseScores(encoder, coefficients).of(block)
        models.append(coefficients)
        held_out.append((own, scores[:, own] - scores[:, rows].mean(axis=1, keepdims=True)))
    mean = SparseScores(encoder, np.mean(models, axis=0))
    scores = mean.of(block)
    centre = scores[:, rows].mean(axis=1, keepdims=True)
    for own, centred in held_out:
        scores[:, own] = centred + centre
    return mean, scores


def _parts(problem: Problem, rows: Indices) -> Indices:
    """Follow the job's own folds where there are enough, which keeps groups and copies whole."""
    present, parts = np.unique(problem.folds.parts[0, rows], return_inverse=True)
    if len(present) < _FEWEST_PARTS:
        parts = np.random.default_rng(0).permutation(len(rows))
    return np.asarray(parts % _MOST_PARTS)


def _emphasis(training: Training) -> Vector:
    """Favour the terms that tell the classes apart by themselves, as naive Bayes would.

    On reviews and on tweets this lowers the log loss by about 2%.
    """
    rows, first = training.matrix, 1 + training.encoder.layout.first_sourced
    present = Rows(rows.matrix._replace(values=np.ones_like(rows.matrix.values)), rows.terms)
    emphasis = np.ones(rows.terms)
    for objective in training.objectives().values():
        slopes, curvatures = present.sums(*objective.intercept_only().loss[1:])
        odds = slopes[first:] / (curvatures[first:] + _PRIOR * training.weights.mean())
        emphasis[first:] = (1 + np.square(odds).mean(axis=1) / _FLOOR) ** 0.25
    return emphasis


def _choose(training: Training, held_out: Indices) -> tuple[Penalty, Matrix]:
    problem, encoder = training.problem, training.encoder
    block, weights = problem.design.read(held_out), problem.fit_weights(held_out)
    target = problem.target[held_out]
    entries = (group.entries(block, encoder) for group, _ in encoder.layout.sourced_groups)
    length = sum(float(own.values @ own.values) for own in entries) / block.rows or 1.0
    starts = [objective.intercept_only() for objective in training.objectives().values()]
    curvature = starts[0].loss.curvature.mean() / training.weights.mean() if starts else 1.0
    penalties = [Penalty(ridge * length * curvature) for ridge in _RIDGES]
    tried: list[tuple[float, Penalty, Matrix]] = []
    for penalty, found in zip(penalties, training.follow(penalties, _TOLERANCE), strict=True):
        outputs = encoder.scores(block, found.coefficients)
        mean = outputs.mean(axis=0)
        stretched = (problem.with_offset(mean + s * (outputs - mean), held_out) for s in _STRETCHES)
        value = min(training.loss.values(own.T, target) @ weights for own in stretched)
        if tried and not value < tried[-1][0]:
            break
        tried.append((float(value), penalty, found.coefficients))
    return tried[-1][1:]
