"""Published models, with their names, versions and aliases."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from foldwise.errors import Conflict, InvalidInput, NotFound
from foldwise.storage import files
from foldwise.storage.blobs import Blobs
from foldwise.storage.database import Connection, Database, Row, in_batches, is_id, missing
from foldwise.storage.files import Draft
from foldwise.storage.schema import aliases, catalog, models, names

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
# It starts with a letter, so that `name@3` is always a version.
ALIAS_PATTERN = r"[A-Za-z][A-Za-z0-9_.-]{0,63}"
_REFERENCE = re.compile(
    rf"(?P<name>{NAME_PATTERN})(@((?P<version>[0-9]{{1,9}})|(?P<alias>{ALIAS_PATTERN})))?"
)
_GENERATION = sa.select(catalog.c.generation)


@dataclass(frozen=True)
class StoredModel:
    id: str
    name: str | None
    version: int | None
    job: str
    checksum: str
    summary: dict[str, Any]
    created_at: float


class Models:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def generation(self) -> int:
        """A number that changes whenever any reference may resolve differently. One cheap read."""
        return int(self._database.values(_GENERATION)[0])

    def resolve(self, reference: str) -> StoredModel:
        """Find a model by its id, `name` (the newest version), `name@3` or `name@alias`."""
        with self._database.transaction() as connection:
            return _resolve(connection, reference)

    def resolve_again(self, known: Mapping[str, StoredModel]) -> dict[str, StoredModel]:
        """Return what these references mean now, without those that mean nothing any more."""
        found = dict(known)
        with self._database.transaction() as connection:
            for batch in map(dict, in_batches(list(known.items()))):
                for reference in batch.keys() - _unchanged(connection, batch):
                    del found[reference]
                    with suppress(NotFound):
                        found[reference] = _resolve(connection, reference)
        return found

    def load(self, model: StoredModel) -> files.Plain:
        """Return the plain values that `Model.from_plain` revives."""
        return files.load_model(self._blobs, model.id, model.checksum)

    def newest(
        self, limit: int, before: str | None = None, name: str | None = None
    ) -> list[StoredModel]:
        query = models.select() if name is None else models.select().where(models.c.name == name)
        return [StoredModel(**row) for row in self._database.newest(query, limit, before)]

    def remove(self, reference: str) -> None:
        with self._database.exclusive(changes_models=True) as connection:
            model = _resolve(connection, reference).id
            if held := connection.execute(aliases.select().filter_by(model=model)).first():
                raise Conflict(
                    "model_in_use",
                    f"The alias {held.name}@{held.alias} points at model {model}. "
                    "Move or delete the alias first.",
                )
            connection.execute(models.delete().filter_by(id=model))
        self._blobs.remove(*files.model_keys(model))

    def aliases(self, among: Sequence[str] | None = None) -> Sequence[Row]:
        """Return the `name`, `alias` and `model` of every alias, or of those of some models."""
        query = aliases.select().order_by(aliases.c.name, aliases.c.alias)
        if among is not None:
            query = query.where(aliases.c.model.in_(among))
        return self._database.rows(query)

    def set_alias(self, label: str, reference: str, force: bool = False) -> StoredModel:
        """Point `name@alias` at a model; at one of another name, only by force."""
        alias = _parse_alias(label)
        with self._database.exclusive(changes_models=True) as connection:
            model = _resolve(connection, reference)
            if model.name not in (None, alias["name"]) and not force:
                raise InvalidInput(
                    "alias_name_mismatch",
                    f'{model.id} is a version of "{model.name}", so {label} would answer with '
                    f'another name\'s model. If that is meant, add "force": true.',
                )
            connection.execute(aliases.delete().filter_by(**alias))
            connection.execute(aliases.insert(), {**alias, "model": model.id})
        return model

    def remove_alias(self, label: str) -> None:
        alias = _parse_alias(label)
        with self._database.exclusive(changes_models=True) as connection:
            if not connection.execute(aliases.delete().filter_by(**alias)).rowcount:
                raise NotFound("alias_not_found", f'There is no alias "{label}".')


def insert_model(connection: Connection, draft: Draft, job: str, name: str | None) -> None:
    """Record a model, within an exclusive transaction."""
    version = None if name is None else _next_version(connection, name)
    model = StoredModel(draft.id, name, version, job, draft.checksum, draft.summary, time.time())
    connection.execute(models.insert(), vars(model))


def _next_version(connection: Connection, name: str) -> int:
    advance = names.update().filter_by(name=name).values(last_version=names.c.last_version + 1)
    if version := connection.scalar(advance.returning(names.c.last_version)):
        return int(version)
    connection.execute(names.insert(), {"name": name, "last_version": 1})
    return 1


def _unchanged(connection: Connection, known: Mapping[str, StoredModel]) -> set[str]:
    """Return the references that still mean their model, by three queries for them all."""
    ids = [model.id for model in known.values()]
    stored = set(connection.scalars(sa.select(models.c.id).where(models.c.id.in_(ids))))
    newest = sa.select(models.c.name, sa.func.max(models.c.version)).group_by(models.c.name)
    newest = newest.where(models.c.name.in_(list(known)))
    pointing = aliases.select().where(aliases.c.model.in_(ids))
    versions = {row[0]: row[1] for row in connection.execute(newest)}
    pointed = {f"{row.name}@{row.alias}": row.model for row in connection.execute(pointing)}
    return {
        reference
        for reference, model in known.items()
        if (model.id in stored and reference in (model.id, f"{model.name}@{model.version}"))
        or (reference == model.name and versions.get(reference) == model.version)
        or pointed.get(reference) == model.id
    }


def _resolve(connection: Connection, reference: str) -> StoredModel:
    if parts := _REFERENCE.fullmatch(reference):
        query = models.select().where(_meant_by(**parts.groupdict()))
        if row := connection.execute(query.order_by(models.c.version.desc()).limit(1)).first():
            return StoredModel(**row._asdict())
    raise missing("model", reference)


def _meant_by(name: str, version: str | None, alias: str | None) -> sa.ColumnElement[bool]:
    if alias is not None:
        return models.c.id.in_(sa.select(aliases.c.model).filter_by(name=name, alias=alias))
    if version is not None:
        return (models.c.name == name) & (models.c.version == int(version))
    return models.c.id == name if name.startswith("m_") and is_id(name) else models.c.name == name


def _parse_alias(label: str) -> dict[str, str]:
    parts = _REFERENCE.fullmatch(label)
    if parts is None or parts["alias"] is None:
        raise InvalidInput(
            "invalid_alias",
            f'"{label:.200}" is no alias. Write it as name@alias, such as houses@live; the alias '
            "starts with a letter, and has up to 64 letters, digits, dots, dashes or underscores.",
        )
    return {"name": parts["name"], "alias": parts["alias"]}
