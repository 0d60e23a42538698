"""The log: a JSON object a line, or plain text at a terminal. It holds no row data."""

import logging
import re
import sys
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Literal

import orjson

from foldwise.errors import FoldwiseError

Format = Literal["json", "text"]
Level = Literal["debug", "info", "warning", "error"]

# Exceptions whose messages speak of the program, never of a cell.
_ABOUT_CODE = (AttributeError, ImportError, IndexError, MemoryError, ModuleNotFoundError, NameError)

_STATEMENT = re.compile(r"\[SQL: |\(Background on this error")

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def set_up_logging(level: Level, form: Format | None) -> None:
    """Log to standard error. A record's `extra={"fields": {...}}` become fields of its line."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(form or ("text" if sys.stderr.isatty() else "json")))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("foldwise").setLevel(level.upper())
    # DBOS writes lines of its own form, unless its logger has a handler already.
    logging.getLogger("dbos").handlers = [logging.NullHandler()]
    logging.captureWarnings(True)


class _Formatter(logging.Formatter):
    def __init__(self, form: Format) -> None:
        super().__init__()
        self._form = form

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC)
        # The queue's messages quote the database's errors, which end with the statement.
        message = _STATEMENT.split(record.getMessage())[0].strip().encode(errors="replace").decode()
        fields: dict[str, Any] = dict(getattr(record, "fields", {}))
        if request := request_id.get():
            fields["request_id"] = request
        error = record.exc_info and record.exc_info[1]
        trace = "".join(_trace(error)).rstrip() if error else ""
        if self._form == "text":
            pairs = "".join(f" {name}={value}" for name, value in fields.items())
            line = f"{moment.astimezone():%H:%M:%S} {record.levelname:<7} {message}{pairs}"
            return f"{line}\n{trace}" if trace else line
        head = {"time": moment, "level": record.levelname.lower(), "logger": record.name}
        tail = {"exception": trace} if trace else {}
        return orjson.dumps({**head, "message": message, **fields, **tail}, str).decode()


def _safe_words(error: BaseException) -> str | None:
    if type(error) in _ABOUT_CODE:
        return str(error)
    return error.code if isinstance(error, FoldwiseError) else getattr(error, "strerror", None)


def _trace(error: BaseException | None) -> Iterator[str]:
    """Tell each exception's type and frames, but not its message, which may quote a cell."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield f"{type(error).__name__}: {_safe_words(error) or '(message withheld)'}\n"
        yield from traceback.format_tb(error.__traceback__)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
