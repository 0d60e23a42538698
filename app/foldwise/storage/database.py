"""Connections to SQLite or PostgreSQL, and what all the catalog's tables share."""

import math
import re
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
import sqlalchemy as sa

from foldwise.errors import DiskFull, FoldwiseError, InvalidInput, NotFound, Unavailable
from foldwise.settings import Settings
from foldwise.storage import schema

type Connection = sa.Connection
type Row = sa.RowMapping

# Keeps a statement's parameters under every database's limit.
BATCH = 500
ID_PATTERN = r"^[a-z]+_[0-9a-f]{24}$"
_POSTGRES_DISK_FULL = "53100"
# No privilege, and no schema in which to make a table.
_POSTGRES_REFUSALS = ("42501", "3F000")


def new_id(prefix: str) -> str:
    """Return an id that sorts by time, so that lists are paged by id alone."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def is_id(text: str) -> bool:
    return re.fullmatch(ID_PATTERN, text) is not None


def in_batches[Item](items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


class Database:
    def __init__(self, settings: Settings, *, durable: bool = True) -> None:
        """Without `durable`, a power cut may undo the last commits, which spares their fsync."""
        if settings.database_url is None:
            self.engine = _sqlite_engine(settings, durable)
        else:
            self.engine = _postgres_engine(settings.database_url, settings.database_timeout_seconds)
        self.url = self.engine.url.render_as_string(hide_password=False)
        self._seconds = math.inf if settings.embedded else settings.database_timeout_seconds
        self._silent = False
        self._probing = threading.Lock()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._unless_silent(), reaching_database(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def _unless_silent(self) -> Iterator[None]:
        """After a time-out, one caller at a time tries again, so no queue forms behind it."""
        if (probe := self._silent) and not self._probing.acquire(blocking=False):
            raise no_answer(self._seconds)
        began, unavailable = time.monotonic(), False
        try:
            yield
        except Unavailable:
            unavailable = True
            raise
        finally:
            self._silent = unavailable and time.monotonic() - began >= self._seconds
            if probe:
                self._probing.release()

    @contextmanager
    def exclusive(self, *, changes_models: bool = False) -> Iterator[Connection]:
        """A transaction that no other exclusive one overlaps, for checks that precede a write."""
        generation = schema.catalog.c.generation + int(changes_models)
        with self.transaction() as connection:
            connection.execute(schema.catalog.update().values(generation=generation))
            yield connection

    def rows(self, statement: sa.Executable) -> Sequence[Row]:
        with self.transaction() as connection:
            return connection.execute(statement).mappings().all()

    def values(self, statement: sa.Executable) -> Sequence[Any]:
        with self.transaction() as connection:
            return connection.scalars(statement).all()

    def newest(self, query: sa.Select[Any], limit: int, before: str | None) -> Sequence[Row]:
        """Return up to `limit` rows, newest first, from those older than the id `before`."""
        key = query.selected_columns.id
        if before is not None:
            query = query.where(key < before)
        return self.rows(query.order_by(key.desc()).limit(limit))


@contextmanager
def reaching_database() -> Iterator[None]:
    """Turn the driver's failures into our own."""
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.TimeoutError) as error:
        raise _explained(getattr(error, "orig", error)) from error
    except sa.exc.ProgrammingError as error:
        if getattr(error.orig, "sqlstate", None) not in _POSTGRES_REFUSALS:
            raise
        raise FoldwiseError(
            "database_refused",
            f"The database refused ({_first_line(error.orig)}). Make the role in "
            "FOLDWISE_DATABASE_URL the database's owner, or grant it CREATE on the database and "
            "on the schema public, and all rights on their tables.",
        ) from error


def no_answer(seconds: float) -> Unavailable:
    return _unavailable(f"no answer in {seconds:g} s")


def row_by_id(connection: Connection, query: sa.Select[Any], key: str, noun: str) -> Row:
    found = query.where(query.selected_columns.id == key)
    if is_id(key) and (row := connection.execute(found).mappings().first()):
        return row
    raise missing(noun, key)


def missing(noun: str, key: str) -> NotFound:
    return NotFound(
        f"{noun}_not_found", f'There is no {noun} "{key:.200}". GET /{noun}s lists them.'
    )


def _sqlite_engine(settings: Settings, durable: bool) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(settings.data_dir.absolute() / "catalog.sqlite"))
    # Writers take the lock as they begin, and wait their turn for it.
    engine = _engine(url, connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")

    return engine


def _postgres_engine(address: str, seconds: int) -> sa.Engine:
    try:
        from foldwise.storage import postgres
    except ImportError as error:
        detail = 'PostgreSQL needs the cluster extra: pip install ".[cluster]"'
        raise InvalidInput("invalid_setting", detail) from error
    engine = _engine(postgres.url_of(address, seconds), pool_pre_ping=True, pool_timeout=seconds)
    postgres.limit_idling(engine)
    return engine


def _engine(url: sa.URL, **options: Any) -> sa.Engine:
    return sa.create_engine(
        url,
        json_serializer=lambda value: orjson.dumps(value).decode(),
        json_deserializer=orjson.loads,
        hide_parameters=True,  # Logs hold no row data.
        **options,
    )


def _explained(error: BaseException) -> DiskFull | Unavailable:
    if (
        getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or getattr(error, "sqlstate", None) == _POSTGRES_DISK_FULL
    ):
        return DiskFull("disk_full", "The catalog's disk is full. Free some space and try again.")
    return _unavailable(_first_line(error))


def _first_line(error: object) -> str:
    return str(error).partition("\n")[0]


def _unavailable(cause: str) -> Unavailable:
    return Unavailable("database_unavailable", f"The database failed ({cause}). Try again shortly.")
