"""Settings and fixtures for all the tests."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of other people's data and published results, which the project does not ship."""
    beside = Path(__file__).parents[2] / "shared" / "reference"
    folder = Path(os.environ.get("FOLDWISE_REFERENCE", beside))
    if not folder.is_dir():
        pytest.skip("no published data: set FOLDWISE_REFERENCE to its folder")
    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real, keyless service, which all the tests share: give your models names of your own."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running
