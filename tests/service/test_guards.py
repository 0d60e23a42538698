"""Who may call what. Every request goes to our own server, whatever its headers say."""

import re
import socket
import stat

import httpx
import pytest

from foldwise.errors import InvalidInput
from foldwise.settings import Settings
from tests.server import Command, Server
from tests.service.support import SPEC, listed, refusal

FULL, PREDICT = "full-secret", "predict-secret"
OPEN = {"/health", "/ready", "/v2/health/live", "/v2/health/ready"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    with Server(folder, api_key=FULL, predict_key=PREDICT) as running:
        running.train(**SPEC, name="guarded")
        yield running


@pytest.fixture(scope="module")
def stranger(locked):
    with httpx.Client(base_url=locked.url, trust_env=False, timeout=None) as client:
        yield client


@pytest.fixture(scope="module")
def routes(locked):
    paths = locked.http.get("/openapi.json").json()["paths"]
    return [(method, re.sub("{.*?}", "guarded", path)) for path in paths for method in paths[path]]


@pytest.mark.parametrize(
    "headers",
    [{}, bearer("wrong"), bearer(FULL[:-1]), {"Authorization": "Bearer"}, {"Authorization": FULL}],
)
def test_every_route_but_the_health_checks_needs_the_key(stranger, routes, headers):
    statuses = {route: stranger.request(*route, headers=headers).status_code for route in routes}
    assert statuses == {route: 200 if route[1] in OPEN else 401 for route in routes}
    answer = stranger.get("/jobs", headers=headers)
    assert "Bearer" in refusal(answer, 401, "unauthorized")
    assert answer.headers["www-authenticate"] == "Bearer"


def test_the_predict_key_predicts_and_does_nothing_else(stranger, routes):
    rows = {"rows": [{"x": 0, "z": 0}]}
    for path in ("/predict?model=guarded", "/models/guarded/predict"):
        answer = stranger.post(path, json=rows, headers=bearer(PREDICT))
        assert answer.json()["predictions"] == pytest.approx([1], abs=0.1)
    for method, path in routes:
        if not (path in OPEN or path.endswith("/predict") or path.startswith("/v2")):
            refusal(stranger.request(method, path, headers=bearer(PREDICT)), 403, "predict_only")


def test_a_model_named_predict_gives_the_predict_key_nothing(stranger):
    for method in ("GET", "DELETE"):
        refusal(stranger.request(method, "/models/predict", headers=bearer(PREDICT)), 403)


@pytest.mark.parametrize("query", ["dataset=ds_1&keep=x", "keep=x&%64ataset=ds_1"])
def test_the_predict_key_cannot_read_a_stored_table(stranger, query):
    answer = stranger.post(f"/models/any/predict?{query}", headers=bearer(PREDICT))
    refusal(answer, 403, "predict_only")


def test_a_password_that_a_browser_remembers_cannot_change_anything(stranger):
    assert stranger.get("/jobs", auth=("", FULL)).status_code == 200
    refusal(stranger.post("/jobs", json=SPEC, auth=("", FULL)), 401)


def test_with_a_key_any_host_name_is_served_and_the_log_holds_no_key(locked):
    assert locked.http.get("/jobs", headers={"Host": "models.example"}).status_code == 200
    assert "secret" not in locked.log


@pytest.mark.parametrize(
    "host", ["site.example", "localhost.site.example", "127.0.0.1.site.example:80", "0.0.0.0", ""]
)
def test_without_a_key_a_foreign_host_is_refused(server, host):
    refusal(server.http.get("/jobs", headers={"Host": host}), 403, "foreign_host")


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1", "[::1]:8000"])
def test_without_a_key_this_machines_names_are_served(server, host):
    assert server.http.get("/jobs", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("origin", ["https://site.example", "null", "http://127.0.0.1:1"])
def test_without_a_key_another_sites_page_is_refused(server, origin):
    before = listed(server, "/jobs")
    refusal(server.http.post("/jobs", json=SPEC, headers={"Origin": origin}), 403, "foreign_origin")
    assert listed(server, "/jobs") == before
    assert server.http.get("/jobs", headers={"Origin": server.url}).status_code == 200


def test_the_service_listens_on_loopback_alone(server):
    processes = [server.process, *server.process.children(recursive=True)]
    sockets = [found for process in processes for found in process.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}


def test_another_address_is_refused_without_a_key(tmp_path):
    # The port is ours, so that even a broken check could not open it to the network.
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        with Command(tmp_path, "serve", "--host", "0.0.0.0", port=port) as command:
            assert command.wait() == 1
    assert "Set FOLDWISE_API_KEY" in command.log
    assert not command.data_dir.exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"host": "::"},
        {"host": "models.example"},
        {"predict_key": "a"},
        {"api_key": "a", "predict_key": "a"},
    ],
)
def test_settings_that_would_leave_the_service_open_are_refused(settings):
    with pytest.raises(InvalidInput, match="FOLDWISE_API_KEY"):
        Settings(**{"api_key": None} | settings).check_access()


def test_a_key_file_is_made_once_and_for_its_owner_alone(tmp_path):
    path = tmp_path / "new" / "key"
    first, second = (Settings(api_key=None, api_key_file=path).api_key for _ in range(2))
    assert first == second == path.read_text().strip()
    assert len(first) > 40
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_wrong_setting_is_named_without_its_value(tmp_path):
    with Command(tmp_path, "serve", database_url="mysql://u:secret@127.0.0.1/d") as command:
        assert command.wait() == 1
    assert command.log.startswith("Error: FOLDWISE_DATABASE_URL")
    assert "secret" not in command.log


def test_the_predict_key_opens_the_docs_and_a_post_from_there_is_told_to_authorize(stranger):
    password = ("anyone", PREDICT)
    page = stranger.get("/docs", auth=password)
    for link in ["/openapi.json", *re.findall(r'(?:src|href)="([^"]+)"', page.text)]:
        assert stranger.get(link, auth=password).is_success
        assert stranger.get(link).status_code == 401
    answer = stranger.post("/predict?model=guarded", json=[{"x": 0}], auth=password)
    assert "press Authorize" in refusal(answer, 401)
