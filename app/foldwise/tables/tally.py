"""What has been seen of a column, added up batch by batch."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from foldwise.tables.cells import Census, Seen, Spelled, Typed
from foldwise.tables.kinds import Kind
from foldwise.tables.prose import sample_of

# A column with more distinct values than this, or more text in them, is not counted further.
_MOST_LEVELS, _MOST_LEVEL_BYTES = 100_000, 32 * 2**20
_LABEL_KINDS = Kind.WORD, Kind.CODE, Kind.CLOCK
_MAYBE_MONTHS = {Kind.POINT_OR_MONTH, Kind.GAP_WORD}


class Tally:
    __slots__ = (
        "_counts",
        "_spellings",
        "census",
        "overflowed",
        "sample",
        "uncounted",
        "units",
        "zones",
    )

    def __init__(self) -> None:
        self.census: Census = {}
        self.units: dict[str, str] = {}  # each currency or percent sign, with a cell that has it
        self.zones: frozenset[int] = frozenset()
        self.overflowed = False
        self.sample: list[str] = []  # of the first spellings, which outlasts an overflow
        self.uncounted = False  # some batch was plain numbers or dates, and its levels not counted
        self._spellings: list[pa.Array] = []
        self._counts: list[NDArray[np.int64]] = []

    def add(self, cells: Typed | Spelled, census: Census, first_row: int, labels: bool) -> None:
        """Spellings of numbers and dates are many, and are counted only if they are `labels`."""
        for kind, seen in census.items():
            first = self.census.get(kind) or Seen(0, seen.row + first_row, seen.text)
            self.census[kind] = Seen(first.cells + seen.cells, first.row, first.text)
        if isinstance(cells, Typed):
            self.uncounted |= bool(census)
            return
        self.units = cells.units | self.units
        self.zones |= cells.zones
        if not (labels or census.keys() & _LABEL_KINDS or census.keys() <= _MAYBE_MONTHS):
            self.uncounted = True
        elif not self.overflowed:
            self.sample = self.sample or sample_of(cells.spellings)
            self._spellings.append(cells.spellings)
            self._counts.append(cells.counts)
            if len(self._spellings) > 1 or len(cells.spellings) > _MOST_LEVELS:
                self._merge()

    def count(self, kinds: frozenset[Kind]) -> int:
        return sum(seen.cells for kind, seen in self.census.items() if kind in kinds)

    def levels(self) -> dict[str, int]:
        """Return how many cells have each spelling."""
        levels: dict[str, int] = {}
        for spellings, counts in zip(self._spellings, self._counts, strict=True):
            for spelling, count in zip(spellings.to_pylist(), counts.tolist(), strict=True):
                levels[spelling] = levels.get(spelling, 0) + count
        levels.pop("", None)
        return levels

    def _merge(self) -> None:
        encoded = pa.concat_arrays(self._spellings).dictionary_encode()
        counts = np.bincount(encoded.indices.to_numpy(), np.concatenate(self._counts))
        self._spellings, self._counts = [encoded.dictionary], [counts.astype(np.int64)]
        if len(counts) > _MOST_LEVELS or encoded.dictionary.nbytes > _MOST_LEVEL_BYTES:
            self.overflowed, self._spellings, self._counts = True, [], []
