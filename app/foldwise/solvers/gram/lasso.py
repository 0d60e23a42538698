"""The elastic net along a path of penalties, from the Gram matrix alone.

Minimises w'Gw/2 - c'w plus a penalty, where G is (terms, terms). Coordinate descent finds which
weights are not zero. It crawls when terms are correlated, so Newton steps on those weights finish
the work, once the passes have cost as much as updating the Cholesky factor would.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Mask, Matrix, Vector
from foldwise.core.compiler import compiled
from foldwise.penalties import Penalty
from foldwise.solvers.linalg import cholesky

# The fitted values' distance from the optimum, as a share of the residuals' size. The estimate
# errs high, and an error moves by less than the distance: scores keep about five digits.
TOLERANCE = 2e-4
# Residual variance is taken as at least this share of the target's, above the Gram's rounding.
_SMALLEST_RESIDUAL = 1e-12
# Newton steps make a few passes enough; after this many, rounding is what stops them.
_MOST_PASSES = 2000
# A pass that moves by d, after one that moved by d / rate, has about d / (1 - rate) to go.
_SLOWEST_RATE = 0.999
# The path is piecewise straight, but is trusted only a little further than the last step.
_FURTHEST_EXTRAPOLATION = 1.5
# A factor for a larger l2 only shortens Newton's steps, and serves down to this share of it.
_STALEST = 0.7
_JITTER = 1e-10


class LassoPath(NamedTuple):
    weights: Matrix  # (penalties, terms)
    converged: Mask


def elastic_net_path(
    gram: Matrix,
    cross: Vector,
    spread: float,
    penalties: Sequence[Penalty],
    start: Vector | None = None,
    tolerance: float = TOLERANCE,
) -> LassoPath:
    """The penalties come strongest first, and share their factors and signs. `spread` is y'y."""
    weights = np.zeros(len(cross)) if start is None else start.copy()
    l1 = np.array([own.lasso for own in penalties], np.float64)
    l2 = np.array([own.ridge for own in penalties], np.float64)
    penalty = l1, l2, *penalties[0].vectors(len(cross))
    path = LassoPath(np.empty((len(l1), len(cross))), np.empty(len(l1), bool))
    _follow(gram, cross, spread, *penalty, tolerance, weights, cross - gram @ weights, *path)
    return path


@compiled
def _follow(
    gram: Matrix,
    cross: Vector,
    spread: float,
    l1: Vector,
    l2: Vector,
    factors: Vector,
    signs: Vector,
    tolerance: float,
    weights: Vector,
    slack: Vector,
    path: Matrix,
    converged: Mask,
) -> None:
    """`slack` is c - Gw, the negative gradient, throughout."""
    terms = len(cross)
    factor, members = np.empty((terms, terms)), np.empty(terms, np.int64)
    count, spent, ridge, earlier_slack = 0, 0.0, l2[0], slack.copy()
    for k in range(len(l1)):
        if k > 0:
            ratio = (l1[k] - l1[k - 1]) / (l1[k - 1] - l1[k - 2]) if k > 1 else 0.0
            ratio = ratio if 0 < ratio < _FURTHEST_EXTRAPOLATION else 0.0
            _extrapolate(gram, ratio, path[max(k - 2, 0)], earlier_slack, weights, slack)
            if not _STALEST * ridge <= l2[k] <= ridge:
                count, spent, ridge = 0, 0.0, l2[k]
        converged[k], previous = False, 0.0
        for _ in range(_MOST_PASSES):
            moved, active = _descend(gram, l1[k], l2[k], factors, signs, weights, slack)
            rate = min(moved / previous, _SLOWEST_RATE) if previous else _SLOWEST_RATE
            if moved <= tolerance * (1 - rate) * _residual(cross, spread, weights, slack):
                converged[k] = True
                break
            previous, spent = moved, spent + active * terms
            if spent >= _update_cost(members, count, weights, active):
                count = _match_factor(gram, ridge, factors, factor, members, count, weights)
                penalty = l1[k], l2[k], factors, signs
                count = _newton(gram, *penalty, factor, members, count, weights, slack)
                previous = spent = 0.0
        for j in range(terms):
            path[k, j] = weights[j]


@compiled
def _descend(
    gram: Matrix,
    l1: float,
    l2: float,
    factors: Vector,
    signs: Vector,
    weights: Vector,
    slack: Vector,
) -> tuple[float, int]:
    """Make one pass; return how far the fitted values moved, and the count of live weights.

    The last four steps (a, b, c, d, of terms p, q, r, s) are applied to the slack in one loop.
    """
    moved, active, waiting = 0.0, 0, 0
    a = b = c = d = 0.0
    p = q = r = s = 0
    for j in range(len(weights)):
        descent = slack[j] - a * gram[p, j] - b * gram[q, j] - c * gram[r, j]
        if (weights[j] != 0 or abs(descent) > l1 * factors[j]) and gram[j, j] > 0:
            descent += gram[j, j] * weights[j]
            best = np.sign(descent) * max(abs(descent) - l1 * factors[j], 0.0)
            best = 0.0 if best * signs[j] < 0 else best / (gram[j, j] + l2 * factors[j])
            a, b, c, d, p, q, r, s = best - weights[j], a, b, c, j, p, q, r
            weights[j], waiting = best, waiting + 1
            moved, active = moved + gram[j, j] * a**2, active + (best != 0)
        if waiting == 4 or j == len(weights) - 1:
            for i in range(len(slack)):
                slack[i] -= a * gram[p, i] + b * gram[q, i] + c * gram[r, i] + d * gram[s, i]
            a, b, c, d, waiting = 0.0, 0.0, 0.0, 0.0, 0
    return np.sqrt(moved), active


@compiled
def _assign(gram: Matrix, term: int, value: float, weights: Vector, slack: Vector) -> None:
    step = value - weights[term]
    if step != 0:
        weights[term] = value
        for j in range(len(slack)):
            slack[j] -= step * gram[term, j]


@compiled
def _residual(cross: Vector, spread: float, weights: Vector, slack: Vector) -> float:
    squares = spread
    for j in range(len(weights)):
        squares -= weights[j] * (cross[j] + slack[j])
    return float(np.sqrt(max(squares, _SMALLEST_RESIDUAL * spread)))


@compiled
def _extrapolate(
    gram: Matrix,
    ratio: float,
    earlier: Vector,
    earlier_slack: Vector,
    weights: Vector,
    slack: Vector,
) -> None:
    """Continue the path's last step, stopping any weight at zero."""
    for j in range(len(slack)):
        slack[j], earlier_slack[j] = slack[j] + ratio * (slack[j] - earlier_slack[j]), slack[j]
    for j in range(len(weights)):
        latest = weights[j]
        weights[j] += ratio * (latest - earlier[j])
        if weights[j] * latest <= 0:
            _assign(gram, j, 0.0, weights, slack)


@compiled
def _update_cost(members: Indices, count: int, weights: Vector, active: int) -> float:
    kept = 0
    for i in range(count):
        kept += weights[members[i]] != 0
    return (active**3 - kept**3) / 6 + (count - kept) * count**2 / 2


@compiled
def _newton(
    gram: Matrix,
    l1: float,
    l2: float,
    factors: Vector,
    signs: Vector,
    factor: Matrix,
    members: Indices,
    count: int,
    weights: Vector,
    slack: Vector,
) -> int:
    """Minimise over the live weights, dropping each that reaches zero; return the new count."""
    goal, descent, step = weights.copy(), np.empty(count), np.empty(count)
    for i in range(count):
        j = members[i]
        descent[i] = slack[j] - factors[j] * (l1 * np.sign(weights[j]) + l2 * weights[j])
    while count:
        for i in range(count):
            step[i] = descent[i]
        cholesky.solve(factor, step[:count])
        length, blocker = 1.0, -1
        for i in range(count):
            j = members[i]
            stops_at_zero = l1 * factors[j] > 0 or signs[j] != 0
            if stops_at_zero and goal[j] * (goal[j] + length * step[i]) < 0:
                length, blocker = -goal[j] / step[i], i
        for i in range(count):
            goal[members[i]] += length * step[i]
        if blocker < 0:
            break
        goal[members[blocker]] = 0.0
        cholesky.remove(factor, members, count, blocker)
        count -= 1
        for i in range(count):
            descent[i] = (1 - length) * descent[i + (i >= blocker)]
    for j in range(len(weights)):
        _assign(gram, j, goal[j], weights, slack)
    return count


@compiled
def _match_factor(
    gram: Matrix,
    l2: float,
    factors: Vector,
    factor: Matrix,
    members: Indices,
    count: int,
    weights: Vector,
) -> int:
    present = np.zeros(len(weights), np.bool_)
    for i in range(count - 1, -1, -1):
        present[members[i]] = True
        if weights[members[i]] == 0:
            cholesky.remove(factor, members, count, i)
            count -= 1
    for j in range(len(weights)):
        if weights[j] != 0 and not present[j]:
            column = np.empty(count)
            for i in range(count):
                column[i] = gram[j, members[i]]
            cholesky.append(factor, column, gram[j, j] + l2 * factors[j], _JITTER)
            members[count], count = j, count + 1
    return count
