"""One fold's rows as points, in the precision that each kernel needs."""

from functools import cached_property
from typing import Any

import numpy as np

from foldwise.core.arrays import Vector
from foldwise.core.options import Params
from foldwise.core.threads import ThreadPool
from foldwise.engines.problem import Problem
from foldwise.solvers.kernel.kernels import Kernel, Points, StoredPoints
from foldwise.terms.block import spans

type Precision = type[np.floating[Any]]

# How far rounding may move a machine's values, where the margin is 1. The bound is a worst case:
# the usual error is a tenth of it.
_ROUNDING = 0.01
# Beyond this and its inverse, products of a kernel's values leave single precision's range.
_LARGEST_SINGLE = 1e15
# A kernel that varies by less than this share of its constant part would keep under three digits.
_FLATTEST_SINGLE = 1e-4


class KernelFold:
    """Its points are the training rows, sorted by class, and then the validation rows."""

    def __init__(self, problem: Problem, fold: int | None) -> None:
        self.problem, self.fold = problem, fold
        train = problem.folds.train(fold)
        if problem.classes:
            train = train[np.argsort(problem.labels[train], kind="stable")]
        self.train = train
        self.validation = train[:0] if fold is None else problem.folds.validation(fold)
        self.weights = problem.fit_weights(train)
        self.encoder = problem.encoder(problem.layout(), fold)

    @cached_property
    def moments(self) -> tuple[Vector, Vector]:
        """Each term's mean and variance."""
        problem, encoder = self.problem, self.encoder
        if encoder.layout.size > encoder.layout.scaled:
            terms = encoder.summary(problem.design, np.sort(self.train), problem.weights)
            return terms.mean, terms.squares / terms.weight
        numbers = problem.summary(self.fold)
        mean = (numbers.mean - encoder.centre) / encoder.divisor
        return mean, numbers.squares / numbers.weight / encoder.divisor**2

    def origin(self, kernel: str) -> Vector:
        """Only a polynomial cares where the origin is; centring spares the others cancellation."""
        return self.moments[0] * (kernel != "poly")

    def mean_norm(self, kernel: str) -> float:
        """Return the points' mean squared length, or 1 if they are all at the origin."""
        mean, variance = self.moments
        return float(variance.sum() + np.square(mean - self.origin(kernel)).sum()) or 1.0

    def kernel(self, params: Params) -> Kernel:
        gamma = params.get("gamma", 1.0)
        if gamma == "scale":
            # scikit-learn's 1 / (terms · X.var()), the variance being that of all the cells.
            mean, variance = self.moments
            gamma = 1 / (float(variance.sum() + len(mean) * mean.var()) or 1.0)
        return Kernel(params["kernel"], gamma, params.get("degree", 1), params.get("coef0", 0.0))

    def precision(self, kernel: Kernel, cost: float) -> Precision:
        """Choose single precision, which is twice as fast, wherever it is enough."""
        sizes = self.mean_norm(kernel.name), self.size(kernel)
        in_range = all(1 / _LARGEST_SINGLE < size < _LARGEST_SINGLE for size in sizes)
        constant = 1.0 if kernel.name == "rbf" else kernel.coef0
        varies = kernel.gamma * sizes[0] > _FLATTEST_SINGLE * constant
        resolved = self.resolves(kernel, cost * float(np.linalg.norm(self.weights)), np.float32)
        return np.float32 if in_range and varies and resolved else np.float64

    def size(self, kernel: Kernel) -> float:
        """Return the kernel's value for a point twice as far out as most, with itself."""
        return float(kernel.diagonal(np.array([4 * self.mean_norm(kernel.name)]))[0])

    def resolves(self, kernel: Kernel, length: Any, dtype: Precision) -> Any:
        """Whether rounding in the kernel is harmless to coefficients of this length."""
        gain = 1 + kernel.gamma * self.mean_norm("rbf") if kernel.name == "rbf" else 1
        return float(np.finfo(dtype).eps) / 2 * self.size(kernel) * gain * length < _ROUNDING

    def points(self, kernel: str, dtype: Precision, store: bool, pool: ThreadPool) -> Points:
        origin, rows = self.origin(kernel), np.concatenate([self.train, self.validation])
        terms = np.empty((len(rows), len(origin)), dtype)

        def fill(span: slice) -> None:
            columns = self.encoder.columns(self.problem.design.read(rows[span]))
            columns -= origin[:, None]
            terms[span] = columns.T

        pool.map(fill, spans(*terms.shape))
        points = Points.of(terms)
        # A linear kernel is used through its terms.
        return StoredPoints.store(points, pool) if store and kernel != "linear" else points
