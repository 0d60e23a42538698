"""The search that `svm` and `svr` share.

Its unit is a path: one fold and one kernel, along ascending C, each solution starting from the
last. A path's scores go into the problem's memo, so that any worker can compute them.
"""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foldwise.core.arrays import Mask, Tensor, Vector
from foldwise.core.options import Params
from foldwise.engines.base import Fit, Scores, Size, Sweep
from foldwise.engines.kernel.cost import Shares
from foldwise.engines.kernel.fold import KernelFold, Precision
from foldwise.engines.kernel.options import DEFAULT_COSTS, DEFAULT_GAMMAS
from foldwise.engines.problem import Problem
from foldwise.errors import TrainingFailed
from foldwise.solvers.kernel.decomposition import Resources
from foldwise.solvers.kernel.dual import TOLERANCE
from foldwise.solvers.kernel.kernels import Kernel, Points
from foldwise.solvers.kernel.machines import Machines, outputs

# The refit has more rows than a fold and no warm start, and the job is lost if it fails.
_REFIT_PATIENCE = 4
# A polynomial can overflow. Its gap is then no number, which marks it as not converged.
_QUIET = np.errstate(over="ignore", invalid="ignore")


class Line(NamedTuple):
    """Candidates that differ in C alone, ascending."""

    candidates: list[Params]
    kernel: Kernel
    dtype: Precision

    @property
    def costs(self) -> Vector:
        return np.array([candidate["C"] for candidate in self.candidates], np.float64)


class KernelSweep(Sweep):
    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        budget = problem.context.budget
        shape = problem.design.size, len(problem.folds), len(problem.classes)
        self._shares = Shares(options, Size(problem.design.schema, *shape, budget))
        self._pool = problem.context.pool
        at_once = None if self._shares.lanes >= budget.threads else 1
        self._resources = Resources(self._shares.cache, self._pool, at_once=at_once)

    @abstractmethod
    def solve(self, fold: KernelFold, line: Line, points: Points, resources: Resources) -> Machines:
        """Fit the fold's training points."""

    def units(self, fold: KernelFold) -> tuple[float, float]:
        """Return the target's spread as it is fitted, and as the outputs have it."""
        return 1.0, 1.0

    def describe(self, machines: Machines) -> dict[str, Any]:
        """Return more JSON on a refit, or raise what the family knows of its failure."""
        return {}

    def default_axis(self, name: str) -> list[float]:
        fold, given = KernelFold(self.problem, None), self.options.axes()
        first = {key: values[0] for key, values in given.items() if values}
        norm = fold.mean_norm(first["kernel"])
        if name == "gamma":
            # A polynomial grows with gamma's power, so it gets there sooner.
            return list((DEFAULT_GAMMAS / norm / (4 if first["kernel"] == "poly" else 1)).tolist())
        kernel = fold.kernel(self.options.canonical({"gamma": 0.25 / norm} | first))
        size = float(np.clip(kernel.diagonal(np.array([norm]))[0], 1e-100, 1e100))
        return list((DEFAULT_COSTS * self.units(fold)[0] / size / fold.weights.mean()).tolist())

    def scores(self, candidates: Sequence[Params], folds: Sequence[int]) -> Scores:
        memo, context = self.problem.memo, self.problem.context
        missing = {f: [c for c in candidates if _key(f, c) not in memo] for f in folds}
        fits, known, started = sum(map(len, missing.values())), len(memo), time.monotonic()
        context.advance(len(candidates) * len(folds) - fits)

        def advance(more: int) -> None:
            context.advance(more)
            under_way = more * (self._pool.threads - 1)
            context.check_pace(started, min((len(memo) - known + under_way) / fits, 1))

        work = [fold for fold in missing if missing[fold]]
        self._pool.map(lambda f: self._score_fold(f, missing[f], advance), work, self._shares.lanes)
        found = np.array([[memo[_key(f, c)][:3] for c in candidates] for f in folds], np.float64)
        return Scores(found[..., 0], found[..., 1], found[..., 2] > 0)

    def held_out(self, candidate: Params) -> Tensor:
        problem, folds = self.problem, self.problem.folds
        result = np.full((*folds.parts.shape, problem.width), np.nan)
        for fold in range(len(folds)):
            own = problem.memo[_key(fold, candidate)][3]
            result[folds.locate(fold)[0], folds.validation(fold)] = own
        return result

    @_QUIET
    def refit(self, candidate: Params) -> Fit:
        fold = KernelFold(self.problem, None)
        (line,) = self._lines(fold, [candidate])
        store = self._shares.stores(refit=True)
        points = fold.points(line.kernel.name, line.dtype, store, self._pool)
        machines = self.solve(
            fold, line, points, self._resources._replace(patience=_REFIT_PATIENCE)
        )
        del points
        details = self.describe(machines)
        if not self._converged(fold, line, machines).all():
            raise TrainingFailed(
                "not_converged",
                "The fit on all the rows did not converge. Scale the features "
                "(preprocessing.scale standard), or use a lower C, gamma or degree.",
            )
        support, starts = machines.support()
        design, rows = self.problem.design, fold.train[support]
        values = {
            "kernel": line.kernel._asdict(),
            "support_vectors": fold.encoder.matrix(design, rows),
            "support_rows": design.source_rows[rows],
            "origin": fold.origin(line.kernel.name),
            "starts": starts,
            "coefficients": np.ascontiguousarray(machines.coefficients[0][:, support]),
            "intercepts": machines.intercepts[0].copy(),
            "norms": machines.norms[0].copy(),
        }
        return Fit(fold.encoder, values, {"support_vectors": len(rows)} | details)

    def _score_fold(
        self, index: int, candidates: list[Params], advance: Callable[[int], None]
    ) -> None:
        fold = KernelFold(self.problem, index)
        sharing: dict[tuple[str, Precision], list[Line]] = defaultdict(list)
        for line in self._lines(fold, candidates):
            sharing[line.kernel.name, line.dtype].append(line)
        for (name, dtype), lines in sharing.items():
            points = fold.points(name, dtype, self._shares.stores(refit=False), self._pool)
            score = partial(self._score_line, fold, points, advance)
            self._pool.map(score, lines, self._resources.at_once)
            del points, score  # before the next are made

    @_QUIET
    def _score_line(
        self, fold: KernelFold, points: Points, advance: Callable[[int], None], line: Line
    ) -> None:
        split, scorer, resources = len(fold.train), self.problem.scorer, self._resources
        own = points[:split]
        machines = self.solve(fold, line, own, resources)
        if machines.fitted is None:
            train, held_out = np.split(
                outputs(machines, line.kernel, own, points, resources), [split], 1
            )
        else:
            train = machines.fitted[..., None]
            held_out = outputs(machines, line.kernel, own, points[split:], resources)
        scores = scorer(train, fold.train), scorer(held_out, fold.validation)
        results = np.transpose([*scores, self._converged(fold, line, machines)]).tolist()
        for candidate, result, values in zip(line.candidates, results, held_out, strict=True):
            self.problem.memo[_key(fold.fold, candidate)] = (*result, values.copy())
        advance(len(line.candidates))

    def _lines(self, fold: KernelFold, candidates: Sequence[Params]) -> list[Line]:
        grouped: dict[Hashable, list[Params]] = defaultdict(list)
        for candidate in sorted(candidates, key=lambda candidate: candidate["C"]):
            grouped[_key(None, candidate | {"C": 0})].append(candidate)
        lines, unit = [], self.units(fold)[0]
        for line in grouped.values():
            kernel = fold.kernel(line[0])
            lines.append(Line(line, kernel, fold.precision(kernel, line[-1]["C"] / unit)))
        return lines

    def _converged(self, fold: KernelFold, line: Line, machines: Machines) -> Mask:
        """A small gap is no evidence where rounding is larger."""
        lengths = np.linalg.norm(machines.coefficients, axis=2).max(axis=1) / self.units(fold)[1]
        resolved = fold.resolves(line.kernel, lengths, line.dtype)
        return np.asarray((machines.gaps < TOLERANCE).all(axis=1) & resolved)


def _key(fold: int | None, candidate: Params) -> Hashable:
    return fold, *sorted(candidate.items())
