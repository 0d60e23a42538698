"""The Python client and the commands built on it."""

import io
import json
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from foldwise import Client, FoldwiseError
from tests.server import clean_environment, free_port
from tests.serving.support import FEATURES, HOME, RIDGE, command, predict, records, rich_frame
from tests.support import messy_frame, numeric_frame

HOMES = messy_frame()
ROWS = messy_frame(10, seed=1)[FEATURES]


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as opened:
        yield opened


@pytest.fixture
def homes_file(tmp_path):
    HOMES.to_csv(path := tmp_path / "homes.csv", index=False)
    return path


@contextmanager
def scripted(*answers):
    """A server that gives these answers in turn, None being a dropped connection."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append((self.headers.get("Idempotency-Key"), body))
            if answer := answers[len(seen) - 1]:
                self.send_response_only(answer[0])
                self.end_headers()
                self.wfile.write(answer[1].encode())

        do_GET = do_POST = do_DELETE = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        Thread(target=httpd.serve_forever, args=[0.01]).start()
        try:
            with Client(f"http://127.0.0.1:{httpd.server_port}") as opened:
                yield opened, seen
        finally:
            httpd.shutdown()


def test_every_form_of_table_trains_the_same_model(client, prices, homes_file):
    ways = [
        (homes_file, "y"),
        (homes_file.read_bytes(), "y"),
        (HOMES.set_axis(range(500, 740)), "y"),
        (HOMES[FEATURES], HOMES["y"]),
        (pa.Table.from_pandas(HOMES), "y"),
        ({name: HOMES[name] for name in HOMES}, "y"),
        (HOMES.to_dict("records"), "y"),
    ]
    expected = client.model(prices)["coefficients"]
    for table, target in ways:
        assert client.train(table, target, model=RIDGE)["coefficients"] == expected
    stored = client.train(dataset=client.upload(HOMES), target="y", model=RIDGE)
    assert stored["coefficients"] == expected


def test_arrays_train_and_predict_by_position(client):
    frame, states = numeric_frame(5000), []
    x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    model = client.train(x, y, model="linear", progress=states.append)
    design = np.column_stack([np.ones(len(x)), x])
    expected = design @ np.linalg.lstsq(design, y)[0]
    assert states[-1]["model"] == model["id"]
    for rows in (x, x[:3], x[:3].tolist(), np.asfortranarray(x[:3])):
        assert client.predict(model, rows)["predictions"] == pytest.approx(expected[: len(rows)])
    assert client.evaluate(model, x, y)["metrics"]["mse"] == pytest.approx(np.var(y - expected))
    with pytest.raises(FoldwiseError, match=r"one row is \[\[1, 2\]\]"):
        client.predict(model, x[0])


def test_dates_booleans_and_gaps_survive_the_journey(server, client):
    frame = rich_frame()
    model = client.train(frame, "y", model=RIDGE)
    expected = predict(server, model["id"], records(frame))
    for table in (frame, frame.convert_dtypes(), frame.to_dict("records"), frame.to_dict("series")):
        assert client.predict(model, table) == expected
    for few in (frame[:30], frame[:30].convert_dtypes()):
        assert client.predict(model, few)["predictions"] == expected["predictions"][:30]


def test_one_row_may_be_a_dict(server, client, prices):
    assert client.predict(prices, HOME) == predict(server, prices, [HOME])


def test_infinity_is_not_taken_for_a_gap(client, prices):
    with pytest.raises(FoldwiseError, match="finite"):
        client.predict(prices, [HOME | {"age": np.inf}])
    job = client.submit(messy_frame(classes=2), "y", model={"type": "logistic", "C": np.inf})
    assert client.model(client.wait(job)["model"])["params"]["C"] == "inf"


def test_aliases_lists_exports_and_deletion(client, tmp_path):
    model = client.train(HOMES, "y", model=RIDGE, name="client-kept")
    assert client.set_alias("client-kept@live", model)["model"] == model["id"]
    assert [found["id"] for found in client.models("client-kept")] == [model["id"]]
    client.export("client-kept@live", tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["model"]["id"] == model["id"]
    client.delete("aliases", "client-kept@live")
    client.delete("models", model)
    with pytest.raises(FoldwiseError) as refused:
        client.export("client-kept", tmp_path / "model.json")
    assert (refused.value.status, refused.value.code) == (404, "model_not_found")
    assert [path.stat().st_size > 0 for path in tmp_path.iterdir()] == [True]


def test_a_job_is_sent_again_whole_and_under_the_same_key(homes_file):
    with scripted(None, (503, ""), (202, '{"id": "job_1"}')) as (client, seen):
        assert client.submit(homes_file, "y") == {"id": "job_1"}
    assert len({key for key, _ in seen} - {None}) == 1
    assert [homes_file.read_bytes() in body for _, body in seen] == [True] * 3


@pytest.mark.parametrize("call", [lambda c: c.delete("models", "a"), lambda c: c.upload(b"x\n1")])
def test_what_may_have_happened_is_not_repeated(call):
    with scripted(None) as (client, seen), pytest.raises(FoldwiseError, match="No answer"):
        call(client)
    assert len(seen) == 1


def test_waiting_outlasts_a_cut_stream_and_raises_a_failure():
    running = {"id": "j", "status": "running", "error": None}
    failed = {"id": "j", "status": "failed", "error": {"code": "not_separable", "detail": "No."}}
    first, second = ((200, f"data: {json.dumps(job)}\n\n") for job in (running, failed))
    with scripted(first, None, second) as (client, _), pytest.raises(FoldwiseError) as raised:
        client.wait("j")
    assert raised.value.code == "not_separable"


def test_train_report_and_predict_commands(server, homes_file, tmp_path):
    spec = ("--model", "ridge", "--name", "cli-homes", "--spec", '{"cv": {"folds": 3}}')
    shown = command(server, "train", homes_file, "--target", "y", *spec).stdout
    assert all(
        words in shown for words in ("cli-homes@1", "Verdict", "validation mse", "city=Paris")
    )
    assert command(server, "report", "cli-homes").stdout == shown
    assert len(json.loads(command(server, "report", "cli-homes", "--json").stdout)["folds"]) == 3
    command(server, "report", "cli-homes", "--html", tmp_path / "report.html")
    assert "<svg" in (tmp_path / "report.html").read_text()

    rows = [*records(ROWS), HOME | {"city": "Oslo\x1b[2J"}]
    result = command(server, "predict", "cli-homes", "-", "--interval", 0.8, input=json.dumps(rows))
    expected = predict(server, "cli-homes", rows, interval=0.8)["upper"]
    assert pd.read_csv(io.StringIO(result.stdout))["upper"].tolist() == pytest.approx(expected)
    assert r"Oslo\x1b[2J" in result.stderr
    command(server, "predict", "cli-homes", homes_file, "-o", tmp_path / "out.arrow")
    assert len(pd.read_feather(tmp_path / "out.arrow")) == len(HOMES)
    with pytest.raises(FoldwiseError, match="would replace"):
        command(server, "predict", "cli-homes", homes_file, "-o", homes_file)


def run_traced(*arguments):
    line = [sys.executable, "-X", "importtime", "-m", "foldwise", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, env=clean_environment())


def test_commands_import_none_of_the_numerics(server, homes_file):
    ran = run_traced("train", homes_file, "--target", "y", "--model", "linear", "--url", server.url)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert (ran.returncode, "httpx" in imported) == (0, True)
    assert not imported & {"numpy", "pyarrow", "numba", "sklearn", "fastapi"}


def test_no_service_is_said_in_one_line():
    ran = run_traced("report", "any", "--url", f"http://127.0.0.1:{free_port()}")
    assert ran.returncode == 1
    assert ran.stderr.splitlines()[-1].startswith("Error: No answer from http://127.0.0.1:")
