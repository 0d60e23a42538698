"""Several processes, each with a data folder of its own, on a real PostgreSQL and S3 server."""

import json
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from foldwise.errors import FoldwiseError
from foldwise.jobs import queue
from foldwise.settings import Settings
from foldwise.storage.database import Database
from foldwise.storage.migrate import migrate
from tests.server import Server, clean_environment, eventually
from tests.service.backends import PgBouncer, backends, cluster_settings
from tests.service.faults import fault_run
from tests.service.support import (
    PIECES,
    RIDGE,
    SPEC,
    Rig,
    ended,
    find_program,
    listed,
    refusal,
    require_programs,
    results,
    start_together,
    succeeded,
    table,
)

ROWS = [{"x": 0, "z": 0}]


def predicts(api, reference, **body):
    answer = api.http.post(f"/models/{reference}/predict", **body or {"json": ROWS})
    assert answer.status_code == 200, answer.text
    return answer.json()["predictions"][0] == pytest.approx(1, abs=0.1)


@pytest.fixture(scope="module")
def servers():
    require_programs("initdb", "postgres", "weed")
    with backends() as running:
        yield running


@pytest.fixture(scope="module")
def pooler(servers):
    require_programs("pgbouncer")
    with PgBouncer(servers[0]) as running:
        yield running


def through(pooler, settings):
    return settings | {"database_url": pooler.url(settings["database_url"].rpartition("/")[2])}


def test_processes_that_start_together_through_a_pooler_migrate_once(tmp_path, servers, pooler):
    settings = through(pooler, cluster_settings(*servers))
    shared = settings.pop("environment") | {f"FOLDWISE_{k.upper()}": v for k, v in settings.items()}
    start_together([shared | {"FOLDWISE_DATA_DIR": str(tmp_path / name)} for name in "abc"])
    with servers[0].connect(settings["database_url"].rpartition("/")[2]) as connection:
        assert connection.execute("SELECT count(*) FROM catalog").fetchone() == (1,)


def test_jobs_come_through_kills_and_a_database_crash_unchanged(tmp_path, servers):
    fault_run(tmp_path, jobs=12, kills=3, seed=0, cluster=servers)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, servers):
    settings = cluster_settings(*servers)
    rig = Rig(tmp_path_factory.mktemp("cluster"), **settings)
    with ExitStack() as stack:
        workers = [
            stack.enter_context(rig.worker(n, worker_timeout_seconds=4, stop_seconds=0))
            for n in "ab"
        ]
        api = stack.enter_context(rig.server("--no-worker"))

        def worker_of(child):
            return next(worker for worker in workers if worker.process.pid == child.ppid())

        yield SimpleNamespace(
            rig=rig, api=api, worker_of=worker_of, workers=workers, settings=settings
        )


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
    api.train(**SPEC, name="served")
    assert predicts(api, "served") and listed(api, "/jobs")
    with api.http.stream("GET", f"/jobs/{job['id']}/events") as events:
        lines = events.iter_lines()
        next(lines)
        with postgres.away():
            refusal(api.http.get("/ready"), 503, "database_unavailable")
            refusal(api.http.post("/jobs", json=SPEC), 503, "database_unavailable")
            assert api.http.get("/health").is_success
            assert predicts(api, "served")
            eventually(lambda: any('"dbos"' in worker.log for worker in cluster.workers))
            rig.release("held-outage")
        assert '"succeeded"' in "".join(lines)
    for log in (command.log for command in (api, *cluster.workers)):
        assert all(json.loads(line)["message"] for line in log.splitlines())
        assert "SELECT" not in log


@pytest.fixture(scope="module")
def impatient(tmp_path_factory, cluster):
    """Another machine's API, with short deadlines and a model loaded."""
    settings = cluster.settings | {"database_timeout_seconds": 2, "storage_timeout_seconds": 2}
    cluster.api.train(**SPEC, name="served")
    with Server(tmp_path_factory.mktemp("impatient"), "--no-worker", **settings) as api:
        eventually(lambda: api.http.get("/v2/models/served/ready").is_success)
        yield api


def test_a_frozen_database_is_named_in_seconds_and_holds_up_no_prediction(impatient, servers):
    api, (postgres, _) = impatient, servers
    with ThreadPoolExecutor(50) as clients, postgres.frozen():
        lists = [clients.submit(api.http.get, "/jobs") for _ in range(50)]
        assert predicts(api, "served") and predicts(api, "served", content="x,z\n0,0\n")
        assert not any(answer.done() for answer in lists)
        assert "no answer" in refusal(api.http.get("/ready"), 503, "database_unavailable")
        for answer in lists:
            refusal(answer.result(), 503, "database_unavailable")
    eventually(lambda: api.http.get("/ready").is_success)


def test_a_frozen_store_is_named_and_holds_up_no_prediction(cluster, impatient, servers):
    rig, api, (_, objects) = cluster.rig, impatient, servers
    job = cluster.api.submit(**SPEC, name="held-stuck", timeout_seconds=3)
    rig.child("held-stuck")
    large = b"x,z\n" + b"0,0\n" * 1_200_000  # It is stored in parts.
    with ThreadPoolExecutor(8) as clients, objects.frozen():
        rig.release("held-stuck")
        bodies = [large, *[b"x,z\n0,0\n"] * 7]
        uploads = [clients.submit(api.http.post, "/datasets", content=body) for body in bodies]
        assert predicts(api, "served") and predicts(api, "served", content=large)
        for answer in uploads:
            assert "no answer" in refusal(answer.result(), 503, "storage_unavailable")
        assert ended(api, job)["status"] == "failed"
    cluster.api.upload(large)


def test_an_object_store_outage_is_named_and_a_trained_job_waits_for_it(cluster, servers):
    rig, api, (_, objects) = cluster.rig, cluster.api, servers
    job = api.submit(**SPEC, name="held-unsaved")
    rig.child("held-unsaved")
    with objects.away():
        rig.release("held-unsaved")
        refusal(api.http.post("/datasets", json=table()), 503, "storage_unavailable")
        eventually(lambda: "object store" in (api.job(job["id"])["note"] or ""))
    assert len(results(api, succeeded(api, job))["folds"]) == 5


def test_a_refused_write_fails_its_job_at_once_and_frees_the_lane(tmp_path, servers, pooler):
    """It also runs through PgBouncer, on a database with no encoding."""
    name = servers[0].new_database("ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    settings = cluster_settings(*servers) | {"database_url": pooler.url(name)}
    reader = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "reader"}
    reading = Rig(tmp_path, **settings | {"environment": settings["environment"] | reader})
    with Rig(tmp_path, **settings).server("--no-worker") as api, reading.worker("reading"):
        data = {"columns": table()["columns"] | {"größe 面积": table(seed=1)["columns"]["x"]}}
        dataset = api.upload(data)
        jobs = [api.submit(**RIDGE, dataset=dataset, name="long") for _ in range(6)]
        for job in jobs:
            error = ended(api, job)["error"]
            assert (error["code"], "Access Denied" in error["detail"]) == ("storage_refused", True)
        assert "größe 面积" in api.http.get(f"/datasets/{dataset}").text
        assert "prepared statement" not in api.log


def test_a_database_that_cannot_be_used_is_refused_by_name(servers, monkeypatch):
    postgres, _ = servers
    monkeypatch.setenv("PGPASSWORD", postgres.password)

    def start(url):
        database = Database(Settings(database_url=url))
        try:
            migrate(database)
            queue.connect(database)
        finally:
            database.engine.dispose()

    latin = postgres.new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(FoldwiseError, match="encoding is LATIN1"):
        start(postgres.url(latin))
    with postgres.connect(name := postgres.new_database()) as connection:
        connection.execute(f"CREATE ROLE guest LOGIN PASSWORD '{postgres.password}'")
        connection.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        for lacking in ("schema public", f"database {name}"):
            with pytest.raises(FoldwiseError, match=f"permission denied for {lacking}.*owner"):
                start(postgres.url(name).replace("foldwise@", "guest@"))
            connection.execute(f"GRANT ALL ON {lacking} TO guest")


def test_the_stores_grpc_port_serves_no_one_without_a_certificate(servers):
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    context = ssl.create_default_context(cafile=servers[1].secrets / "grpc.crt")
    context.check_hostname = False
    context.set_alpn_protocols(["h2"])
    address = "127.0.0.1", servers[1].grpc_port
    with socket.create_connection(address, 60) as plain:
        plain.sendall(preface)
        assert plain.recv(100)[3:4] != b"\4"  # An open port would answer with its settings.
    with (
        context.wrap_socket(socket.create_connection(address, 60)) as secure,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
    ):
        secure.recv(100)


_COPY_BLOBS = """
import sys, s3fs
s3, (source, target) = s3fs.S3FileSystem(), (url.removeprefix("s3://") for url in sys.argv[1:])
for key in s3.find(source):
    s3.pipe(key.replace(source, target), s3.cat(key))
"""


def test_a_backup_taken_while_a_job_runs_restores_to_a_new_cluster(tmp_path, cluster, servers):
    rig, api = cluster.rig, cluster.api
    model = api.train(**SPEC)
    rig.release("held-backed-up", 0)
    job = api.submit(**PIECES, name="held-backed-up")
    eventually(lambda: api.job(job["id"])["progress"]["done"] == 1)

    old, new, dump = cluster.settings, cluster_settings(*servers), tmp_path / "catalog.dump"
    for command in (
        [
            find_program("pg_dump"),
            "--format",
            "custom",
            "--file",
            dump,
            old["database_url"],
        ],
        [find_program("pg_restore"), "--dbname", new["database_url"], dump],
        [sys.executable, "-c", _COPY_BLOBS, old["storage_url"], new["storage_url"]],
    ):
        subprocess.run(command, env=clean_environment() | new["environment"], check=True)
    rig.release("held-backed-up")

    (restored := Rig(tmp_path, **new, worker_timeout_seconds=3)).release("held-backed-up")
    with restored.server() as again:
        assert results(again, model) == results(api, model)
        assert results(again, succeeded(again, job)) == results(api, succeeded(api, job))
    assert "0" not in [step for step, _ in restored.starts("held-backed-up")]
