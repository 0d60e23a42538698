"""One kernel machine for each pair of classes, or one for a number, along a path of costs.

Rows come sorted into groups, a group for each class, and `starts` gives their bounds. There is a
machine for each pair of groups a < b, in the order (0, 1), (0, 2), ..., (1, 2), ..., whose value
is positive for b. A row has a coefficient against each other group, in ascending order of those.
Regression is one group and an empty second.
"""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector, cut
from foldwise.core.compiler import compiled
from foldwise.solvers.kernel.decomposition import Resources, solve
from foldwise.solvers.kernel.dual import Dual, DualPath
from foldwise.solvers.kernel.kernels import Kernel, Points

# Outputs come a block of rows at a time: enough for BLAS, but with duels that stay in cache.
_BLOCK_ROWS, _BLOCK_CELLS, _BLOCK_DUELS = 256, 2_000_000, 250_000


class Machines(NamedTuple):
    starts: Indices
    coefficients: Tensor  # (costs, groups - 1, rows)
    intercepts: Matrix  # (costs, machines)
    norms: Matrix  # (costs, machines): the length of w
    gaps: Matrix  # (costs, machines), as in `DualPath`
    fitted: Matrix | None  # (costs, rows): a single machine's values on its own rows

    def support(self) -> tuple[Indices, Indices]:
        """Return the rows that count at any cost, and the groups' bounds among them."""
        rows = np.flatnonzero(self.coefficients.any(axis=(0, 1)))
        return rows, np.searchsorted(rows, self.starts)


def classify(
    kernel: Kernel,
    points: Points,
    starts: Indices,
    weights: Vector,
    costs: Vector,
    resources: Resources,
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
        path = solve(kernel, points if len(groups) == 2 else points[rows], dual, costs, resources)
        coefficients[:, b - 1, starts[a] : starts[a + 1]] = path.coefficients[:, :split]
        coefficients[:, a, starts[b] : starts[b + 1]] = path.coefficients[:, split:]
        evidence[:, :, machine] = path.intercepts, _norms(path), path.gaps
        return path.fitted + path.intercepts[:, None] if len(groups) == 2 else None

    fitted = resources.pool.map(
        fit, enumerate(combinations(range(len(groups)), 2)), resources.at_once
    )[0]
    return Machines(starts, coefficients, evidence[0], evidence[1], evidence[2], fitted)


def regress(
    kernel: Kernel,
    points: Points,
    target: Vector,
    weights: Vector,
    epsilon: float,
    costs: Vector,
    resources: Resources,
) -> Machines:
    """Solve in units of the target's spread, where the tolerance means what it should."""
    mean, spread = centre_and_spread(target, weights)
    dual = Dual.start((target - mean) / spread, -weights, weights.copy(), epsilon / spread)
    path = solve(kernel, points, dual, costs / spread, resources)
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
    machines: Machines, kernel: Kernel, own: Points, points: Points, resources: Resources
) -> Tensor:
    """Return shape (costs, points, width), from machines that were fitted to `own`."""
    support, starts = machines.support()
    vectors, groups = own[support], len(starts) - 1
    costs = len(machines.intercepts)
    weights = machines.coefficients[:, :, support].transpose(1, 0, 2)
    weights = weights.astype(own.norms.dtype, order="C").reshape((groups - 1) * costs, len(support))
    first, second = np.triu_indices(groups, 1)
    parts = [(weights[:, a:b], slice(a, b)) for a, b in pairwise(starts)]
    if linear := kernel.name == "linear":  # each group's vectors add up to its share of w
        parts = [(part @ vectors.terms[rows], slice(None)) for part, rows in parts]

    def block(span: slice) -> Tensor:
        values = points.terms[span].T if linear else kernel.between(vectors, points[span])
        sums = np.empty((groups, groups - 1, costs, values.shape[1]), values.dtype)
        for own_sums, (part, rows) in zip(sums, parts, strict=True):
            np.matmul(part, values[rows], out=own_sums.reshape(len(weights), -1))
        duels = sums[first, second - 1] + sums[second, first] + machines.intercepts.T[..., None]
        return settle(duels.reshape(len(first), -1), groups).reshape(-1, *sums.shape[2:])

    most = min(
        _BLOCK_ROWS, _BLOCK_CELLS // (1 + len(support)), _BLOCK_DUELS // (costs * len(first))
    )
    spans = cut(len(points), max(most, 1))
    return np.concatenate(resources.pool.map(block, spans), axis=2).transpose(1, 2, 0)


def settle(duels: Matrix, groups: int) -> Matrix:
    """Turn the machines' values, shape (machines, rows), into outputs of shape (width, rows).

    A class's output is its worst duel, which says how sure its win is, as a count of votes cannot.
    The class with the most votes, then the largest sum, is chosen. One that wins every duel leads
    already; where none does, the chosen one is raised to lead.
    """
    return duels if groups == 2 else _vote(np.ascontiguousarray(duels), groups)


@compiled
def _vote(duels: Matrix, classes: int) -> Matrix:
    rows, machine = duels.shape[1], 0
    worst, tally = np.full((classes, rows), np.inf), np.zeros((2, classes, rows))
    votes, sums = tally[0], tally[1]
    for a in range(classes):
        for b in range(a + 1, classes):
            for own, sign in (a, -1.0), (b, 1.0):
                for row in range(rows):
                    value = sign * duels[machine, row]
                    votes[own, row] += (duels[machine, row] > 0) == (sign > 0)
                    sums[own, row] += value
                    worst[own, row] = worst[own, row] if worst[own, row] < value else value
            machine += 1
    for row in range(rows):
        chosen = 0
        for a in range(classes):
            lead = votes[a, row] - votes[chosen, row]
            chosen = a if lead > 0 or (lead == 0 and sums[a, row] > sums[chosen, row]) else chosen
        for a in range(classes):
            if a != chosen and worst[a, row] >= worst[chosen, row]:
                worst[chosen, row] = worst[a, row] + 1e-6 * (1 + abs(worst[a, row]))
    return worst


def _norms(path: DualPath) -> Vector:
    return np.asarray(np.sqrt(np.maximum(np.vecdot(path.coefficients, path.fitted), 0)))
