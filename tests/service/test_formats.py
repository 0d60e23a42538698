"""Every release opens the data folders of all earlier ones."""

import json
import shutil

import pytest

from foldwise.storage.schema import REVISION
from tests.server import Server
from tests.service.formats import ARCHIVES, answers
from tests.service.support import succeeded


def assert_same(found, expected):
    assert found["params"] == expected["params"]
    for part in ("predictions", "probabilities", "mean"):
        assert found[part] == pytest.approx(expected[part], abs=1e-4), part


@pytest.mark.parametrize("revision", range(1, int(REVISION) + 1))
def test_a_stored_folder_serves_its_models_and_runs_its_waiting_job(tmp_path, revision):
    shutil.unpack_archive(ARCHIVES / f"format_{revision}.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with Server(tmp_path) as server:
        for name, stored in expected["models"].items():
            assert_same(answers(server, f"{name}@1"), stored)
            assert "Fold</th>" in server.http.get(f"/models/{name}@1/report.html").text
        succeeded(server, {"id": expected["waiting"]})
        for reference in ("ridge@2", "ridge@live"):
            assert_same(answers(server, reference), expected["models"]["ridge"])
