"""Named pipes by which processes that share a data folder wake each other.

A bell only saves the wait for the next poll: if it is not heard, nothing is lost.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

Role = Literal["api", "cache", "worker"]

_PIPE_BYTES = 65536


class Bell:
    """This process's own bell. `fileno` becomes readable when it has rung."""

    def __init__(self, data_dir: Path, role: Role) -> None:
        self._path = data_dir / "bells" / f"{role}-{os.urandom(8).hex()}"
        self._path.parent.mkdir(exist_ok=True)
        # Opened before it has its name, or a ringer could take it for a dead process's.
        draft = self._path.with_name(f"new-{self._path.name}")
        try:
            os.mkfifo(draft)
            self._descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
            draft.rename(self._path)
        except OSError:  # Some file systems have no named pipes. This bell never rings.
            self._descriptor, _ = os.pipe()

    def fileno(self) -> int:
        return self._descriptor

    def messages(self) -> set[str]:
        return set(os.read(self._descriptor, _PIPE_BYTES).decode().split())

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def ring(data_dir: Path, role: Role, message: str) -> None:
    """Send one word to every process of a role."""
    folder = data_dir / "bells"
    with suppress(OSError):
        for path in folder.iterdir():
            if path.name.startswith(role):
                _send(path, message)


def _send(path: Path, message: str) -> None:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            pipe.write(f"{message}\n".encode())
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its process has died.
            path.unlink(missing_ok=True)
