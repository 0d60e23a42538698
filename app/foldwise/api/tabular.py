"""Tables as answers: JSON, CSV or Arrow, as `Accept` asks, streamed a batch at a time."""

import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fastapi.responses import StreamingResponse

from foldwise.api.threads import streamed

JSON = "application/json"
CSV = "text/csv"
ARROW = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"

# For a route's `responses`.
OTHER_FORMATS: dict[int | str, dict[str, Any]] = {
    200: {"content": {CSV: {"schema": {"type": "string"}}, ARROW: {}, ARROW_FILE: {}}}
}

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?[0-9]*\.?[0-9]+$"


def chosen_format(accept: str) -> str:
    """Return the media type that the client likes best; JSON if it names none of ours."""
    offers = [(JSON, 0.0)]
    for offer in accept.lower().replace(" ", "").split(","):
        media_type, _, parameters = offer.partition(";")
        if media_type in (JSON, CSV, ARROW, ARROW_FILE):
            offers.append((media_type, _quality(parameters)))
    return max(offers, key=lambda offer: offer[1])[0]


def _quality(parameters: str) -> float:
    try:
        return float(f";{parameters}".partition(";q=")[2].partition(";")[0])
    except ValueError:
        return 1.0


def table_answer(
    batches: Iterable[pa.RecordBatch], media_type: str, headers: Mapping[str, str] | None = None
) -> StreamingResponse:
    """Stream at least one batch. The first is made now, so that its errors can be answered."""
    batches = iter(batches)
    batches = chain([next(batches)], batches)
    chunks = _json_chunks(batches) if media_type == JSON else _written_chunks(batches, media_type)
    headers = {"Vary": "Accept", **(headers or {})}
    return StreamingResponse(streamed(chunks), 200, headers, media_type)


def _json_chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    yield b'{"rows":['
    for index, batch in enumerate(filter(len, batches)):
        yield (b"," if index else b"") + orjson.dumps(batch.to_pylist())[1:-1]
    yield b"]}"


def _written_chunks(batches: Iterator[pa.RecordBatch], media_type: str) -> Iterator[bytes]:
    if media_type == CSV:
        batches = map(_without_formulas, batches)
    writers = {CSV: _csv_writer, ARROW: pa.ipc.new_stream, ARROW_FILE: pa.ipc.new_file}
    first, sink = next(batches), _Sink()
    with writers[media_type](sink, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
            yield sink.take()
    yield sink.take()


def _csv_writer(sink: io.BytesIO, schema: pa.Schema) -> pyarrow.csv.CSVWriter:
    # With one column, an empty cell would be a blank line, which readers skip: rows would shift.
    options = pyarrow.csv.WriteOptions(null_string="NA" if len(schema) == 1 else "")
    return pyarrow.csv.CSVWriter(sink, schema, write_options=options)


class _Sink(io.BytesIO):
    def take(self) -> bytes:
        written = self.getvalue()
        self.seek(0)
        self.truncate()
        return written


def _without_formulas(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = _as_text(pa.array(batch.schema.names, pa.string())).to_pylist()
    return pa.record_batch([_as_text(cells) for cells in batch.columns], names=names)


def _as_text(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before any text that a spreadsheet would run."""
    if pa.types.is_dictionary(cells.type):
        return _as_text(cells.dictionary).take(cells.indices)
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells
    runs = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
