"""Models that the serving tests share. None is ever changed or deleted."""

import pytest

from tests.serving.support import RIDGE
from tests.support import messy_frame


def _train(server, frame, name, model):
    dataset = server.upload(frame.to_csv(index=False))
    return server.train(dataset=dataset, target="y", name=name, model=model)


@pytest.fixture(scope="session")
def prices(server):
    return _train(server, messy_frame(), "serving-prices", RIDGE)


@pytest.fixture(scope="session")
def grades(server):
    return _train(server, messy_frame(classes=3), "serving-grades", {"type": "logistic", "C": 1})


@pytest.fixture(scope="session")
def sides(server):
    model = {"type": "svm", "C": 1, "gamma": 0.1}
    return _train(server, messy_frame(classes=2), "serving-sides", model)
