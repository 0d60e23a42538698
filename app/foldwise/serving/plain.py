"""The short way from a request to a block, for cells that need no reading.

A JSON number, a null and a level spelt exactly as in training mean only one thing. A table with
anything else in it goes to `foldwise.tables`, which alone knows how cells are read.
"""

import struct
from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np

from foldwise.core.arrays import Matrix
from foldwise.terms.design import Block
from foldwise.terms.schema import Coder, Schema, transformed

Picker = Callable[[Any], tuple[Any, ...]]

_NUMBER_TYPES = frozenset({float, int, NoneType})
_LEVEL_TYPES = frozenset({str, bool, NoneType})


class _NotPlain(Exception):
    pass


class PlainReader:
    def __init__(self, schema: Schema, coders: Sequence[Coder]) -> None:
        self._names = [column.name for column in schema.columns]
        self._has_dates = any(column.type == "datetime" for column in schema.columns)
        read = [schema.columns[number.column] for number in schema.numbers]
        self._missing = [(j, own.missing_numbers) for j, own in enumerate(read) if own.missing]
        self._transforms = [(j, n) for j, n in enumerate(schema.numbers) if n.transform]
        self._number_columns = np.array([number.column for number in schema.numbers], np.intp)
        places = self._number_columns.tolist(), [category.column for category in schema.categories]
        self._by_place = [_picker(own) for own in places]
        self._by_name = [_picker([self._names[place] for place in own]) for own in places]
        self._codes = [
            {level: coder.code(level) for level in (*category.levels, *category.pooled)}
            for category, coder in zip(schema.categories, coders, strict=True)
        ]

    def block(self, table: object) -> Block | None:
        """Read a JSON table, or a matrix of shape (rows, columns); None if it is not plain."""
        if self._has_dates:
            return None
        try:
            if type(table) is list:
                return self._from_rows(table)
            if type(table) is dict and len(table) == 1:
                if type(rows := table.get("rows")) is list:
                    return self._from_rows(rows)
                if type(columns := table.get("columns")) is dict:
                    return self._from_columns(columns)
            if isinstance(table, np.ndarray) and not self._codes:
                return self._finish(table.T.take(self._number_columns, axis=0), [])
        except (_NotPlain, KeyError, OverflowError, struct.error):
            pass
        return None

    def _from_rows(self, rows: list[Any]) -> Block:
        kinds = set(map(type, rows))
        if kinds == {dict}:
            pick_numbers, pick_levels = self._by_name
        elif kinds == {list} and set(map(len, rows)) == {len(self._names)}:
            pick_numbers, pick_levels = self._by_place
        else:
            raise _NotPlain
        numbers = _doubles(list(chain.from_iterable(map(pick_numbers, rows))))
        levels = list(zip(*map(pick_levels, rows), strict=True)) if self._codes else []
        return self._finish(numbers.reshape(len(rows), -1).T, levels)

    def _from_columns(self, columns: dict[str, Any]) -> Block:
        if set(map(type, columns.values())) != {list}:
            raise _NotPlain
        rows, *other_lengths = set(map(len, columns.values()))
        if other_lengths or not rows:
            raise _NotPlain
        pick_numbers, pick_levels = self._by_name
        numbers = _doubles(list(chain.from_iterable(pick_numbers(columns))))
        return self._finish(numbers.reshape(-1, rows), pick_levels(columns))

    def _finish(self, cells: Matrix, levels: Sequence[Sequence[Any]]) -> Block:
        numbers = np.array(cells, np.float64, order="C")
        if not _LEVEL_TYPES.issuperset(map(type, chain.from_iterable(levels))):
            raise _NotPlain
        if np.count_nonzero(np.isinf(numbers)):
            raise _NotPlain
        codes = [itemgetter(*own)(known) for own, known in zip(levels, self._codes, strict=True)]
        for j, values in self._missing:
            for value in values:
                numbers[j, numbers[j] == value] = np.nan
        for j, number in self._transforms:
            assert number.transform
            numbers[j] = transformed(numbers[j], number.transform, self._names[number.column])
        return Block(numbers, np.array(codes, np.int32).reshape(len(codes), numbers.shape[1]))


def _picker(keys: Sequence[int] | Sequence[str]) -> Picker:
    """Like `itemgetter`, but it gives a tuple however few the keys."""
    if len(keys) > 1:
        return itemgetter(*keys)
    return lambda row: tuple([row[key] for key in keys])


def _doubles(cells: list[Any]) -> Matrix:
    kinds = set(map(type, cells))
    if not kinds <= _NUMBER_TYPES:
        raise _NotPlain
    if NoneType in kinds:
        return np.array(cells, np.float64)
    # Twice as fast as `np.array`, which first looks for each element's type.
    return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
