"""Which terms a schema gives at a degree, where they stand, and what they are called.

Terms are stored as [numbers | products | gap flags | levels | sparse]. `Layout.order` gives the
order in which users read them.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from foldwise.core.arrays import Indices, Vector
from foldwise.terms.base import Names, Run, Scale, SparseTerms, Terms
from foldwise.terms.categories import Levels
from foldwise.terms.numbers import Gaps
from foldwise.terms.polynomial import Polynomial
from foldwise.terms.schema import Schema
from foldwise.terms.sparse import Weighted, largest


@dataclass(frozen=True, eq=False)
class Layout:
    schema: Schema
    scale: Scale = "standard"
    degree: int = 1
    drop_first: bool = False

    @cached_property
    def polynomial(self) -> Polynomial:
        return Polynomial(self.schema.numbers, self.degree)

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.schema.numbers, self.schema.columns)

    @cached_property
    def levels(self) -> Levels:
        return Levels(self.schema.categories, self.schema.columns, self.drop_first)

    @cached_property
    def groups(self) -> list[tuple[Terms, slice]]:
        """The terms of each kind that has any, and where they stand."""
        sparse = (Weighted(source, place) for place, source in enumerate(self.schema.sparse))
        groups = [own for own in (self.polynomial, self.gaps, self.levels, *sparse) if own.size]
        bounds = pairwise(accumulate((group.size for group in groups), initial=0))
        return [(group, slice(*own)) for group, own in zip(groups, bounds, strict=True)]

    @cached_property
    def dense_groups(self) -> list[tuple[Terms, slice]]:
        return [(group, span) for group, span in self.groups if not isinstance(group, SparseTerms)]

    @cached_property
    def sparse_groups(self) -> list[tuple[SparseTerms, slice]]:
        return [(group, span) for group, span in self.groups if isinstance(group, SparseTerms)]

    @cached_property
    def sourced_groups(self) -> list[tuple[Weighted, slice]]:
        """The terms of each text or sparse column, which come last."""
        return [(group, span) for group, span in self.groups if isinstance(group, Weighted)]

    @cached_property
    def size(self) -> int:
        return sum(group.size for group, _ in self.groups)

    @cached_property
    def dense(self) -> int:
        """How many terms come before the sparse ones."""
        return sum(group.size for group, _ in self.dense_groups)

    @property
    def present(self) -> float:
        """About how many terms of a row are not 0."""
        sparse = sum(source.values_a_row for source in self.schema.sparse)
        return self.dense + len(self.schema.categories) + sparse

    @property
    def first_sourced(self) -> int:
        return self.dense + self.levels.size

    @property
    def scaled(self) -> int:
        """How many terms are numbers and products."""
        return self.polynomial.size

    @property
    def expanded(self) -> int:
        """How many of the numbers the degree applies to."""
        return self.polynomial.expanded

    @property
    def flagged(self) -> Indices:
        """The numbers that have a `missing(x)` term."""
        return self.gaps.flagged

    @property
    def level_terms(self) -> Indices:
        """Each code's place among the level terms, or -1; shape (categories, codes)."""
        return self.levels.places

    @cached_property
    def names(self) -> Sequence[str]:
        names = [group.names() for group, _ in self.groups]
        starts = [span.start for _, span in self.groups]

        def name(term: int) -> str:
            group = bisect_right(starts, term) - 1
            return str(names[group][term - starts[group]])

        return Names(self.size, name)

    @cached_property
    def columns(self) -> Indices:
        """The column that each term comes from; products count as one past the last."""
        last = len(self.schema.columns)
        return self._spread([own[0] if len(own) == 1 else last for own, _ in self._runs])

    @cached_property
    def owners(self) -> tuple[list[tuple[int, ...]], Indices]:
        """Each column, then each set of columns that a product joins; and every term's place there.

        A column's powers and transforms are its own.
        """
        places: dict[tuple[int, ...], int] = {(j,): j for j in range(len(self.schema.columns))}
        owners = [places.setdefault(tuple(sorted(set(own))), len(places)) for own, _ in self._runs]
        return list(places), self._spread(owners)

    @property
    def order(self) -> Indices:
        """The terms by column, then the products."""
        return np.argsort(self.columns, kind="stable")

    def listed(self, weights: Vector, most: int) -> Indices:
        """Return `order`, but of each text or sparse column only the largest weights."""
        terms = [np.arange(self.first_sourced)]
        terms += [span.start + largest(weights[span], most) for _, span in self.sourced_groups]
        chosen = np.concatenate(terms)
        return chosen[np.argsort(self.columns[chosen], kind="stable")]

    @cached_property
    def _runs(self) -> list[Run]:
        return [run for group, _ in self.groups for run in group.runs()]

    def _spread(self, values: list[int]) -> Indices:
        """Repeat a value of each run for each of its terms."""
        return np.repeat(np.array(values, np.int64), [count for _, count in self._runs])
