"""Ridge for every alpha from one decomposition.

Minimises ||y - Xw||^2 + alpha ||w||^2 on centred data. With X'X = V diag(s) V',
w = V (V'X'y / (s + alpha)), so a further alpha costs O(p^2) instead of O(p^3).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from foldwise.core.arrays import Matrix, Vector

# Without a penalty, a direction this much shorter than the longest is rounding in the data.
_RANK_TOLERANCE = 1e-11
# Past this ratio between column lengths, only Jacobi's method keeps the small singular values.
_GRADED = 1e6
# Rows made from cross-products keep half the digits, so a direction this short is rounding.
_DEPENDENT = 1e-6


class Spectrum(NamedTuple):
    values: Vector  # s, shape (directions,)
    basis: Matrix  # V, shape (terms, directions)
    cross: Vector  # V'X'y

    def condition(self, alpha: float) -> float:
        """By how much solving with this penalty magnifies an error in X'X."""
        if not len(self.values):
            return 1.0
        smallest = max(float(self.values.min()), 0.0) + alpha
        return float(self.values.max() + alpha) / float(smallest) if smallest else np.inf

    def inverses(self, alphas: Vector) -> Matrix:
        """Return 1 / (s + alpha), shape (alphas, directions), and 0 for a lost direction."""
        shifted = self.values + alphas[:, None]
        lost = (alphas[:, None] == 0) & (
            self.values <= _RANK_TOLERANCE**2 * self.values.max(initial=0)
        )
        return 1 / np.where(lost, np.inf, shifted)

    def path(self, alphas: Vector) -> Matrix:
        """Return weights, shape (alphas, terms); at alpha 0 the shortest that fit."""
        return (self.cross * self.inverses(alphas)) @ self.basis.T

    def factored_path(self, alphas: Vector, factors: Vector) -> Matrix:
        """As `path`, for the penalty alpha Σ f w².

        Terms with f = 0 are projected out, and the rest divided by √f, which leaves a plain ridge.
        """
        kept, free = self.values > 0, factors == 0
        lengths = np.sqrt(self.values[kept])
        # As few rows as there are directions, with the data's own X'X and X'y.
        rows, target = lengths[:, None] * self.basis.T[kept], self.cross[kept] / lengths
        roots = np.sqrt(factors[~free])
        rest = np.column_stack([rows[:, ~free] / roots, target])
        explained = np.linalg.lstsq(rows[:, free], rest, _DEPENDENT)[0]
        rest -= rows[:, free] @ explained
        scaled = from_rows(rest[:, :-1], rest[:, -1]).path(alphas)
        weights = np.empty((len(alphas), len(factors)))
        weights[:, ~free] = scaled / roots
        weights[:, free] = explained[:, -1] - scaled @ explained[:, :-1].T
        return weights


def from_gram(gram: Matrix, cross: Vector) -> Spectrum:
    """The fast way, which loses twice as many digits to conditioning as `from_rows`."""
    varying = np.flatnonzero(gram.diagonal() > 0)
    values, vectors = np.linalg.eigh(gram[np.ix_(varying, varying)])
    basis = np.zeros((len(gram), len(varying)))
    basis[varying] = vectors
    return Spectrum(values, basis, cross @ basis)


def from_kernel(columns: Matrix, target: Vector) -> Spectrum:
    """The fast way for more terms than rows, through XX'; `columns` is X'."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    # Centring takes one direction away. Any other near zero is kept, for `condition` to see.
    values, vectors = np.maximum(values[1:], np.finfo(np.float64).tiny), vectors[:, 1:]
    lengths = np.sqrt(values)
    return Spectrum(values, columns @ (vectors / lengths), lengths * (target @ vectors))


def from_rows(rows: Matrix, target: Vector) -> Spectrum:
    """The accurate way, from X and y, or from the triangle of their QR factorisation."""
    lengths = np.linalg.norm(rows, axis=0)
    varying = np.flatnonzero(lengths)
    graded = len(varying) > 1 and lengths.max() > _GRADED * lengths[varying].min()
    if graded and len(rows) >= len(varying):
        singular, left, right, work, *_ = lapack.dgejsv(rows[:, varying], joba=0, jobr=0, jobp=0)
        singular, right = singular * (work[0] / work[1]), right.T
    else:
        left, singular, right = np.linalg.svd(rows[:, varying], full_matrices=False)
    basis = np.zeros((rows.shape[1], len(singular)))
    basis[varying] = right.T
    return Spectrum(singular**2, basis, singular * (target @ left))
