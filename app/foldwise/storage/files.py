"""What the blobs hold. Training processes use this module alone, and no database.

datasets/ds_….arrow    the table, as uncompressed Arrow IPC
models/m_….joblib      the model, as plain values and arrays
models/m_….zip         its description, report, plots, folds and held-out predictions
pieces/job_….3.joblib  one finished piece of a large search
"""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import joblib
import orjson
import pyarrow as pa

from foldwise.storage.blobs import Blobs, damaged
from foldwise.tables import open_table

if TYPE_CHECKING:
    from foldwise.training import Trained

Plain = dict[str, Any]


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
    return f"pieces/{job}.{index}.joblib"


def owner_of(key: str) -> str:
    """Return the id of the dataset, model or job that a blob belongs to."""
    return key.partition("/")[2].partition(".")[0]


def open_dataset(blobs: Blobs, dataset: str) -> pa.Table:
    with _reading(blobs, dataset_key(dataset)) as path:
        return open_table(path)


def save_model(blobs: Blobs, model: str, trained: "Trained") -> Draft:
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
            raise damaged(key, "damaged")
        return dict(joblib.load(path))


def read_document(
    blobs: Blobs, model: str, name: Literal["description", "report", "plots"]
) -> Plain:
    return dict(orjson.loads(_member(blobs, model, f"{name}.json")))


def read_table(blobs: Blobs, model: str, name: Literal["folds", "cv_predictions"]) -> pa.Table:
    return pa.ipc.open_file(_member(blobs, model, f"{name}.arrow")).read_all()


def save_piece(blobs: Blobs, job: str, index: int, piece: Plain) -> None:
    with blobs.writing(piece_key(job, index)) as path:
        joblib.dump(piece, path)


def load_piece(blobs: Blobs, job: str, index: int) -> Plain:
    with _reading(blobs, piece_key(job, index)) as path:
        return dict(joblib.load(path))


@contextmanager
def _reading(blobs: Blobs, key: str) -> Iterator[Path]:
    try:
        yield blobs.path(key)
    except (pa.ArrowInvalid, zipfile.BadZipFile, EOFError, KeyError) as error:
        raise damaged(key, "damaged") from error


def _member(blobs: Blobs, model: str, name: str) -> bytes:
    _, key = model_keys(model)
    with _reading(blobs, key) as path, zipfile.ZipFile(path) as archive:
        return archive.read(name)  # Checks the member's CRC.


def _summary(trained: "Trained") -> Plain:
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
