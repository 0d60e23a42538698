"""Choose the pairs of columns that get a surface.

Every pair of the strongest columns is first scored roughly, all in two matrix products. The best
are then fitted in turn, and one joins if it raises the marginal likelihood by more than the best of
so many would by chance.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Matrix, Vector, cut
from foldwise.solvers.additive.backfit import Backfit, take_step
from foldwise.solvers.additive.bases import Basis, side_basis
from foldwise.solvers.additive.smooths import Surface, Working

_SCREENED_COLUMNS, _SCREENED_FUNCTIONS, _SCREENED_ROWS = 24, 8, 30_000
# Prior variances to screen with, as multiples of a coefficient's sampling variance.
_SIGNAL_TO_NOISE = np.array([3.0, 10, 30, 100, 1000])
# The k-th of m pairs needs a gain of this times log(m / k), as in a false discovery rate.
_STRICTNESS, _LEAST_EVIDENCE = 0.75, 1.0
_LARGEST_SURFACE = 50_000
_VARIANCE_ROUNDS = 3
_BLOCK_ROWS = 2048


class Candidate(NamedTuple):
    first: int
    second: int
    rough_evidence: float = np.inf
    signal_to_noise: float = 30.0


def add_best_pairs(
    fit: Backfit, output: int, most: int, barred: Collection[int], selective: bool = True
) -> int:
    """Add up to `most` surfaces, and return how many. Unless `selective`, weak ones join too."""
    working, smooths = fit.working(output), fit.outputs[output].smooths
    sides = _sides(fit, output, working, _strongest(fit, output, barred))
    taken = {(smooth.first, smooth.second) for smooth in smooths[len(fit.masses) :]}
    candidates = [
        pair
        for pair in _screen(sides, working)
        if pair[:2] not in taken and fit.nodes.sizes[list(pair[:2])].prod() <= _LARGEST_SURFACE
    ]
    added = 0
    for pair in candidates[: 3 * most]:
        chance = _STRICTNESS * np.log(len(candidates) / (1 + len(taken) + added))
        needed = max(chance, _LEAST_EVIDENCE) if selective else -np.inf
        if added == most or pair.rough_evidence < needed - 1:
            break
        added += _try(fit, output, working, sides, pair, needed)
    return added


def add_named_pairs(fit: Backfit, output: int, pairs: Sequence[tuple[int, int]]) -> None:
    working = fit.working(output)
    sides = _sides(fit, output, working, {column for pair in pairs for column in pair})
    for first, second in pairs:
        _try(fit, output, working, sides, Candidate(first, second), -np.inf)


def strengths(fit: Backfit, output: int) -> Vector:
    """Return the variance that each column's curve and surfaces give the score, roughly."""
    variances = np.zeros(len(fit.masses))
    for smooth in fit.outputs[output].smooths:
        table, columns = smooth.table(smooth.coefficients), [smooth.first]
        shares = fit.masses[smooth.first][:, None] / len(fit.rows.target)
        if table.shape[1] > 1:
            columns.append(smooth.second)
            shares = shares * fit.masses[smooth.second] / len(fit.rows.target)
        variances[columns] += np.vdot(shares, (table - np.vdot(shares, table)) ** 2)
    return variances


def _strongest(fit: Backfit, output: int, barred: Collection[int]) -> list[int]:
    order = np.argsort(-strengths(fit, output), kind="stable").tolist()
    usable = (c for c in order if c not in barred and np.count_nonzero(fit.masses[c]) > 1)
    return sorted(list(usable)[:_SCREENED_COLUMNS])


def _sides(fit: Backfit, output: int, working: Working, columns: Iterable[int]) -> dict[int, Basis]:
    # More rows can tell finer surfaces apart, and a surface costs its rank to the sixth power.
    rank = int(np.clip(round(len(working.descent) ** 0.22), 6, 11))
    sides = {}
    for column in columns:
        smooth = fit.outputs[output].smooths[column]
        mass = smooth.sums(working.positions, working.curvature)[:, 0]
        effect = smooth.table(smooth.coefficients)[:, 0]
        sides[column] = side_basis(fit.nodes.knots_of(column), mass, effect, rank)
    return sides


def _screen(sides: dict[int, Basis], working: Working) -> list[Candidate]:
    """Return the pairs, best first, scored as if their products of functions were uncorrelated."""
    if len(sides) < 2:
        return []
    columns, spectra = list(sides), [side.spectra[:_SCREENED_FUNCTIONS] for side in sides.values()]
    cross, squares, total = _products(sides, working)
    starts = np.cumsum([0, *map(len, spectra)])[:-1]
    evidence = []
    for spectrum in np.vstack(spectra).T:
        prior = _SIGNAL_TO_NOISE[:, None, None] * np.outer(spectrum, spectrum) / total
        ratio = 1 + prior * squares
        gains = (cross**2 / working.dispersion * prior / ratio - np.log(ratio)) / 2
        evidence.append(np.add.reduceat(np.add.reduceat(gains, starts, 1), starts, 2))
    best = np.maximum(*evidence)
    gain, level = best.max(axis=0), _SIGNAL_TO_NOISE[best.argmax(axis=0)]
    pairs = [
        Candidate(columns[i], columns[j], gain[i, j], level[i, j])
        for i, j in zip(*np.triu_indices(len(columns), 1), strict=True)
    ]
    return sorted(pairs, key=lambda pair: -pair.rough_evidence)


def _products(sides: dict[int, Basis], working: Working) -> tuple[Matrix, Matrix, float]:
    """For every two functions, sum their product times the descent, and its square times the
    curvature. Also return the total curvature. A row counts as if at its nearest node.
    """
    rows = len(working.descent)
    sample = np.sort(np.random.default_rng(0).choice(rows, min(rows, _SCREENED_ROWS), False))
    tables = [
        side.functions[:, :_SCREENED_FUNCTIONS].T.astype(np.float32) for side in sides.values()
    ]
    size = sum(map(len, tables))
    cross, squares = np.zeros((2, size, size))
    for span in cut(len(sample), _BLOCK_ROWS):
        own = sample[span]
        nearest = np.rint(working.positions[np.ix_(np.array(list(sides)), own)]).astype(np.intp)
        values = np.vstack([t.take(at, axis=1) for t, at in zip(tables, nearest, strict=True)])
        cross += (values * working.descent[own].astype(np.float32)) @ values.T
        values *= values * np.sqrt(working.curvature[own]).astype(np.float32)
        squares += values @ values.T
    return cross, squares, float(working.curvature[sample].sum())


def _try(
    fit: Backfit,
    output: int,
    working: Working,
    sides: dict[int, Basis],
    pair: Candidate,
    needed: float,
) -> bool:
    """Add the surface if it has the evidence. It starts at 0, for the next sweep to fit; but its
    fit leaves `working`, so that another pair cannot join on the same evidence.
    """
    variance = pair.signal_to_noise / 2 * working.dispersion / working.curvature.sum()
    bases = sides[pair.first], sides[pair.second]
    surface = Surface(pair.first, pair.second, bases, np.full(4, variance))
    surface.weigh(working)
    sums = surface.sums(working.positions, working.descent)
    step = surface.solve(sums, working.dispersion)
    for _ in range(_VARIANCE_ROUNDS):
        surface.learn(working.dispersion)
        step = surface.solve(sums, working.dispersion)
    if surface.evidence < needed:
        return False
    take_step(surface, step, working, np.zeros(len(working.descent), np.float32))
    fit.outputs[output].smooths.append(surface)
    return True
