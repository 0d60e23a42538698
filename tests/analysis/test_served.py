"""What a client does with a report."""

import pytest

from tests.service.support import SPEC, listed


def test_the_advised_spec_is_sent_as_it_stands(server):
    spec = SPEC | {"model": {"type": "ridge", "alpha": 1e6}}
    before = server.http.get(f"/models/{server.train(**spec)}/cv-report").json()
    advised = server.train(**before["diagnosis"]["next_spec"])
    after = server.http.get(f"/models/{advised}/cv-report").json()
    assert after["mean"]["mse"] < before["mean"]["mse"] / 2


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_the_list_of_models_shows_the_score_that_selected(server, metric):
    name = f"pooled-{metric}"
    model = server.train(**SPEC | {"cv": {"method": "loo"}, "metric": metric, "name": name})
    report = server.http.get(f"/models/{model}/cv-report").json()
    [summary] = listed(server, "/models", name=name)
    assert summary["score"] == report["pooled"][metric] != report["mean"][metric]
