"""Everything that is stored, behind one object."""

import time

import sqlalchemy as sa
from filelock import FileLock

from foldwise.errors import Conflict
from foldwise.settings import Settings
from foldwise.storage import files, schema
from foldwise.storage.blobs import ABANDONED_SECONDS, open_blobs
from foldwise.storage.database import Database
from foldwise.storage.datasets import Datasets
from foldwise.storage.jobs import Jobs
from foldwise.storage.migrate import migrate
from foldwise.storage.models import Models
from foldwise.storage.workers import Workers

_OWNERS = {
    "datasets": sa.select(schema.datasets.c.id),
    "models": sa.select(schema.models.c.id),
    "pieces": sa.select(schema.jobs.c.id).where(schema.UNFINISHED),
}
_FOREIGN = (
    "The stored datasets and models belong to another catalog. Restore that catalog "
    "(catalog.sqlite, or FOLDWISE_DATABASE_URL), or give this one an empty FOLDWISE_DATA_DIR "
    "and FOLDWISE_STORAGE_URL."
)
_MISSING = (
    "This catalog's datasets and models are stored somewhere else. Give every process the same "
    "FOLDWISE_STORAGE_URL, or restore the data folder's blobs."
)


class Store:
    def __init__(self, settings: Settings) -> None:
        """Open the catalog and the blobs, creating or migrating them as needed."""
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database = Database(settings)
        try:
            # SQLite does not wait its turn while another process switches a new file to WAL.
            with FileLock(settings.data_dir / "start.lock"):
                migrate(self.database)
            self.blobs = open_blobs(settings)
            self._claim_blobs()
        except BaseException:
            self.close()
            raise
        self.datasets = Datasets(self.database, self.blobs)
        self.jobs = Jobs(self.database, self.blobs)
        self.models = Models(self.database, self.blobs)
        self.workers = Workers(self.database, settings.worker_timeout_seconds)

    def close(self) -> None:
        self.database.engine.dispose()

    def sweep(self) -> None:
        """Remove the blobs that a crash left without a row."""
        self.blobs.tidy()
        self.workers.forget_dead()
        for kind, query in _OWNERS.items():
            cutoff = time.time() - ABANDONED_SECONDS
            old = [key for key, written in self.blobs.listing(kind).items() if written < cutoff]
            owners = set(self.database.values(query))
            self.blobs.remove(*(key for key in old if files.owner_of(key) not in owners))

    def _claim_blobs(self) -> None:
        """Tie the blobs to this catalog: to any other, they would all be orphans to sweep."""
        (catalog,) = self.database.rows(schema.catalog.select())
        claim, claims = f"catalog/{catalog['id']}", self.blobs.listing("catalog")
        if claim not in claims:
            if claims:
                raise Conflict("foreign_storage", _FOREIGN)
            if catalog["has_blobs"]:
                raise Conflict("missing_storage", _MISSING)
            with self.blobs.writing(claim) as path:
                path.write_text("This file's name is the id of the catalog that lists these blobs.")
        if not catalog["has_blobs"]:
            with self.database.transaction() as connection:
                connection.execute(schema.catalog.update().values(has_blobs=True))
