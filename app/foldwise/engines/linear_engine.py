"""What the engines of linear models share: layouts, penalties, paths and the report."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.options import Params, group_by
from foldwise.engines.base import Cost, Engine, Fit, Path, Size
from foldwise.engines.linear_model import (
    PATH_POINTS,
    LinearFamily,
    Uncertainty,
    describe_coefficients,
    describe_path,
    describe_stability,
)
from foldwise.engines.problem import Problem
from foldwise.errors import Notice
from foldwise.penalties import Penalty
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout

NOT_CONVERGED = (
    "The final fit stopped short of its minimum. Scale the features (preprocessing.scale "
    "standard), or use a stronger penalty or a lower degree."
)


class LinearEngine(Engine):
    """A path is one layout and one mix of L1 and L2, from the strongest penalty down.

    `PathFit.models` has shape (candidates, width, 1 + terms), in the layout's order.
    """

    family: LinearFamily
    independent = ("degree",)
    # Where scaling cannot change an unpenalised fit, that fit gets the most accurate kind.
    standardises_unpenalised: ClassVar[bool] = True

    def __init__(self, family: LinearFamily, options: Any, problem: Problem) -> None:
        super().__init__(family, options, problem)
        self.loss = family.loss(options, len(problem.classes))
        self._layouts: dict[Hashable, Layout] = {}
        self._term_rules: dict[Layout, tuple[Vector | None, Vector | None]] = {}

    @classmethod
    def cost(cls, options: Any, size: Size) -> Cost:
        layouts = [Layout(size.schema, degree=degree) for degree in options.axes()["degree"]]
        candidates = options.count() / len(layouts)
        costs = [cls.layout_cost(options, layout, candidates, size) for layout in layouts]
        seconds, memory, terms, shared = zip(*costs, strict=True)
        return Cost(sum(seconds), sum(memory), max(terms), sum(shared))

    @classmethod
    @abstractmethod
    def layout_cost(cls, options: Any, layout: Layout, candidates: float, size: Size) -> Cost:
        """Estimate the sweep of this many candidates of one degree."""

    @abstractmethod
    def largest_useful_lasso(self) -> float:
        """Return the lasso from which no weight leaves 0, on all the rows."""

    def term_squares(self) -> tuple[Layout, Vector]:
        """For ridge's default grid: the first degree's terms, and each one's centred squares."""
        raise NotImplementedError

    def paths(self, candidates: Sequence[Params]) -> list[Path]:
        def order(candidate: Params) -> tuple[float, float]:
            return candidate["degree"], -self.family.penalty(candidate, 1.0).strength

        def mix(candidate: Params) -> Hashable:
            penalised = self.is_penalised(candidate)
            return candidate["degree"], penalised, penalised and candidate.get("l1_ratio")

        return group_by(sorted(candidates, key=order), mix)

    def is_penalised(self, candidate: Params) -> bool:
        return self.family.penalty(candidate, 1.0).strength > 0

    def layout(self, candidate: Params) -> Layout:
        return self.layout_at(candidate["degree"], self.is_penalised(candidate))

    def layout_at(self, degree: int, penalised: bool = True) -> Layout:
        if (key := (degree, penalised)) not in self._layouts:
            layout = self.problem.layout(degree, self.family.drops_first_level and not penalised)
            standard = self.standardises_unpenalised and not penalised
            self._layouts[key] = replace(layout, scale="standard") if standard else layout
        return self._layouts[key]

    def penalties(self, path: Path, weight: float) -> list[Penalty]:
        """Return the path's penalties for training rows of this total weight."""
        penalties = [self.family.penalty(candidate, weight) for candidate in path]
        factors, signs = self.term_rules(self.layout(path[0]))
        if factors is None and signs is None:
            return penalties
        return [Penalty(own.ridge, own.lasso, factors, signs) for own in penalties]

    def term_rules(self, layout: Layout) -> tuple[Vector | None, Vector | None]:
        """Return each term's penalty factor and sign, or None where the job sets none."""
        if layout not in self._term_rules:
            factors, signs = self.problem.penalty_factors, self.problem.monotone
            self._term_rules[layout] = (
                _term_factors(layout, factors) if factors else None,
                _term_signs(layout, signs) if signs else None,
            )
        return self._term_rules[layout]

    def described(
        self,
        encoder: Encoder,
        coefficients: Matrix,
        converged: bool,
        uncertainty: Uncertainty | None = None,
    ) -> Fit:
        """Return the fit that has these coefficients, of shape (width, 1 + terms)."""
        entries = describe_coefficients(encoder, coefficients, self.problem.classes, uncertainty)
        notices = [] if converged else [Notice(code="not_converged", message=NOT_CONVERGED)]
        return Fit(encoder, {"coefficients": coefficients}, {"coefficients": entries}, notices)

    def report(
        self, candidates: Sequence[Params], selected: Params, models: Callable[[Params], list[Any]]
    ) -> dict[str, Any]:
        """The path averages the folds' weights, which are at hand where a fit on all is not."""
        layout, name = self.layout(selected), self.options.hyperparameters[-1].name
        line = [c for c in candidates if c | {name: 0} == selected | {name: 0}]
        line = sorted(filter(self.is_penalised, line), key=lambda candidate: candidate[name])
        line, report = line[:: -(-len(line) // PATH_POINTS) or 1], {}
        if len(line) > 1:
            weights = np.array([np.mean(models(candidate), axis=0)[:, 1:] for candidate in line])
            # With more than two classes, a term is shown by the length of its weights.
            shown = weights[:, 0] if self.problem.width == 1 else np.linalg.norm(weights, axis=1)
            values = [candidate[name] for candidate in line]
            report = describe_path(self.layout(line[0]), name, values, shown, selected[name])
        if self.family.selects_terms(selected):
            report |= describe_stability(layout, abs(np.array(models(selected))).max(axis=1)[:, 1:])
        return report


def _term_factors(layout: Layout, factors: Mapping[str, float]) -> Vector:
    """A product of several columns has the largest of their factors."""
    own = [factors.get(column.name, 1.0) for column in layout.schema.columns]
    owners, places = layout.owners
    return np.array([max(own[column] for column in owner) for owner in owners], np.float64)[places]


def _term_signs(layout: Layout, monotone: Mapping[str, int]) -> Vector:
    """Every transform rises, so all of a number's terms take its sign. Its gap flag is free."""
    signs, columns = np.zeros(layout.size), layout.schema.columns
    numbers = layout.schema.numbers
    signs[: len(numbers)] = [monotone.get(columns[own.column].name, 0) for own in numbers]
    return signs
