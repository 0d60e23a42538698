"""One kernel machine for each pair of classes, or one for a number, along a path of costs.

Rows come sorted into groups, a group for each class, and `starts` gives their bounds. There is a
machine for each pair of groups a < b, in the order (0, 1), (0, 2), ..., (1, 2), ..., whose value
is positive for b. A row has a coefficient against each other group, in ascending order of those.
Regression is one group and an empty second.
"""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from foldwise.solvers.arrays import Indices, Matrix, Tensor, Vector, compiled
from foldwise.solvers.decomposition import Means, solve
from foldwise.solvers.dual import Dual, Path
from foldwise.solvers.kernels import Kernel, Points, blocks


class Machines(NamedTuple):
    starts: Indices
    coefficients: Tensor  # (costs, groups - 1, rows)
    intercepts: Matrix  # (costs, machines)
    norms: Matrix  # (costs, machines): the length of w
    gaps: Matrix  # (costs, machines), as in `Path`
    fitted: Matrix | None  # (costs, rows): a single machine's values on its own rows

    def support(self) -> tuple[Indices, Indices]:
        """Return the rows that count at any cost, and the groups' bounds among them."""
        rows = np.flatnonzero(self.coefficients.any(axis=(0, 1)))
        return rows, np.searchsorted(rows, self.starts)


def classify(
    kernel: Kernel, points: Points, starts: Indices, weights: Vector, costs: Vector, means: Means
) -> Machines:
    """Against a class with no rows, a machine is the constant ±1 in favour of the other."""
    groups = [np.arange(*bounds) for bounds in pairwise(starts)]
    coefficients = np.zeros((len(costs), len(groups) - 1, len(points)))
    evidence = np.zeros((3, len(costs), len(groups) * (len(groups) - 1) // 2))

    def fit(job: tuple[int, tuple[int, int]]) -> Matrix | None:
        machine, (a, b) = job
        rows, split = np.concatenate([groups[a], groups[b]]), len(groups[a])
        signs = np.where(rows < starts[b], -1.0, 1.0)
        if not 0 < split < len(rows):
            evidence[0, :, machine] = signs[:1].sum()
            return None
        bounds = signs * weights[rows]
        dual = Dual.start(signs, np.minimum(bounds, 0), np.maximum(bounds, 0))
        path = solve(kernel, points if len(groups) == 2 else points[rows], dual, costs, means)
        coefficients[:, b - 1, starts[a] : starts[a + 1]] = path.coefficients[:, :split]
        coefficients[:, a, starts[b] : starts[b + 1]] = path.coefficients[:, split:]
        evidence[:, :, machine] = path.intercepts, _norms(path), path.gaps
        return path.fitted + path.intercepts[:, None] if len(groups) == 2 else None

    fitted = means.team.map(fit, enumerate(combinations(range(len(groups)), 2)), means.at_once)[0]
    return Machines(starts, coefficients, evidence[0], evidence[1], evidence[2], fitted)


def regress(
    kernel: Kernel,
    points: Points,
    target: Vector,
    weights: Vector,
    epsilon: float,
    costs: Vector,
    means: Means,
) -> Machines:
    """Solve in units of the target's spread, where the tolerance means what it should."""
    mean, spread = centre_and_spread(target, weights)
    dual = Dual.start((target - mean) / spread, -weights, weights.copy(), epsilon / spread)
    path = solve(kernel, points, dual, costs / spread, means)
    intercepts = mean + spread * path.intercepts[:, None]
    return Machines(
        np.array([0, len(points), len(points)]),
        spread * path.coefficients[:, None],
        intercepts,
        spread * _norms(path)[:, None],
        path.gaps[:, None],
        spread * path.fitted + intercepts,
    )


def centre_and_spread(values: Vector, weights: Vector) -> tuple[float, float]:
    if values.min() == values.max():
        return float(values[0]), 1.0
    mean = float(np.average(values, weights=weights))
    return mean, float(np.average(np.square(values - mean), weights=weights) ** 0.5)


def outputs(
    machines: Machines, kernel: Kernel, own: Points, points: Points, means: Means
) -> Tensor:
    """Return shape (costs, points, width), from machines that were fitted to `own`."""
    support, starts = machines.support()
    vectors, groups = own[support], len(starts) - 1
    costs = len(machines.intercepts)
    weights = machines.coefficients[:, :, support].astype(own.norms.dtype)
    weights = weights.reshape(costs * (groups - 1), len(support))
    first, second = np.triu_indices(groups, 1)

    def block(span: slice) -> Tensor:
        values = kernel.between(points[span], vectors)
        sums = np.stack([values[:, a:b] @ weights[:, a:b].T for a, b in pairwise(starts)], axis=2)
        sums = sums.reshape(len(values), costs, -1)
        duels = machines.intercepts + sums.take((second - 1) * groups + first, axis=2)
        duels += sums.take(first * groups + second, axis=2)
        return settle(duels.reshape(-1, len(first)), groups).reshape(len(values), costs, -1)

    spans = blocks(len(points), len(support))
    return np.concatenate(means.team.map(block, spans)).transpose(1, 0, 2)


def settle(duels: Matrix, groups: int) -> Matrix:
    """Turn the machines' values, shape (rows, machines), into a model's outputs."""
    return duels if groups == 2 else _vote(duels, groups)


@compiled
def _vote(duels: Matrix, classes: int) -> Matrix:
    """Give each class its worst duel, which says how sure its win is, as a count of votes cannot.

    The class with the most votes, then the largest sum, is chosen. One that wins every duel leads
    already; where none does, the chosen one is raised to lead.
    """
    out, tally = np.empty((len(duels), classes)), np.empty((2, classes))
    for row in range(len(duels)):
        worst, votes, sums, machine = out[row], tally[0], tally[1], 0
        for a in range(classes):
            worst[a], votes[a], sums[a] = np.inf, 0, 0
        for a in range(classes):
            for b in range(a + 1, classes):
                value, machine = duels[row, machine], machine + 1
                votes[b if value > 0 else a] += 1
                worst[a], worst[b] = min(worst[a], -value), min(worst[b], value)
                sums[a], sums[b] = sums[a] - value, sums[b] + value
        chosen = 0
        for a in range(classes):
            if votes[a] > votes[chosen] or (votes[a] == votes[chosen] and sums[a] > sums[chosen]):
                chosen = a
        for a in range(classes):
            if a != chosen and worst[a] >= worst[chosen]:
                worst[chosen] = worst[a] + 1e-6 * (1 + abs(worst[a]))
    return out


def _norms(path: Path) -> Vector:
    return np.asarray(np.sqrt(np.maximum(np.vecdot(path.coefficients, path.fitted), 0)))
