"""The catalog's tables as they are today. Every change here needs a migration."""

import sqlalchemy as sa

REVISION = "2"

metadata = sa.MetaData()

# One row. Updating it is the catalog's lock, on SQLite and PostgreSQL alike.
catalog = sa.Table(
    "catalog",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("generation", sa.BigInteger, nullable=False),
    sa.Column("has_blobs", sa.Boolean, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("job", sa.Text, index=True),
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("column_count", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("description", sa.JSON, nullable=False),
    sa.Column("checksum", sa.Text),  # Null if it was stored in format 1.
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Column("spec_format", sa.Integer, nullable=False),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("test_dataset", sa.Text),
    sa.Column("pieces", sa.Integer, nullable=False),
    sa.Column("finished_pieces", sa.JSON, nullable=False),
    sa.Column("done", sa.BigInteger, nullable=False),
    sa.Column("total", sa.BigInteger, nullable=False),
    sa.Column("note", sa.Text),
    sa.Column("seconds", sa.Double, nullable=False),
    sa.Column("model", sa.Text),
    sa.Column("error", sa.JSON),
    sa.Column("warnings", sa.JSON, nullable=False),
    sa.Column("idempotency_key", sa.Text, index=True, unique=True),
    sa.Column("fingerprint", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("ended_at", sa.Double),
)
UNFINISHED = jobs.c.status.in_([sa.literal_column("'queued'"), sa.literal_column("'running'")])

models = sa.Table(
    "models",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("version", sa.Integer),
    sa.Column("job", sa.Text, nullable=False, index=True, unique=True),
    sa.Column("checksum", sa.Text, nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("ix_models_name", "name", "version", unique=True),
)

# Outlives a name's models, so that a version number is never given twice.
names = sa.Table(
    "names",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("last_version", sa.Integer, nullable=False),
)

aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("alias", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, sa.ForeignKey("models.id"), nullable=False, index=True),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("warm", sa.Boolean, nullable=False),
    sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
)
