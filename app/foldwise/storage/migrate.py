"""Bring the catalog up to this release's format, however many processes start together."""

from pathlib import Path

import sqlalchemy as sa

from foldwise.errors import Conflict
from foldwise.storage import schema
from foldwise.storage.database import Connection, Database

# Any number that other users of the database are unlikely to choose: "fold" in ASCII.
_ADVISORY_LOCK = 0x666F6C64


def migrate(database: Database) -> None:
    with database.transaction() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        if (revision := _stored_revision(connection)) != schema.REVISION:
            _upgrade(connection, revision)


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
