"""The catalog at a glance: the jobs and models that match a search, and how many they are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from foldwise.storage.database import Row
from foldwise.storage.jobs import Job, Status
from foldwise.storage.models import StoredModel
from foldwise.storage.schema import UNFINISHED, jobs, models
from foldwise.storage.store import Store


class Overview(NamedTuple):
    """The lists of models and ended jobs hold one more than a page if older ones follow."""

    models: list[StoredModel]
    model_count: int
    aliases: Sequence[Row]
    unfinished: list[Job]  # the running ones, then those that have waited longest
    ended: list[Job]
    job_counts: dict[Status, int]
    kept: set[str]  # the ended jobs' models that have not been deleted


def overview(
    store: Store, search: str, page: int, model_before: str | None, job_before: str | None
) -> Overview:
    database = store.database
    type_and_target = (models.c.summary[field].as_string() for field in ("type", "target"))
    of_models = _matching(search, models.c.id, models.c.name, *type_and_target)
    name_and_target = (jobs.c.spec[field].as_string() for field in ("name", "target"))
    of_jobs = _matching(search, jobs.c.id, jobs.c.status, *name_and_target)
    found = database.newest(models.select().where(of_models), page + 1, model_before)
    ended = database.newest(jobs.select().where(of_jobs, ~UNFINISHED), page + 1, job_before)
    unfinished = jobs.select().where(of_jobs, UNFINISHED).order_by(jobs.c.status.desc(), jobs.c.id)
    counts = sa.select(jobs.c.status, sa.func.count().label("jobs")).where(of_jobs)
    kept = sa.select(models.c.id).where(models.c.job.in_([row["id"] for row in ended]))
    return Overview(
        [StoredModel(**row) for row in found],
        database.values(sa.select(sa.func.count(models.c.id)).where(of_models))[0],
        store.models.aliases([row["id"] for row in found]),
        [Job(**row) for row in database.rows(unfinished.limit(page))],
        [Job(**row) for row in ended],
        {row["status"]: row["jobs"] for row in database.rows(counts.group_by(jobs.c.status))},
        set(database.values(kept)),
    )


def _matching(search: str, *fields: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    """Each word must be part of some field."""
    words = search.split()
    each = (sa.or_(*(own.icontains(word, autoescape=True) for own in fields)) for word in words)
    return sa.and_(sa.true(), *each)
