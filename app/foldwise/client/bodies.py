"""A caller's table, in whatever form, or a job's spec, as a request's body."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import orjson

from foldwise.client.files import Content, readable
from foldwise.errors import InvalidInput

# A path; a file's bytes; a pandas, Polars or Arrow table; a dense or sparse matrix; a list of rows;
# or a mapping from names to columns. Most of those types' libraries need not be installed.
type Table = Any

# Asks for a model's features: each has a `name` and, if it is sparse, a `first_index`.
type Features = Callable[[], Sequence[Mapping[str, Any]]]

# Up to here JSON is the quicker way to a prediction: the service need not open it as a file.
_MOST_JSON_CELLS = 2000
_SPARSE_FEATURE = {"name": "x", "first_index": 0}


def encode(document: object) -> bytes:
    try:
        text = orjson.dumps(document, _plain, orjson.OPT_NON_STR_KEYS)
        # orjson writes infinity as null, which would make a gap of a cell and a default of a C.
        exact = json.dumps(document, default=_plain).encode() if b"null" in text else b""
    except TypeError as error:
        raise InvalidInput("invalid_table", f"JSON cannot hold this: {error}.") from error
    return exact if b"Infinity" in exact else text


def body_of(table: Table, features: Features | None = None) -> Content:
    """`features` names a matrix's columns; without it they are x0, x1 and so on."""
    if isinstance(table, bytes):
        return table
    if isinstance(table, str | os.PathLike):
        return readable(table)
    if _is_sparse(table):
        return _arrow_stream(_as_arrow(table, features))
    if isinstance(table, Mapping) and not any(getattr(v, "ndim", 0) for v in table.values()):
        return encode(table)  # One of the service's JSON tables, a dict of lists, or one row.
    if _is_records(table):
        return encode(table)
    if features and _is_matrix(table) and len(table) * _width(table) <= _MOST_JSON_CELLS:
        return encode({"rows": table})
    if features and _is_small_frame(table):
        with suppress(InvalidInput):  # Arrow knows more types of cell.
            names, rows = list(map(str, table.columns)), table.to_numpy(object).tolist()
            return encode([dict(zip(names, row, strict=True)) for row in rows])
    return _arrow_stream(_as_arrow(table, features))


def labelled_body(
    table: Table, target: Any, name: str = "", features: Features | None = None
) -> tuple[Content, str]:
    """Join a table and its target's values, by position; return the target's name too."""
    if isinstance(table, bytes | str | os.PathLike):
        raise InvalidInput("invalid_table", "A file holds its own target: give that column's name.")
    arrow, own_name = _as_arrow(table, features), getattr(target, "name", None)
    default = "target" if "y" in arrow.column_names else "y"
    name = name or (own_name if isinstance(own_name, str) and own_name else default)
    if name in arrow.column_names:
        raise InvalidInput(
            "invalid_table",
            f'The table already has a column "{name}". Drop it, or give its name as the target.',
        )
    if len(values := _column(name, target)) != len(arrow):
        detail = f"The table has {len(arrow):,} rows, but the target has {len(values):,} values."
        raise InvalidInput("invalid_table", detail)
    return _arrow_stream(arrow.append_column(name, values)), name


def spec_body(spec: dict[str, Any], target: object) -> bytes:
    spec = {name: value for name, value in {**spec, "target": target}.items() if value is not None}
    if isinstance(spec.get("model"), list):
        spec["model"] = [_model(model) for model in spec["model"]]
    elif "model" in spec:
        spec["model"] = _model(spec["model"])
    # The spec writes an infinite C as "inf".
    return encode(json.loads(encode(spec), parse_constant=lambda word: str(float(word))))


def _model(model: object) -> object:
    return {"type": model} if isinstance(model, str) else model


def _is_sparse(table: Table) -> bool:
    return hasattr(type(table), "tocsr")


def _is_records(table: Table) -> bool:
    return isinstance(table, list | tuple) and (not table or isinstance(table[0], Mapping))


def _is_small_frame(table: Table) -> bool:
    is_frame = hasattr(table, "iloc") and table.ndim == 2
    return is_frame and 0 < table.size <= _MOST_JSON_CELLS and table.columns.is_unique


def _is_matrix(table: Table) -> bool:
    return not any(hasattr(table, mark) for mark in ("__arrow_c_stream__", "columns", "items"))


def _width(matrix: Table) -> int:
    if getattr(matrix, "ndim", 2) == 2 and (hasattr(matrix, "__array__") or _is_sparse(matrix)):
        return int(matrix.shape[1])
    if isinstance(matrix, list | tuple) and all(hasattr(row, "__len__") for row in matrix):
        widths = set(map(len, matrix))
        if len(widths) == 1 and not isinstance(matrix[0], str):
            return widths.pop()
    raise InvalidInput(
        "invalid_table",
        f"This {type(matrix).__name__} is no table. Give a path, a DataFrame, a dict of columns, "
        "or a matrix of equal rows: one row is [[1, 2]], and one column [[1], [2]].",
    )


def _as_arrow(table: Table, features: Features | None) -> Any:
    import pyarrow as pa

    if _is_sparse(table):
        named = _sparse_matrix(table, features)
    elif isinstance(table, Mapping) or hasattr(table, "iloc"):  # A pandas index is no column.
        named = list(table.items()) if getattr(table, "ndim", 2) == 2 else _matrix(table, None)
    elif _is_records(table):
        names = dict.fromkeys(name for row in table for name in row)
        named = [(name, [row.get(name) for row in table]) for name in names]
    elif _is_matrix(table):
        named = _matrix(table, features)
    else:
        return pa.table(table)
    columns = [_column(name, cells) for name, cells in named]
    if len(set(map(len, columns))) > 1:
        raise InvalidInput("invalid_table", "The table's columns differ in length.")
    return pa.table(columns, names=[str(name) for name, _ in named])


def _matrix(matrix: Table, features: Features | None) -> list[tuple[str, Any]]:
    width = _width(matrix)
    names = [own["name"] for own in features()] if features else [f"x{j}" for j in range(width)]
    if len(names) != width:
        detail = f"The matrix has {width} columns, but the model reads {len(names)}."
        raise InvalidInput("invalid_table", detail)
    columns = matrix.T if hasattr(matrix, "T") else zip(*matrix, strict=True)
    return list(zip(names, columns, strict=True))


def _sparse_matrix(matrix: Table, features: Features | None) -> list[tuple[str, Any]]:
    """It is one sparse column, `x`, unless the model was trained on columns written out."""
    known: Sequence[Mapping[str, Any]] = features() if features else [_SPARSE_FEATURE]
    if len(known) > 1 or "first_index" not in known[0]:
        if matrix.shape[-1] == len(known):
            matrix = matrix.toarray()
        return _matrix(matrix, lambda: known)
    return [(known[0]["name"], _sparse_cells(matrix, known[0]["first_index"]))]


def _sparse_cells(matrix: Table, first_index: int = 0) -> Any:
    import pyarrow as pa

    rows = matrix.reshape(-1, matrix.shape[-1]).tocsr()
    if not rows.has_canonical_format:
        (rows := rows.copy()).sum_duplicates()
    if max(rows.nnz, rows.shape[1]) >= 2**31:
        raise InvalidInput(
            "invalid_table", "A sparse matrix must have under 2³¹ values and columns."
        )
    starts, indices = (own.astype("int32") for own in (rows.indptr, rows.indices + first_index))
    return pa.MapArray.from_arrays(starts, indices, rows.data.astype("float64", copy=False))


def _column(name: object, cells: Any) -> Any:
    import numpy as np
    import pyarrow as pa

    if _is_sparse(cells):
        return _sparse_cells(cells)
    if isinstance(cells, pa.Array):
        return cells
    if getattr(cells, "ndim", 1) != 1 or isinstance(cells, str) or not hasattr(cells, "__len__"):
        raise InvalidInput("invalid_table", f'"{name}" must be one column, with a value a row.')
    values = getattr(cells, "values", cells)
    if type(values) is np.ndarray and values.dtype == np.float64:
        # Arrow's own search for gaps takes several times as long.
        values = np.ascontiguousarray(values)
        filled = np.packbits(values == values, bitorder="little")
        buffers = [pa.py_buffer(filled), pa.py_buffer(values)]
        return pa.Array.from_buffers(pa.float64(), len(values), buffers)
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowException, OverflowError:
        # Numbers among words: the service reads them as it would in a CSV file, and names the cell.
        return pa.array([None if _is_gap(cell) else str(cell) for cell in cells], pa.string())


def _is_gap(cell: object) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _arrow_stream(table: Any) -> list[memoryview]:
    import pyarrow as pa

    pieces: list[memoryview] = []
    sink = SimpleNamespace(write=lambda piece: pieces.append(memoryview(piece)), closed=False)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return pieces


def _plain(value: Any) -> object:
    """Arrays, ranges, and the cells of numpy and pandas."""
    if type(value).__name__ == "datetime64":
        return str(value)  # As a Python value it may be a bare count of nanoseconds.
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if _is_gap(value):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"it has a {type(value).__name__}")
