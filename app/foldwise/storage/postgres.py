"""Connections to PostgreSQL, which have deadlines and keep no state between transactions.

A pooler such as PgBouncer may give each transaction another session, so there are no prepared
statements, and no settings or locks that outlast a transaction.
"""

from typing import Any

import psycopg
import sqlalchemy as sa

# A frozen process must lose its locks before its jobs are due to move.
_IDLE_LIMIT = "SET LOCAL idle_in_transaction_session_timeout = '10s'"


class _Connection(psycopg.Connection[Any]):
    """A frozen server enforces no time-out of its own, and its machine still answers TCP."""

    seconds: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        if timeout is not None:  # The caller handles its own.
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, self.seconds)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status != psycopg.pq.TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()
            raise psycopg.errors.ConnectionTimeout(f"no answer in {self.seconds:g} s") from None


# On all engines, since the queue makes one of its own to migrate its tables.
@sa.event.listens_for(sa.Engine, "do_connect")
def _connect(dialect: sa.Dialect, _: object, arguments: Any, options: Any) -> _Connection | None:
    if dialect.driver != "psycopg":
        return None
    connection = _Connection.connect(*arguments, **options | {"prepare_threshold": None})
    connection.seconds = float(options.get("connect_timeout", 0)) or None
    return connection


def url_of(address: str, seconds: int) -> sa.URL:
    # Without an encoding, a SQL_ASCII database's text would come back as bytes.
    options = {"connect_timeout": str(seconds), "client_encoding": "utf8"}
    return sa.make_url(address).set(drivername="postgresql+psycopg").update_query_dict(options)


def limit_idling(engine: sa.Engine) -> None:
    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        connection.exec_driver_sql(_IDLE_LIMIT)
