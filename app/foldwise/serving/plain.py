"""The short way from a request to a block, for cells that need no reading.

A JSON number, a null, an ISO date, free text and a level spelt exactly as in training mean only one
thing. A table with anything else in it goes to `foldwise.tables`, which alone knows how cells
are read.
"""

import struct
from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np

from foldwise.core.arrays import Matrix
from foldwise.core.sparse import Sparse
from foldwise.serving.plain_dates import NotPlain, PlainDates
from foldwise.terms.block import Block
from foldwise.terms.calendar import Cycle
from foldwise.terms.categories import Coder
from foldwise.terms.numbers import transformed
from foldwise.terms.offsets import total_offset
from foldwise.terms.schema import Schema
from foldwise.terms.text import Words

Picker = Callable[[Any], tuple[Any, ...]]

_NUMBER_TYPES = frozenset({float, int, NoneType})
_LEVEL_TYPES = frozenset({str, bool, NoneType})


class PlainReader:
    def __init__(self, schema: Schema, coders: Sequence[Coder]) -> None:
        self._names = [column.name for column in schema.columns]
        self._dates = PlainDates(schema, coders)
        self._categories = len(schema.categories)
        self._labels = [j for j, own in enumerate(schema.categories) if not isinstance(own, Cycle)]
        labels = [schema.categories[j] for j in self._labels]
        # Texts are picked with the levels, after them.
        self._texts = [source for source in schema.sparse if isinstance(source, Words)]
        self._all_plain = len(self._texts) == len(schema.sparse)
        # The offsets are picked with the numbers, after them.
        self._offsets = schema.offsets
        picked = [*(own.column for own in schema.numbers), *(own.column for own in schema.offsets)]
        read = [schema.columns[place] for place in picked]
        self._missing = [(j, own.missing_numbers) for j, own in enumerate(read) if own.missing]
        self._transforms = [(j, n) for j, n in enumerate(schema.numbers) if n.transform]
        self._number_columns = np.array(picked, np.intp)
        places = self._number_columns.tolist(), [own.column for own in (*labels, *self._texts)]
        self._worded = bool(places[1])
        self._by_place = [_picker(own) for own in places]
        self._by_name = [_picker([self._names[place] for place in own]) for own in places]
        self._codes = [
            {level: coders[j].code(level) for level in (*category.levels, *category.pooled)}
            for j, category in zip(self._labels, labels, strict=True)
        ]

    def block(self, table: object) -> Block | None:
        """Read a JSON table, or a matrix of shape (rows, columns); None if it is not plain."""
        if not self._all_plain:
            return None
        try:
            if type(table) is list:
                return self._from_rows(table)
            if type(table) is dict and len(table) == 1:
                if type(rows := table.get("rows")) is list:
                    return self._from_rows(rows)
                if type(columns := table.get("columns")) is dict:
                    return self._from_columns(columns)
            if isinstance(table, np.ndarray) and not (self._worded or self._dates.moments):
                return self._finish(table.T.take(self._number_columns, axis=0), [])
        except NotPlain, KeyError, OverflowError, struct.error:
            pass
        return None

    def _from_rows(self, rows: list[Any]) -> Block:
        kinds = set(map(type, rows))
        if kinds == {dict}:
            pick_numbers, pick_levels = self._by_name
        elif kinds == {list} and set(map(len, rows)) == {len(self._names)}:
            pick_numbers, pick_levels = self._by_place
        else:
            raise NotPlain
        cells, width = list(chain.from_iterable(map(pick_numbers, rows))), len(self._number_columns)
        for j in self._dates.moments:
            cells[j::width] = self._dates.to_ticks(j, cells[j::width])
        numbers = _doubles(cells)
        levels = list(zip(*map(pick_levels, rows), strict=True)) if self._worded else []
        return self._finish(numbers.reshape(len(rows), -1).T, levels)

    def _from_columns(self, columns: dict[str, Any]) -> Block:
        if set(map(type, columns.values())) != {list}:
            raise NotPlain
        rows, *other_lengths = set(map(len, columns.values()))
        if other_lengths or not rows:
            raise NotPlain
        pick_numbers, pick_levels = self._by_name
        cells = list(pick_numbers(columns))
        for j in self._dates.moments:
            cells[j] = self._dates.to_ticks(j, cells[j])
        numbers = _doubles(list(chain.from_iterable(cells)))
        return self._finish(numbers.reshape(-1, rows), pick_levels(columns))

    def _finish(self, cells: Matrix, levels: Sequence[Sequence[Any]]) -> Block:
        numbers = np.array(cells, np.float64, order="C")
        if not _LEVEL_TYPES.issuperset(map(type, chain.from_iterable(levels))):
            raise NotPlain
        if np.count_nonzero(np.isinf(numbers)):
            raise NotPlain
        sparse: tuple[Sparse, ...] = ()
        if self._texts:
            levels, texts = levels[: len(self._codes)], levels[len(self._codes) :]
            if bool in map(type, chain.from_iterable(texts)):
                raise NotPlain
            sparse = tuple(map(Words.read_texts, self._texts, texts, strict=True))
        found = [itemgetter(*own)(known) for own, known in zip(levels, self._codes, strict=True)]
        codes = np.array(found, np.int32).reshape(len(found), numbers.shape[1])
        if self._dates.moments:
            labels, codes = codes, np.zeros((self._categories, numbers.shape[1]), np.int32)
            codes[self._labels] = labels
            self._dates.finish(numbers, codes)
        for j, values in self._missing:
            for value in values:
                numbers[j, numbers[j] == value] = np.nan
        for j, number in self._transforms:
            assert number.transform
            numbers[j] = transformed(numbers[j], number.transform, self._names[number.column])
        if not self._offsets:
            return Block(numbers, codes, sparse)
        numbers, added = np.split(numbers, [-len(self._offsets)])
        return Block(numbers, codes, sparse, total_offset(self._offsets, added))


def _picker(keys: Sequence[int] | Sequence[str]) -> Picker:
    """Like `itemgetter`, but it gives a tuple however few the keys."""
    if len(keys) > 1:
        return itemgetter(*keys)
    return lambda row: tuple([row[key] for key in keys])


def _doubles(cells: list[Any]) -> Matrix:
    kinds = set(map(type, cells))
    if not kinds <= _NUMBER_TYPES:
        raise NotPlain
    if NoneType in kinds:
        return np.array(cells, np.float64)
    # Twice as fast as `np.array`, which first looks for each element's type.
    return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
