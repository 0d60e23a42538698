"""Ridge's leave-one-out in closed form, from the fit on all the rows.

Leaving out a row of residual e and leverage h changes its residual to e / (1 - h).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.core.folds import Folds
from foldwise.core.options import Params, group_by
from foldwise.engines.base import Cost, Fit, Path, PathFit, Size
from foldwise.engines.gram.engine import GramEngine
from foldwise.engines.gram.moments import Centred
from foldwise.engines.linear_model import LinearFamily
from foldwise.engines.problem import Problem
from foldwise.errors import Notice
from foldwise.solvers.gram.ridge import Spectrum
from foldwise.terms.block import spans
from foldwise.terms.layout import Layout

# Nearer to a leverage of 1 the quotient has too few digits left, and the row is refitted.
_SMALLEST_FREEDOM = 1e-7
_SECONDS_A_SCORE, _BYTES_A_SCORE = 1e-7, 64


class LeaveOneOutEngine(GramEngine):
    all_folds_at_once = True

    def __init__(self, family: LinearFamily, options: Any, problem: Problem) -> None:
        # No part of the folds needs sums of its own.
        super().__init__(family, options, replace(problem, folds=Folds.none(problem.design.size)))

    @classmethod
    def suits(cls, options: Any, size: Size) -> bool:
        return size.leave_one_out and not size.extras

    @classmethod
    def layout_cost(cls, options: Any, layout: Layout, candidates: float, size: Size) -> Cost:
        """The closed form costs about what one more fold does, and keeps each row's scores."""
        seconds, memory, *_ = super().layout_cost(
            options, layout, candidates, replace(size, folds=1)
        )
        scores = size.rows * candidates
        return Cost(
            seconds + scores * _SECONDS_A_SCORE, memory + scores * _BYTES_A_SCORE, layout.size
        )

    def paths(self, candidates: Sequence[Params]) -> list[Path]:
        """The closed form takes the alphas in any order, so they keep the grid's."""
        return group_by(candidates, self.layout)

    def prepare(self, paths: Sequence[Path], repeat: int) -> int:
        return 1

    def fit_fold(self, paths: Sequence[Path], fold: int, keep: Callable[[PathFit], None]) -> None:
        for path in paths:
            train, validation, _ = self._left_out(path)
            coefficients, converged = self.solve(self.centred(self.layout(path[0]), None), path)
            keep(PathFit(path, fold, train, validation, converged, models=coefficients[:, None]))

    def predict(self, fits: Sequence[PathFit]) -> Iterator[tuple[Indices, Tensor]]:
        outputs = [self._left_out([candidate]).outputs[0] for candidate in fits[0].candidates]
        yield self.problem.folds.train(None), np.array(outputs)[..., None]

    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        fit = super().refit(candidate, fits)
        message = (
            "Leave-one-out was computed in closed form, so its folds share the means and "
            "scales of all the rows. Under `mae` or a log target, a fold's training score is "
            "that of the fit on all the rows."
        )
        fit.notices.append(Notice(code="shared_preprocessing", message=message))
        return fit

    def _left_out(self, path: Path) -> LeftOut:
        data = self.centred(self.layout(path[0]), None)
        return leave_one_out(
            data, np.array([own.ridge for own in self.penalties(path, data.weight)])
        )


class LeftOut(NamedTuple):
    """Each of shape (alphas, rows)."""

    train: Matrix
    validation: Matrix
    outputs: Matrix  # for the first alpha alone


def leave_one_out(data: Centred, alphas: Vector) -> LeftOut:
    problem = data.problem
    result, unsure = _closed_form(data, alphas, data.spectrum(float(alphas.min())))

    def refit(row: int) -> None:
        rest = Centred(problem, data.encoder, np.delete(data.rows, row))
        coefficients = rest.with_intercepts(rest.spectrum(float(alphas.min())).path(alphas))
        rows = np.array([row])
        terms = data.encoder.columns(problem.design.read(rows))
        outputs = coefficients[:, :1] + coefficients[:, 1:] @ terms
        result.outputs[:, row] = outputs[0]
        result.validation[:, row] = problem.scorer(outputs[..., None], rows)
        if problem.scorer.loss == "squared":
            result.train[:, row] = rest.training_mse(coefficients)

    problem.context.pool.map(refit, unsure)
    return result


def _closed_form(data: Centred, alphas: Vector, spectrum: Spectrum) -> tuple[LeftOut, list[int]]:
    """Also return the rows whose leverage is too near 1 for it."""
    problem, size = data.problem, len(data.rows)
    result = LeftOut(*(np.empty((count, size)) for count in (len(alphas), len(alphas), 1)))
    inverses = spectrum.inverses(alphas)
    shrunk = spectrum.cross * inverses
    straight = np.array([shrunk, alphas[:, None] * shrunk * inverses])
    squared = np.array([inverses, spectrum.values * inverses**2])

    def work(span: slice) -> tuple[Vector, list[int]]:
        rows, weights = data.rows[span], problem.weights[span]
        terms = data.encoder.columns(problem.design.read(span)) - data.means[:-1, None]
        rotated = spectrum.basis.T @ terms
        (fitted, along), (outputs, changes) = straight @ rotated, squared @ np.square(rotated)
        fitted += data.means[-1]
        arrays = fitted, along, outputs, changes
        freedom = _leave_out(problem.target[span], weights, data.weight, *arrays)
        result.outputs[:, span] = outputs[0]
        result.validation[:, span] = problem.scorer.losses(outputs[..., None], rows)
        own = problem.scorer.losses(fitted[..., None], rows)
        result.train[:, span] = changes if problem.scorer.loss == "squared" else own * -weights
        return own @ weights, rows[freedom < _SMALLEST_FREEDOM].tolist()

    blocks = problem.context.pool.map(work, spans(size, 8 * (len(spectrum.basis) + len(alphas))))
    result.train[:] += np.sum([total for total, _ in blocks], axis=0)[:, None]
    result.train[:] /= data.weight - problem.weights
    return result, [row for _, rows in blocks for row in rows]


@compiled
def _leave_out(
    target: Vector,
    weights: Vector,
    total: float,
    fitted: Matrix,
    along: Matrix,
    leverages: Matrix,
    lengths: Matrix,
) -> Vector:
    """Return each row's least 1 - h, over the alphas.

    Every residual moves along the row's column of the hat matrix: `along` is its product with
    them, and `lengths` with itself. Leverages and lengths come without the intercept's share, and
    are overwritten by the held-out output and by the change in the training sum of squares.
    """
    least = np.ones(len(target))
    for k in range(len(fitted)):
        for i in range(len(target)):
            freedom = 1 - weights[i] * (1 / total + leverages[k, i])
            least[i] = freedom if freedom < least[i] else least[i]
            error = (target[i] - fitted[k, i]) / max(freedom, _SMALLEST_FREEDOM)
            moved = weights[i] * error
            leverages[k, i] = target[i] - error
            lengths[k, i] = moved * (2 * along[k, i] + moved * (1 / total + lengths[k, i]) - error)
    return least
