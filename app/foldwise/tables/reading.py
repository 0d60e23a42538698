"""The ways in: store a table, read one into memory, or read one as a model's columns."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa

from foldwise.core.threads import ThreadPool
from foldwise.errors import Notice
from foldwise.tables.cells import examine_as
from foldwise.tables.columns import Column
from foldwise.tables.conventions import check_new_marks
from foldwise.tables.conversion import THREADS, convert
from foldwise.tables.description import Description
from foldwise.tables.formats import Source, open_raw
from foldwise.tables.formats.raw import Request
from foldwise.tables.kept import Kept
from foldwise.tables.options import DEFAULT_LIMITS, DEFAULT_OPTIONS, Limits, ReadOptions
from foldwise.tables.sparse import gathered


def store_table(
    source: Source,
    destination: Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
) -> Description:
    """Write the table as an uncompressed Arrow file. After an error, discard the file."""
    request = Request(options, limits, scratch=destination.parent)
    open_writer = partial(pa.ipc.new_file, str(destination))
    return convert(
        open_raw(source, request), request, open_writer, partial(open_table, destination)
    )


def open_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def read_table(
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, limits: Limits = DEFAULT_LIMITS
) -> pa.Table:
    sinks: list[pa.BufferOutputStream] = []

    def open_writer(schema: pa.Schema) -> pa.RecordBatchStreamWriter:
        sinks[:] = [pa.BufferOutputStream()]
        return pa.ipc.new_stream(sinks[0], schema)

    def written() -> pa.Table:
        return pa.ipc.open_stream(sinks[0].getvalue()).read_all()

    request = Request(options, limits)
    convert(open_raw(source, request), request, open_writer, written)
    return written()


def read_as(
    source: Source,
    columns: Sequence[Column],
    options: ReadOptions = DEFAULT_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
    notices: list[Notice] | None = None,
    kept: Kept | None = None,
) -> Iterator[pa.RecordBatch]:
    """Yield these columns, read as they were in training. What is set aside goes to `notices`."""
    schema = pa.schema([column.field() for column in columns])
    wanted = [_as_told(column, options) for column in columns]
    scratch = source.parent if isinstance(source, Path) else None
    kept = kept or Kept(())
    request = Request(replace(options, types={}), limits, kept.beside(wanted), scratch)
    request.notices = request.notices if notices is None else notices
    raw, first_row = open_raw(source, request), 1
    semicolons = request.form.get("separator") == ";" and raw.decimal != "point"
    parts = raw.parts(kept.places(raw.names))
    with closing(ThreadPool(THREADS).stream(lambda part: part(), parts)) as batches:
        for raws in batches:
            kept.add(raw.names, raws)
            if request.written_out:
                raws = _gather(dict(zip(raw.names, raws, strict=True)), request, first_row)
            pairs = [(c, examine_as(r, c)) for c, r in zip(wanted, raws, strict=False)]
            if request.form["format"] == "csv" and not options.decimal:
                numbers = [(c, cells.census()) for c, cells in pairs if c.type == "number"]
                check_new_marks(numbers, semicolons, first_row)
            values = [cells.read(column, first_row) for column, cells in pairs]
            if len(batch := pa.RecordBatch.from_arrays(values, schema=schema)):
                yield batch
            first_row += len(batch)


def _gather(raws: dict[str, pa.Array], request: Request, first_row: int) -> list[pa.Array]:
    """Return the wanted columns, of which the sparse ones came written out."""
    for name, parts in request.written_out.items():
        numbers = [_as_told(Column(part, "number"), request.options) for part in parts]
        columns = [examine_as(raws[own.name], own).read(own, first_row) for own in numbers]
        raws[name] = gathered(columns, [int(part.removeprefix(name)) for part in parts])
    return [raws[column.name] for column in request.wanted or ()]


def _as_told(column: Column, options: ReadOptions) -> Column:
    """An option given with the new rows speaks for them, over the training table's habit."""
    if options.missing is not None:
        missing = options.missing and (*column.missing, *options.missing)
        column = msgspec.structs.replace(column, missing=missing)
    if options.decimal and column.type == "number":
        return msgspec.structs.replace(column, decimal=options.decimal, grouped=True)
    if options.day_first is not None and column.type == "datetime":
        return msgspec.structs.replace(column, day_first=options.day_first)
    return column
