"""JSON tables, by row or by column."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import pyarrow as pa

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.arrays import from_python
from foldwise.tables.formats.raw import RawTable, Request, batch_rows
from foldwise.tables.names import match_names
from foldwise.tables.sparse import nested

JsonTable = dict[str, Any] | list[Any]
Rows = list[dict[str, Any]]

_SHAPES = '{"rows": [{"a": 1}]}, a list of such objects, or {"columns": {"a": [1]}}'


def read_json(table: Any, request: Request) -> RawTable:
    if isinstance(table, list):
        return _from_rows(table, None, request)
    if not isinstance(table, dict):
        raise no_table(f"The JSON is {type(table).__name__}, not a table.")
    rows, columns = table.get("rows", table.get("data")), table.get("columns")
    if isinstance(rows, list) and (not rows or isinstance(rows[0], dict | list) or len(table) == 1):
        if isinstance(columns, dict):
            raise no_table('The table has both "rows" and "columns".')
        return _from_rows(rows, columns, request)
    if isinstance(columns, dict):
        return _from_columns(columns, request)
    nested = {isinstance(value, list | dict) for value in table.values()}
    if nested == {False} and not {"rows", "columns"} & table.keys():
        return _from_rows([table], None, request)  # JSON Lines of one line
    if table and all(isinstance(value, list) for value in table.values()) and not columns:
        return _from_columns(table, request)
    raise no_table(f"The JSON object, with the keys {quoted(list(table))}, is not a table.")


def _from_rows(rows: list[Any], names: Any, request: Request) -> RawTable:
    if set(map(type, rows)) <= {dict}:
        return _from_objects(rows, request)
    if names is None and request.wanted is not None:
        names = [column.name for column in request.wanted]
    kind = list if isinstance(names, list) and isinstance(rows[0], list) else dict
    for number, row in enumerate(rows, 1):
        if not isinstance(row, kind):
            raise no_table(f"Row {number} is not {'an object' if kind is dict else 'a list'}.")
        if kind is list and len(row) != len(names):
            raise InvalidInput(
                "ragged_row",
                f"Row {number} has {len(row)} value(s), but needs one for each of the "
                f"{len(names)} columns, in this order: {quoted(names)}.",
            )
    return _from_lists(list(map(str, names)), list(zip(*rows, strict=True)), request)


def _from_columns(columns: dict[str, Any], request: Request) -> RawTable:
    first = next(iter(columns), "")
    for name, cells in columns.items():
        if not isinstance(cells, list):
            raise no_table(f"Column {quoted([name])} is not a list.")
        if len(cells) != len(columns[first]):
            raise InvalidInput(
                "ragged_column",
                f"Column {quoted([name])} has {len(cells)} value(s), but {quoted([first])} has "
                f"{len(columns[first])}. Give each column a value, or null, for every row.",
            )
    return _from_lists(list(columns), list(columns.values()), request)


def _from_lists(names: list[str], columns: list[Sequence[Any]], request: Request) -> RawTable:
    chosen = request.choose(names)
    rows, step = len(columns[0]) if columns else 0, batch_rows(len(chosen))

    def load(start: int) -> list[pa.Array]:
        cut = slice(start, start + step)
        return [from_python(columns[j][cut], name, start + 1) for name, j in chosen.items()]

    return RawTable(list(chosen), lambda _: (partial(load, at) for at in range(0, rows, step)))


def _from_objects(rows: Rows, request: Request) -> RawTable:
    if request.wanted is None:
        names = list(request.choose(keys := all_keys(rows, request)))
    else:
        keys = names = [column.name for column in request.wanted]
        rows = with_sparse_cells(rows, request)
    step = batch_rows(len(names))

    def load(start: int) -> list[pa.Array]:
        return columns_from(rows[start : start + step], keys, start + 1, bool(request.wanted))

    return RawTable(names, lambda _: (partial(load, at) for at in range(0, len(rows), step)))


def with_sparse_cells(rows: Rows, request: Request) -> Rows:
    for column in request.wanted or ():
        if column.type == "sparse":
            rows = [nested(row, column.name) for row in rows]
    return rows


def all_keys(rows: Rows, request: Request) -> list[str]:
    """Return the keys in order of appearance."""
    keys = dict.fromkeys(rows[0] if rows else ())
    if len(set().union(*rows)) > len(keys):
        keys = dict.fromkeys(chain.from_iterable(rows))
    request.limits.check("columns", len(keys))
    request.check_cells(len(rows), len(keys))
    return list(keys)


def columns_from(rows: Rows, keys: list[str], first_row: int, complete: bool) -> list[pa.Array]:
    """A key that a row lacks is a gap, unless rows must be complete, as a model's must."""
    columns: Sequence[Sequence[Any]]
    try:
        # Row by row is twice as fast. With the spare key, even a single one gives a tuple.
        cells = list(chain.from_iterable(map(itemgetter(*keys, keys[0]), rows))) if keys else []
        columns = [cells[place :: len(keys) + 1] for place in range(len(keys))]
    except KeyError:
        if complete:
            rows = [_renamed(row, keys, number) for number, row in enumerate(rows, first_row)]
        columns = [[row.get(key) for row in rows] for key in keys]
    return [from_python(*column, first_row) for column in zip(columns, keys, strict=True)]


def _renamed(row: dict[str, Any], names: list[str], number: int) -> dict[str, Any]:
    values = list(row.values())
    try:
        return {name: values[place] for name, place in match_names(list(row), names).items()}
    except InvalidInput as error:
        raise InvalidInput(error.code, error.detail.replace("The table", f"Row {number}")) from None


def no_table(why: str) -> InvalidInput:
    return InvalidInput("invalid_table", f"{why} Send {_SHAPES}.")
