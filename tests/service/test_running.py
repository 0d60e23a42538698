"""Jobs while they run: following them, stopping them, and those that go wrong."""

import json
import sys

import psutil
import pytest

from tests.server import PATIENCE, eventually, is_running
from tests.service.support import (
    PIECES,
    RIDGE,
    SPEC,
    Rig,
    blobs,
    ended,
    listed,
    refusal,
    succeeded,
    table,
    workflows,
)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("running"))


@pytest.fixture(scope="module")
def server(rig):
    with rig.server(worker_memory="128MiB") as running:
        yield running


def test_waiting_ends_when_the_time_is_up(server, rig):
    job = server.submit(0.2, **SPEC, name="held-waited")
    rig.child("held-waited")
    assert server.job(job["id"], wait=0.2)["status"] == "running"
    refusal(server.http.delete(f"/jobs/{job['id']}"), 409, "job_not_ended")
    rig.release("held-waited")
    succeeded(server, job)


def test_events_follow_a_jobs_pieces_to_its_end(server, rig):
    job, seen = server.submit(**PIECES, name="held-followed"), []
    with server.http.stream("GET", f"/jobs/{job['id']}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        for line in stream.iter_lines():
            if line.startswith("data:"):
                seen.append(json.loads(line.removeprefix("data:")))
                done = seen[-1]["progress"]["done"]
                rig.release("held-followed", done if done < 4 else "whole")
    assert list(dict.fromkeys(state["progress"]["done"] for state in seen)) == [0, 1, 2, 3, 4, 5]
    assert seen[-1] == server.job(job["id"])
    assert seen[-1]["status"] == "succeeded"
    assert [step for step, _ in rig.starts("held-followed")] == ["0", "1", "2", "3", "whole"]
    eventually(lambda: not blobs(server, "pieces"))


def test_a_long_job_holds_up_only_other_long_ones(server, rig):
    first = server.submit(**SPEC, name="long-held")
    rig.child("long-held")
    dataset, test = server.upload(table()), server.upload(table(seed=1))
    second = server.submit(**RIDGE, dataset=dataset, test={"dataset": test}, name="long-second")
    cancelled = server.submit(**SPEC, name="long-cancelled")

    model = server.train(**SPEC)
    assert server.http.post(f"/models/{model}/predict", json=table()).is_success
    assert server.http.get("/health").json() == {"status": "ok"}
    assert [server.job(job["id"])["status"] for job in (first, second)] == ["running", "queued"]
    for needed in (dataset, test):
        assert second["id"] in refusal(server.http.delete(f"/datasets/{needed}"), 409)
    assert server.http.post(f"/jobs/{cancelled['id']}/cancel").json()["status"] == "cancelled"

    rig.release("long-held")
    succeeded(server, second)
    server.train(**SPEC, name="long-last")
    assert not rig.starts("long-cancelled")
    assert server.http.delete(f"/datasets/{dataset}").status_code == 204


def test_cancelling_kills_the_work_even_of_a_job_wrongly_judged_short(server, rig):
    job = server.submit(**SPEC, name="held-cancelled")
    child = rig.child("held-cancelled")
    server.train(**SPEC)
    for _ in range(2):
        assert server.http.post(f"/jobs/{job['id']}/cancel").json()["status"] == "cancelled"
    eventually(lambda: not is_running(child))
    assert (server.job(job["id"])["status"], len(rig.starts("held-cancelled"))) == ("cancelled", 1)
    assert not listed(server, "/models", name="held-cancelled")


def test_a_cancelled_search_of_many_pieces_leaves_little_in_the_queue(server, rig):
    job = server.submit(**SPEC, name="held-vast")
    assert job["progress"]["total"] == 10_001
    assert sum(flow.startswith(job["id"]) for flow in workflows(server)) == 32
    rig.child("held-vast")
    server.http.post(f"/jobs/{job['id']}/cancel")
    server.train(**SPEC, name="long-next")
    assert len(rig.starts("held-vast")) == 1


def test_a_job_of_more_pieces_than_shares_computes_each_once(server, rig):
    spec = PIECES | {"cv": {"folds": 20}}
    pieces = server.submit(PATIENCE, **spec, name="shares")["progress"]["total"] - 1
    assert pieces > 32
    assert sorted(step for step, _ in rig.starts("shares")) == sorted(
        [*map(str, range(pieces)), "whole"]
    )


def test_a_time_out_kills_the_work(server, rig):
    job = server.submit(PATIENCE, **SPEC, name="held-late", timeout_seconds=0.5)
    assert (job["status"], job["error"]["code"]) == ("failed", "timeout")
    assert "timeout_seconds (0.5)" in job["error"]["detail"]
    ((_, pid),) = rig.starts("held-late")
    assert not psutil.pid_exists(pid)


def test_a_job_that_kills_its_process_gets_three_tries_and_harms_no_other(server, rig):
    beside = server.submit(**SPEC, name="long-held-beside")
    rig.child("long-held-beside")
    poison, behind = server.submit(**SPEC, name="poison"), server.submit(**SPEC)
    assert ended(server, poison)["error"]["code"] == "worker_crashed"
    assert len(rig.starts("poison")) == 3
    rig.release("long-held-beside")
    succeeded(server, beside)
    succeeded(server, behind)
    assert len(rig.starts("long-held-beside")) == 1


def test_an_unexpected_error_fails_the_job_once(server, rig):
    job = server.submit(PATIENCE, **SPEC, name="buggy")
    assert job["error"]["code"] == "internal_error"
    assert len(rig.starts("buggy")) == 1
    assert "ZeroDivisionError" in server.log


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells private from mapped memory")
def test_a_job_that_outgrows_the_budget_is_stopped(server):
    job = server.submit(PATIENCE, **SPEC, name="greedy")
    assert job["error"]["code"] == "out_of_memory"
    assert "FOLDWISE_WORKER_MEMORY" in job["error"]["detail"]


def test_a_first_job_does_not_wait_for_the_warm_up_and_says_when_it_compiles(tmp_path):
    rig = Rig(tmp_path)
    with rig.server(warm_up=True) as server:
        compiler = rig.child("cold-held-warm-up")
        eventually(lambda: compiler.nice() == min(server.process.nice() + 19, 19))
        job = server.submit(**SPEC, name="cold-held")
        rig.child("cold-held")
        eventually(lambda: "compiles" in (server.job(job["id"])["note"] or ""))
        rig.release("cold-held")
        succeeded(server, job)
        assert server.http.get("/ready").json()["warm_workers"] == 0

        rig.release("cold-held-warm-up")
        eventually(lambda: server.http.get("/ready").json()["warm_workers"] == 1)
        assert not is_running(compiler)


def test_a_dataset_damaged_while_its_job_waits_fails_the_job(server, rig):
    first = server.submit(**SPEC, name="long-held-before-damage")
    dataset = server.upload(table(1000))
    waiting = server.submit(**RIDGE, dataset=dataset, name="long-damaged")
    with (server.data_dir / "blobs" / "datasets" / f"{dataset}.arrow").open("r+b") as file:
        file.seek(2048)
        file.write(bytes(4096))
    rig.release("long-held-before-damage")
    succeeded(server, first)
    assert ended(server, waiting)["error"]["code"] == "damaged_file"
