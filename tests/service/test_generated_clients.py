"""Clients that the usual generators make from the OpenAPI document train, list and predict."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server import PATIENCE
from tests.service.support import find_program, require_programs

PYTHON = """
import io, sys
from made import Client
from made.api.jobs import list_jobs, submit_job
from made.api.models import cv_report_by_query, describe_model, list_models
from made.api.predictions import predict
from made.models import Columns, CVSpec, JobRequest, Problem, RidgeOptions, Table
from made.types import File

client = Client(sys.argv[1], httpx_args={"trust_env": False})
data = Columns.from_dict({"columns": {"x": [1, 2, 3, 4, 5, 6], "y": [2, 4, 6, 8, 10, 12]}})
model = RidgeOptions(type_="ridge", alpha=[0, 1])
spec = JobRequest(target="y", name="generated", data=data, model=model, cv=CVSpec(folds=3))
job = submit_job.sync(client=client, body=spec, wait=240)
assert job.id in [own.id for own in list_jobs.sync(client=client).items]
assert list_models.sync(client=client, name="generated").items[0].id == job.model
assert describe_model.sync("generated", client=client).importance[0].column == "x"
assert len(cv_report_by_query.sync(client=client, model="generated").folds) == 3
refusal = describe_model.sync("absent", client=client)
assert isinstance(refusal, Problem) and refusal.code == "model_not_found"
rows = Table.from_dict({"rows": [{"x": 10}]})
file = File(io.BytesIO(b"x\\n10\\n"))
assert predict.sync("generated", client=client, body=file).predictions[0] > 19
print(predict.sync("generated", client=client, body=rows).predictions[0])
"""

TYPESCRIPT = """
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

type Spec = components["schemas"]["JobRequest"];
export const specs: Spec[] = [
  { dataset: "ds_1", target: "rent" },
  { target: "rent", name: "rents", model: { type: "ridge" } },
  { target: "rent", model: ["lasso", { type: "svr", C: [1, 10] }], test: { fraction: 0.25 } },
  // @ts-expect-error
  { target: "rent", model: { type: "ridge", alpha: "1" } },
];

const client = createClient<paths>({ baseUrl: "URL" });
const data = { columns: { x: [1, 2, 3, 4, 5, 6], y: [2, 4, 6, 8, 10, 12] } };
const body: Spec = { target: "y", data, model: "linear", cv: { folds: 3 } };
const job = await client.POST("/jobs", { params: { query: { wait: 240 } }, body });
const params = { query: { model: job.data!.model! } };
const report = await client.GET("/cv-report", { params });
if (report.data!.folds.length !== 3) throw new Error("no folds");
const answer = await client.POST("/predict", { params, body: [{ x: 10, balcony: true }] });
if (typeof answer.data === "object") console.log(String(answer.data.predictions[0]));
"""


@pytest.fixture
def call(server, tmp_path):
    """Run a program in a folder that holds the document, and return what it prints."""
    (tmp_path / "openapi.json").write_bytes(server.http.get("/openapi.json").content)

    def call(program, *arguments):
        command = [find_program(program), *arguments]
        environment = os.environ | {"NO_PROXY": "127.0.0.1"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return call


def test_openapi_python_client(server, tmp_path, call):
    require_programs("openapi-python-client")
    # It cannot send CSV as such, nor need its code be formatted here.
    config = "post_hooks: []\ncontent_type_overrides: {text/csv: application/octet-stream}"
    (tmp_path / "config.yaml").write_text(config)
    options = "--path openapi.json --config config.yaml --meta none --output-path made"
    call("openapi-python-client", "generate", *options.split(), "--fail-on-warning")
    assert float(call(sys.executable, "-c", PYTHON, server.url)) == pytest.approx(20)


def test_openapi_typescript(server, tmp_path, call):
    require_programs("openapi-typescript", "tsc", "node")
    (tmp_path / "node_modules").symlink_to(Path(find_program("openapi-typescript")).parents[1])
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "use.ts").write_text(TYPESCRIPT.replace("URL", server.url))
    call("openapi-typescript", "openapi.json", "--output", "api.ts")
    call("tsc", "use.ts", "--strict", "--skipLibCheck", "--module", "nodenext")
    assert float(call("node", "use.js")) == pytest.approx(20)
