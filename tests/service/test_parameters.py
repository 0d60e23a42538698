"""Query parameters that a route does not take."""

import pytest
from fastapi import Request

from foldwise.api.routes import inference, predictions
from tests.service.support import RIDGE, SPEC, refusal, table

LENIENT = ("/v2", "/health", "/ready", "/metrics")
ROWS = [{"x": 0, "z": 0}]


def test_every_route_refuses_an_unknown_parameter_but_pages_and_probes(server):
    for path, operations in server.http.get("/openapi.json").json()["paths"].items():
        lenient = path == "/" or path.startswith(LENIENT) or path.endswith(".html")
        for method in operations:
            answer = server.http.request(method, path, params={"colour": "red"})
            assert ("unknown_parameter" in answer.text) != lenient, (method, path)


@pytest.mark.parametrize("path", ["/predict?model={}&", "/models/{}/predict?"])
def test_a_repeated_prediction_is_checked_as_the_first_was(server, path):
    path = path.format(server.train(**SPEC))
    for _ in range(2):
        assert "lower" in server.http.post(f"{path}interval=0.9", json=ROWS).json()
        assert "lower" not in server.http.post(path, json=ROWS).json()
        slip = server.http.post(f"{path}intervall=0.9", json=ROWS)
        assert 'Did you mean "interval"?' in refusal(slip, 422, "unknown_parameter")
        refusal(server.http.post(f"{path}interval=9", json=ROWS), 422, "invalid_request")


@pytest.mark.parametrize("route", [*predictions.router.routes, *inference.router.routes])
def test_a_direct_endpoints_arguments_follow_from_its_path_and_query(route):
    def check(dependant):
        assert not (dependant.header_params or dependant.cookie_params or dependant.body_params)
        for dependency in dependant.dependencies:
            takes_request = Request in dependency.call.__annotations__.values()
            assert not takes_request or dependency.name == "service"
            check(dependency)

    if hasattr(route.endpoint, "__wrapped__"):
        check(route.dependant)


@pytest.mark.parametrize("option", ["types=x:category", "header=false", "decimal=comma"])
def test_a_reading_option_is_refused_with_a_stored_dataset(server, option):
    answer = server.http.post(f"/jobs?{option}", json=RIDGE | {"dataset": server.upload(table())})
    assert option.partition("=")[0] in refusal(answer, 422, "unknown_parameter")
