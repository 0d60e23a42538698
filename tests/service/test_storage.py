"""The catalog and the blobs, without a server."""

import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from foldwise.errors import Conflict, FoldwiseError, NotFound
from foldwise.settings import Settings
from foldwise.storage import files, schema
from foldwise.storage.dataset_file import write_table
from foldwise.storage.jobs import Job
from foldwise.storage.models import StoredModel
from foldwise.storage.object_store import ObjectStore
from foldwise.storage.store import Store
from foldwise.tables import Limits, ReadOptions
from tests.server import Command, clean_environment, free_port
from tests.service.formats import ARCHIVES
from tests.service.support import start_together, table


def open_store(folder):
    return Store(Settings(data_dir=folder / "data", database_url=None, storage_url=None))


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path)) as opened:
        yield opened


def add_job(store):
    with store.blobs.scratch() as folder:
        dataset = store.datasets.add(write_table(table(), folder, ReadOptions(), Limits()))
    return store.jobs.add(Job(spec={"name": "a"}, dataset=dataset.id), None, lambda _: None, 10)


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_catalog_of_format_1_is_migrated_with_all_its_rows(tmp_path):
    def rows():
        with closing(sqlite3.connect(tmp_path / "data" / "catalog.sqlite")) as catalog:
            names = ("datasets", "jobs", "models", "aliases", "names")
            return {name: catalog.execute(f"SELECT * FROM {name}").fetchall() for name in names}

    shutil.unpack_archive(ARCHIVES / "format_1.zip", tmp_path)
    before = rows()
    with closing(open_store(tmp_path)) as store:
        assert store.datasets.file(before["datasets"][0][0]).open().num_rows == 40
    assert rows() == before | {"datasets": [(*row, None) for row in before["datasets"]]}


def test_references_follow_their_models_changes(store):
    def publish(digit):
        store.jobs.publish(add_job(store).id, files.Draft(model := f"m_{digit * 24}", "", {}))
        return model

    def check():
        nonlocal known
        known, expected = store.models.resolve_again(known), {}
        for reference in asked:
            with suppress(NotFound):
                expected[reference] = store.models.resolve(reference)
        assert known == expected

    first, second = publish("1"), publish("2")
    store.models.set_alias("a@live", first)
    asked = [first, second, "a", "a@1", "a@02", "a@live"]
    known = {reference: store.models.resolve(reference) for reference in asked}
    for change in (
        lambda: publish("3"),
        lambda: store.models.set_alias("a@live", second),
        lambda: store.models.remove(first),
        lambda: store.models.remove("a"),
        lambda: store.models.remove_alias("a@live"),
    ):
        change()
        check()
    assert set(known) == {second, "a", "a@02"}


def test_ten_thousand_references_are_refreshed_in_a_few_queries(store):
    rows = [
        vars(StoredModel(f"m_{number:024}", f"n{number}", 1, f"job_{number}", "", {}, 0))
        for number in range(10_000)
    ]
    with store.database.exclusive(changes_models=True) as connection:
        connection.execute(schema.models.insert(), rows)
    known = {model.name: model for model in store.models.newest(len(rows))}
    store.models.remove("n7")
    queries = []
    sa.event.listen(store.database.engine, "before_cursor_execute", lambda *_: queries.append(1))
    assert known.keys() - store.models.resolve_again(known).keys() == {"n7"}
    assert len(known) == 10_000 and 0 < len(queries) < 100


@pytest.mark.parametrize(
    ("variable", "region", "named"),
    [
        ("AWS_DEFAULT_REGION", "eu-west-3", True),
        ("AWS_REGION", "eu-west-3", True),
        ("AWS_DEFAULT_REGION", "us-east-1", False),
    ],
)
def test_a_new_bucket_is_made_in_the_region_that_is_set(monkeypatch, variable, region, named):
    made = []

    class NoBuckets(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.command == "PUT":
                made.append((body.decode(), self.headers["Authorization"]))
            self.send_response(200 if self.command == "PUT" else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD = do_PUT = answer

    with HTTPServer(("127.0.0.1", 0), NoBuckets) as s3:
        threading.Thread(target=s3.serve_forever, args=[0.01]).start()
        own = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3.server_port}", variable: region}
        own |= {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "NO_PROXY": "127.0.0.1"}
        monkeypatch.setattr(os, "environ", clean_environment() | own)
        try:
            assert ObjectStore("s3://new/prefix", 60).listing("catalog") == {}
        finally:
            s3.shutdown()
    ((body, signature),) = made
    assert (f"<LocationConstraint>{region}<" in body, region in signature) == (named, True)


def test_a_damaged_piece_is_not_loaded(store):
    files.save_piece(store.blobs, "job_1", 0, {"scores": b"0123456789"})
    assert files.load_piece(store.blobs, "job_1", 0) == {"scores": b"0123456789"}
    path = store.blobs.path(files.piece_key("job_1", 0))
    path.write_bytes(path.read_bytes().replace(b"0123456789", b"0123456780"))
    with pytest.raises(FoldwiseError, match="is damaged"):
        files.load_piece(store.blobs, "job_1", 0)


def test_processes_that_start_together_migrate_once(tmp_path):
    start_together([{"FOLDWISE_DATA_DIR": str(tmp_path / "data")}] * 3)
    with closing(open_store(tmp_path)) as store:
        assert len(store.database.rows(schema.catalog.select())) == 1


def test_data_from_a_newer_release_is_refused_and_left_alone(tmp_path, store):
    with store.database.transaction() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '99'"))
    store.close()
    before = (catalog := tmp_path / "data" / "catalog.sqlite").read_bytes()
    with Command(tmp_path, "serve", port=free_port()) as command:
        assert command.wait() == 1
    assert "Error: The catalog is in format 99, written by a newer Foldwise" in command.log
    assert catalog.read_bytes() == before


def test_a_new_catalog_does_not_adopt_anothers_blobs(tmp_path, store):
    store.close()
    (tmp_path / "data" / "catalog.sqlite").unlink()
    with pytest.raises(Conflict, match="belong to another catalog"):
        open_store(tmp_path)


def test_a_catalog_does_not_start_without_its_blobs(tmp_path, store):
    shutil.rmtree(tmp_path / "data" / "blobs")
    with pytest.raises(Conflict, match="stored somewhere else"):
        open_store(tmp_path)


def test_a_job_ends_once_however_many_workers_finish_it(store):
    job, cancelled = add_job(store), add_job(store)
    first, second, third = (files.Draft(f"m_{digit * 24}", "", {}) for digit in "123")
    store.jobs.cancel(cancelled.id)
    assert store.jobs.publish(job.id, first).status == "succeeded"
    assert store.jobs.publish(job.id, second) is None
    assert store.jobs.publish(cancelled.id, third) is None
    assert store.jobs.fail(job.id, Conflict("late", "")) is None
    assert store.jobs.start(job.id) is None
    assert [(model.id, model.version) for model in store.models.newest(10)] == [(first.id, 1)]


def test_a_job_that_starts_again_gets_its_whole_time(store):
    job = add_job(store)
    started = store.jobs.start(job.id)
    assert store.jobs.advance(job.id, 100).seconds == 100
    assert store.jobs.start(job.id) == started


def test_the_sweep_removes_old_orphans_and_nothing_else(tmp_path, store):
    waiting, done = add_job(store), add_job(store)
    store.jobs.publish(done.id, files.Draft(model := "m_" + "1" * 24, "", {}))
    owned = [*files.model_keys(model), files.piece_key(waiting.id, 0)]
    orphans = [files.dataset_key("ds_1"), *files.model_keys("m_1"), files.piece_key(done.id, 0)]
    folder = tmp_path / "data" / "blobs"
    for key in owned + orphans:
        with store.blobs.writing(key) as path:
            path.touch()
    for name in ("abandoned", "growing"):
        (folder / "scratch" / name).mkdir()
    yesterday = time.time() - 86_400
    for path in folder.glob("*/*"):
        os.utime(path, (yesterday, yesterday))
    (folder / "scratch" / "growing" / "upload").touch()
    (folder / files.dataset_key("ds_about_to_be_recorded")).touch()

    before = set(folder.glob("*/*"))
    store.sweep()
    removed = {str(path.relative_to(folder)) for path in before - set(folder.glob("*/*"))}
    assert removed == {*orphans, "scratch/abandoned"}
