"""Files that never change once written, in a folder or an object store.

Readers always get a local path, which they can map. With an object store, the local folder is
a cache of it.
"""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import fsspec

from foldwise.errors import DiskFull, FoldwiseError
from foldwise.settings import Settings
from foldwise.storage.object_store import ObjectStore

# Far longer than any upload stalls, or any blob waits for the transaction that records it.
ABANDONED_SECONDS = 3600
# Long enough that a day's work downloads each dataset once.
_CACHED_SECONDS = 24 * 3600


def open_blobs(settings: Settings) -> Blobs:
    url, data_dir = settings.storage_url, settings.data_dir.absolute()
    if url is None:
        return Blobs(data_dir / "blobs")
    protocol, path = fsspec.core.split_protocol(url)
    if protocol in (None, "file"):
        return Blobs(Path(path).absolute())
    return RemoteBlobs(data_dir / "cache", ObjectStore(url, settings.storage_timeout_seconds))


def damaged(key: str, how: str) -> FoldwiseError:
    return FoldwiseError(
        "damaged_file",
        f"The stored file {key} is {how}. Restore it from a backup, or delete what it "
        "belongs to and make that again.",
    )


class Blobs:
    """Blobs in a folder. A key is `kind/name`."""

    holds_copies = False

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scratch = folder / "scratch"  # On the same disk, so that a rename is atomic.
        self._scratch.mkdir(parents=True, exist_ok=True)

    def scratch(self, *, made: bool = True) -> AbstractContextManager[Path]:
        return scratch_in(self._scratch, made=made)

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        """A path to write, which becomes the blob, whole and durable, unless the block fails."""
        with self.scratch() as folder:
            yield folder / "draft"
            self.keep(folder / "draft", key)

    def path(self, key: str) -> Path:
        if not (path := self._folder / key).exists():
            raise damaged(key, "missing")
        return path

    def remove(self, *keys: str) -> None:
        for key in keys:
            (self._folder / key).unlink(missing_ok=True)

    def listing(self, kind: str) -> dict[str, float]:
        """Return each key of one kind, with the time it was written."""
        return {f"{kind}/{path.name}": at for path, at in _modified(self._folder, f"{kind}/*")}

    def tidy(self) -> None:
        """Remove what killed processes left on this machine's disk."""
        for folder, made_at in _modified(self._scratch, "*"):
            touched_at = max([made_at, *(at for _, at in _modified(folder, "*"))])
            if touched_at < time.time() - ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)

    def keep(self, draft: Path, key: str) -> None:
        """Make a scratch file the blob, whole and durable."""
        _sync(draft)
        path = self._folder / key
        if not path.parent.exists():
            path.parent.mkdir(exist_ok=True)
            _sync(self._folder)
        draft.replace(path)
        _sync(path.parent)


class RemoteBlobs(Blobs):
    """Blobs in an object store, where a finished upload is already atomic and durable."""

    holds_copies = True

    def __init__(self, cache: Path, store: ObjectStore) -> None:
        super().__init__(cache)
        self._store = store

    def path(self, key: str) -> Path:
        try:
            # Mark it as used at most hourly, since a new time forces a new checksum.
            if (self._folder / key).stat().st_mtime < time.time() - ABANDONED_SECONDS:
                os.utime(self._folder / key)
        except FileNotFoundError:
            with self.scratch() as folder, suppress(FileNotFoundError):
                self._store.download(key, folder / "copy")
                super().keep(folder / "copy", key)
        return super().path(key)

    def remove(self, *keys: str) -> None:
        super().remove(*keys)
        # The catalog has already let go of them, so the sweep will try again.
        with suppress(FoldwiseError):
            for key in keys:
                with suppress(FileNotFoundError):
                    self._store.remove(key)

    def listing(self, kind: str) -> dict[str, float]:
        return self._store.listing(kind)

    def tidy(self) -> None:
        super().tidy()
        for path, used_at in _modified(self._folder, "*/*.*"):
            if used_at < time.time() - _CACHED_SECONDS:
                path.unlink(missing_ok=True)

    def keep(self, draft: Path, key: str) -> None:
        self._store.upload(draft, key)
        super().keep(draft, key)


@contextmanager
def scratch_in(parent: Path, *, made: bool = True) -> Iterator[Path]:
    """A folder for work in progress, removed afterwards. One that is seldom used is made on use."""
    folder = parent / secrets.token_hex(8)
    try:
        with disk_space():
            if made:
                folder.mkdir()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def disk_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        detail = "The disk is full. Delete datasets or models, or add space, and try again."
        raise DiskFull("disk_full", detail) from error


def _modified(folder: Path, pattern: str) -> Iterator[tuple[Path, float]]:
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):  # Another process removed it meanwhile.
            yield path, path.stat().st_mtime


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
