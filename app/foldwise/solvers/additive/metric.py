"""Learn how much each coordinate counts in the kernel's distance.

The working residuals are taken as a Gaussian process plus noise, and Adam climbs its marginal
likelihood. Each step sees one neighbourhood of rows, so its cost does not grow with the table, and
it sees the short distances that a random sample would lack (Chen and others, 2020).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.solvers.additive.distances import covariance, distances
from foldwise.solvers.linalg import lapack

NEIGHBOURS = 256
STEPS = 54
_RATE, _LAST_RATE = 0.4, 0.08
_MOMENTUM, _MEMORY = 0.7, 0.95
# Slopes much smaller than this, in log likelihood, move nothing.
_FLAT = 0.2
# The answer is the mean of this share of the steps, the last.
_AVERAGED = 0.3


class Residuals(NamedTuple):
    """One output's working residuals, with their variances: `values / sqrt(noise)` is about 1."""

    values: Vector
    noise: Vector


class Metric(NamedTuple):
    scales: Vector  # a coordinate's distance across its whole range
    noise: float  # times `Residuals.noise`: the noise's variance, with the kernel's as 1


class Neighbourhoods:
    """Draws rows, most often those that say most, and finds their nearest neighbours."""

    def __init__(self, points: Matrix, residuals: Sequence[Residuals]) -> None:
        self.points, self.size = points, min(NEIGHBOURS, points.shape[1])
        self._random = np.random.default_rng(0)
        self._information = [np.cumsum(1 / own.noise) for own in residuals]

    def draw(self, output: int, scales: Vector) -> tuple[Indices, Matrix]:
        """Return the rows, nearest first, and their scaled points."""
        information, scaled = self._information[output], self.points * scales[:, None]
        centre = np.searchsorted(information, self._random.random() * information[-1])
        away = np.empty(scaled.shape[1], np.float32)
        distances(scaled[:, centre], scaled, scales, away)
        rows = np.argpartition(away, self.size - 1)[: self.size]
        rows = rows[np.argsort(away[rows], kind="stable")]
        return rows, scaled.take(rows, axis=1)


def learn_metric(
    neighbourhoods: Neighbourhoods, residuals: Sequence[Residuals], scales: Vector
) -> Metric:
    """Start from these scales."""
    typical = np.mean([1 / np.mean(1 / own.noise) for own in residuals])
    logs = np.log([*scales, 0.3 * typical, 0.7])  # then the signal's variance, and the noise's
    momentum, squares, path = 0 * logs, 0 * logs, []
    for step in range(1, STEPS + 1):
        output, scales = step % len(residuals), np.exp(logs[:-2], dtype=np.float32)
        rows, points = neighbourhoods.draw(output, scales)
        own = Residuals(*(values[rows] for values in residuals[output]))
        slopes = likelihood_slopes(points, scales, own, *np.exp(logs[-2:]))
        momentum += (1 - _MOMENTUM) * (slopes - momentum)
        squares += (1 - _MEMORY) * (slopes**2 - squares)
        rate = (_RATE + (_LAST_RATE - _RATE) * step / STEPS) / (1 - _MOMENTUM**step)
        logs = logs + rate * momentum / (np.sqrt(squares / (1 - _MEMORY**step)) + _FLAT)
        path.append(logs)
    *found, signal, noise = np.exp(np.mean(path[-round(_AVERAGED * STEPS) :], axis=0))
    return Metric(np.array(found, np.float32), float(noise / signal))


def likelihood_slopes(
    points: Matrix, scales: Vector, residuals: Residuals, signal: float, noise: float
) -> Vector:
    """By the logarithms of the scales, the signal's variance and the noise's."""
    values, variances = residuals.values / np.sqrt(signal), residuals.noise * (noise / signal)
    kernel = covariance(points, scales, variances)
    inverse = kernel.copy()
    lapack.factorise(inverse)
    solution = lapack.solve(inverse, values)
    lapack.invert(inverse)
    by_noise = (solution**2 - inverse.diagonal()) @ variances / 2
    by_signal = (values @ solution - len(values)) / 2 - by_noise
    by_scales = _slopes(points, scales, kernel, inverse, solution)
    return np.append(by_scales, [by_signal, by_noise])


def left_out(points: Matrix, metric: Metric, residuals: Residuals) -> Vector:
    """Predict each residual from all the others."""
    inverse = covariance(points, metric.scales, metric.noise * residuals.noise)
    lapack.factorise(inverse)
    solution = lapack.solve(inverse, residuals.values)
    lapack.invert(inverse)
    return np.asarray(residuals.values - solution / inverse.diagonal())


@compiled
def _slopes(
    points: Matrix, caps: Vector, kernel: Matrix, inverse: Matrix, solution: Vector
) -> Vector:
    """Sum (K^-1 - aa') ∘ K ∘ distance over the upper triangle, for each coordinate."""
    slopes, weights = np.zeros(len(caps)), np.zeros(len(solution), np.float32)
    for i in range(len(solution)):
        for other in range(len(solution)):
            weight = (inverse[i, other] - solution[i] * solution[other]) * kernel[i, other]
            weights[other] = weight if other > i else 0
        start = i & ~31
        later = weights[start:]
        for j in range(len(caps)):
            own, cap, values, total = points[j, i], caps[j], points[j, start:], np.float32(0)
            for other in range(len(later)):
                gap = abs(own - values[other])
                total += later[other] * (gap if gap < cap else cap)
            slopes[j] += total
    return slopes
