"""Which workers are alive, by the database's clock, since theirs may differ."""

from datetime import timedelta

import sqlalchemy as sa

from foldwise.storage.database import Database
from foldwise.storage.schema import workers


class Workers:
    def __init__(self, database: Database, timeout_seconds: float) -> None:
        self._database = database
        self._timeout = timedelta(seconds=timeout_seconds)

    def beat(self, worker: str, *, warm: bool) -> None:
        with self._database.transaction() as connection:
            connection.execute(workers.delete().filter_by(id=worker))
            connection.execute(workers.insert().values(id=worker, warm=warm, seen_at=sa.func.now()))

    def alive(self) -> dict[str, bool]:
        """Return each living worker's id, and whether it has loaded its compiled code."""
        rows = self._database.rows(sa.select(workers, sa.func.now().label("now")))
        return {r["id"]: r["warm"] for r in rows if r["now"] - r["seen_at"] <= self._timeout}

    def retire(self, worker: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(workers.delete().filter_by(id=worker))

    def forget_dead(self) -> None:
        known = self._database.values(sa.select(workers.c.id))
        for worker in set(known) - set(self.alive()):
            self.retire(worker)
