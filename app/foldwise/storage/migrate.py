"""Bring the catalog up to this release's format, however many processes start together."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from foldwise.errors import Conflict, InvalidInput, Unavailable
from foldwise.storage import schema
from foldwise.storage.database import Connection, Database

# Any number that other users of the database are unlikely to choose: "fold" in ASCII.
_TRY_LOCK = f"SELECT pg_try_advisory_xact_lock({0x666F6C64})"
_LOCK_SECONDS, _RETRY_SECONDS = 300, 0.1
_MAY_IDLE = f"SET LOCAL idle_in_transaction_session_timeout = '{_LOCK_SECONDS}s'"


def migrate(database: Database) -> None:
    with migration_lock(database), database.transaction() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql(_MAY_IDLE)
            _check_encoding(connection.exec_driver_sql("SHOW server_encoding").scalar_one())
        if (revision := _stored_revision(connection)) != schema.REVISION:
            _upgrade(connection, revision)


@contextmanager
def migration_lock(database: Database) -> Iterator[None]:
    """Keep other machines from migrating meanwhile.

    It asks again and again, since a query that waited would hold up the holder's index builds.
    """
    if database.engine.dialect.name == "sqlite":
        yield
        return
    for _ in range(int(_LOCK_SECONDS / _RETRY_SECONDS)):
        with database.transaction() as connection:
            if connection.exec_driver_sql(_TRY_LOCK).scalar():
                connection.exec_driver_sql(_MAY_IDLE)
                yield
                return
        time.sleep(_RETRY_SECONDS)
    detail = f"Another process has been migrating the catalog for {_LOCK_SECONDS} s. Is it frozen?"
    raise Unavailable("database_unavailable", detail)


def _check_encoding(encoding: str) -> None:
    if encoding not in ("UTF8", "SQL_ASCII"):  # The latter keeps whatever bytes it is given.
        raise InvalidInput(
            "invalid_setting",
            f"The database's encoding is {encoding}, which cannot hold every column's name. Give "
            "FOLDWISE_DATABASE_URL one made with ENCODING 'UTF8'.",
        )


def _stored_revision(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: Connection, revision: str | None) -> None:
    # Imported here, since most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    scripts = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if revision is not None and revision not in known:
        raise Conflict(
            "newer_format",
            f"The catalog is in format {revision}, written by a newer Foldwise; this release "
            f"reads up to format {schema.REVISION}. Upgrade Foldwise. Nothing was changed.",
        )
    command.upgrade(config, "head")
