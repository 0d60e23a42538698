"""The service behind nginx, at https://.../ml/."""

import re
import ssl
from urllib.parse import urljoin

import httpx
import pytest

from tests.server import PATIENCE, Server
from tests.service.backends import Nginx
from tests.service.support import SPEC, refusal, require_programs, table


@pytest.fixture(scope="module")
def behind(tmp_path_factory):
    keys = {"api_key": "all", "predict_key": "some"}
    with Server(tmp_path_factory.mktemp("proxy"), root_path="/ml/", **keys) as running:
        running.train(**SPEC, name="proxied")
        yield running


@pytest.fixture(scope="module", params=["/", ""], ids=["prefix taken off", "prefix left on"])
def http(behind, request):
    require_programs("nginx", "openssl")
    with Nginx(behind.url + request.param) as proxy:
        trust = ssl.create_default_context(cafile=proxy.certificate)
        options = {"verify": trust, "timeout": PATIENCE, "trust_env": False}
        key = {"Authorization": "Bearer all"}
        with httpx.Client(base_url=f"{proxy.url}/ml", headers=key, **options) as client:
            yield client


@pytest.mark.parametrize("path", ["/", "/docs", "/models/proxied/report.html"])
def test_every_link_of_a_page_leads_somewhere(http, path):
    page = http.get(path, headers={"Accept": "text/html"})
    links = re.findall(r"""(?:src=|href=|url: )["'](?!data:|#)([^"']+)""", page.text)
    assert len(links) >= 2
    for link in links:
        assert http.get(urljoin(str(page.url), link)).status_code == 200, link


def test_the_docs_page_sends_its_requests_under_the_prefix(http):
    assert http.get("/openapi.json").json()["servers"] == [{"url": "/ml"}]


def test_locations_and_redirects_keep_the_scheme_and_the_prefix(http):
    for answer in (
        http.post("/jobs", json=SPEC),
        http.post("/datasets", json=table()),
        http.get("/jobs/?limit=1"),
    ):
        target = urljoin(str(answer.url), answer.headers["Location"])
        assert target.startswith(str(http.base_url))
        assert http.get(target).status_code == 200
    assert target.endswith("/ml/jobs?limit=1")
    assert "Location" not in http.get("//example.org/").headers


def test_keys_open_the_same_routes(http):
    some, none = ({"Authorization": f"Bearer {key}"} for key in ("some", "none"))
    for _ in range(2):
        assert http.post("/predict?model=proxied", json=table(), headers=some).is_success
    assert http.get("/ready", headers=none).is_success
    assert "error" in http.get("/v2/models/missing", headers=some).json()
    refusal(http.get("/jobs", headers=some), 403)
    refusal(http.get("/jobs", headers=none), 401)
