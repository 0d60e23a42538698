"""What a reader process does, and how its calls and results travel. It uses nothing remote."""

import gc
import logging
import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from foldwise.errors import FoldwiseError
from foldwise.jobs.limits import past_memory, table_limits
from foldwise.jobs.processes import finish_starting
from foldwise.serving.predictor import Reading
from foldwise.settings import Settings
from foldwise.storage.blobs import disk_space, scratch_in
from foldwise.tables import ReadOptions

logger = logging.getLogger(__name__)

# A call goes in a file, since writing it to the pipe would wait on a frozen process.
CALL_FILE = "call"
# A larger array comes back in a file, which the API maps, so it is never in the API's memory.
_PIPED_BYTES = 2**16
# After this pause, unused memory goes back to the system.
_IDLE_SECONDS = 10


class Call(NamedTuple):
    work: Callable[..., Any]
    content: object
    options: ReadOptions
    arguments: tuple[object, ...]


def serve_calls(pipe: Connection, settings: Settings) -> None:
    """Answer each scratch folder's call with its pickled result, or with an error."""
    finish_starting()
    while True:
        if not pipe.poll(_IDLE_SECONDS):
            gc.collect()
            pa.default_memory_pool().release_unused()
        pipe.send(_attempt(pipe.recv(), settings))


def _attempt(folder: Path, settings: Settings) -> bytes | FoldwiseError:
    tempfile.tempdir = str(folder)  # The API removes it, even if this process is killed.
    try:
        with disk_space():
            work, content, options, arguments = pickle.loads((folder / CALL_FILE).read_bytes())
            reading = Reading(options, table_limits(settings), partial(scratch_in, folder))
            return _pack(work(content, reading, *arguments), folder)
    except FoldwiseError as error:
        return error
    except MemoryError:
        return past_memory(settings)
    except Exception as error:
        logger.exception("Reading a table failed unexpectedly.")
        detail = f"The service failed with {type(error).__name__}. Its log has the cause."
        return FoldwiseError("internal_error", detail)


def _pack(result: object, folder: Path) -> bytes:
    paths: list[Path] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes <= _PIPED_BYTES:
            return True
        paths.append(folder / f"buffer-{len(paths):09}")
        paths[-1].write_bytes(buffer)
        return False

    return pickle.dumps(result, 5, buffer_callback=stays_inside)


def unpack(pickled: bytes, folder: Path) -> Any:
    buffers = []
    for path in sorted(folder.glob("buffer-*")):
        with pa.memory_map(str(path)) as file:
            buffers.append(file.read_buffer())
    return pickle.loads(pickled, buffers=buffers)
