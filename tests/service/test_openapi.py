"""The OpenAPI document: its examples, its page, and whether answers keep to it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server import PATIENCE, Command, Server
from tests.service.support import SPEC, find_program, require_programs


def operations(server):
    """In the order of the page: by section, and then as the document has them."""
    document = server.http.get("/openapi.json").json()
    paths, sections = document["paths"], [tag["name"] for tag in document["tags"]]
    found = [(method, path, paths[path][method]) for path in paths for method in paths[path]]
    return sorted(found, key=lambda operation: sections.index(operation[2]["tags"][0]))


def examples_of(described):
    named = [example["value"] for example in described.get("examples", {}).values()]
    return named + ([described["example"]] if "example" in described else [])


def bodies(operation):
    if "requestBody" not in operation:
        return [{}]
    found = [
        {"json" if "json" in kind else "content": example, "headers": {"Content-Type": kind}}
        for kind, described in operation["requestBody"]["content"].items()
        for example in examples_of(described)
    ]
    form = operation["requestBody"]["content"].get("multipart/form-data")
    if form and "spec" in (parts := form["schema"]["properties"]):
        flats = (Path(__file__).parents[2] / "examples" / "flats.csv").read_bytes()
        found.append({"files": {"file": flats}, "data": {"spec": parts["spec"]["example"]}})
    assert found, f"{operation['operationId']} has no example"
    return found


def test_every_example_runs_as_it_stands_in_the_order_of_the_page(server):
    made = {}  # A reader copies these ids from earlier answers.
    for method, path, operation in operations(server):
        given = {"path": {}, "query": {}}
        for parameter in operation.get("parameters", []):
            if examples := examples_of(parameter):
                given[parameter["in"]][parameter["name"]] = examples[0]
        url = path.format(**made | given["path"])
        for body in bodies(operation):
            answer = server.http.request(method, url, params=given["query"], **body)
            # The example job has long ended.
            assert answer.is_success != path.endswith("/cancel"), (method, url, answer.text)
            if method == "post" and path in ("/jobs", "/datasets"):
                made[path[1:-1]] = answer.json()["id"]
                assert server.job(made["job"], PATIENCE)["status"] == "succeeded", body


def test_every_answer_is_described(server):
    for _, path, operation in operations(server):
        for status, answer in operation["responses"].items():
            assert status == "204" or answer["content"], path
            assert answer.get("content", {}).get("application/json") != {"schema": {}}, path
            assert "HTTPValidationError" not in str(answer), path


def undescribed(node, where=""):
    if isinstance(node, dict):
        fields = node.get("properties", {}).items()
        yield from (f"{where}.{name}" for name, field in fields if not field.get("description"))
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    for name, child in children:
        yield from undescribed(child, f"{where}/{name}")


def test_every_route_parameter_and_field_is_described(server):
    assert list(undescribed(server.http.get("/openapi.json").json())) == []
    for _, path, operation in operations(server):
        assert operation.get("description"), path
        assert all(own.get("description") for own in operation.get("parameters", [])), path
        assert all(status.isdecimal() for status in operation["responses"]), path


def test_the_folds_come_near_the_top_of_a_report(server):
    fields = list(server.http.get("/cv-report", params={"model": server.train(**SPEC)}).json())
    assert fields.index("folds") < 3
    assert fields.index("diagnosis") < fields.index("candidates")


def test_the_docs_page_needs_nothing_from_elsewhere(server):
    links = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert len(links) >= 2
    for link in links:
        assert re.match("/[a-z]", link)
        assert server.http.get(link).is_success


def test_the_docs_page_lists_the_routes_in_a_browser_with_no_internet(server, tmp_path):
    require_programs("chromium")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *(f"--user-data-dir={tmp_path}", "--virtual-time-budget=60000", "--dump-dom"),
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = [find_program("chromium"), *flags, f"{server.url}/docs"]
    page = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout
    assert re.findall('data-path="(.*?)"', page) == [path for _, path, _ in operations(server)]


_CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)


@pytest.fixture
def stocked(tmp_path):
    """A server with the example's model, and no worker to spend time on what the fuzzer posts."""
    with Server(tmp_path, "--no-worker") as server, Command(tmp_path, "worker") as worker:
        operation = server.http.get("/openapi.json").json()["paths"]["/jobs"]["post"]
        job = server.submit(PATIENCE, **bodies(operation)[0]["json"])
        worker.kill()
        yield server, job


def test_schemathesis_finds_no_failure_and_no_mismatch(stocked, tmp_path):
    """Set FUZZ_EXAMPLES for a longer run."""
    server, job = stocked
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [[operations]]
        include-path-regex = "^/jobs(/.job.(/events)?)?$"
        include-method = ["GET", "POST"]
        parameters = {{ job = "{job["id"]}", wait = 0 }}  # Or the answer could take a day.

        [[operations]]
        include-name = "DELETE /models/{{model}}"
        parameters = {{ model = "another" }}

        [[operations]]
        include-name = "DELETE /jobs/{{job}}"
        parameters = {{ job = "another" }}
        """
    )
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
        *("--checks", ",".join(_CHECKS), "--phases", "examples,coverage,fuzzing"),
        *("--max-examples", os.environ.get("FUZZ_EXAMPLES", "10"), "--seed", "0"),
        *("--suppress-health-check", "all", "--request-timeout", str(PATIENCE), "--no-shrink"),
    ]
    environment = os.environ | {"NO_PROXY": "127.0.0.1"}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert '"status":5' not in server.log
