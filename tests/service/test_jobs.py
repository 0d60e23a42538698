"""Jobs that behave, and submissions that are refused."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server import PATIENCE
from tests.service.support import (
    RIDGE,
    SPEC,
    as_csv,
    blobs,
    ended,
    listed,
    refusal,
    results,
    succeeded,
    table,
)

CSV = as_csv(table())


def test_a_job_is_accepted_and_then_succeeds(server):
    answer = server.http.post("/jobs", json=SPEC)
    assert answer.status_code == 202
    assert (answer.json()["status"], answer.json()["model"]) == ("queued", None)
    job = server.http.get(answer.headers["location"], params={"wait": PATIENCE}).json()
    assert (job["status"], job["error"], job["note"]) == ("succeeded", None, None)
    assert job["progress"]["done"] == job["progress"]["total"] > 0
    assert job["created_at"] <= job["started_at"] <= job["ended_at"]
    assert (job["spec"]["metric"], job["spec"]["cv"]["folds"]) == ("mse", 5)
    values = [entry["value"] for entry in results(server, job["model"])["coefficients"]]
    assert values == pytest.approx([1, 2, -1], abs=0.1)


@pytest.mark.parametrize(
    "body",
    [
        {"files": {"file": CSV}, "data": {"spec": json.dumps(RIDGE)}},
        {"files": {"file": CSV, "spec": json.dumps(RIDGE)}},
        {"files": {"spec": json.dumps(SPEC)}},
        {
            "content": json.dumps(SPEC),
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },
    ],
    ids=["spec as a field", "spec as a file", "spec alone", "curl -d"],
)
def test_every_way_of_submitting_gives_the_same_model(server, body):
    model = succeeded(server, server.http.post("/jobs", **body).json())
    assert results(server, model) == results(server, server.train(**SPEC))


def test_a_stored_test_set_is_scored(server):
    model = server.train(**SPEC, test={"dataset": server.upload(table(25, seed=1))})
    report = results(server, model)
    assert report["test_rows"] == 25
    assert report["test"]["r2"] > 0.99


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": {"type": "ridge", "alpha": "NaN"}}, "alpha"),
        ({"model": {"type": "ridge", "alpha": float("nan")}}, "NaN|alpha|JSON"),
        ({"model": {"type": "ridge", "alpha": -1}}, "alpha is -1"),
        ({"model": {"type": "forest"}}, "forest"),
        ({"name": "../x"}, r'name is "\.\./x"'),
        ({"folds": 3}, "folds is not a known field"),
        ({"target": "Y"}, 'target names "Y"'),
        ({"target": "\ud800"}, "target|JSON"),
        ({"target": "y\0"}, "target"),
        ({"cv": {"folds": 41}}, "41"),
        ({"test": {"dataset": "ds_none"}}, "test.dataset"),
        ({"data": None}, "exactly one way"),
        ({"dataset": "ds_none"}, "exactly one way"),
        ({"data": "x,y\n1,2"}, "data"),
        ({"data": 5}, "data"),
    ],
)
def test_a_mistake_is_named_at_once_and_leaves_nothing(server, change, named):
    before = listed(server, "/jobs"), blobs(server, "datasets")
    answer = server.http.post("/jobs", content=json.dumps(SPEC | change))
    assert re.search(named, refusal(answer, 422))
    assert (listed(server, "/jobs"), blobs(server, "datasets")) == before


@pytest.mark.parametrize("body", [b"", b"[]", b"null", b"{", b"\xff\xfe", b"x,y\n1,2\n"])
def test_a_body_that_is_no_spec_is_refused(server, body):
    assert "JSON" in refusal(server.http.post("/jobs", content=body), 422)


def test_a_form_needs_a_spec_and_one_table(server):
    assert '"spec"' in refusal(server.http.post("/jobs", files={"file": CSV}), 422)
    both = server.http.post("/jobs", files={"file": CSV, "spec": json.dumps(SPEC)})
    assert "exactly one way" in refusal(both, 422)


def test_requests_with_one_idempotency_key_make_one_job(server):
    def post(spec):
        return server.http.post("/jobs", json=spec, headers={"Idempotency-Key": "order-17"})

    spec, before = SPEC | {"name": "idempotent"}, blobs(server, "datasets")
    with ThreadPoolExecutor(6) as clients:
        jobs = [answer.json() for answer in clients.map(post, [spec] * 6)]
    model = succeeded(server, jobs[0])
    assert {job["id"] for job in jobs} == {post(spec).json()["id"]}
    assert [found["id"] for found in listed(server, "/models", name="idempotent")] == [model]
    assert len(blobs(server, "datasets") - before) == 1
    assert jobs[0]["id"] in refusal(post(spec | {"metric": "mae"}), 409, "idempotency_key_reused")


def test_an_idempotency_key_sees_the_file_and_not_the_forms_boundary(server):
    def post(csv):
        files = {"file": csv, "spec": json.dumps(RIDGE)}
        return server.http.post("/jobs", files=files, headers={"Idempotency-Key": "order-18"})

    job = ended(server, post(CSV).json())
    assert post(CSV).json() == job
    refusal(post(as_csv(table(seed=1))), 409, "idempotency_key_reused")


def test_deleting_a_job_removes_its_own_table_and_keeps_its_model(server):
    job = server.submit(PATIENCE, **SPEC)
    assert job["dataset"] not in [dataset["id"] for dataset in listed(server, "/datasets")]
    assert server.http.delete(f"/jobs/{job['id']}").status_code == 204
    refusal(server.http.get(f"/jobs/{job['id']}"), 404, "job_not_found")
    refusal(server.http.get(f"/datasets/{job['dataset']}"), 404)
    assert not any(job["dataset"] in path.name for path in blobs(server))
    assert len(results(server, job["model"])["folds"]) == 5


def test_deleting_a_job_keeps_a_stored_table(server):
    job = server.submit(PATIENCE, dataset=server.upload(CSV), **RIDGE)
    assert server.http.delete(f"/jobs/{job['id']}").status_code == 204
    assert server.train(dataset=job["dataset"], **RIDGE)


def test_an_ended_job_cannot_be_cancelled(server):
    job = server.submit(PATIENCE, **SPEC)
    refusal(server.http.post(f"/jobs/{job['id']}/cancel"), 409, "job_ended")
    assert server.job(job["id"]) == job
    assert listed(server, "/jobs", status="succeeded")[0] == job
    assert job not in listed(server, "/jobs", status="cancelled")


@pytest.mark.parametrize("route", ["GET {}", "DELETE {}", "GET {}/events", "POST {}/cancel"])
@pytest.mark.parametrize("job", ["job_" + "0" * 24, "%00"])
def test_an_unknown_job_is_not_found(server, route, job):
    method, path = route.format(f"/jobs/{job}").split()
    refusal(server.http.request(method, path), 404, "job_not_found")


def test_routing_errors_are_problem_documents_too(server):
    assert "/docs" in refusal(server.http.get("/job"), 404, "not_found")
    refusal(server.http.put("/jobs"), 405, "method_not_allowed")
    assert "wait" in refusal(server.http.post("/jobs?wait=nan", json=SPEC), 422)
