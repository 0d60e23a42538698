"""What the blobs hold. Training processes use this module alone, and no database.

datasets/ds_….arrow    the table, as uncompressed Arrow IPC
models/m_….joblib      the model, as plain values and arrays
models/m_….zip         its description, report, plots, folds and held-out predictions
pieces/job_….3.zip     one finished piece of a large search, zipped for the checksum
"""

import hashlib
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import joblib
import orjson
import pyarrow as pa

from foldwise.storage.blobs import Blobs, damaged
from foldwise.storage.dataset_file import DatasetFile

if TYPE_CHECKING:
    from foldwise.training import Trained

Plain = dict[str, Any]


class _Mismatch(Exception):
    """A file is not the one that was written."""


_DAMAGE = _Mismatch, zipfile.BadZipFile, struct.error, KeyError, ValueError, NotImplementedError
# A member's local header ends with the lengths of the two fields that precede its content.
_NAME_AND_EXTRA = struct.Struct("<26xHH")


@dataclass(frozen=True)
class Draft:
    """A model whose files are written, but which the catalog does not list yet."""

    id: str
    checksum: str
    summary: Plain


def dataset_key(dataset: str) -> str:
    return f"datasets/{dataset}.arrow"


def model_keys(model: str) -> tuple[str, str]:
    return f"models/{model}.joblib", f"models/{model}.zip"


def piece_key(job: str, index: int) -> str:
    return f"pieces/{job}.{index}.zip"


def owner_of(key: str) -> str:
    """Return the id of the dataset, model or job that a blob belongs to."""
    return key.partition("/")[2].partition(".")[0]


def dataset_file(blobs: Blobs, dataset: str, checksum: str | None) -> DatasetFile:
    return DatasetFile(blobs.path(dataset_key(dataset)), checksum, blobs.holds_copies)


def save_model(blobs: Blobs, model: str, trained: Trained) -> Draft:
    model_key, report_key = model_keys(model)
    with blobs.writing(report_key) as path, zipfile.ZipFile(path, "w") as archive:
        archive.writestr("description.json", _json(trained.description))
        archive.writestr("report.json", _json(trained.report))
        archive.writestr("plots.json", _json(trained.plots))
        archive.writestr("folds.arrow", _arrow(trained.folds))
        archive.writestr("cv_predictions.arrow", _arrow(trained.cv_predictions))
    with blobs.writing(model_key) as path:
        joblib.dump(trained.model, path)
        return Draft(model, checksum(path), _summary(trained))


def load_model(blobs: Blobs, model: str, expected: str) -> Plain:
    """Return a model's plain values. Only the very bytes that a worker wrote are unpickled."""
    key, _ = model_keys(model)
    with _reading(blobs, key) as path:
        if checksum(path) != expected:
            raise _Mismatch
        return dict(joblib.load(path))


def read_document(
    blobs: Blobs, model: str, name: Literal["description", "report", "plots"]
) -> Plain:
    return dict(orjson.loads(memoryview(_member(blobs, model_keys(model)[1], f"{name}.json"))))


def read_table(blobs: Blobs, model: str, name: Literal["folds", "cv_predictions"]) -> pa.Table:
    return pa.ipc.open_file(_member(blobs, model_keys(model)[1], f"{name}.arrow")).read_all()


def save_piece(blobs: Blobs, job: str, index: int, piece: Plain) -> None:
    with blobs.writing(piece_key(job, index)) as path, zipfile.ZipFile(path, "w") as archive:
        archive.writestr("piece.joblib", joblib_bytes(piece))


def load_piece(blobs: Blobs, job: str, index: int) -> Plain:
    return dict(joblib.load(io.BytesIO(_member(blobs, piece_key(job, index), "piece.joblib"))))


@contextmanager
def _reading(blobs: Blobs, key: str) -> Iterator[Path]:
    path = blobs.path(key)
    try:
        yield path
    except _DAMAGE as error:
        if blobs.holds_copies:  # The original may be whole, or be restored.
            path.unlink(missing_ok=True)
        raise damaged(key, "damaged") from error


def _member(blobs: Blobs, key: str, name: str) -> pa.Buffer:
    """Map a member of an uncompressed zip file, so that all its readers share one copy."""
    with _reading(blobs, key) as path, zipfile.ZipFile(path) as zipped:
        member = zipped.getinfo(name)
        with pa.memory_map(str(path)) as file:
            file.seek(member.header_offset)
            file.seek(sum(_NAME_AND_EXTRA.unpack(file.read(_NAME_AND_EXTRA.size))), os.SEEK_CUR)
            content = file.read_buffer(member.file_size)
        if zlib.crc32(content) != member.CRC:
            raise _Mismatch
        return content


def _summary(trained: Trained) -> Plain:
    """What a list of models shows without opening their files."""
    description, report = dict[str, Any](trained.description), dict[str, Any](trained.report)
    summary = {name: description[name] for name in ("type", "task", "params", "target")}
    summary["metric"] = report["metric"]
    summary["score"] = report[report["selected_on"]].get(report["metric"])
    summary["verdict"] = (report.get("diagnosis") or {}).get("verdict")
    return dict(orjson.loads(_json(summary)))


def joblib_bytes(value: object) -> bytes:
    joblib.dump(value, file := io.BytesIO())
    return file.getvalue()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _json(document: object) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def _arrow(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())
