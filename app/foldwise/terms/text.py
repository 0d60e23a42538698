"""Free text as TF-IDF terms of words and of pairs of neighbouring words.

The terms are those of scikit-learn's
`TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)`, fitted on a fold's training
rows. The text is split and counted once for all the folds: a fold gives a term that it has not seen
twice a factor of 0.
"""

import struct
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Vector
from foldwise.core.compiler import compiled
from foldwise.core.sparse import Sparse
from foldwise.tables.columns import ColumnType
from foldwise.tables.prose import pair_of, sample_of, words_of
from foldwise.terms.base import Document, Feature, Scale, Settings
from foldwise.terms.sparse import SparseSource, find, hash_table

# A term of one row could only memorise that row, and most pairs are such.
_FEWEST_ROWS = 2
_PACK = struct.Struct("=i").pack
_UNKNOWN = _PACK(-1)


class _Vocabulary(dict[str, bytes]):
    """From a run of characters between spaces to the packed ids of its words.

    Most runs are a known word as they stand, and cost one lookup and no Python call.
    """

    def __missing__(self, run: str) -> bytes:
        return b"".join([self.get(word, _UNKNOWN) for word in words_of(run)])

    def ids(self, texts: Iterable[str | None]) -> tuple[Indices, Indices]:
        """Return where each text's ids start, and all the ids."""
        rows = [b"".join(map(self.__getitem__, (text or "").split())) for text in texts]
        starts = np.array([0, *accumulate(map(len, rows))], np.int64) // len(_UNKNOWN)
        return starts, np.frombuffer(bytearray().join(rows), np.int32)


class _GrowingVocabulary(_Vocabulary):
    """It gives each new word the next id, and splits each distinct run once."""

    def __init__(self) -> None:
        self.words: dict[str, int] = {}

    def __missing__(self, run: str) -> bytes:
        ids = [_PACK(self.words.setdefault(word, len(self.words))) for word in words_of(run)]
        return self.setdefault(run, b"".join(ids))


class Words(SparseSource, frozen=True, tag="words"):
    """The terms are the words, then the pairs."""

    words: tuple[str, ...] = ()
    pairs: bytes = b""  # little-endian int64: the first word's place << 32 | the second's

    reads: ClassVar[tuple[ColumnType, ...]] = ("text",)

    @classmethod
    def settle(cls, feature: Feature, settings: Settings) -> Sequence[Self]:
        sample = sample_of(feature.cells)
        words = sum(len(words_of(text)) for text in sample) / max(len(sample), 1)
        return [cls(feature.place, feature.column.name, 2 * words)]

    @cached_property
    def _vocabulary(self) -> _Vocabulary:
        return _Vocabulary(zip(self.words, map(_PACK, range(len(self.words))), strict=True))

    @cached_property
    def _pairs(self) -> Indices:
        return np.frombuffer(self.pairs, "<i8").astype(np.int64)

    @cached_property
    def _slots(self) -> Indices:
        return hash_table(self._pairs)

    @property
    def size(self) -> int:
        return len(self.words) + len(self._pairs)

    def complete(self, cells: pa.ChunkedArray, weights: Vector) -> tuple[Self, Sparse]:
        vocabulary = _GrowingVocabulary()
        starts, ids = vocabulary.ids(text for chunk in cells.chunks for text in chunk.to_pylist())
        words = list(vocabulary.words)
        pairs = _repeated(np.sort(_neighbours(starts, ids, weights)))
        rows = Sparse(*_count(starts, ids, len(words), hash_table(pairs), pairs))
        kept = _inverse_frequencies(*rows[:2], weights, len(words) + len(pairs)) > 0
        places = np.where(kept, np.cumsum(kept) - 1, -1)
        pairs = pairs[kept[len(words) :]]
        source = msgspec.structs.replace(
            self,
            words=tuple(words[place] for place in np.flatnonzero(kept[: len(words)]).tolist()),
            pairs=(places[pairs >> 32] << 32 | places[pairs & 0xFFFFFFFF]).astype("<i8").tobytes(),
        )
        return source, rows.renumbered(places.astype(np.int32).take(rows.indices))

    def read(self, cells: pa.ChunkedArray) -> Sparse:
        return self.read_texts(cells.to_pylist())

    def read_texts(self, texts: Iterable[str | None]) -> Sparse:
        starts, ids = self._vocabulary.ids(texts)
        return Sparse(*_count(starts, ids, len(self.words), self._slots, self._pairs))

    def learn(self, rows: Sparse, weights: Vector, scale: Scale) -> Vector:
        """Each row gets a length of 1, whatever the scale."""
        return _inverse_frequencies(*rows[:2], weights, self.size)

    def weigh(self, rows: Sparse, factors: Vector) -> Sparse:
        return Sparse(*_weigh(*rows, factors))

    def term_name(self, term: int) -> str:
        return f"{self.name}:{self.phrase(term)}"

    def phrase(self, term: int) -> str:
        if term < len(self.words):
            return self.words[term]
        first, second = divmod(int(self._pairs[term - len(self.words)]), 2**32)
        return pair_of(self.words[first], self.words[second])

    def describe(self, factors: Vector) -> Document:
        pairs = np.column_stack(np.divmod(self._pairs, 2**32))
        return {"kind": "words", "words": self.words, "pairs": pairs, "idf": np.array(factors)}


@compiled
def _neighbours(starts: Indices, ids: Indices, weights: Vector) -> Indices:
    """Return the training rows' pairs, twice over where a row counts as two."""
    copies = (weights > 0).astype(np.int64) + (weights >= _FEWEST_ROWS)
    pairs, count = np.empty((copies * np.diff(starts)).sum(), np.int64), 0
    for row in range(len(weights)):
        for _ in range(copies[row]):
            for at in range(starts[row] + 1, starts[row + 1]):
                pairs[count] = np.int64(ids[at - 1]) << 32 | ids[at]
                count += 1
    return pairs[:count]


def _repeated(keys: Indices) -> Indices:
    """Return the keys that a sorted array holds more than once."""
    again = keys[1:][keys[1:] == keys[:-1]]
    return np.asarray(again[np.diff(again, prepend=-1) > 0])


@compiled
def _count(
    starts: Indices, ids: Indices, words: int, slots: Indices, pairs: Indices
) -> tuple[Indices, Indices, Vector]:
    """Return sparse rows of 1 + log(count), for each known word and pair."""
    bounds, end = np.zeros_like(starts), 0
    terms, counts = np.empty(2 * len(ids), np.int32), np.empty(2 * len(ids))
    # Where each term stands, by open addressing; a place before the row's start is a free slot.
    size = 16
    for row in range(len(starts) - 1):
        while size < 8 * (starts[row + 1] - starts[row]):
            size *= 2
    seen = np.full(size, -1, np.int64)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            pair = -1
            if at > starts[row] and ids[at - 1] >= 0 and ids[at] >= 0:
                pair = find(slots, pairs, np.int64(ids[at - 1]) << 32 | ids[at])
            for term in (np.int64(ids[at]), np.int64(words + pair if pair >= 0 else -1)):
                if term >= 0:
                    slot = (term * 40503) & (size - 1)
                    while seen[slot] >= bounds[row] and terms[seen[slot]] != term:
                        slot = (slot + 1) & (size - 1)
                    if seen[slot] < bounds[row]:
                        seen[slot], terms[end], counts[end] = end, term, 0.0
                        end += 1
                    counts[seen[slot]] += 1
        bounds[row + 1] = end
    for entry in range(end):
        if counts[entry] > 1:
            counts[entry] = 1 + np.log(counts[entry])
    return bounds, terms[:end], counts[:end]


@compiled
def _inverse_frequencies(starts: Indices, indices: Indices, weights: Vector, terms: int) -> Vector:
    """A weight counts as so many rows, but a light row still counts as one towards the fewest."""
    found = np.zeros((terms, 2))
    for row in np.flatnonzero(weights):
        for entry in range(starts[row], starts[row + 1]):
            found[indices[entry], 0] += weights[row]
            found[indices[entry], 1] += max(weights[row], 1.0)
    factors: Vector = 1 + np.log((1 + weights.sum()) / (1 + found[:, 0]))
    return factors * (found[:, 1] >= _FEWEST_ROWS)


@compiled
def _weigh(
    starts: Indices, indices: Indices, values: Vector, factors: Vector
) -> tuple[Indices, Indices, Vector]:
    bounds, end = np.zeros_like(starts), 0
    terms, weighed = np.empty_like(indices), np.empty_like(values)
    for row in range(len(starts) - 1):
        squares = 0.0
        for entry in range(starts[row], starts[row + 1]):
            value = values[entry] * factors[indices[entry]]
            terms[end], weighed[end] = indices[entry], value
            squares += value * value
            end += value != 0
        for entry in range(bounds[row], end):
            weighed[entry] /= np.sqrt(squares)
        bounds[row + 1] = end
    return bounds, terms[:end], weighed[:end]
