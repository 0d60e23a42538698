"""JSON tables, by row or by column, and JSON Lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import orjson
import pyarrow as pa

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.arrays import from_python
from foldwise.tables.formats.content import Content, line_number, line_pieces, window
from foldwise.tables.formats.json_text import check_structure, decode_carefully
from foldwise.tables.formats.raw import Part, RawTable, Request, batch_rows
from foldwise.tables.names import match_names

JsonTable = dict[str, Any] | list[Any]
Rows = list[dict[str, Any]]

# As Python objects, a piece takes about ten times its bytes.
_PIECE_BYTES = 8 * 2**20
_SHAPES = '{"rows": [{"a": 1}]}, a list of such objects, or {"columns": {"a": [1]}}'


def read_json(table: Any, request: Request) -> RawTable:
    if isinstance(table, list):
        return _from_rows(table, None, request)
    if not isinstance(table, dict):
        raise _no_table(f"The JSON is {type(table).__name__}, not a table.")
    rows, columns = table.get("rows", table.get("data")), table.get("columns")
    if isinstance(rows, list) and (not rows or isinstance(rows[0], dict | list) or len(table) == 1):
        if isinstance(columns, dict):
            raise _no_table('The table has both "rows" and "columns".')
        return _from_rows(rows, columns, request)
    if isinstance(columns, dict):
        return _from_columns(columns, request)
    nested = {isinstance(value, list | dict) for value in table.values()}
    if nested == {False} and not {"rows", "columns"} & table.keys():
        return _from_rows([table], None, request)  # JSON Lines of one line
    if table and all(isinstance(value, list) for value in table.values()) and not columns:
        return _from_columns(table, request)
    raise _no_table(f"The JSON object, with the keys {quoted(list(table))}, is not a table.")


def read_json_lines(content: Content, request: Request) -> RawTable:
    request.form["format"] = "jsonl"
    spans = list(line_pieces(content, _PIECE_BYTES))
    first = _lines(content, *spans[0], request)
    return _from_objects(
        lambda: chain([first], (_lines(content, *span, request) for span in spans[1:])), request
    )


def _lines(content: Content, start: int, end: int, request: Request) -> Rows:
    request.limits.check("json_bytes", end - start - _PIECE_BYTES)
    piece = window(content, start, end)
    keys, lines = check_structure(piece, request.limits), piece.splitlines()
    try:
        rows = list(map(orjson.loads, filter(bytes.strip, lines)))
        if set(map(type, rows)) <= {dict} and sum(map(len, rows)) == keys:
            return rows
    except orjson.JSONDecodeError:
        pass
    rows = []
    for number, line in enumerate(lines, line_number(content, start)):
        if line.strip():
            rows.append(decode_carefully(line, number))
            if not isinstance(rows[-1], dict):
                raise _no_table(f"Line {number} is not a JSON object.")
    return rows


def _from_rows(rows: list[Any], names: Any, request: Request) -> RawTable:
    if set(map(type, rows)) <= {dict}:
        return _from_objects(lambda: [rows], request)
    if names is None and request.wanted is not None:
        names = [column.name for column in request.wanted]
    kind = list if isinstance(names, list) and isinstance(rows[0], list) else dict
    for number, row in enumerate(rows, 1):
        if not isinstance(row, kind):
            raise _no_table(f"Row {number} is not {'an object' if kind is dict else 'a list'}.")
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
            raise _no_table(f"Column {quoted([name])} is not a list.")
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


def _from_objects(pieces: Callable[[], Iterable[Rows]], request: Request) -> RawTable:
    """On upload a key that a row lacks is a gap. A model needs all its columns in every row."""
    if request.wanted is None:
        keys = _all_keys(pieces(), request)
        names = list(request.choose(keys))
    else:
        keys = names = [column.name for column in request.wanted]
    step = batch_rows(len(names))

    def load(rows: Rows, first_row: int) -> list[pa.Array]:
        try:
            columns = [[row[key] for row in rows] for key in keys]
        except KeyError:
            if request.wanted is not None:
                rows = [_renamed(row, keys, number) for number, row in enumerate(rows, first_row)]
            columns = [[row.get(key) for row in rows] for key in keys]
        return [from_python(*column, first_row) for column in zip(columns, names, strict=True)]

    def parts(_: object) -> Iterator[Part]:
        first_row = 1
        for rows in pieces():
            for start in range(0, len(rows), step):
                yield partial(load, rows[start : start + step], first_row + start)
            first_row += len(rows)

    return RawTable(names, parts)


def _all_keys(pieces: Iterable[Rows], request: Request) -> list[str]:
    keys: dict[str, None] = {}
    count = 0
    for rows in pieces:
        if not set().union(*rows) <= keys.keys():
            keys |= dict.fromkeys(rows[0])
            if not set().union(*rows) <= keys.keys():
                keys |= dict.fromkeys(chain.from_iterable(rows))
        request.limits.check("columns", len(keys))
        request.check_cells(count := count + len(rows), len(keys))
    return list(keys)


def _renamed(row: dict[str, Any], names: list[str], number: int) -> dict[str, Any]:
    values = list(row.values())
    try:
        return {name: values[place] for name, place in match_names(list(row), names).items()}
    except InvalidInput as error:
        raise InvalidInput(error.code, error.detail.replace("The table", f"Row {number}")) from None


def _no_table(why: str) -> InvalidInput:
    return InvalidInput("invalid_table", f"{why} Send {_SHAPES}.")
