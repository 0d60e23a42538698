"""The ways in: store a table, read one into memory, or read one as a model's columns."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from typing_extensions import TypedDict

from foldwise.errors import InvalidInput, Notice
from foldwise.tables.columns import ARROW_TYPES, Column, ColumnType, columns_of
from foldwise.tables.options import DEFAULT_LIMITS, DEFAULT_OPTIONS, Limits, ReadOptions

JsonTable = dict[str, Any] | list[Any]
Source = Path | bytes | JsonTable | pa.Table


class ColumnSummary(TypedDict):
    name: str
    type: ColumnType
    missing: int


class Description(TypedDict):
    rows: int
    columns: list[ColumnSummary]
    warnings: list[Notice]


def decode_json(body: bytes, limits: Limits = DEFAULT_LIMITS) -> Any:
    limits.check("json_bytes", len(body))
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InvalidInput("invalid_json", f"The body is not valid JSON: {error}.") from None


def store_table(
    source: Source,
    destination: Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
) -> Description:
    table = read_table(source, options, limits)
    with pa.ipc.new_file(str(destination), table.schema) as writer:
        writer.write_table(table)
    columns = [
        ColumnSummary(name=column.name, type=column.type, missing=cells.null_count)
        for column, cells in zip(columns_of(table.schema), table.columns, strict=True)
    ]
    return Description(rows=len(table), columns=columns, warnings=[])


def open_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def read_table(
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, limits: Limits = DEFAULT_LIMITS
) -> pa.Table:
    table = _load(source, limits, [])
    return _convert(
        table, [Column(f.name, options.types.get(f.name) or _type_of(f.type)) for f in table.schema]
    )


def read_as(
    source: Source,
    columns: Sequence[Column],
    options: ReadOptions = DEFAULT_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
) -> Iterator[pa.RecordBatch]:
    yield from _convert(_load(source, limits, [c.name for c in columns]), columns).to_batches()


def _load(source: Source, limits: Limits, names: list[str]) -> pa.Table:
    if isinstance(source, Path):
        source = source.read_bytes()
    try:
        if isinstance(source, bytes):
            if source.startswith(b"PAR1"):
                return pyarrow.parquet.read_table(pa.BufferReader(source))
            if not source.lstrip().startswith((b"{", b"[")):
                return pyarrow.csv.read_csv(
                    pa.BufferReader(source),
                    convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True),
                )
            source = decode_json(source, limits)
        if isinstance(source, pa.Table):
            return source
        if isinstance(source, dict) and "columns" in source:
            return pa.table(source["columns"])
        rows = source["rows"] if isinstance(source, dict) else source
        return pa.Table.from_pylist(
            [row if isinstance(row, dict) else dict(zip(names, row, strict=True)) for row in rows]
        )
    except (pa.ArrowException, KeyError, ValueError) as error:
        raise InvalidInput("unreadable_table", f"The table cannot be read: {error}.") from None


def _type_of(arrow_type: pa.DataType) -> ColumnType:
    if pa.types.is_boolean(arrow_type):
        return "boolean"
    if pa.types.is_temporal(arrow_type):
        return "datetime"
    return (
        "number"
        if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)
        else "category"
    )


def _convert(table: pa.Table, columns: Sequence[Column]) -> pa.Table:
    arrays = []
    for column in columns:
        if column.name not in table.schema.names:
            raise InvalidInput("missing_column", f'The table has no column "{column.name}".')
        cells = pc.cast(table[column.name], ARROW_TYPES[column.type], safe=False)
        arrays.append(
            pc.if_else(pc.is_finite(cells), cells, None) if column.type == "number" else cells
        )
    return pa.table(
        arrays, schema=pa.schema([column.field() for column in columns])
    ).combine_chunks()
