"""What Compose makes of docker-compose.yml. No image is built."""

import json
import subprocess

import pytest

from foldwise.settings import Settings
from tests.server import clean_environment
from tests.service.backends import make_secrets
from tests.service.support import ROOT, find_program, require_programs


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ([], {"foldwise"}),
        (["--profile", "cluster"], {"api", "worker", "postgres", "objects", "secrets"}),
    ],
)
def test_each_profile_has_its_services_and_publishes_on_loopback(profile, expected):
    require_programs("docker-compose")
    command = [find_program("docker-compose"), *profile, "config", "--format", "json"]
    config = subprocess.check_output(command, cwd=ROOT, env=clean_environment())
    services = json.loads(config)["services"]
    assert set(services) == expected
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [(port["host_ip"], port["target"]) for port in ports] == [("127.0.0.1", 8000)]
    variables = {name for service in services.values() for name in service.get("environment", {})}
    known = {f"FOLDWISE_{name.upper()}" for name in Settings.model_fields}
    assert {name for name in variables if name.startswith("FOLDWISE_")} <= known


def test_a_clusters_secrets_are_its_own_and_are_made_once(tmp_path):
    def secrets(name):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        make_secrets(folder)
        return {(folder / file).read_text() for file in ("postgres", "pgpass", "aws", "s3.json")}

    assert secrets("a") == secrets("a")
    assert secrets("a").isdisjoint(secrets("b"))
