"""Batch gradient descent, for many penalties at once.

Minimises the cost J(w) = mean loss + ridge ‖w‖²/2 + lasso ‖w‖₁. Each iteration moves against the
mean loss's gradient and then shrinks the weights: w = soft(w - rate · gradient, rate · lasso) /
(1 + rate · ridge). Shrinking by division lets one rate suit every penalty, however strong.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Mask, Tensor, Vector
from foldwise.errors import TrainingFailed
from foldwise.penalties import Penalty

# A cost that has risen by this share of where it started has not done so by rounding.
_RISE = 1e-6


class Surface(NamedTuple):
    """A mean loss of models with shape (width, size), the intercept first."""

    gradients: Callable[[Tensor], tuple[Vector, Tensor]]  # of several models at once
    start: Tensor  # (width, size)
    steepest: float  # a bound on the loss's curvature in any direction
    spreads: Vector  # each term's root mean square


class _Runs(NamedTuple):
    """One entry for each model."""

    ridges: Tensor  # (models, 1, terms)
    lassos: Tensor
    limits: Indices  # on iterations


class Descent(NamedTuple):
    coefficients: Tensor  # (models, width, size)
    converged: Mask
    costs: list[float]  # the first model's, from the start to its last iteration
    rate: float


def descend(
    surface: Surface,
    penalties: Sequence[Penalty],
    limits: Indices,
    rate: float | None,
    tolerance: float,
) -> Descent:
    """Stop each model once no term's slope is above `tolerance` times the largest at the start."""
    rate = rate or 1 / surface.steepest
    factors = penalties[0].vectors(surface.start.shape[1] - 1)[0]
    strengths = np.array([[own.ridge, own.lasso] for own in penalties]).T[..., None, None] * factors
    runs = _Runs(strengths[0], strengths[1], limits)
    models = np.repeat(surface.start[None], len(runs.limits), axis=0)
    found = Descent(models.copy(), np.zeros(len(models), bool), [], rate)
    first_loss, first_slopes = surface.gradients(models[:1])
    units = np.where(surface.spreads > 0, surface.spreads, 1.0)
    enough = tolerance * max(abs(first_slopes / units).max(), tolerance * np.sqrt(first_loss[0]))
    live, first = np.arange(len(models)), float(first_loss[0])
    lowest = np.full(len(models), first)
    for iteration in range(runs.limits.max() + 1):
        with np.errstate(all="ignore"):
            losses, gradients = surface.gradients(models)
            costs = losses + _penalties(models, runs)
        # A log loss may wobble on its way down, but not above its start, nor at its end.
        lowest, last = np.minimum(lowest, costs), runs.limits == iteration
        rises = costs - (floors := np.where(last, lowest, first))
        if not rises.max() <= _RISE * first:
            raise _diverged(rate, surface, iteration, floors[rises.argmax()], costs[rises.argmax()])
        if live[0] == 0:
            found.costs.append(float(costs[0]))
        moved, slopes = _step(models, gradients, runs, penalties[0].signs, rate)
        settled = abs(slopes / units).max(axis=(1, 2)) <= enough
        if (done := settled | last).any():
            found.coefficients[live[done]], found.converged[live] = models[done], settled
            moved, live, lowest = moved[~done], live[~done], lowest[~done]
            runs = _Runs(*(own[~done] for own in runs))
            if not len(live):
                break
        models = moved
    return found


def _penalties(models: Tensor, runs: _Runs) -> Vector:
    sizes = abs(models[..., 1:])
    return np.asarray((sizes * (runs.ridges / 2 * sizes + runs.lassos)).sum(axis=(1, 2)))


def _step(
    models: Tensor, gradients: Tensor, runs: _Runs, signs: Vector | None, rate: float
) -> tuple[Tensor, Tensor]:
    """Return the next models, and the cost's slopes, which are 0 at its minimum."""
    ridges, lassos, _ = runs
    moved, slopes = models - rate * gradients, gradients.copy()
    weights = moved[..., 1:]
    if signs is not None:
        # A bound is an infinite lasso on one side of 0.
        lassos = np.where(weights * signs < 0, np.inf, lassos)
    shrinkage = np.minimum(np.maximum(weights / rate, -lassos), lassos)
    slopes[..., 1:] += shrinkage + ridges * models[..., 1:]
    shrunk = np.where(abs(shrinkage) < lassos, 0, weights - rate * shrinkage)
    moved[..., 1:] = shrunk / (1 + rate * ridges)
    return moved, slopes


def _diverged(
    rate: float, surface: Surface, iteration: int, earlier: float, cost: float
) -> TrainingFailed:
    return TrainingFailed(
        "diverged",
        f"Gradient descent diverged: with solver.learning_rate {rate:g} the cost rose from "
        f"{earlier:.4g} to {cost:.4g} by iteration {iteration}. Leave learning_rate out, or lower "
        f"it: {1 / surface.steepest:.2g} is safe on these terms.",
    )
