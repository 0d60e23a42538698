"""The search that `svm` and `svr` share.

Its unit is a path: one fold and one kernel, along ascending C, each solution starting from the
last. A path's scores go into the problem's memo, so that any worker can compute them.
"""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from foldwise.errors import TrainingFailed
from foldwise.families.base import (
    Cost,
    Decision,
    Family,
    Fit,
    Scores,
    Size,
    Sweep,
    count_candidates,
)
from foldwise.families.kernel_cost import Shares, estimate
from foldwise.families.kernel_fold import KernelFold, Precision
from foldwise.families.kernel_model import KernelPredictor
from foldwise.families.kernel_options import DEFAULT_COSTS, DEFAULT_GAMMAS, KernelOptions
from foldwise.families.options import Params
from foldwise.families.problem import Problem
from foldwise.features.design import Block
from foldwise.features.encoder import Encoder
from foldwise.solvers.arrays import Mask, Tensor, Vector
from foldwise.solvers.decomposition import Means
from foldwise.solvers.dual import TOLERANCE
from foldwise.solvers.kernels import Kernel, Points
from foldwise.solvers.machines import Machines, outputs
from foldwise.solvers.team import Team

# The refit has more rows than a fold and no warm start, and the job is lost if it fails.
_REFIT_PATIENCE = 4
# So much of a job's time may have gone on compiling, and says nothing of its pace.
_COMPILE_SECONDS = 30
# A piece costs a worker about a tenth of a second to take up, so it should last far longer.
_PIECE_SECONDS = 0.5
# What `auto` may spend on a kernel machine, by the estimate.
_AUTOMATIC_SECONDS = 8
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
        self._team = Team(problem.context.budget.threads)

    @abstractmethod
    def solve(self, fold: KernelFold, line: Line, points: Points, means: Means) -> Machines:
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
        pace = _Pace(self.problem, sum(map(len, missing.values())))
        context.advance(len(candidates) * len(folds) - pace.fits)
        shares = self._shares(len({candidate["C"] for candidate in candidates}))
        work = [(fold, wanted) for fold, wanted in missing.items() if wanted]
        self._team.map(lambda job: self._score_fold(*job, shares, pace), work, shares.lanes)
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
        fold, shares = KernelFold(self.problem, None), self._shares(costs=1)
        (line,) = self._lines(fold, [candidate])
        points = fold.points(line.kernel.name, line.dtype, shares.stores(refit=True), self._team)
        machines = self.solve(fold, line, points, self._means(shares, _REFIT_PATIENCE))
        del points
        details = self.describe(machines)
        if not self._converged(fold, line, machines).all():
            raise _not_converged()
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
        self, index: int, candidates: list[Params], shares: Shares, pace: "_Pace"
    ) -> None:
        fold, means = KernelFold(self.problem, index), self._means(shares)
        sharing: dict[tuple[str, Precision], list[Line]] = defaultdict(list)
        for line in self._lines(fold, candidates):
            sharing[line.kernel.name, line.dtype].append(line)
        for (name, dtype), lines in sharing.items():
            points = fold.points(name, dtype, shares.stores(refit=False), self._team)
            score = partial(self._score_line, fold, points, means, pace)
            self._team.map(score, lines, means.at_once)
            del points, score  # before the next are made

    @_QUIET
    def _score_line(
        self, fold: KernelFold, points: Points, means: Means, pace: "_Pace", line: Line
    ) -> None:
        split, scorer = len(fold.train), self.problem.scorer
        own = points[:split]
        machines = self.solve(fold, line, own, means)
        if machines.fitted is None:
            train, held_out = np.split(
                outputs(machines, line.kernel, own, points, means), [split], 1
            )
        else:
            train = machines.fitted[..., None]
            held_out = outputs(machines, line.kernel, own, points[split:], means)
        scores = scorer(train, fold.train), scorer(held_out, fold.validation)
        results = np.transpose([*scores, self._converged(fold, line, machines)]).tolist()
        for candidate, result, values in zip(line.candidates, results, held_out, strict=True):
            self.problem.memo[_key(fold.fold, candidate)] = (*result, values.copy())
        pace.advance(len(line.candidates))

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

    def _shares(self, costs: int) -> Shares:
        problem = self.problem
        shape = problem.design.size, problem.layout().size, len(problem.classes)
        return Shares(*shape, costs, problem.context.budget.memory)

    def _means(self, shares: Shares, patience: int = 1) -> Means:
        at_once = None if shares.lanes >= self._team.threads else 1
        return Means(shares.cache, self._team, patience, at_once)


class _Pace:
    """Reports progress, and ends a search as soon as it plainly cannot finish in time."""

    def __init__(self, problem: Problem, fits: int) -> None:
        self.fits, self._context = fits, problem.context
        self._started, self._done = time.monotonic(), list[int]()

    def advance(self, fits: int) -> None:
        self._context.advance(fits)
        self._done.append(fits)
        done, spent = sum(self._done), time.monotonic() - self._started - _COMPILE_SECONDS
        # Other threads have work under way, and kernels differ in how hard they are.
        needed = spent * (self.fits / (done + fits * (self._context.budget.threads - 1)) - 1)
        if spent > 0 and needed > 2 * max(self._context.seconds_left, 0):
            raise TrainingFailed(
                "too_slow",
                f"After {done:,} of {self.fits:,} fits, the rest would take about {needed:,.0f} "
                f"seconds, far past timeout_seconds ({self._context.timeout:g}). Use fewer values "
                "of gamma, a lower C, fewer folds or rows, or a linear model; or raise "
                "timeout_seconds.",
            )


class KernelFamily(Family):
    plain: ClassVar[KernelOptions]  # with every default

    def cost(self, options: KernelOptions, size: Size) -> Cost:
        return estimate(options, size)

    def predictor(self, encoder: Encoder, values: dict[str, Any]) -> Callable[[Block], Decision]:
        return KernelPredictor(encoder, values)

    def piece_axis(self, options: KernelOptions, size: Size) -> tuple[str, int] | None:
        axes = options.axes()
        name = "gamma" if "gamma" in axes else "kernel"
        count = count_candidates({name: axes[name]}, len(DEFAULT_GAMMAS))
        pieces = count * size.folds
        worthwhile = pieces > 1 and estimate(options, size).seconds > _PIECE_SECONDS * pieces
        return (name, count) if worthwhile else None

    def automatic(self, size: Size) -> KernelOptions | None:
        """Try the default grid or, failing that, its middle gamma alone."""
        for options in self.plain, self.plain.model_copy(update={"gamma": "scale"}):
            cost = estimate(options, size)
            if cost.seconds < _AUTOMATIC_SECONDS and cost.memory < size.budget.memory:
                return options
        return None


def _key(fold: int | None, candidate: Params) -> Hashable:
    return fold, *sorted(candidate.items())


def _not_converged() -> TrainingFailed:
    return TrainingFailed(
        "not_converged",
        "The fit on all the rows did not converge. Scale the features (preprocessing.scale "
        "standard), or use a lower C, gamma or degree.",
    )
