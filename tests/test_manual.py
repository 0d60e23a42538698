"""The manual's commands print what it shows, its links lead somewhere, and it omits nothing."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from foldwise.settings import Settings
from foldwise.tuning.spec import CVSpec, JobSpec, Preprocessing
from tests.server import PATIENCE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API = (ROOT / "docs" / "api.md").read_text()
# A command goes on over indented lines, and its output over the others, up to the next prompt.
STEP = re.compile(r"^\$ (.*\n(?: {4}\S.*\n)*)((?:(?!\$ |```).*\n)*)", re.MULTILINE)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/decisions.md"])
def test_commands_print_what_is_shown(page, server, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {"PATH": path, "FOLDWISE_URL": server.url, "PYTHONUTF8": "1"}
    steps = STEP.findall((ROOT / page).read_text().replace("http://127.0.0.1:8000", server.url))
    assert len(steps) >= 3
    for command, shown in steps:
        printed = subprocess.check_output(
            ["sh", "-c", command],
            cwd=tmp_path,
            env=environment,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
        )
        loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, printed, loosely), (command, printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]


def test_every_route_is_listed(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = {f"{m.upper()} {path}" for path in paths for m in paths[path] if "/v2" not in path}
    assert set(re.findall(r"`((?:GET|POST|PUT|DELETE) /[^`?]*)", API)) == routes


def test_every_field_of_a_spec_is_listed():
    parts = {"": JobSpec, "cv.": CVSpec, "preprocessing.": Preprocessing}
    fields = {prefix + name for prefix, part in parts.items() for name in part.model_fields}
    assert fields - set(re.findall("`([a-z_.]+)`", API)) == {"cv", "preprocessing"}


def test_every_setting_is_listed():
    listed = re.findall("FOLDWISE_([A-Z_]+)", (ROOT / "docs" / "deployment.md").read_text())
    assert {name.lower() for name in listed} == set(Settings.model_fields)
