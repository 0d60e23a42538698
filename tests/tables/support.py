"""Reading a table as an upload does, and writing one in each format."""

import datetime
import io
import json
import tempfile
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import arff
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
import xlwt

from foldwise.errors import FoldwiseError
from foldwise.tables import Limits, ReadOptions, columns_of, open_table, read_as, store_table


class Stored(NamedTuple):
    cells: dict
    columns: list
    description: dict

    @property
    def types(self):
        return {column.name: column.type for column in self.columns}

    @property
    def warnings(self):
        return {notice["code"]: notice["message"] for notice in self.description["warnings"]}

    def read_again(self, source, **options):
        """Read new rows as a model that was trained on this table would."""
        batches = read_as(_source(source), self.columns, ReadOptions(**options))
        schema = pa.schema(column.field() for column in self.columns)
        return pa.Table.from_batches(batches, schema).to_pydict()


def stored(source, limits=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table"
        description = store_table(_source(source), path, ReadOptions(**options), limits or Limits())
        table = open_table(path)
        table.validate(full=True)
        return Stored(table.to_pydict(), columns_of(table.schema), description)


def refusal(source, read=stored, **options):
    with pytest.raises(FoldwiseError) as caught:
        read(source, **options)
    return caught.value


def one_column(*cells, **options):
    """Store the cells, as text, in a column named x."""
    return stored({"columns": {"x": list(cells)}}, **options)


def _source(source):
    return source.encode() if isinstance(source, str) else source


def _rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _json(value):
    return json.dumps(value, default=datetime.datetime.isoformat).encode()


def written(write, table, **options):
    file = io.BytesIO()
    write(table if isinstance(table, pa.Table) else pa.table(table), file, **options)
    return file.getvalue()


def ipc(open_writer, **options):
    def write(table, file):
        with open_writer(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, max_chunksize=None if options else 3)

    return write


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in chain.from_iterable(sheet.rows):
            if cell.data_type == "f":  # openpyxl takes any text after "=" for a formula.
                cell.data_type = "s"
    book.save(file := io.BytesIO())
    return file.getvalue()


def _xls(columns):
    book, dates = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    sheet = book.add_sheet("data")
    for j, (name, cells) in enumerate(columns.items()):
        for i, cell in enumerate([name, *cells]):
            is_date = isinstance(cell, datetime.datetime)
            sheet.write(i, j, "" if cell is None else cell, *[dates] * is_date)
    book.save(file := io.BytesIO())
    return file.getvalue()


def _ods(columns):
    pd.DataFrame(columns, dtype=object).to_excel(file := io.BytesIO(), engine="odf", index=False)
    return file.getvalue()


def _arff(columns):
    numbers = {name for name, cells in columns.items() if float in map(type, cells)}
    attributes = [(name, "REAL" if name in numbers else "STRING") for name in columns]
    rows = list(zip(*columns.values(), strict=True))
    return arff.dumps({"relation": "r", "attributes": attributes, "data": rows}).encode()


WRITERS = {
    "xls": _xls,
    "ods": _ods,
    "arff": _arff,
    "csv": lambda columns: written(pyarrow.csv.write_csv, columns),
    "json_rows": lambda columns: _json({"rows": _rows(columns)}),
    "json_list": lambda columns: _json(_rows(columns)),
    "json_columns": lambda columns: _json({"columns": columns}),
    "jsonl": lambda columns: b"\n".join(map(_json, _rows(columns))),
    "parquet": lambda columns: written(pyarrow.parquet.write_table, columns),
    "arrow_file": lambda columns: written(ipc(pa.ipc.new_file), columns),
    "arrow_stream": lambda columns: written(ipc(pa.ipc.new_stream), columns),
    "xlsx": lambda columns: workbook(data=[list(columns), *zip(*columns.values(), strict=True)]),
}
