"""Folds as partitions of the rows, so that a statistic of each part serves every fold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from foldwise.core.arrays import Indices, Tensor, Vector, cut

# So that the usual numbers of folds are one run, and keep no totals.
_SHORTEST_RUN = 20


@dataclass(frozen=True, eq=False)
class Folds:
    """Each repeat deals the rows into `size` parts, and each fold validates on one of them.

    A fold trains on all its repeat's other parts or, if `ordered`, on the earlier ones only;
    part 0 is then never validated. So two ordered parts are a hold-out, and one is no folds.
    """

    parts: Indices  # (repeats, rows)
    size: int
    ordered: bool = False

    @classmethod
    def none(cls, rows: int) -> Folds:
        return cls(np.zeros((1, rows), np.int64), size=1, ordered=True)

    def __len__(self) -> int:
        return len(self.parts) * (self.size - self.ordered)

    @property
    def leave_one_out(self) -> bool:
        """Whether fold i holds out row i alone."""
        rows = self.parts.shape[1]
        return len(self) == rows and np.array_equal(self.parts[0], np.arange(rows))

    def locate(self, fold: int) -> tuple[int, int]:
        """Return the fold's repeat, and the part that it validates on."""
        repeat, place = divmod(fold, self.size - self.ordered)
        return repeat, place + self.ordered

    def with_runs(self, parts: Tensor, total: Callable[[Tensor], ArrayLike]) -> Tensor:
        """Follow a statistic of each part with its totals over runs of parts, if there are many.

        A fold then adds up about 2√size entries, where leave-one-out would add one for each row.
        """
        if self.size <= self._run:
            return parts
        runs = [total(parts[start : start + self._run]) for start in range(0, self.size, self._run)]
        return np.concatenate([parts, runs])

    def training_entries(self, fold: int | None) -> Indices:
        """Return the entries of `with_runs` that make up the fold's training rows."""
        if fold is None:
            return np.arange(self.size)
        part, runs = self.locate(fold)[1], np.arange(-(-self.size // self._run))
        run = part // self._run
        near = np.arange(run * self._run, min((run + 1) * self._run, self.size))
        trains = np.less if self.ordered else np.not_equal
        return np.append(near[trains(near, part)], self.size + runs[trains(runs, run)])

    @property
    def _run(self) -> int:
        return max(math.isqrt(self.size), _SHORTEST_RUN)

    def train(self, fold: int | None) -> Indices:
        """Return the fold's training rows; None, here and elsewhere, means the refit on all."""
        if fold is None:
            return np.arange(self.parts.shape[1])
        repeat, part = self.locate(fold)
        parts = self.parts[repeat]
        return np.flatnonzero(parts < part if self.ordered else parts != part)

    def validation(self, fold: int) -> Indices:
        repeat, part = self.locate(fold)
        return np.flatnonzero(self.parts[repeat] == part)

    def blocks(self, repeat: int, rows: int) -> list[tuple[int, Indices]]:
        """Cut each part into blocks of at most `rows`, and return them as (part, rows).

        They come in the table's order, so that neighbours find each other's memory in cache.
        """
        parts = self.parts[repeat]
        # numpy sorts 16-bit keys by radix, in linear time.
        order = np.argsort(parts.astype(np.uint16) if self.size < 2**16 else parts, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(parts))[:-1])
        blocks = [
            (part, own[span]) for part, own in enumerate(members) for span in cut(len(own), rows)
        ]
        return sorted(blocks, key=lambda block: int(block[1][0]))

    def validated(self, by_part: Sequence[Vector]) -> Vector:
        """Pick out each fold's value from those of every repeat's parts."""
        return np.array(by_part)[:, int(self.ordered) :].ravel()

    def sums(self, values: Vector) -> tuple[Vector, Vector]:
        """Sum a value of each row over every fold's training rows and validation rows."""
        own = np.array([np.bincount(parts, values, self.size) for parts in self.parts], float)
        before = np.cumsum(own, axis=1)[:, :-1]
        if self.ordered:
            return before.ravel(), own[:, 1:].ravel()
        # Adding the two sides, where the total less a part could cancel.
        train = np.zeros_like(own)
        train[:, 1:] += before
        train[:, :-1] += np.cumsum(own[:, ::-1], axis=1)[:, -2::-1]
        return train.ravel(), own.ravel()
