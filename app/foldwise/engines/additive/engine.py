"""Fit an additive model on a fold. The model without its kernel part comes with it, for nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor
from foldwise.core.options import Params
from foldwise.engines.additive.cost import MOST_COLUMNS, SCORED_ROWS, fit_cost, fitted_rows
from foldwise.engines.additive.options import AdditiveOptions
from foldwise.engines.additive.predictor import column_sources
from foldwise.engines.base import Cost, Engine, Fit, Path, PathFit, Size
from foldwise.engines.linear_model import describe_coefficients
from foldwise.engines.sparse.scores import SparseScores, cross_fit
from foldwise.errors import Notice
from foldwise.solvers.additive.backfit import Rows
from foldwise.solvers.additive.fitting import Structure, fit_additive
from foldwise.solvers.additive.model import AdditiveFit
from foldwise.solvers.additive.nodes import Nodes
from foldwise.solvers.additive.screening import associations
from foldwise.terms.block import spans

# Knots are placed, and a wide table's columns screened, on a sample of this size.
_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 50_000, 10_000_000, 500


class AdditiveEngine(Engine):
    options: AdditiveOptions

    @classmethod
    def takes_sparse(cls, options: Any) -> bool:
        return True

    @classmethod
    def cost(cls, options: Any, size: Size) -> Cost:
        one = fit_cost(options, size)
        return one._replace(seconds=one.seconds * (1 + 0.85 * size.folds))

    def paths(self, candidates: Sequence[Params]) -> list[Path]:
        return [list(candidates)]

    def prepare(self, paths: Sequence[Path], repeat: int) -> int:
        budget = self.problem.context.budget
        fitting = budget.memory // fit_cost(self.options, Size.of(self.problem)).memory
        return int(np.clip(fitting, 1, budget.threads))

    def fit_fold(self, paths: Sequence[Path], fold: int, keep: Callable[[PathFit], None]) -> None:
        problem = self.problem
        train, held_out = problem.folds.train(fold), problem.folds.validation(fold)
        scores = self._sparse_scores(fold)[1]
        for path in paths:
            kernels = [bool(candidate["kernel"]) for candidate in path]
            fit, scored = self._fit(train, scores, any(kernels)), _sample(train, SCORED_ROWS)
            own, outputs = (
                self._outputs(fit, rows, scores, kernels) for rows in (scored, held_out)
            )
            both = problem.score(own, scored), problem.score(outputs, held_out)
            keep(PathFit(path, fold, *both, np.ones(len(path), bool), outputs))

    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        problem = self.problem
        linear, scores = self._sparse_scores(None)
        fit = self._fit(problem.folds.train(None), scores, candidate["kernel"])
        encoder = problem.encoder(problem.layout(), None)
        values, details = fit.to_plain(), self._describe(fit)
        if linear:
            values["coefficients"] = linear.coefficients
            details["coefficients"] = describe_coefficients(*linear, problem.classes, dense=False)
        return Fit(encoder, values, details, self._notices(fit, candidate))

    @property
    def _sources(self) -> list[Any]:
        schema = self.problem.design.schema
        sources = schema.sources
        return [sources[place] for place in column_sources(schema, self.problem.width)]

    def _sparse_scores(self, fold: int | None) -> tuple[SparseScores | None, Matrix]:
        problem = self.problem
        if not problem.design.schema.sparse:
            return None, np.empty((0, problem.design.size))
        return cross_fit(problem, fold, self.options.minimises(len(problem.classes)))

    def _read(self, rows: Indices, scores: Matrix) -> tuple[Matrix, Indices]:
        """Return the numbers, followed by the sparse sources' scores, and the codes."""
        numbers, codes, *_ = self.problem.design.read(rows)
        return np.vstack([numbers, scores[:, rows]]) if len(scores) else numbers, codes

    def _fit(self, rows: Indices, scores: Matrix, kernel: bool) -> AdditiveFit:
        problem, schema, sources = self.problem, self.problem.design.schema, len(self._sources)
        rows = _sample(rows, fitted_rows(len(rows), sources, problem.width))
        most = np.clip(_SAMPLE_CELLS // max(sources, 1), _FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS)
        sample = _sample(rows, int(most))
        numbers = self._read(sample, scores)[0]
        nodes = Nodes.place(numbers, [category.size for category in schema.categories])
        structure, columns = self._structure(kernel), np.arange(sources)
        loss = self.options.minimises(len(problem.classes))
        if sources > MOST_COLUMNS:
            strengths = associations(self._rows(sample, scores, nodes, columns), nodes, loss)
            strengths[structure.named_columns] = np.inf
            columns = np.sort(np.argsort(-strengths, kind="stable")[:MOST_COLUMNS])
        own = self._rows(rows, scores, nodes, columns), nodes.take(columns)
        fit = fit_additive(*own, loss, structure.among(columns), problem.context.pool)
        return fit.widened(nodes, columns)

    def _structure(self, kernel: bool) -> Structure:
        schema, pairs = self.problem.design.schema, self.options.pairs
        names = [schema.columns[source.column].name for source in self._sources]
        monotone = {
            p: way for p, name in enumerate(names) if (way := self.problem.monotone.get(name))
        }
        if not isinstance(pairs, list):
            return Structure(None if pairs == "auto" else pairs, kernel, monotone)
        column = column_sources(schema, self.problem.width).index
        named = [(column(a), column(b)) for a, b in self.options.source_pairs(schema)]
        return Structure(named, kernel, monotone)

    def _rows(self, rows: Indices, scores: Matrix, nodes: Nodes, columns: Indices) -> Rows:
        problem, positions = self.problem, np.empty((len(columns), len(rows)), np.float32)
        for span in spans(len(rows), len(nodes.sizes)):
            positions[:, span] = nodes.locate(*self._read(rows[span], scores))[columns]
        offset = None if problem.offset is None else problem.offset[rows]
        return Rows(positions, problem.target[rows], problem.fit_weights(rows), offset)

    def _outputs(
        self, fit: AdditiveFit, rows: Indices, sparse: Matrix, kernels: list[bool]
    ) -> Tensor:
        """Return shape (candidates, rows, width)."""
        outputs = np.empty((len(kernels), len(rows), self.problem.width))

        def predict(span: slice) -> None:
            positions = fit.nodes.locate(*self._read(rows[span], sparse))
            scores = fit.smooth_scores(positions)
            extra: Matrix | float = fit.kernel.predict(positions, scores) if fit.kernel else 0.0
            outputs[:, span] = [(scores + kernel * extra).T for kernel in kernels]

        self.problem.context.pool.map(predict, spans(len(rows), max(len(fit.nodes.sizes), 100)))
        return outputs

    def _describe(self, fit: AdditiveFit) -> dict[str, Any]:
        sources, layout = self._sources, fit.smooths.layout[:, :2].tolist()
        pairs = dict.fromkeys((first, second) for first, second in layout if second >= 0)
        return {
            "pairs": [[sources[first].name, sources[second].name] for first, second in pairs],
            "degrees_of_freedom": float(fit.freedom.sum() + len(fit.intercepts)),
        }

    def _notices(self, fit: AdditiveFit, candidate: Params) -> list[Notice]:
        total, sources = self.problem.design.size, len(self._sources)
        rows = fitted_rows(total, sources, self.problem.width)
        messages = {
            "columns_screened": sources > MOST_COLUMNS
            and f"An additive model takes the {MOST_COLUMNS} columns most related to the target, "
            f"of {sources:,}; each fold chose its own. A linear model takes them all.",
            "rows_sampled": rows < total
            and f"With these columns an additive model is fitted on {rows:,} rows, drawn at random "
            f"from {total:,}. Fewer columns leave room for more; a linear model takes them all.",
            "no_kernel_part": candidate["kernel"]
            and fit.kernel is None
            and "The curves and pairs left nothing that a kernel part could predict, so the model "
            "has none.",
        }
        return [Notice(code=code, message=text) for code, text in messages.items() if text]


def _sample(rows: Indices, most: int) -> Indices:
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
