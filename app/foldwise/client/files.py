"""The caller's files, whose troubles are named as the service's are."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from foldwise.errors import InvalidInput

# A list holds views of the caller's own arrays, to be sent end to end without a copy.
Content = bytes | Path | list[memoryview]
Destination = str | os.PathLike[str] | IO[bytes]


def readable(name: str | os.PathLike[str]) -> Content:
    path = Path(name).expanduser()
    try:
        with path.open("rb") as file:
            # A pipe can be read only once, and has no length to announce.
            return path if path.is_file() else file.read()
    except OSError as error:
        detail = f'"{path!s:.200}" cannot be read: {error.strerror}.'
        raise InvalidInput("unreadable_file", detail) from error


@contextmanager
def writing(destination: Destination) -> Iterator[IO[bytes]]:
    """A file that replaces the destination only once it is whole."""
    if not isinstance(destination, str | os.PathLike):
        yield destination
        return
    path = Path(destination).expanduser()
    is_device = path.exists() and not path.is_file()
    draft = path if is_device else path.resolve().with_name(f".foldwise-{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            yield file
        if not is_device:
            draft.replace(path.resolve())
    except OSError as error:
        raise InvalidInput(
            "unwritable_file", f'"{path}" cannot be written: {error.strerror}.'
        ) from error
    finally:
        if not is_device:
            draft.unlink(missing_ok=True)
