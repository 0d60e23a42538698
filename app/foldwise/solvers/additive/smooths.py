"""One curve, surface or set of levels, fitted to what the others leave.

Each minimises  Σ h (r - f)^2 / φ + Σ_k c_k^2 / v_k  with a free intercept, for working residuals r,
curvatures h, dispersion φ and coefficients c. The prior variances are v = spectra @ variances, and
MacKay's fixed point moves `variances` towards the greatest marginal likelihood, with no grid.

Cross-products come from the curvature summed at the nodes. That overstates them a little, which
shortens a step but does not move the minimum.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.solvers.additive.bases import CONSTANT, Basis
from foldwise.solvers.additive.lookup import NO_COLUMN, accumulate, interpolate

# Relative to the dispersion: keeps a dead term's precision finite.
_LEAST_VARIANCE = 1e-14


class Working(NamedTuple):
    """The loss near the current scores, as weighted least squares for one output."""

    positions: Matrix  # (columns, rows)
    descent: Vector  # minus the gradient: curvature times the working residual
    curvature: Vector
    dispersion: float


class Step(NamedTuple):
    coefficients: Vector
    intercept: float


class Smooth(ABC):
    monotone = False

    def __init__(
        self, first: int, second: int, shape: tuple[int, int], spectra: Matrix, variances: Vector
    ) -> None:
        self.first, self.second, self.shape = first, second, shape
        self.spectra, self.variances = spectra, variances
        self.coefficients: Vector = np.zeros(len(spectra))
        # For each spectrum, from the last solve: the degrees of freedom that it used, and the sum
        # of their squared sizes. The ratio estimates its variance.
        self.freedom: Vector = np.zeros(len(variances))
        self.squares: Vector = np.zeros(len(variances))
        self.evidence = 0.0  # the last solve's gain in log marginal likelihood over no term

    @abstractmethod
    def table(self, coefficients: Vector) -> Matrix:
        """Return the values at the nodes."""

    @abstractmethod
    def weigh(self, working: Working) -> None:
        """Take up new curvatures."""

    @abstractmethod
    def solve(self, sums: Matrix, dispersion: float) -> Step:
        """Return the step to the minimum, given the descent summed at the nodes."""

    def learn(self, dispersion: float) -> None:
        self.variances = estimate_variances([self], dispersion)

    @property
    def precision(self) -> Vector:
        return np.asarray(1 / (self.spectra @ self.variances))

    def sums(self, positions: Matrix, values: Vector) -> Matrix:
        table = np.zeros(self.shape)
        accumulate(values, positions[self.first], positions[self.second], table)
        return table

    def spread(self, positions: Matrix, step: Step, out: Vector) -> None:
        """Add the step's change in each row's score to `out`."""
        table = self.table(step.coefficients) + step.intercept
        interpolate(table, positions[self.first], positions[self.second], out)


def estimate_variances(smooths: Sequence[Smooth], dispersion: float) -> Vector:
    """MacKay's update, for smooths that share their variances."""
    squares, freedom = sum(s.squares for s in smooths), sum(s.freedom for s in smooths)
    return np.asarray(squares / (freedom + 1e-300) + _LEAST_VARIANCE * dispersion)


class Levels(Smooth):
    """A category: an effect for each level, all with one variance. Its matrix is diagonal."""

    def __init__(self, column: int, nodes: int, variance: float) -> None:
        super().__init__(column, NO_COLUMN, (nodes, 1), np.ones((nodes, 1)), np.array([variance]))

    def table(self, coefficients: Vector) -> Matrix:
        return coefficients[:, None]

    def weigh(self, working: Working) -> None:
        self._mass = self.sums(working.positions, working.curvature)[:, 0]

    def solve(self, sums: Matrix, dispersion: float) -> Step:
        mass, penalty = self._mass, dispersion / self.variances[0]
        totals, inverse = sums[:, 0] + mass * self.coefficients, 1 / (mass + penalty)
        intercept = inverse @ totals / (inverse @ mass)
        effects, trusted = inverse * (totals - mass * intercept), mass * inverse
        self.freedom[0] = max(trusted.sum() - trusted @ trusted / trusted.sum(), 1e-12)
        self.squares[0] = effects @ effects
        self.evidence = (
            effects**2 @ (mass + penalty) / dispersion - np.log1p(mass / penalty).sum()
        ) / 2
        return Step(effects - self.coefficients, intercept)


class Surface(Smooth):
    """Products of two columns' basis functions."""

    def __init__(self, first: int, second: int, bases: tuple[Basis, Basis], variances: Vector):
        (self._left, left), (self._right, right) = bases
        shape = len(self._left), len(self._right)
        super().__init__(first, second, shape, np.kron(left, right), variances)

    def table(self, coefficients: Vector) -> Matrix:
        return self._left @ coefficients.reshape(self._left.shape[1], -1) @ self._right.T

    def weigh(self, working: Working) -> None:
        mass = self.sums(working.positions, working.curvature)
        self._total, totals = mass.sum(), self._project(mass)
        self._means = totals / self._total
        self._gram = self._cross_products(mass) - np.outer(totals, self._means)

    def solve(self, sums: Matrix, dispersion: float) -> Step:
        total = sums.sum()
        cross = self._project(sums) - self._means * total + self._gram @ self.coefficients
        variances = self.spectra @ self.variances
        root, means, shrinkage, self.evidence = _posterior(self._gram, cross, variances, dispersion)
        self.freedom = self.variances * ((shrinkage / variances) @ self.spectra)
        self.squares = self.variances**2 * ((means / variances) ** 2 @ self.spectra)
        change = self._constrained(root, means) - self.coefficients
        return Step(change, float(total / self._total - self._means @ change))

    def _project(self, table: Matrix) -> Vector:
        return (self._left.T @ table @ self._right).ravel()

    def _cross_products(self, mass: Matrix) -> Matrix:
        left, right = self._left, self._right
        products = [
            (side[:, :, None] * side[:, None]).reshape(len(side), -1) for side in (left, right)
        ]
        gram = (products[0].T @ mass @ products[1]).reshape(
            2 * left.shape[1:] + 2 * right.shape[1:]
        )
        return np.asarray(gram.transpose(0, 2, 1, 3).reshape(len(self.spectra), -1))

    def _constrained(self, root: Matrix, means: Vector) -> Vector:
        return means


class Curve(Surface):
    """A number's curve. A `direction` of 1 or -1 lets it only rise or only fall."""

    def __init__(self, column: int, basis: Basis, variances: Vector, direction: int = 0) -> None:
        super().__init__(column, NO_COLUMN, (basis, CONSTANT), variances)
        self.monotone = direction != 0 and len(basis.functions) > 2
        self._direction = direction

    def _cross_products(self, mass: Matrix) -> Matrix:
        return np.asarray(self._left.T @ (self._left * mass))

    def _constrained(self, root: Matrix, means: Vector) -> Vector:
        """Project onto monotone curves, in the posterior's own metric, through the dual problem."""
        if not self.monotone:
            return means
        from scipy.optimize import nnls  # It would slow every start.

        rises = self._direction * np.diff(self._left[:-1], axis=0)
        normals = root @ rises.T
        sizes = np.linalg.norm(normals, axis=0)
        whitened = np.linalg.solve(root.T, means)
        multipliers = nnls(normals / sizes, -whitened, maxiter=100 * len(rises))[0]
        return np.asarray(means + root.T @ (normals @ (multipliers / sizes)))


@compiled
def _posterior(
    gram: Matrix, cross: Vector, variances: Vector, dispersion: float
) -> tuple[Matrix, Vector, Vector, float]:
    """Return R with R'R the covariance, the means, the share of each that the rows decide, and the
    log marginal likelihood. Scaled by the prior, the matrix is I + S G S, so no pivot is below 1.
    """
    size = len(cross)
    scale, factor, root = np.empty(size), np.zeros((size, size)), np.zeros((size, size))
    means, decided, evidence = np.zeros(size), np.ones(size), 0.0
    for i in range(size):
        scale[i] = np.sqrt(variances[i])
        own, inverse = factor[i], root[i]
        for j in range(i + 1):
            entry, other = gram[i, j] * scale[i] * scale[j] / dispersion, factor[j]
            for k in range(j):
                entry -= own[k] * other[k]
            own[j] = entry / other[j] if j < i else np.sqrt(1 + max(entry, 0.0))
        for j in range(i):
            multiple, earlier = own[j] / own[i], root[j]
            for k in range(j + 1):
                inverse[k] -= multiple * earlier[k]
        inverse[i] = 1 / own[i]
    for i in range(size):
        inverse, whitened = root[i], 0.0
        for k in range(i + 1):
            decided[k] -= inverse[k] ** 2
            inverse[k] *= scale[k]
            whitened += inverse[k] * cross[k] / dispersion
        for k in range(i + 1):
            means[k] += whitened * inverse[k]
        evidence += whitened**2 / 2 - np.log(factor[i, i])
    for i in range(size):
        decided[i] = max(decided[i], 1e-12)
    return root, means, decided, evidence
