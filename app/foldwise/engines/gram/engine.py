"""Squared loss under any penalty, from each fold's centred cross-products."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from foldwise.core.arrays import Indices, Mask, Matrix, Tensor, Vector
from foldwise.core.context import Budget
from foldwise.core.options import Params
from foldwise.engines.base import Cost, Fit, Path, PathFit, Size
from foldwise.engines.gram.moments import Centred, SharedMoments
from foldwise.engines.gram.solving import gradient_at_zero, solve
from foldwise.engines.gram.unpenalised import unpenalised_fit
from foldwise.engines.linear_engine import NOT_CONVERGED, LinearEngine
from foldwise.engines.linear_model import LinearFamily
from foldwise.engines.problem import Problem
from foldwise.errors import TrainingFailed
from foldwise.penalties import Penalty
from foldwise.terms.block import Block, spans
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout
from foldwise.terms.term_map import maps_linearly

# The shared pass keeps a square of sums for each part, within this share of the budget.
_SHARED_MEMORY = 0.25
# Below this much arithmetic a fold, threads only take turns with the interpreter.
_THREADED_WORK = 5e5
# What one core does in a second, roughly: products through BLAS, and values read and encoded.
PRODUCTS_A_SECOND, CELLS_A_SECOND = 2e10, 3e8
SECONDS_A_FOLD = 1e-3


class GramEngine(LinearEngine):
    def __init__(self, family: LinearFamily, options: Any, problem: Problem) -> None:
        super().__init__(family, options, problem)
        self._shared: dict[int, tuple[int, SharedMoments]] = {}
        self._encoders: dict[tuple[Layout, int], Encoder] = {}
        self._whole: Centred | None = None

    @classmethod
    def layout_cost(cls, options: Any, layout: Layout, candidates: float, size: Size) -> Cost:
        terms, fits = float(layout.size), size.folds + 1
        rank, threads = min(terms, size.rows), min(size.budget.threads, fits)
        shared = _shares(layout, size.rows, fits, size.budget)
        reading = size.rows * terms * (rank / PRODUCTS_A_SECOND + 1 / CELLS_A_SECOND)
        solving = terms * rank * (5 * rank + 10 * candidates) / PRODUCTS_A_SECOND + SECONDS_A_FOLD
        # Under bounds, a ridge is solved on the Gram matrix however wide the table.
        side = terms if "monotone" in size.extras else rank
        held = fits * candidates * terms + 8 * threads * terms * side + shared * fits * terms**2
        seconds = reading * (1 if shared else fits) + solving * fits
        return Cost(seconds, 8 * (held + 12 * size.rows), layout.size, shared * reading)

    def largest_useful_lasso(self) -> float:
        layouts = map(self.layout_at, self.options.axes()["degree"])
        return max(
            Penalty(0, 0, *self.term_rules(layout)).largest_useful_lasso(
                gradient_at_zero(self.centred(layout, None))
            )
            for layout in layouts
        )

    def term_squares(self) -> tuple[Layout, Vector]:
        layout = self.layout_at(min(self.options.axes()["degree"]))
        data = self.centred(layout, None)
        squares = np.square(data.whole).sum(axis=1) if data.wide else data.gram.diagonal()
        return layout, squares[:-1]

    def prepare(self, paths: Sequence[Path], repeat: int) -> int:
        problem, work = self.problem, 0
        for path in paths:
            layout = self.layout(path[0])
            from_sums = self._shared_moments(layout, repeat) and problem.scorer.loss == "squared"
            work += layout.size * len(path) * (layout.size if from_sums else problem.design.size)
        return problem.context.budget.threads if work > _THREADED_WORK else 1

    def fit_fold(self, paths: Sequence[Path], fold: int, keep: Callable[[PathFit], None]) -> None:
        for layout, own in groupby(paths, lambda path: self.layout(path[0])):
            data = self.centred(layout, fold)
            self._encoders[layout, fold] = data.encoder
            for path in own:
                coefficients, converged = self.solve(data, path)
                scores = self._score(data, coefficients, fold)
                keep(PathFit(path, fold, *scores, converged, models=coefficients[:, None]))

    def solve(self, data: Centred, path: Path, final: bool = False) -> tuple[Matrix, Mask]:
        """Return coefficients of shape (candidates, 1 + terms), and whether they converged."""
        weights, converged = solve(data, self.penalties(path, data.weight), final)
        return data.with_intercepts(weights), converged

    def predict(self, fits: Sequence[PathFit]) -> Iterator[tuple[Indices, Tensor]]:
        problem, layout = self.problem, self.layout(fits[0].candidates[0])
        locate = problem.folds.locate
        models = {locate(f.fold)[1]: (self._encoder(layout, f.fold), f.models[:, 0]) for f in fits}

        def visit(part: int, rows: Indices, block: Block) -> list[tuple[Indices, Tensor]]:
            return [(rows, _outputs(*models[part], block))] if part in models else []

        if len(fits) > 1:  # One pass in the table's order serves all the folds.
            for _, blocks in problem.scan(locate(fits[0].fold)[0], visit, layout.size):
                yield from blocks
            return
        rows, (part,) = problem.folds.validation(fits[0].fold), models
        for span in spans(len(rows), layout.size):
            yield from visit(part, rows[span], problem.design.read(rows[span]))

    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        data = self.centred(self.layout(candidate), None)
        if not self.is_penalised(candidate) and not self.problem.monotone:
            return unpenalised_fit(data)
        coefficients, converged = self.solve(data, [candidate], final=True)
        if not converged[0] and not fits:
            # With no folds, nothing has shown that so unfinished a fit predicts well.
            raise TrainingFailed("not_converged", NOT_CONVERGED)
        return self.described(data.encoder, coefficients, converged[0])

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

    def _encoder(self, layout: Layout, fold: int) -> Encoder:
        """It is learned again for a fold that another worker fitted."""
        return self._encoders.get((layout, fold)) or self.centred(layout, fold).encoder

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

    def _score(self, data: Centred, coefficients: Matrix, fold: int) -> tuple[Vector, Vector]:
        if self.problem.scorer.loss == "squared":
            train, validation = data.training_mse(coefficients), data.validation_mse(coefficients)
        else:
            train, validation = self._score_rows(data.encoder, coefficients, data.rows), None
        if validation is None:
            rows = self.problem.folds.validation(fold)
            validation = self._score_rows(data.encoder, coefficients, rows)
        return train, validation

    def _score_rows(self, encoder: Encoder, coefficients: Matrix, rows: Indices) -> Vector:
        problem, totals = self.problem, np.zeros(len(coefficients))
        for span in spans(len(rows), sum(coefficients.shape)):
            outputs = _outputs(encoder, coefficients, problem.design.read(rows[span]))
            totals += problem.weights[rows[span]].sum() * problem.score(outputs, rows[span])
        return np.asarray(totals / problem.weights[rows].sum())


def _shares(layout: Layout, rows: int, parts: int, budget: Budget) -> bool:
    memory = 8 * parts * (layout.size + 2) ** 2
    return maps_linearly(layout) and layout.size < rows and memory < _SHARED_MEMORY * budget.memory


def _outputs(encoder: Encoder, coefficients: Matrix, block: Block) -> Tensor:
    outputs: Matrix = coefficients[:, 1:] @ encoder.columns(block)
    outputs += coefficients[:, :1]
    return outputs[..., None]
