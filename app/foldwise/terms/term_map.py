"""One encoder's terms as a linear map of another's, or of the data's own.

Filling gaps and scaling are linear, and a product of scaled numbers multiplies out. So sums over
one shared encoding serve every fold, and coefficients can be restated in any units.
"""

from collections import defaultdict

import numpy as np
from scipy import sparse

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.terms.encoder import Encoder
from foldwise.terms.layout import Layout

Entries = tuple[Indices, Indices, Vector]  # rows, columns and values of a sparse matrix


def maps_linearly(layout: Layout) -> bool:
    """A product with a filled gap is no linear map of the shared terms."""
    return layout.degree == 1 or not len(layout.flagged)


def term_map(encoder: Encoder, shared: Encoder) -> sparse.csr_array:
    """Return A such that [1, the encoder's terms, y] = A @ [1, the shared terms, y].

    `shared` has the same terms, and no second scaling.
    """
    slopes = shared.divisor / encoder.divisor
    offsets = (shared.centre - encoder.centre) / encoder.divisor
    refills = (encoder.fill - shared.fill) / encoder.divisor
    return _assemble(encoder, slopes, offsets, refills)


def in_data_units(encoder: Encoder, coefficients: Matrix) -> Matrix:
    """Restate each column of shape (1 + terms, m), intercept first, for unscaled terms."""
    slopes, offsets = 1 / encoder.divisor, -encoder.centre / encoder.divisor
    mapping = _assemble(encoder, slopes, offsets, np.zeros_like(slopes))
    restated = np.asarray(mapping[:-1, :-1].T @ coefficients)
    for group, span in encoder.layout.sourced_groups:
        restated[1:][span] *= group.source.units(encoder.factors[group.place])[:, None]
    return restated


def _assemble(
    encoder: Encoder, slopes: Vector, offsets: Vector, refills: Vector
) -> sparse.csr_array:
    layout = encoder.layout
    numbers = 1 + np.arange(len(slopes))
    scaled = 1 + np.arange(layout.scaled)
    unscaled = np.append(0, np.arange(1 + layout.scaled, 2 + layout.size))
    entries = [
        (numbers, numbers, slopes),
        (numbers, 0 * numbers, offsets),
        _refills(layout, refills),
        _products(layout, slopes.tolist(), offsets.tolist()),
        (scaled, 0 * scaled, -encoder.term_centre),
        (unscaled, unscaled, np.ones(len(unscaled))),
    ]
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    divisors = np.ones(2 + layout.size)
    divisors[scaled] = encoder.term_divisor
    return sparse.csr_array((values / divisors[rows], (rows, columns)), shape=(len(divisors),) * 2)


def _refills(layout: Layout, refills: Vector) -> Entries:
    """A different fill adds a multiple of the column's gap flag, to its transforms too."""
    flag_of = np.zeros(len(layout.schema.columns), np.int64)
    flag_of[layout.columns[layout.flagged]] = 1 + layout.scaled + np.arange(len(layout.flagged))
    flags = flag_of[layout.columns[: len(refills)]]
    numbers = np.flatnonzero(flags)
    return 1 + numbers, flags[numbers], refills[numbers]


def _products(layout: Layout, slopes: list[float], offsets: list[float]) -> Entries:
    """Multiply out each product of (slope · x + offset)."""
    rows, columns, values = list[int](), list[int](), list[float]()
    if layout.degree > 1:
        place = {
            monomial: term for term, monomial in enumerate([(), *layout.polynomial.monomials()])
        }
        polynomials = [{(j,): slopes[j], (): offsets[j]} for j in range(len(slopes))]
        for term, j in layout.polynomial.products.tolist():
            product: dict[tuple[int, ...], float] = defaultdict(float)
            for monomial, value in polynomials[term].items():
                product[(*monomial, j)] += value * slopes[j]
                product[monomial] += value * offsets[j]
            polynomials.append(product)
            rows += [len(polynomials)] * len(product)
            columns += [place[monomial] for monomial in product]
            values += product.values()
    return np.array(rows, np.int64), np.array(columns, np.int64), np.array(values, np.float64)
