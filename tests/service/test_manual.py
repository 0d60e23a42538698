"""The manual leaves out no route, field or setting."""

import re

from foldwise.settings import Settings
from foldwise.tuning.spec import CVSpec, JobSpec, Preprocessing
from tests.service.support import ROOT

API = (ROOT / "docs" / "api.md").read_text()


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
