"""Two ways to a Newton step, neither of which forms the Hessian.

Conjugate gradients serve a smooth penalty, and coordinate descent an L1 part or bounds. Both stop
by Nash's rule: when iteration k gains less than a share, the `slack`, of the mean gain of the k.
"""

from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Mask, Matrix, Tensor, Vector
from foldwise.core.compiler import compiled
from foldwise.solvers.sparse.preconditioner import Preconditioner, precondition
from foldwise.solvers.sparse.rows import Rows

_MOST_ITERATIONS = 1000
# Correlated terms make coordinate descent crawl. After so many cycles, conjugate gradients move the
# weights that are not 0, with this share of their diagonal added, since they may be dependent.
_MOST_CYCLES, _DAMPING = 15, 1e-7
# The shares of that move to try, each cut off where a weight would change its sign.
_SHARES = (1.0, 0.3, 0.1)
# If any was cut off, the others move again without it, up to so many times.
_MOST_FACES = 5
# At least so many weights may leave 0 in one step, and else as many as have left it already.
_FEWEST_ENTERING = 200


class Quadratic(NamedTuple):
    """The loss to second order, with the penalty's L2 part."""

    rows: Rows
    gradient: Matrix  # (terms, width)
    diagonal: Matrix
    curvature: Matrix  # (width, rows), with `shares` as `Rows.hessian_times` takes them
    shares: Matrix


class Step(NamedTuple):
    coefficients: Matrix  # (terms, width)
    scores: Matrix  # (width, rows)


def conjugate_gradients(model: Quadratic, l2: Matrix, slack: float) -> Step:
    step = _solve(model, l2, Preconditioner.of(model.rows, model.diagonal, l2), slack)
    return Step(step, model.rows.scores(step))


def _solve(model: Quadratic, l2: Matrix, preconditioner: Preconditioner, slack: float) -> Matrix:
    step, direction, residual = np.zeros_like(l2), np.empty_like(l2), -model.gradient
    precondition(*preconditioner, residual, direction)
    size, fall = float(np.vdot(residual, direction)), 0.0
    for iteration in range(1, _MOST_ITERATIONS):
        if not size > 0:
            break
        product = model.rows.hessian_times(model.curvature, model.shares, direction)
        size, gain = _advance(product, l2, *preconditioner, size, direction, residual, step)
        fall += gain
        if iteration * gain <= slack * fall:
            break
    if not np.isfinite(size):  # After an overflow, a step of 0 would pass for the minimum.
        step[:] = np.nan
    return step


def coordinate_descent(
    model: Quadratic, current: Matrix, l1: Matrix, l2: Matrix, signs: Vector, slack: float
) -> Step:
    """Move only the weights that are not 0, and those that would gain most by leaving it."""
    excess = np.where(model.gradient * signs[:, None] > 0, 0, abs(model.gradient) - l1).ravel()
    active = np.flatnonzero(current)
    excess[active] = 0
    entering = np.flatnonzero(excess > 0)
    if len(entering) > (most := max(len(active), _FEWEST_ENTERING)):
        gains = np.square(excess[entering]) / (model.diagonal.ravel()[entering] + 1e-300)
        entering = entering[np.argpartition(-gains, most)[:most]]
    step, finished = _descend(
        model.rows.by_term,
        np.sort(np.concatenate([active, entering])),
        (model.gradient, model.diagonal, model.curvature, model.shares),
        (current, l1, l2, signs),
        slack,
    )
    free = (l1 == 0) & (signs[:, None] == 0)
    for _ in range(_MOST_FACES):
        if finished:
            break
        move, finished = _within_signs(model, current + step, step, free, l1, l2, slack)
        # In this order, a weight that was brought to 0 is exactly 0.
        step = (current + step + move) - current
    return Step(step, model.rows.scores(step))


def _within_signs(
    model: Quadratic, point: Matrix, step: Matrix, free: Mask, l1: Matrix, l2: Matrix, slack: float
) -> tuple[Matrix, bool]:
    """Return a further move from the step's end, and whether it kept every sign uncut.

    While no sign changes, the L1 part is linear.
    """

    def curved(move: Matrix) -> Matrix:
        return model.rows.hessian_times(model.curvature, model.shares, move) + l2 * move

    gradient = model.gradient + curved(step) + l1 * np.sign(point)
    preconditioner = Preconditioner.of(model.rows, model.diagonal, l2, free | (point != 0))
    damped = l2 + _DAMPING * model.diagonal
    move = _solve(model._replace(gradient=gradient), damped, preconditioner, slack)
    crossing = ~free & (abs(move) > abs(point)) & (move * point < 0)
    safe = float((-point[crossing] / move[crossing]).min(initial=1.0))
    for share in (*(own for own in _SHARES if own > safe), safe):
        cut = np.where(crossing & (share * abs(move) >= abs(point)), -point, share * move)
        if share == safe or np.vdot(gradient + curved(cut) / 2, cut) < 0:
            break
    return cut, not crossing.any()


@compiled
def _advance(
    product: Matrix,
    l2: Matrix,
    inverse: Matrix,
    common: Indices,
    factors: Tensor,
    size: float,
    direction: Matrix,
    residual: Matrix,
    step: Matrix,
) -> tuple[float, float]:
    """Take one iteration in place; return the residual's new size and the fall gained."""
    p, r, d = direction.reshape(-1), residual.reshape(-1), step.reshape(-1)
    hp, ridge = product.reshape(-1), l2.reshape(-1)
    curvature = 0.0
    for j in range(len(p)):
        hp[j] += ridge[j] * p[j]
        curvature += p[j] * hp[j]
    if curvature <= 0:
        return 0.0, 0.0
    length, new_size = size / curvature, 0.0
    for j in range(len(p)):
        d[j] += length * p[j]
        r[j] -= length * hp[j]
    precondition(inverse, common, factors, residual, product)  # Its memory is free again.
    for j in range(len(p)):
        new_size += r[j] * hp[j]
    for j in range(len(p)):
        p[j] = hp[j] + new_size / size * p[j]
    return new_size, length * size / 2


@compiled
def _descend(
    columns: tuple[Indices, Indices, Vector],
    working: Indices,
    model: tuple[Matrix, Matrix, Matrix, Matrix],
    weights: tuple[Matrix, Matrix, Matrix, Vector],
    slack: float,
) -> tuple[Matrix, bool]:
    """Cycle over the `working` places of the flattened weights; say too if that was enough."""
    starts, rows, values = columns
    gradient, diagonal, curvature, shares = model
    current, l1, l2, signs = weights
    width, step, fall = len(curvature), np.zeros_like(current), 0.0
    # The step's scores times the curvature; and for classes, those scores averaged by the shares.
    curved, means = np.zeros_like(curvature), np.zeros(curvature.shape[1])
    size = np.uint64(len(means))
    for iteration in range(1, _MOST_CYCLES + 1):
        gain = 0.0
        for place in working:
            j, k = place // width, place % width
            if not diagonal[j, k] > 0:
                continue
            slope, first, last = gradient[j, k] + l2[j, k] * step[j, k], starts[j], starts[j + 1]
            # A term that every row has needs no look-ups, so its loops vectorise.
            full = last - first == size
            if full:
                for row in range(size):
                    slope += values[first + row] * curved[k, row]
            else:
                for entry in range(first, last):
                    slope += values[entry] * curved[k, rows[entry]]
            if width > 1:
                for entry in range(first, last):
                    slope -= values[entry] * curvature[k, rows[entry]] * means[rows[entry]]
            old = current[j, k] + step[j, k]
            free = old - slope / diagonal[j, k]
            shrunk = abs(free) - l1[j, k] / diagonal[j, k]
            new = np.sign(free) * shrunk if shrunk > 0 and free * signs[j] >= 0 else 0.0
            change = new - old
            if change != 0:
                step[j, k] = new - current[j, k]
                gain += diagonal[j, k] * change * change / 2
                if full:
                    for row in range(size):
                        curved[k, row] += change * values[first + row] * curvature[k, row]
                else:
                    for entry in range(first, last):
                        curved[k, rows[entry]] += change * values[entry] * curvature[k, rows[entry]]
                if width > 1:
                    for entry in range(first, last):
                        means[rows[entry]] += change * values[entry] * shares[k, rows[entry]]
        fall += gain
        if iteration * gain <= slack * fall:
            return step, True
    return step, False
