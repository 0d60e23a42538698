"""Aliases, keys, metrics and logs, on a server of two processes."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from foldwise.logs import _Formatter
from foldwise.settings import Settings
from foldwise.storage.store import Store
from tests.server import Server, eventually, spawned_by
from tests.serving.support import predict, refusal, train_line

# A new connection each time, so that requests reach both processes.
ANEW = {"Connection": "close"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, keys = tmp_path_factory.mktemp("pair"), {"api_key": "all", "predict_key": "some"}
    with Server(folder, processes=2, environment={"TMPDIR": str(folder)}, **keys) as running:
        running.http.headers.update(ANEW)
        yield running


def slope(server, reference):
    return round(predict(server, reference, [{"x": 1}])["predictions"][0])


def point(server, alias, model):
    return server.http.put(f"/aliases/{alias}", json={"model": model})


def counted(server, name, **labels):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_a_name_means_its_newest_version_at_once(pair):
    for version in (1, 2, 3):
        train_line(pair, version, "newest")
        assert {slope(pair, "newest") for _ in range(10)} == {version}
    assert slope(pair, "newest@2") == 2
    assert pair.http.delete("/models/newest").status_code == 204
    assert {slope(pair, "newest") for _ in range(10)} == {2}
    refusal(pair.http.post("/predict?model=newest@3", json=[{"x": 1}]), 404)


def test_an_alias_moves_under_load_with_no_failed_request(pair):
    old, new, done = train_line(pair, 1, "moved"), train_line(pair, 2, "moved"), Event()
    assert point(pair, "moved@live", "moved@1").json() == {"alias": "moved@live", "model": old}
    assert refusal(pair.http.delete(f"/models/{old}"), 409)["code"] == "model_in_use"

    def keep_asking():
        return {slope(pair, "moved@live") for _ in iter(done.is_set, True)}

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            for model, expected in [(new, 2), (old, 1)] * 3 + [(new, 2)]:
                point(pair, "moved@live", model).raise_for_status()
                assert {slope(pair, "moved@live") for _ in range(3)} == {expected}
            assert pair.http.delete(f"/models/{old}").status_code == 204
        finally:
            done.set()
    assert set().union(*(caller.result() for caller in callers)) == {1, 2}
    assert {"alias": "moved@live", "model": new} in pair.http.get("/aliases").json()["items"]
    assert pair.http.delete("/aliases/moved@live").status_code == 204
    refusal(pair.http.post("/predict?model=moved@live", json=[{"x": 1}]), 404)


def test_a_change_that_rings_no_bell_is_noticed(pair):
    """Another machine's changes reach this one through the catalog alone."""
    old, new = train_line(pair, 1, "far"), train_line(pair, 2, "far")
    point(pair, "far@live", old)
    assert {slope(pair, "far@live") for _ in range(10)} == {1}
    store = Store(Settings(data_dir=pair.data_dir, database_url=None, storage_url=None))
    store.models.set_alias("far@live", new)
    store.close()
    eventually(lambda: {slope(pair, "far@live") for _ in range(10)} == {2}, 20)


@pytest.mark.parametrize(
    ("alias", "body", "status"),
    [
        ("bad", {"model": "x"}, 422),
        ("bad@7", {"model": "x"}, 422),
        ("bad@live", {"model": "no-such-model"}, 404),
        ("bad@live", {"id": "x"}, 422),
    ],
)
def test_a_bad_alias_is_refused(pair, alias, body, status):
    assert refusal(pair.http.put(f"/aliases/{alias}", json=body), status)["detail"]


def test_the_predict_key_opens_only_predictions(pair):
    model, rows = train_line(pair, 1), [{"x": 1, "y": 1}]
    inputs = {"inputs": [{"name": "x", "shape": [1], "datatype": "FP64", "data": [1]}]}
    opened = {f"/predict?model={model}": rows, f"/models/{model}/predict": rows}
    opened[f"/v2/models/{model}/infer"] = inputs
    shut = [("POST", f"/models/{model}/evaluate"), ("GET", f"/models/{model}/export")]
    shut += [("PUT", "/aliases/a@b"), ("GET", "/metrics"), ("DELETE", f"/models/{model}")]
    key = {"Authorization": "Bearer some"}
    with httpx.Client(base_url=pair.url, trust_env=False) as http:
        for path, body in opened.items():
            assert http.post(path, json=body).status_code == 401
            assert http.post(path, json=body, headers=key).status_code == 200
        assert {http.request(*call, json=rows, headers=key).status_code for call in shut} == {403}


def test_a_large_json_body_is_parsed_by_no_process_that_must_answer_uvicorn(pair):
    processes = spawned_by(pair.process)
    helpers = {child for process in processes for child in spawned_by(process)}
    pair.upload(b"[" + b'{"x": 1.5},' * 200_000 + b'{"x": 1.5}]')
    assert spawned_by(pair.process) == processes
    assert {child for process in processes for child in spawned_by(process)} > helpers


def test_metrics_add_up_over_the_processes(pair):
    train_line(pair, 1, "counted")
    requests = "foldwise_request_duration_seconds_count"
    before = counted(pair, requests, route="/predict", status="200")
    with ThreadPoolExecutor(4) as pool:
        rows = [[1], [2], [900]]
        list(pool.map(lambda _: pair.http.post("/predict?model=counted", json=rows), range(40)))
    eventually(lambda: counted(pair, requests, route="/predict", status="200") == before + 40, 20)
    for _ in range(5):
        assert counted(pair, "foldwise_predicted_rows_total", model="counted") == 120
    assert counted(pair, "foldwise_prediction_warnings_total", model="counted") == 40
    assert counted(pair, "foldwise_jobs", status="succeeded") >= 1
    assert counted(pair, "foldwise_model_cache_bytes") > 0
    pair.http.get("/made-up-path")
    assert "made-up-path" not in pair.http.get("/metrics").text


def test_the_log_has_request_ids_and_no_rows(pair):
    model, mark = train_line(pair, 1), {"X-Request-ID": "trace-17"}
    answer = pair.http.post(f"/models/{model}/predict", json=[{"x": "Ada's wage"}], headers=mark)
    assert "Ada's wage" in refusal(answer)["detail"]
    assert answer.headers["X-Request-ID"] == "trace-17"
    eventually(lambda: "trace-17" in pair.log, 20)
    lines = [json.loads(line) for line in pair.log.splitlines()]
    (line,) = (line for line in lines if line.get("request_id") == "trace-17")
    assert (line["path"], line["status"]) == (f"/models/{model}/predict", 422)
    assert "Ada" not in pair.log
    odd = {"X-Request-ID": 'a "b"'}
    made = {pair.http.get("/health", headers=odd).headers["X-Request-ID"] for _ in range(3)}
    assert len(made) == 3


@pytest.mark.parametrize("form", ["json", "text"])
def test_a_logged_exception_has_its_place_but_not_its_words(form):
    cell = "Ada's wage"
    with pytest.raises(ValueError, match=cell) as caught:
        float(cell)
    record = logging.makeLogRecord({"msg": "Failed.", "exc_info": (None, caught.value, None)})
    line = _Formatter(form).format(record)
    assert "ValueError" in line
    assert "float(cell)" in line
    assert cell not in line
