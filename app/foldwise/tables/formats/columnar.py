"""Parquet and Arrow, whose columns are typed already."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.tables.arrays import concatenated, from_arrow
from foldwise.tables.formats import frames
from foldwise.tables.formats.content import Content, release
from foldwise.tables.formats.raw import Part, RawTable, Request, batch_rows, damaged

Batches = Callable[[list[int], int], Iterable[pa.RecordBatch]]  # of these columns and most rows

# Repeated text is written out, and this much of it at a time.
_BATCH_BYTES = 2**28
_ZSTD_FRAME, _LZ4_FRAME = 0xFD2FB528, 0x184D2204
_SCAN_WORDS = 2**20
_VIEWS = pa.string_view(), pa.binary_view()
_TEXT = pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), *_VIEWS
_TEXT_IDS = frozenset(kind.id for kind in _TEXT)


def read_parquet(content: Content, request: Request) -> RawTable:
    from pyarrow import parquet  # It takes as long to import as all the rest of the package.

    request.form["format"] = "parquet"
    try:
        # Spark's timestamps reach to 9999, and nanoseconds only to 2262.
        unit = None if request.is_format_1 else "us"
        opened = partial(parquet.ParquetFile, coerce_int96_timestamp_unit=unit)
        file = opened(pa.BufferReader(content))
        metadata, schema = file.metadata, file.schema_arrow
        request.check_cells(metadata.num_rows, len(schema))
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        request.limits.check("decompressed_bytes", sum(g.total_byte_size for g in groups))
        # Text stays in its dictionary until its size, once repeated, has been checked.
        if text := [field.name for field in schema if _is_text(field.type)]:
            file = opened(pa.BufferReader(content), metadata=metadata, read_dictionary=text)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged("Parquet file", error) from None

    def batches(places: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [schema.field(place).name for place in places]
        whole = places == list(range(len(schema)))
        for batch in file.iter_batches(rows, columns=None if whole else names):
            yield batch if whole else batch.select(names)
            release(content, 0, len(content))

    return _raw_table(schema, batches, "Parquet file", request)


def read_arrow(content: Content, request: Request) -> RawTable:
    request.form["format"] = "arrow"
    request.limits.check("decompressed_bytes", _declared_size(content))

    def reader() -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
        if content[:6] == b"ARROW1":
            file = pa.ipc.open_file(pa.BufferReader(content))
            return file.schema, map(file.get_batch, range(file.num_record_batches))
        stream = pa.ipc.open_stream(pa.BufferReader(content))
        return stream.schema, stream

    def batches(places: list[int], _: int) -> Iterator[pa.RecordBatch]:
        for batch in reader()[1]:
            yield batch.select(places)
            release(content, 0, len(content))

    try:
        return _raw_table(reader()[0], batches, "Arrow file", request)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged("Arrow file", error) from None


def read_arrow_table(table: pa.Table, request: Request) -> RawTable:
    request.form["format"] = "arrow"
    return _raw_table(table.schema, lambda at, _: table.select(at).to_batches(), "table", request)


def _raw_table(schema: pa.Schema, batches: Batches, what: str, request: Request) -> RawTable:
    header = schema.names
    order = list(range(len(header))) if request.is_format_1 else frames.index_first(header)
    found = request.choose([header[place] for place in order])
    chosen = {name: order[place] for name, place in found.items()}
    names, rows = list(chosen), batch_rows(len(chosen))

    def parts(_: object) -> Iterator[Part]:
        try:
            checked = _checked(batches(list(chosen.values()), rows), rows, request)
            for group in _grouped(checked, rows):
                shown = group if request.is_format_1 else list(map(frames.as_shown, group))
                yield partial(_load, shown, names, what)
        except (pa.ArrowException, OSError) as error:
            raise damaged(what, error) from None

    declared = frames.categoricals(schema) if request.wanted is None else set()
    return RawTable(
        names, parts, categories={n for n, j in chosen.items() if header[j] in declared}
    )


def _load(batches: list[pa.RecordBatch], names: list[str], what: str) -> list[pa.Array]:
    try:
        if len(batches) == 1:
            return list(map(from_arrow, batches[0].columns, names, strict=True))
        columns = zip(
            *(map(from_arrow, batch.columns, names, strict=True) for batch in batches), strict=True
        )
        return list(map(concatenated, columns))
    except pa.ArrowException as error:
        raise damaged(what, error) from None


def _checked(
    batches: Iterable[pa.RecordBatch], most_rows: int, request: Request
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yield slices of bounded size, each with its bytes once written out."""
    total = 0
    for batch in filter(len, batches):
        request.check_cells(len(batch), batch.num_columns)
        batch.validate(full=True)  # A bad offset would send Arrow's kernels out of bounds.
        size = _written_size(batch)
        request.limits.check("decompressed_bytes", total := total + size)
        rows = max(1, min(most_rows, len(batch) * _BATCH_BYTES // size))
        for start in range(0, len(batch), rows):
            piece = batch[start : start + rows]
            yield piece, size * len(piece) // len(batch)


def _grouped(
    batches: Iterable[tuple[pa.RecordBatch, int]], most_rows: int
) -> Iterator[list[pa.RecordBatch]]:
    """Gather small batches, since training reads a few large ones faster."""
    group: list[pa.RecordBatch] = []
    rows = total = 0
    for batch, size in batches:
        group.append(batch)
        rows, total = rows + len(batch), total + size
        if 2 * rows >= most_rows or 2 * total >= _BATCH_BYTES:
            yield group
            group, rows, total = [], 0, 0
    if group:
        yield group


def _written_size(batch: pa.RecordBatch) -> int:
    size = 8 * len(batch) * batch.num_columns
    for place, kind in enumerate(batch.schema.types):
        if pa.types.is_dictionary(kind) and _is_text(kind.value_type):
            cells = batch.column(place)
            size += pc.sum(_lengths(cells.dictionary).take(cells.indices), min_count=0).as_py()
        elif _is_text(kind):
            size += pc.sum(_lengths(batch.column(place)), min_count=0).as_py()
    return int(size)


def _lengths(text: pa.Array) -> pa.Array:
    if text.type not in _VIEWS:
        return pc.binary_length(text)
    views = np.frombuffer(text.buffers()[1], np.uint32, 4 * len(text), 16 * text.offset)
    return pa.array(views[::4], mask=text.is_null().to_numpy(zero_copy_only=False))


def _is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_IDS


def _declared_size(content: Content) -> int:
    """Add up the sizes that precede each compressed buffer, which Arrow would allocate unasked."""
    words, size = np.frombuffer(content, "<u8", len(content) // 8), 0
    for start in range(0, len(words), _SCAN_WORDS):
        block = words[start : start + _SCAN_WORDS + 1]
        heads = block[1:].astype(np.uint32)
        sizes = block[:-1][(heads == _ZSTD_FRAME) | (heads == _LZ4_FRAME)]
        size += int(sizes[sizes < 2**40].sum())  # Larger ones are chance, or fail to allocate.
        release(content, 8 * start, 8 * (start + _SCAN_WORDS))
    return size
