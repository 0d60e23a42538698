"""Several processes, each with a data folder of its own, on a real PostgreSQL and S3 server."""

from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from tests.server import eventually
from tests.service.backends import backends, cluster_settings
from tests.service.faults import fault_run
from tests.service.support import (
    PIECES,
    RIDGE,
    SPEC,
    Rig,
    listed,
    refusal,
    require_programs,
    results,
    start_together,
    succeeded,
    table,
)


@pytest.fixture(scope="module")
def servers():
    require_programs("initdb", "postgres", "weed")
    with backends() as running:
        yield running


def test_processes_that_start_together_migrate_once(tmp_path, servers):
    settings = cluster_settings(*servers)
    shared = settings.pop("environment") | {f"FOLDWISE_{k.upper()}": v for k, v in settings.items()}
    start_together([shared | {"FOLDWISE_DATA_DIR": str(tmp_path / name)} for name in "abc"])
    with servers[0].connect(settings["database_url"].rpartition("/")[2]) as connection:
        assert connection.execute("SELECT count(*) FROM catalog").fetchone() == (1,)


def test_jobs_come_through_kills_and_a_database_crash_unchanged(tmp_path, servers):
    fault_run(tmp_path, jobs=12, kills=3, seed=0, cluster=servers)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, servers):
    rig = Rig(tmp_path_factory.mktemp("cluster"), **cluster_settings(*servers))
    with ExitStack() as stack:
        workers = [
            stack.enter_context(rig.worker(n, worker_timeout_seconds=4, stop_seconds=0))
            for n in "ab"
        ]
        api = stack.enter_context(rig.server("--no-worker"))

        def worker_of(child):
            return next(worker for worker in workers if worker.process.pid == child.ppid())

        yield SimpleNamespace(rig=rig, api=api, worker_of=worker_of, workers=workers)


def test_a_cluster_trains_serves_and_deletes_as_one_machine_does(cluster, server):
    api, dataset = cluster.api, cluster.api.upload(table())
    model = api.train(dataset=dataset, **RIDGE, name="shared")
    alone = server.train(**SPEC)
    assert results(api, "shared@1") == results(server, alone)
    predicted = [
        each.http.post(f"/models/{name}/predict", json=table()).json()["predictions"]
        for each, name in ((api, model), (server, alone))
    ]
    assert predicted[0] == predicted[1]
    assert not (api.data_dir / "catalog.sqlite").exists()
    for path in (f"/datasets/{dataset}", f"/models/{model}"):
        assert api.http.delete(path).status_code == 204
        refusal(api.http.get(path), 404)


def test_pieces_spread_over_workers_and_a_dead_ones_move(cluster):
    rig, api = cluster.rig, cluster.api
    rig.release("held-spread", 0)
    job = api.submit(**PIECES, name="held-spread")
    eventually(lambda: api.job(job["id"])["progress"]["done"] == 1)

    def busy_workers():
        held = [psutil.Process(pid) for step, pid in rig.starts("held-spread") if step != "0"]
        return set(map(cluster.worker_of, held))

    eventually(lambda: len(busy_workers()) == 2)
    cluster.workers[0].kill()
    before = len(rig.starts("held-spread"))
    rig.release("held-spread")
    model = succeeded(api, job)
    cluster.workers[0].start()
    assert "0" not in [step for step, _ in rig.starts("held-spread")[before:]]
    assert results(api, model) == results(api, api.train(**PIECES))


def test_a_frozen_workers_job_moves_and_is_published_once(cluster):
    rig, api = cluster.rig, cluster.api
    job = api.submit(**SPEC, name="held-frozen")
    frozen = cluster.worker_of(rig.child("held-frozen"))
    frozen.process.suspend()
    rig.child("held-frozen", start=2)
    rig.release("held-frozen")  # Both children finish; only one has a worker that is awake.
    model = succeeded(api, job)

    frozen.process.resume()
    eventually(lambda: "no longer owned" in frozen.log)
    assert [found["id"] for found in listed(api, "/models", name="held-frozen")] == [model]


def test_a_worker_told_to_stop_hands_its_job_over(cluster):
    rig, api = cluster.rig, cluster.api
    job = api.submit(**SPEC, name="held-handed")
    leaving = cluster.worker_of(rig.child("held-handed"))
    assert leaving.stop() == 0
    rig.release("held-handed")
    succeeded(api, job)
    leaving.start()


def test_a_database_outage_is_named_and_a_running_job_outlasts_it(cluster, servers):
    rig, api, (postgres, _) = cluster.rig, cluster.api, servers
    job = api.submit(**SPEC, name="held-outage")
    rig.child("held-outage")
    with api.http.stream("GET", f"/jobs/{job['id']}/events") as events:
        lines = events.iter_lines()
        next(lines)
        with postgres.away():
            refusal(api.http.get("/ready"), 503, "database_unavailable")
            refusal(api.http.post("/jobs", json=SPEC), 503, "database_unavailable")
            assert api.http.get("/health").is_success
            rig.release("held-outage")
        assert '"succeeded"' in "".join(lines)


def test_an_object_store_outage_is_named_and_a_trained_job_waits_for_it(cluster, servers):
    rig, api, (_, objects) = cluster.rig, cluster.api, servers
    job = api.submit(**SPEC, name="held-unsaved")
    rig.child("held-unsaved")
    with objects.away():
        rig.release("held-unsaved")
        refusal(api.http.post("/datasets", json=table()), 503, "storage_unavailable")
        eventually(lambda: "object store" in (api.job(job["id"])["note"] or ""))
    assert len(results(api, succeeded(api, job))["folds"]) == 5
