"""The sweep that linear, ridge, lasso and elastic net share; each supplies its solver."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Mask, Matrix, Tensor, Vector
from foldwise.core.context import Budget
from foldwise.core.options import Options, Params
from foldwise.engines.base import Cost, Fit, Scores, Size, Sweep, count_candidates
from foldwise.engines.gram.moments import Centred, SharedMoments
from foldwise.engines.linear_model import (
    PATH_POINTS,
    LinearFamily,
    describe_coefficients,
    describe_path,
)
from foldwise.engines.problem import Problem
from foldwise.terms.design import Block, spans
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.term_map import maps_linearly

# The shared pass keeps a square of sums for each part, within this share of the budget.
_SHARED_MEMORY = 0.25
# Below this much arithmetic a fold, threads only take turns with the interpreter.
_THREADED_WORK = 5e5
# What one core does in a second, roughly: products through BLAS, and values read and encoded.
_PRODUCTS_A_SECOND = 2e10
_CELLS_A_SECOND = 3e8
_SECONDS_A_FOLD = 1e-3


class Solution(NamedTuple):
    """Some candidates fitted on one fold."""

    encoder: Encoder
    coefficients: Matrix  # (candidates, 1 + terms)
    converged: Mask


class LeastSquaresSweep(Sweep):
    drop_first: ClassVar[bool] = False

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._layouts: dict[tuple[int, bool], Layout] = {}
        self._shared: dict[int, tuple[int, SharedMoments]] = {}
        self._whole: Centred | None = None
        self._solutions: dict[Any, list[tuple[dict[int, Solution], int]]] = defaultdict(list)

    @abstractmethod
    def solve(self, data: Centred, candidates: Sequence[Params], final: bool = False) -> Solution:
        """Fit candidates of one layout; a `final` fit is shown to users, to all its digits."""

    def scores(self, candidates: Sequence[Params], folds: Sequence[int]) -> Scores:
        return Scores.joined(
            (places, self.score_group(layout, [candidates[place] for place in places], folds))
            for layout, places in self.by_layout(candidates).items()
        )

    def score_group(self, layout: Layout, group: list[Params], folds: Sequence[int]) -> Scores:
        problem, scores = self.problem, Scores.empty(len(folds), len(group))
        solutions: dict[int, Solution] = {}

        def work(place: int) -> None:
            fold = folds[place]
            data = self.centred(layout, fold)
            solution = solutions[fold] = self.solve(data, group)
            scores.train[place], scores.validation[place] = self._score(data, solution, fold)
            scores.converged[place] = solution.converged
            problem.context.advance(len(group))

        repeats = [problem.folds.locate(fold)[0] for fold in folds]
        for repeat in dict.fromkeys(repeats):
            shared = self._shared_moments(layout, repeat) and problem.scorer.loss == "squared"
            effort = layout.size * len(group) * (layout.size if shared else problem.design.size)
            spread = problem.context.pool.map if effort > _THREADED_WORK else map
            list(spread(work, [place for place, own in enumerate(repeats) if own == repeat]))
        for place, candidate in enumerate(group):
            self._solutions[_key(candidate)].append((solutions, place))
        return scores

    def held_out(self, candidate: Params) -> Tensor:
        problem, fits = self.problem, self.fold_fits(candidate)
        outputs = np.full((*problem.folds.parts.shape, 1), np.nan)
        for repeat in range(len(outputs)):
            places = ((problem.folds.locate(fold), fit) for fold, fit in fits.items())
            own = {part: fit for (at, part), fit in places if at == repeat}

            def predict(part: int, rows: Indices, block: Block) -> None:
                if part in own:  # noqa: B023
                    outputs[repeat, rows] = _outputs(own[part], block).T  # noqa: B023

            list(problem.scan(repeat, predict, self.layout(candidate).size))
        return outputs

    def outputs(self, candidates: Sequence[Params], fold: int) -> Tensor:
        """Read the rows once for all the candidates of a layout."""
        rows = self.problem.folds.validation(fold)
        outputs = np.empty((len(candidates), len(rows), 1))
        for layout, places in self.by_layout(candidates).items():
            fits = [self.fold_fits(candidates[place])[fold] for place in places]
            fit = fits[0]._replace(coefficients=np.vstack([own.coefficients for own in fits]))
            for span in spans(len(rows), layout.size):
                outputs[places, span, 0] = _outputs(fit, self.problem.design.read(rows[span]))
        return outputs

    def refit(self, candidate: Params) -> Fit:
        solution = self.solve(self.centred(self.layout(candidate), None), [candidate], final=True)
        details = {"coefficients": describe_coefficients(solution.encoder, solution.coefficients)}
        return Fit(solution.encoder, {"coefficients": solution.coefficients}, details)

    def path(self, candidates: Sequence[Params], selected: Params) -> dict[str, Any]:
        layout = self.layout(selected)
        line = [
            c for c in candidates if c.get("alpha") and c | {"alpha": 0} == selected | {"alpha": 0}
        ]
        line = sorted(line, key=lambda c: c["alpha"])[:: -(-len(line) // PATH_POINTS) or 1]
        if len(line) < 2:
            return {}
        weights = self.mean_weights(line)
        return describe_path(
            layout, "alpha", [c["alpha"] for c in line], weights, selected["alpha"]
        )

    def mean_weights(self, line: Sequence[Params]) -> Matrix:
        """Average the folds' weights, which are at hand where a fit on all the rows is not."""
        return np.array([self.fold_weights(candidate).mean(axis=0) for candidate in line])

    def fold_weights(self, candidate: Params) -> Matrix:
        return np.array([fit.coefficients[0, 1:] for fit in self.fold_fits(candidate).values()])

    def fold_fits(self, candidate: Params) -> dict[int, Solution]:
        return {
            fold: solution._replace(coefficients=solution.coefficients[place : place + 1])
            for solutions, place in self._solutions[_key(candidate)]
            for fold, solution in sorted(solutions.items())
        }

    def layout(self, candidate: Params) -> Layout:
        """Scaling cannot change an unpenalised fit, so that one always gets the accurate kind."""
        degree, unpenalised = key = candidate["degree"], not candidate.get("alpha")
        if key not in self._layouts:
            layout = self.problem.layout(degree, self.drop_first)
            self._layouts[key] = replace(layout, scale="standard") if unpenalised else layout
        return self._layouts[key]

    def by_layout(self, candidates: Sequence[Params]) -> dict[Layout, list[int]]:
        groups = defaultdict(list)
        for place, candidate in sorted(enumerate(candidates), key=lambda item: item[1]["degree"]):
            groups[self.layout(candidate)].append(place)
        return groups

    def centred(self, layout: Layout, fold: int | None) -> Centred:
        if fold is None and self._whole and self._whole.encoder.layout is layout:
            return self._whole
        problem = self.problem
        repeat = None if fold is None else problem.folds.locate(fold)[0]
        if shared := self._shared_moments(layout, repeat):
            data = shared.centred(layout, fold)
        else:
            data = Centred(problem, problem.encoder(layout, fold), problem.folds.train(fold))
        if fold is None:
            self._whole = data
        return data

    def whole_at_each_degree(self) -> list[Centred]:
        degrees = self.options.axes()["degree"]
        return [self.centred(self.layout({"degree": d, "alpha": 1}), None) for d in degrees]

    def _shared_moments(self, layout: Layout, repeat: int | None) -> SharedMoments | None:
        """Keep one repeat's pass for each degree; the refit, `repeat` None, can use any."""
        problem = self.problem
        if not _shares(layout, problem.design.size, problem.folds.size, problem.context.budget):
            return None
        known = self._shared.get(layout.degree)
        if known is None or repeat not in (None, known[0]):
            known = repeat or 0, SharedMoments(problem, layout, repeat or 0)
            self._shared[layout.degree] = known
        return known[1]

    def _score(self, data: Centred, solution: Solution, fold: int) -> tuple[Vector, Vector]:
        if self.problem.scorer.loss == "squared":
            train = data.training_mse(solution.coefficients)
            validation = data.validation_mse(solution.coefficients)
        else:
            train, validation = self._score_rows(solution, data.rows), None
        if validation is None:
            validation = self._score_rows(solution, self.problem.folds.validation(fold))
        return train, validation

    def _score_rows(self, solution: Solution, rows: Indices) -> Vector:
        problem, totals = self.problem, np.zeros(len(solution.coefficients))
        for span in spans(len(rows), sum(solution.coefficients.shape)):
            outputs = _outputs(solution, problem.design.read(rows[span]))
            weight = problem.weights[rows[span]].sum()
            totals += weight * problem.scorer(outputs[..., None], rows[span])
        return np.asarray(totals / problem.weights[rows].sum())


class LeastSquaresFamily(LinearFamily):
    task = "regression"
    default_alphas: ClassVar[int] = 1

    def cost(self, options: Options, size: Size) -> Cost:
        axes = options.axes()
        layouts = [Layout(size.schema, degree=int(degree)) for degree in axes["degree"] or ()]
        candidates = count_candidates(axes, self.default_alphas) / len(layouts)
        costs = [_cost(layout, candidates, size) for layout in layouts]
        seconds, memory, terms = zip(*costs, strict=True)
        return Cost(sum(seconds), sum(memory), max(terms))


def _cost(layout: Layout, candidates: float, size: Size) -> Cost:
    terms, fits = float(layout.size), size.folds + 1
    rank, threads = min(terms, size.rows), min(size.budget.threads, fits)
    shared = _shares(layout, size.rows, fits, size.budget)
    reading = size.rows * terms * (rank / _PRODUCTS_A_SECOND + 1 / _CELLS_A_SECOND)
    solving = terms * rank * (5 * rank + 10 * candidates) / _PRODUCTS_A_SECOND + _SECONDS_A_FOLD
    held = fits * candidates * terms + 8 * threads * terms * rank + shared * fits * terms**2
    seconds = reading * (1 if shared else fits) + solving * fits
    return Cost(seconds, 8 * (held + 12 * size.rows), layout.size)


def _shares(layout: Layout, rows: int, parts: int, budget: Budget) -> bool:
    memory = 8 * parts * (layout.size + 2) ** 2
    return maps_linearly(layout) and layout.size < rows and memory < _SHARED_MEMORY * budget.memory


def _outputs(solution: Solution, block: Block) -> Matrix:
    outputs: Matrix = solution.coefficients[:, 1:] @ solution.encoder.columns(block)
    outputs += solution.coefficients[:, :1]
    return outputs


def _key(candidate: Params) -> Any:
    return frozenset(candidate.items())
