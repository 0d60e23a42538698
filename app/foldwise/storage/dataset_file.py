"""A table's file on this machine, which is checked before any cell of it is used.

Arrow trusts a mapped file: zeroed numbers would train a wrong model, and a bad offset would crash
the process.
"""

import time
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from foldwise.core.machine import cores
from foldwise.core.threads import ThreadPool
from foldwise.storage.blobs import damaged
from foldwise.tables import (
    Description,
    Limits,
    ReadOptions,
    columns_of,
    open_table,
    store_table,
)

# Part of the stored format: a checksum is the hash of its blocks' hashes, so threads can share it.
_BLOCK_BYTES = 2**24
# A write changes a file's stamp, but a failing disk does not, so a check holds only this long.
_TRUSTED_SECONDS = 600


@dataclass(frozen=True)
class DatasetFile:
    path: Path
    checksum: str | None  # Format 1 has none.
    is_copy: bool = False  # Of a file in an object store.

    def open(self) -> pa.Table:
        return self.mapped(self.stamp())

    def stamp(self) -> Hashable:
        """Return a value that changes whenever the file is due to be checked again."""
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            raise damaged(f"datasets/{self.path.name}", "missing") from None
        return stat.st_ino, stat.st_size, stat.st_ctime_ns, time.time() // _TRUSTED_SECONDS

    def mapped(self, stamp: Hashable) -> pa.Table:
        if not _is_whole(self, stamp):
            if self.is_copy:  # The original may be whole, or be restored.
                self.path.unlink(missing_ok=True)
            raise damaged(f"datasets/{self.path.name}", "damaged")
        return open_table(self.path)


class NewTable(NamedTuple):
    """A table that has been read into a scratch folder."""

    file: DatasetFile
    description: Description


def write_table(source: Any, folder: Path, options: ReadOptions, limits: Limits) -> NewTable:
    folder.mkdir(exist_ok=True)
    description = store_table(source, path := folder / "table", options, limits)
    return NewTable(DatasetFile(path, _checksum(path)), description)


@lru_cache(256)
def _is_whole(file: DatasetFile, stamp: Hashable) -> bool:
    with suppress(pa.ArrowException, OSError, ValueError, TypeError, KeyError):
        if file.checksum is not None:
            return _checksum(file.path) == file.checksum
        # With no checksum, all that can be told is that the table is safe to read.
        table = open_table(file.path)
        table.validate(full=True)
        return list(table.schema) == [column.field() for column in columns_of(table.schema)]
    return False


def _checksum(path: Path) -> str:
    with pa.memory_map(str(path)) as file:
        content = memoryview(file.read_buffer())
    blocks = [content[at : at + _BLOCK_BYTES] for at in range(0, len(content), _BLOCK_BYTES)]
    digests = ThreadPool(cores()).map(xxhash.xxh3_128_digest, blocks)
    return xxhash.xxh3_128_hexdigest(b"".join(digests))
