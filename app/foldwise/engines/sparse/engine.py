"""Any linear model on sparse terms. A fold's rows are encoded once, and serve every path."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.options import Params
from foldwise.engines.base import Cost, Fit, Path, PathFit, Size
from foldwise.engines.linear_engine import LinearEngine
from foldwise.engines.linear_grids import term_variances
from foldwise.engines.newton.logistic import separable
from foldwise.engines.newton.margin import describe_margin
from foldwise.engines.sparse.cost import fit_bytes, sparse_cost, stored_values
from foldwise.engines.sparse.training import Training, rows_of
from foldwise.errors import Notice
from foldwise.penalties import Penalty
from foldwise.solvers.sparse.path import Minimum
from foldwise.terms.categories import FEW_LEVELS
from foldwise.terms.layout import Layout
from foldwise.terms.sparse import largest

# What the last step may still gain, as a share of the objective, on a fold and in the final fit.
# A large table's fold scores then have about four digits, far more than its folds agree on.
_SMALL_TOLERANCES, _LARGE_TOLERANCES = (1e-11, 1e-13), (1e-4, 1e-7)
_LARGE_VALUES = 300_000
# The report needs only a fold's largest weights.
_KEPT_WEIGHTS = 5000
# The dense engines are the quicker, and do not mind correlated terms, until there are this many
# level terms, or their cross-products over the rows come to this many.
_MANY_LEVELS, _MANY_PRODUCTS = 1000, 2e10


class SparseEngine(LinearEngine):
    """Each of `PathFit.models` holds the places and the sizes of the largest weights."""

    @classmethod
    def suits(cls, options: Any, size: Size) -> bool:
        if size.schema.sparse:
            return True
        if all(category.size <= FEW_LEVELS for category in size.schema.categories):
            return False
        layout = Layout(size.schema, degree=max(options.axes()["degree"]))
        levels = layout.levels.size
        costly = levels > layout.dense and size.rows * levels**2 > _MANY_PRODUCTS
        many = costly or levels > _MANY_LEVELS
        return many and not size.leave_one_out and cls.takes_text(options)

    @classmethod
    def takes_sparse(cls, options: Any) -> bool:
        """Gradient descent shows the textbook's steps, on dense terms."""
        return getattr(options, "solver", None) is None

    @classmethod
    def takes_text(cls, options: Any) -> bool:
        """Without a penalty, rare terms would only memorise their rows."""
        return cls.takes_sparse(options) and _all_penalised(options)

    @classmethod
    def layout_cost(cls, options: Any, layout: Layout, candidates: float, size: Size) -> Cost:
        return sparse_cost(layout, candidates, size)

    def largest_useful_lasso(self) -> float:
        layout = self.layout_at(min(self.options.axes()["degree"]))
        return self._training(layout).largest_useful_lasso(Penalty(0, 0, *self.term_rules(layout)))

    def term_squares(self) -> tuple[Layout, Vector]:
        return self.layout_at(1), term_variances(self.problem) * self.problem.weights.sum()

    def prepare(self, paths: Sequence[Path], repeat: int) -> int:
        size = Size.of(self.problem)
        largest = max(fit_bytes(self.layout(path[0]), size) for path in paths)
        return int(np.clip(size.budget.memory // (2 * largest), 1, size.budget.threads))

    def fit_fold(self, paths: Sequence[Path], fold: int, keep: Callable[[PathFit], None]) -> None:
        problem, rows = self.problem, self.problem.folds.validation(fold)
        for layout, own in groupby(paths, lambda path: self.layout(path[0])):
            training = self._training(layout, fold)
            held_out = rows_of(problem, training.encoder, rows)
            for path in own:
                outputs = np.empty((len(path), len(rows), problem.width))
                train, converged, models = np.empty(len(path)), np.empty(len(path), bool), []
                for place, found in enumerate(self._follow(training, path, final=False)):
                    outputs[place] = held_out.scores(np.ascontiguousarray(found.coefficients.T)).T
                    train[place] = problem.score(found.scores.T[None], training.rows)[0]
                    converged[place] = found.converged
                    models.append(_largest(found.coefficients))
                scores = train, problem.score(outputs, rows), converged
                keep(PathFit(path, fold, *scores, outputs, models))

    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        training = self._training(self.layout(candidate))
        (found,) = self._follow(training, [candidate], final=True)
        fit = self.described(training.encoder, found.coefficients, found.converged)
        self.finish(fit, candidate, found.scores, self.problem.target[training.rows])
        return fit

    def finish(self, fit: Fit, candidate: Params, outputs: Matrix, target: Vector) -> None:
        """Add to the fit on all the rows, or say why there is none."""
        if not self.is_penalised(candidate):
            if self.problem.classes and self.loss.values(outputs, target).max() < np.log(2):
                raise separable()
            message = "Standard errors are not computed beside sparse or text terms."
            fit.notices.append(Notice(code="no_standard_errors", message=message))

    def report(
        self, candidates: Sequence[Params], selected: Params, models: Callable[[Params], list[Any]]
    ) -> dict[str, Any]:
        def written_out(candidate: Params) -> list[Matrix]:
            kept = models(candidate)
            weights = np.zeros((len(kept), 1, 1 + self.layout(candidate).size), np.float32)
            for own, (places, sizes) in zip(weights, kept, strict=True):
                own[0, 1 + places] = sizes
            return list(weights)

        return super().report(candidates, selected, written_out)

    def _training(self, layout: Layout, fold: int | None = None) -> Training:
        problem = self.problem
        return Training(
            problem, problem.encoder(layout, fold), problem.folds.train(fold), self.loss
        )

    def _follow(self, training: Training, path: Path, final: bool) -> Iterator[Minimum]:
        penalties = self.penalties(path, float(training.weights.sum()))
        large = stored_values(training.encoder.layout, self.problem.design.size) >= _LARGE_VALUES
        tolerance = (_LARGE_TOLERANCES if large else _SMALL_TOLERANCES)[final]
        return training.follow(penalties, tolerance)


class SparseMarginEngine(SparseEngine):
    @classmethod
    def takes_sparse(cls, options: Any) -> bool:
        """The hard margin is found on dense terms."""
        return _all_penalised(options)

    def finish(self, fit: Fit, candidate: Params, outputs: Matrix, target: Vector) -> None:
        fit.details.update(describe_margin(fit.values["coefficients"], outputs, target))


def _all_penalised(options: Any) -> bool:
    axes = options.axes()
    return not {0, np.inf} & set(axes.get("alpha", axes.get("C", [0])) or ())


def _largest(coefficients: Matrix) -> tuple[Indices, Vector]:
    """With more than two classes, a term's size is the length of its weights."""
    weights = coefficients[:, 1:]
    sizes = weights[0] if len(weights) == 1 else np.linalg.norm(weights, axis=0)
    places = largest(sizes, _KEPT_WEIGHTS)
    return places.astype(np.int32), sizes[places].astype(np.float32)
