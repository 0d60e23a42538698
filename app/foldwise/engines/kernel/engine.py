"""The engine that `svm` and `svr` share.

A path is one kernel along ascending C, each solution starting from the last.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foldwise.core.arrays import Mask, Vector
from foldwise.core.options import Params, group_by, key_of
from foldwise.engines.base import Cost, Engine, Fit, Path, PathFit, Size
from foldwise.engines.kernel.cost import KernelBudget
from foldwise.engines.kernel.fold import KernelFold, Precision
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
    """A path as one fold solves it."""

    candidates: Path
    kernel: Kernel
    dtype: Precision

    @property
    def costs(self) -> Vector:
        return np.array([candidate["C"] for candidate in self.candidates], np.float64)


class KernelEngine(Engine):
    independent = ("kernel", "gamma")
    # Each step of C takes about three times as long as the one before.
    least_gain = 0.01
    # A piece costs a worker some hundredths of a second to take up, so it should last far longer.
    shortest_piece = 1 / 3
    fills_threads = True

    def __init__(self, family: Any, options: Any, problem: Problem) -> None:
        super().__init__(family, options, problem)
        self._budget, self._pool = KernelBudget(options, Size.of(problem)), problem.context.pool
        at_once = None if self._budget.folds_at_once >= self._pool.threads else 1
        self._resources = Resources(self._budget.cache, self._pool, at_once=at_once)

    @classmethod
    def cost(cls, options: Any, size: Size) -> Cost:
        return KernelBudget(options, size).cost

    @abstractmethod
    def solve(self, fold: KernelFold, line: Line, points: Points, resources: Resources) -> Machines:
        """Fit the fold's training points."""

    def units(self, fold: KernelFold) -> tuple[float, float]:
        """Return the target's spread as it is fitted, and as the outputs have it."""
        return 1.0, 1.0

    def describe(self, machines: Machines) -> dict[str, Any]:
        """Return more JSON on a refit, or raise what the family knows of its failure."""
        return {}

    def paths(self, candidates: Sequence[Params]) -> list[Path]:
        paths = group_by(candidates, lambda candidate: key_of(candidate | {"C": 0}))
        return [sorted(path, key=lambda candidate: candidate["C"]) for path in paths]

    def prepare(self, paths: Sequence[Path], repeat: int) -> int:
        return self._budget.folds_at_once

    def fit_fold(self, paths: Sequence[Path], fold: int, keep: Callable[[PathFit], None]) -> None:
        data = KernelFold(self.problem, fold)
        sharing: dict[tuple[str, Precision], list[Line]] = defaultdict(list)
        for line in self._lines(data, paths):
            sharing[line.kernel.name, line.dtype].append(line)
        for (name, dtype), lines in sharing.items():
            points = data.points(name, dtype, self._budget.stores(refit=False), self._pool)
            fit = partial(self._fit_line, data, points, keep)
            self._pool.map(fit, lines, self._resources.at_once)
            del points, fit  # before the next are made

    @_QUIET
    def refit(self, candidate: Params, fits: Sequence[PathFit]) -> Fit:
        fold = KernelFold(self.problem, None)
        (line,) = self._lines(fold, [[candidate]])
        store = self._budget.stores(refit=True)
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

    @_QUIET
    def _fit_line(
        self, fold: KernelFold, points: Points, keep: Callable[[PathFit], None], line: Line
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
        converged = self._converged(fold, line, machines)
        assert fold.fold is not None
        keep(PathFit(line.candidates, fold.fold, *scores, converged, held_out.copy()))

    def _lines(self, fold: KernelFold, paths: Sequence[Path]) -> list[Line]:
        unit, kernels = self.units(fold)[0], [fold.kernel(path[0]) for path in paths]
        return [
            Line(path, kernel, fold.precision(kernel, path[-1]["C"] / unit))
            for path, kernel in zip(paths, kernels, strict=True)
        ]

    def _converged(self, fold: KernelFold, line: Line, machines: Machines) -> Mask:
        """A small gap is no evidence where rounding is larger."""
        lengths = np.linalg.norm(machines.coefficients, axis=2).max(axis=1) / self.units(fold)[1]
        resolved = fold.resolves(line.kernel, lengths, line.dtype)
        return np.asarray((machines.gaps < TOLERANCE).all(axis=1) & resolved)
