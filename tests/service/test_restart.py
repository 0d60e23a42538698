"""Stopping, crashing and starting again, on one machine."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.server import PATIENCE, Server, eventually, is_running, spawned_by
from tests.service.faults import fault_run
from tests.service.support import (
    PIECES,
    RIDGE,
    SPEC,
    Rig,
    blobs,
    listed,
    refusal,
    results,
    succeeded,
    table,
    workflows,
)


def everything(server, model):
    lists = [listed(server, path) for path in ("/datasets", "/models")]
    predictions = server.http.post(f"/models/{model}/predict", json=table()).json()["predictions"]
    return lists, results(server, model), predictions


def test_a_crash_loses_nothing_and_repeats_no_finished_piece(tmp_path):
    rig = Rig(tmp_path)
    with rig.server() as server:
        done = server.submit(PATIENCE, dataset=server.upload(table()), **RIDGE)
        rig.release("held", 0)
        rig.release("held", 1)
        cut, waiting = server.submit(**PIECES, name="held"), server.submit(**SPEC, name="long")
        eventually(lambda: server.job(cut["id"])["progress"]["done"] == 2)
        rig.child("held", start=3)
        before, started = everything(server, done["model"]), server.process.children(recursive=True)
        assert done["id"] in workflows(server)

        server.process.kill()
        server.wait()
        eventually(lambda: not any(map(is_running, started)))
        min(blobs(server, "pieces")).unlink()  # As if restored from a backup that missed it.
        server.start()

        assert server.job(done["id"]) == done
        assert everything(server, done["model"])[1:] == before[1:]
        assert listed(server, "/datasets") == before[0][0]
        rig.release("held")
        assert results(server, succeeded(server, waiting)) == before[1]
        succeeded(server, cut)
        assert sorted(step for step, _ in rig.starts("held")) == ["0", "1", "2", "2", "3", "whole"]
        eventually(lambda: done["id"] not in workflows(server))


def test_sigterm_lets_a_short_job_end_and_leaves_a_long_one_for_the_next_start(tmp_path):
    rig = Rig(tmp_path)
    with rig.server(stop_seconds=PATIENCE) as server:
        ending = server.submit(**SPEC, name="held-ending")
        rig.child("held-ending")
        with server.http.stream("GET", f"/jobs/{ending['id']}/events") as events:
            server.process.terminate()
            assert "running" in events.read().decode()  # An open stream does not hold it up.
        eventually(lambda: "is stopping" in server.log)
        rig.release("held-ending")
        assert server.wait() == 0

        server.settings["stop_seconds"] = 0
        server.start()
        assert server.job(ending["id"])["status"] == "succeeded"
        left = server.submit(**SPEC, name="held-left")
        child = rig.child("held-left")
        assert server.stop() == 0
        eventually(lambda: not is_running(child))

        rig.release("held-left")
        succeeded(server.start(), left)
        assert (len(rig.starts("held-ending")), len(rig.starts("held-left"))) == (1, 2)
        assert "Traceback" not in server.log


def test_a_frozen_worker_is_replaced_and_its_job_ends(tmp_path):
    rig = Rig(tmp_path)
    with rig.server(worker_timeout_seconds=3) as server:
        job = server.submit(**SPEC, name="held")
        (worker := rig.child("held").parent()).suspend()
        rig.release("held")
        succeeded(server, job)
        assert not is_running(worker)
        assert server.http.get("/ready").json()["workers"] == 1


def copy_catalog(server, folder):
    folder.mkdir()
    with closing(sqlite3.connect(server.data_dir / "catalog.sqlite")) as catalog:
        catalog.execute("VACUUM INTO ?", [str(folder / "catalog.sqlite")])


def test_a_backup_taken_while_running_restores(tmp_path, server):
    model = server.train(**SPEC)
    copy_catalog(server, copy := tmp_path / "data")
    shutil.copytree(server.data_dir / "blobs", copy / "blobs")
    with Server(tmp_path, "--no-worker", "--processes", "2") as restored:
        assert len(spawned_by(restored.process)) == 2
        assert everything(restored, model) == everything(server, model)


def test_jobs_that_were_unfinished_in_a_backup_end_as_they_did(tmp_path):
    """They end between the catalog's copy and the files', which takes their pieces away."""
    rig, restored = Rig(tmp_path / "old"), Rig(tmp_path / "new")
    with rig.server() as server:
        rig.release("long-held", 0)
        jobs = [server.submit(**PIECES, name="long-held"), server.submit(**SPEC, name="held")]
        eventually(lambda: server.job(jobs[0]["id"])["progress"]["done"] == 1)
        rig.child("held")
        again = restored.server()
        copy_catalog(server, again.data_dir)
        for name in ("long-held", "held"):
            rig.release(name)
            restored.release(name)
        expected = [results(server, succeeded(server, job)) for job in jobs]
        eventually(lambda: not blobs(server, "pieces"))
        shutil.copytree(server.data_dir / "blobs", again.data_dir / "blobs")
    with again:
        assert [results(again, succeeded(again, job)) for job in jobs] == expected
        assert [model["version"] for model in listed(again, "/models")] == [1, 1]
    assert restored.starts("long-held") and restored.starts("held")


@pytest.fixture
def small_disk(tmp_path):
    """A server whose data folder is a file system of 8 MB, which only it can see."""
    (tmp_path / "server" / "data").mkdir(parents=True)
    mount = f'mount -t tmpfs -o size=8m tmpfs "{tmp_path}/server/data" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("a small disk needs Linux's user namespaces")
    rig = Rig(tmp_path)
    with rig.server(prefix=prefix) as server:
        server.data_dir = Path(f"/proc/{server.process.pid}/root{server.data_dir}")
        yield rig, server


def test_a_full_disk_is_named_and_spoils_nothing(small_disk):
    rig, server = small_disk
    model, held = server.train(**SPEC), server.submit(**SPEC, name="held")
    rig.child("held")
    before, files = everything(server, model), blobs(server)
    for rows in (700_000, 3_000_000):  # The table does not fit; nor does the upload itself.
        large = b"x,y\n" + b"1,2\n" * rows
        for body in ({"content": large}, {"files": {"file": large}}):
            refusal(server.http.post("/datasets", **body), 507, "disk_full")
            eventually(lambda: shutil.disk_usage(server.data_dir).free > 4 << 20)
            eventually(lambda: blobs(server) == files)

    filler = server.data_dir / "filler"
    with filler.open("wb", buffering=0) as file:
        assert file.write(bytes(8 << 20)) < 8 << 20
    refusal(server.http.post("/jobs", json=SPEC), 507, "disk_full")
    rig.release("held")
    eventually(lambda: f"Job {held['id']} cannot go on" in server.log)
    assert everything(server, model) == before

    filler.unlink()
    assert server.job(held["id"], PATIENCE)["error"]["code"] == "disk_full"
    assert results(server, server.train(**SPEC)) == before[1]


def test_jobs_come_through_kills_unchanged(tmp_path):
    fault_run(tmp_path, jobs=12, kills=3, seed=0)
