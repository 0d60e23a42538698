"""Coefficients on scaled terms, restated in the data's own units."""

from collections import defaultdict

import numpy as np

from foldwise.features.encoder import Encoder
from foldwise.solvers.arrays import Matrix

Polynomial = dict[tuple[int, ...], float]


def in_data_units(encoder: Encoder, coefficients: Matrix) -> Matrix:
    """Map each column of shape (1 + terms, m), intercept first, to unscaled terms.

    The map is linear, so it also carries a factor of the coefficients' covariance.
    """
    layout = encoder.layout
    scaled = slice(1, 1 + layout.scaled)
    result = coefficients.copy()
    if layout.degree == 1:
        result[scaled] /= encoder.divisor[:, None]
        result[0] -= encoder.centre @ result[scaled]
        return result
    expanded = coefficients[scaled] / encoder.term_divisor[:, None]
    result[0] -= encoder.term_centre @ expanded
    result[scaled] = 0
    place = {(): 0} | {monomial: 1 + term for term, monomial in enumerate(layout.monomials)}
    for polynomial, row in zip(_polynomials(encoder), expanded, strict=True):
        places = [place[monomial] for monomial in polynomial]
        result[places] += np.outer(list(polynomial.values()), row)
    return result


def _polynomials(encoder: Encoder) -> list[Polynomial]:
    """Multiply out each term's product of (x - centre) / divisor."""
    slopes = (1 / encoder.divisor).tolist()
    offsets = (-encoder.centre / encoder.divisor).tolist()
    polynomials: list[Polynomial] = [{(j,): slopes[j], (): offsets[j]} for j in range(len(slopes))]
    for term, j in encoder.layout.products.tolist():
        product: Polynomial = defaultdict(float)
        for monomial, value in polynomials[term].items():
            product[(*monomial, j)] += value * slopes[j]
            product[monomial] += value * offsets[j]
        polynomials.append(product)
    return polynomials
