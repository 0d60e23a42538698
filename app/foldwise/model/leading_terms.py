"""The words of a text column, or the indices of a sparse one, that move a model's score most.

An additive model's are those of the linear score that it takes for the column.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from foldwise.core.arrays import Indices, Tensor
from foldwise.model.answers import TermImportance
from foldwise.model.fitted import Model
from foldwise.terms.block import Block
from foldwise.terms.sparse import largest

_OF_A_COLUMN, _OF_A_ROW = 20, 10
NO_TERM = -1


def term_importance(model: Model, block: Block) -> Iterator[tuple[int, list[TermImportance]]]:
    """Yield each such column, and the terms whose contributions vary most over these rows."""
    encoder, layout = model.encoder, model.encoder.layout
    for group, span in layout.sourced_groups:
        _, terms, values = group.entries(block, encoder)
        mean, square = (np.bincount(terms, values**n, group.size) / block.rows for n in (1, 2))
        weights = np.linalg.norm(model.values["coefficients"][:, 1:][:, span], axis=0)
        spreads = weights * np.sqrt(np.maximum(square - mean**2, 0))
        shares = spreads / (spreads.sum() or 1)
        leading = [
            TermImportance(term=layout.names[span.start + term], value=float(shares[term]))
            for term in largest(spreads, _OF_A_COLUMN).tolist()
        ]
        yield group.source.column, leading


def terms_of_rows(model: Model, block: Block, outputs: Indices, slope: float) -> Tensor:
    """Return what each row's leading terms add to one of its outputs, times the slope.

    The shape is (rows, some, 2): a term's place or NO_TERM, and its contribution.
    """
    starts, terms, values = model.encoder.sparse(block)
    weights = model.values["coefficients"][np.repeat(outputs, np.diff(starts)), 1 + terms]
    added = slope * weights * values * (terms >= model.encoder.layout.first_sourced)
    leading = np.full((block.rows, _OF_A_ROW, 2), float(NO_TERM))
    for own, (start, end) in zip(leading, pairwise(starts.tolist()), strict=True):
        entries = start + largest(added[start:end], _OF_A_ROW)
        own[: len(entries), 0], own[: len(entries), 1] = terms[entries], added[entries]
    return leading
