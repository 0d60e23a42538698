"""The functions that a curve or a surface is made of, and how large each is expected to be.

A curve is a straight line plus cosines along its knots. Cosines diagonalise difference penalties,
so a prior is a variance for each function. If the k-th cosine's falls as 1/k^4 the curve bends
smoothly, as under a penalty on second differences; as 1/k^2 it may step; and if it does not fall,
single knots may stand out. A curve's prior is a mixture of such spectra, in learned shares.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Matrix, Vector

LINE, BENDS, STEPS, SPIKES = range(4)
# How a curve's variance is first shared among those.
CURVE_SHARES = np.array([1, 0.3, 0.1, 0.01])


class Basis(NamedTuple):
    functions: Matrix  # (nodes, functions), each with a mean of 0 over the rows
    spectra: Matrix  # (functions, spectra): each function's prior variance under each spectrum


# The second side of a curve, which makes it a surface one node wide.
CONSTANT = Basis(np.ones((1, 1)), np.ones((1, 1)))


def curve_basis(knots: Vector, mass: Vector) -> Basis:
    """`mass` is the rows' weight at each node."""
    lines, waves = _lines(knots, mass), _cosines(mass, len(knots) - 1)
    order = np.arange(1.0, len(knots))
    spectra = np.zeros((lines.shape[1] + len(order), 4))
    spectra[: lines.shape[1], LINE] = [0.5, 0.5, 1][: lines.shape[1]]
    spectra[lines.shape[1] :, BENDS] = order**-4
    spectra[lines.shape[1] :, STEPS] = order**-2
    spectra[lines.shape[1] :, SPIKES] = 1 / max(len(order), 1)
    return Basis(np.hstack([lines, waves]), spectra)


def side_basis(knots: Vector | None, mass: Vector, effect: Vector, rank: int) -> Basis:
    """One side of a surface. Its first spectrum is the column's own curve, its second any shape.

    Columns often interact by scaling each other's curves, whose steps are then already in place.
    """
    if np.count_nonzero(mass) <= 2:
        return Basis(_flag(int(mass.argmax()), mass), np.array([[0.5, 0.5]]))
    own = _standardised(effect[:, None], mass)
    if knots is None:
        commonest = np.argsort(-mass, kind="stable")[: min(2 * rank, np.count_nonzero(mass))]
        free = _centred(1.0 * (np.arange(len(mass))[:, None] == commonest), mass)
        like_own, spectrum = np.zeros(len(commonest)), np.ones(len(commonest))
    else:
        lines = np.delete(_lines(knots, mass), 1, axis=1)
        order = np.arange(1.0, min(rank, len(knots)))
        free = np.hstack([lines, _cosines(mass, len(order))])
        like_own = np.append(np.full(lines.shape[1], 0.3), 0 * order)
        spectrum = np.append(np.full(lines.shape[1], 0.5), order**-2)
        spectrum /= spectrum.sum()
    spectra = np.column_stack([np.append(1, like_own), np.append(0, spectrum)])
    return Basis(np.hstack([own, free]), spectra)


def _lines(knots: Vector, mass: Vector) -> Matrix:
    """A line in the column's units, one along its knots and, if it has gaps, their flag."""
    lines = np.zeros((len(mass), 2))
    lines[:-1, 0] = (knots - knots[0]) / ((knots[-1] - knots[0]) or 1.0)
    lines[:-1, 1] = np.arange(len(knots))
    lines[:-1] -= mass[:-1] @ lines[:-1] / (mass[:-1].sum() or 1.0)
    gaps = [_flag(len(mass) - 1, mass)] if mass[-1] else []
    return np.hstack([_standardised(lines, mass), *gaps])


def _flag(node: int, mass: Vector) -> Matrix:
    """Its spread is 1 if half the rows have it. Standardised, a rare one would not be shrunk."""
    return _centred(2.0 * (np.arange(len(mass)) == node)[:, None], mass)


def _cosines(mass: Vector, count: int) -> Matrix:
    return _centred(_all_cosines(len(mass) - 1)[:, :count], mass)


@cache
def _all_cosines(knots: int) -> Matrix:
    angles = np.pi / knots * np.outer(np.arange(knots) + 0.5, np.arange(1, knots))
    return np.vstack([np.sqrt(2) * np.cos(angles), np.zeros(knots - 1)])


def _centred(functions: Matrix, mass: Vector) -> Matrix:
    """A last node that no row has stays at 0, so a new gap or level gets the average effect."""
    centred = functions - mass @ functions / mass.sum()
    centred[-1] *= mass[-1] > 0
    return np.asarray(centred)


def _standardised(functions: Matrix, mass: Vector) -> Matrix:
    centred = _centred(functions, mass)
    spread = np.sqrt(mass @ centred**2 / mass.sum())
    return np.asarray(centred / np.where(spread > 1e-12, spread, np.inf))
