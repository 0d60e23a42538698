"""Ridge: RSS + alpha ||w||^2."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from foldwise.core.arrays import Matrix, Tensor, Vector
from foldwise.core.folds import Folds
from foldwise.core.options import Degrees, NonNegatives, Options, Params
from foldwise.engines.base import Cost, Fit, Scores, Size, count_candidates
from foldwise.engines.descent import DescentOptions, GradientDescent
from foldwise.engines.gram.least_squares import LeastSquaresFamily, LeastSquaresSweep, Solution
from foldwise.engines.gram.least_squares_descent import descend_least_squares
from foldwise.engines.gram.leave_one_out import leave_one_out
from foldwise.engines.gram.moments import Centred
from foldwise.engines.gram.unpenalised import unpenalised_fit
from foldwise.engines.linear_model import describe_coefficients
from foldwise.engines.problem import Problem
from foldwise.errors import Notice
from foldwise.terms.layout import Layout

_ALPHAS = 50
# The default grid, against a term's sum of squares: from no effect to nearly the mean.
_WEAKEST, _STRONGEST = 1e-5, 1e2


class RidgeOptions(DescentOptions):
    """Least squares with a penalty on the squared weights."""

    type: Literal["ridge"]
    alpha: NonNegatives | None = None
    degree: Degrees = 1
    hyperparameters = ("degree", "alpha")


class RidgeSweep(LeastSquaresSweep):
    def __init__(self, problem: Problem, options: Any) -> None:
        # Leave-one-out follows from the fit on all the rows, so no part needs sums of its own.
        self.closed_form = problem.folds.leave_one_out and not options.solver
        if self.closed_form:
            problem = replace(problem, folds=Folds.none(problem.design.size))
        super().__init__(problem, options)

    def default_axis(self, name: str) -> list[float]:
        data = self.whole_at_each_degree()[0]
        squares = np.square(data.whole).sum(axis=1) if data.wide else data.gram.diagonal()
        scaled, every = squares[: data.encoder.layout.scaled], squares[:-1]
        sizes = next((part[part > 0] for part in (scaled, every) if part.any()), np.ones(1))
        largest = max(sizes.max(), every.sum() / len(data.rows))
        return list(np.geomspace(_WEAKEST * sizes.min(), _STRONGEST * largest, _ALPHAS).tolist())

    def solve(self, data: Centred, candidates: Sequence[Params], final: bool = False) -> Solution:
        alphas = _alphas(candidates)
        if solver := self.options.solver:
            return Solution(
                data.encoder, *descend_least_squares(solver, data, alphas, candidates)[:2]
            )
        weights = data.spectrum(alphas.min()).path(alphas)
        return Solution(data.encoder, data.with_intercepts(weights), np.ones(len(alphas), bool))

    def score_group(self, layout: Layout, group: list[Params], folds: Sequence[int]) -> Scores:
        if not self.closed_form:
            return super().score_group(layout, group, folds)
        train, validation, _ = leave_one_out(self.centred(layout, None), _alphas(group))
        self.problem.context.advance(len(group) * len(folds))
        rows = slice(None) if len(folds) == train.shape[1] else list(folds)
        return Scores(train.T[rows], validation.T[rows], np.ones((len(folds), len(group)), bool))

    def held_out(self, candidate: Params) -> Tensor:
        if not self.closed_form:
            return super().held_out(candidate)
        data = self.centred(self.layout(candidate), None)
        return leave_one_out(data, _alphas([candidate])).outputs[..., None]

    def mean_weights(self, line: Sequence[Params]) -> Matrix:
        if not self.closed_form:
            return super().mean_weights(line)
        return self.solve(self.centred(self.layout(line[0]), None), line).coefficients[:, 1:]

    def refit(self, candidate: Params) -> Fit:
        if self.options.solver:
            return self._refit_by_descent(candidate)
        if candidate.get("alpha"):
            fit = super().refit(candidate)
        else:
            fit = unpenalised_fit(self.centred(self.layout(candidate), None))
        if self.closed_form:
            message = (
                "Leave-one-out was computed in closed form, so its folds share the means and "
                "scales of all the rows. Under `mae` or a log target, a fold's training score is "
                "that of the fit on all the rows."
            )
            fit.notices.append(Notice(code="shared_preprocessing", message=message))
        return fit

    def layout(self, candidate: Params) -> Layout:
        """Scaling changes the steps of gradient descent even where there is no penalty."""
        return super().layout(candidate | {"alpha": 1} if self.options.solver else candidate)

    def _refit_by_descent(self, candidate: Params) -> Fit:
        solver: GradientDescent = self.options.solver
        data = self.centred(self.layout(candidate), None)
        descent = descend_least_squares(solver, data, _alphas([candidate]), [candidate])
        details = {"coefficients": describe_coefficients(data.encoder, descent.coefficients)}
        fit = Fit(data.encoder, {"coefficients": descent.coefficients}, details)
        return solver.reported(fit, descent, candidate)


class Ridge(LeastSquaresFamily):
    options: ClassVar[type[Options]] = RidgeOptions
    sweep = RidgeSweep
    default_alphas = _ALPHAS

    def cost(self, options: Any, size: Size) -> Cost:
        if options.solver:
            cost = super().cost(options, size)
            products = (
                count_candidates(options.axes(), _ALPHAS) * cost.terms * min(cost.terms, size.rows)
            )
            seconds = options.solver.seconds(size.folds + 1, products / 2e10)
            return cost._replace(seconds=cost.seconds + seconds)
        if size.folds != size.rows:
            return super().cost(options, size)
        # The closed form costs about what one more fold does, and keeps each row's scores.
        cost = super().cost(options, replace(size, folds=1))
        scores = size.rows * count_candidates(options.axes(), _ALPHAS)
        return Cost(cost.seconds + scores * 1e-7, cost.memory + 8 * 8 * scores, cost.terms)

    def automatic(self, size: Size) -> Options | None:
        curved = [d for d in (2, 3) if size.terms(1) < size.terms(d) <= _most_terms(size)]
        return RidgeOptions(type="ridge", degree=[1, *curved])


def _most_terms(size: Size) -> float:
    """Fewer terms than rows, and cross-products that take about a second."""
    return float(min(size.rows, 500, np.sqrt(1e10 / size.rows)))


def _alphas(candidates: Sequence[Params]) -> Vector:
    return np.array([candidate.get("alpha", 0.0) for candidate in candidates], np.float64)
