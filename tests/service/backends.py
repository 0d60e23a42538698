"""A real PostgreSQL and a real S3 server, on loopback, with the secrets that Compose would make."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psycopg
import yaml

from tests.server import clean_environment, eventually, free_port
from tests.service.support import ROOT, find_program


def make_secrets(folder):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    command = [word.replace("$$", "$") for word in services["secrets"]["command"]]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(command, cwd=folder, env={"PATH": path}, check=True)


class Backend:
    """A server in a folder of its own."""

    owner = None
    _process = None

    def __init__(self, secrets):
        self.secrets = secrets
        self.port = free_port()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="foldwise-"))
        if self.owner:
            shutil.chown(self.folder, self.owner)
        try:
            self.create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self.stop()
        shutil.rmtree(self.folder)

    def create(self):
        pass

    def start(self):
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                self.command(),
                user=self.owner,
                cwd=self.folder,
                env=clean_environment(),
                stdout=log,
                stderr=log,
            )
        eventually(self._started, pause=0.1)

    def stop(self):
        self._process.send_signal(self.stop_signal)
        self._process.wait()

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _started(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        return self.answers()


class Postgres(Backend):
    owner = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    stop_signal = signal.SIGQUIT  # No checkpoint: the next start recovers as after a crash.

    def create(self):
        self._password = (self.secrets / "postgres").read_text().strip()
        (self.folder / "password").write_text(self._password)
        options = ["--username=foldwise", "--pwfile=password", "--auth=scram-sha-256"]
        command = [find_program("initdb"), *options, "--encoding=UTF8", "--no-sync", "data"]
        subprocess.run(command, user=self.owner, cwd=self.folder, check=True, capture_output=True)

    def command(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [find_program("postgres"), "-D", "data", *address]

    def url(self, database):
        return f"postgresql://foldwise@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url(database), password=self._password, autocommit=True)

    def answers(self):
        with suppress(psycopg.OperationalError), self.connect():
            return True
        return False

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return name


class Seaweed(Backend):
    stop_signal = signal.SIGKILL

    def create(self):
        parts = ("master", "volume", "filer", "s3")
        self._ports = {
            f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")
        }
        self._ports["s3.port"] = self.port
        self.url = f"http://127.0.0.1:{self.port}"

    def command(self):
        return [
            *(find_program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"),
            *("-s3", "-s3.port.iceberg=0", f"-s3.config={self.secrets / 's3.json'}"),
            *(f"-{part}.localSocket={self.folder / part}.sock" for part in ("filer", "s3")),
            *(f"-{option}={port}" for option, port in self._ports.items()),
        ]

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", trust_env=False).is_success
        return False


@contextmanager
def backends():
    """Yield a PostgreSQL and an S3 server."""
    with tempfile.TemporaryDirectory() as folder:
        make_secrets(folder)
        with Postgres(Path(folder)) as postgres, Seaweed(Path(folder)) as seaweed:
            yield postgres, seaweed


def cluster_settings(postgres, seaweed):
    """Keywords for the `Server`s and `Command`s of a new, empty cluster."""
    name = postgres.new_database()
    return {
        "database_url": postgres.url(name),
        "storage_url": f"s3://foldwise/{name}",
        "environment": {
            "PGPASSFILE": str(postgres.secrets / "pgpass"),
            "AWS_ENDPOINT_URL": seaweed.url,
            "AWS_SHARED_CREDENTIALS_FILE": str(seaweed.secrets / "aws"),
            "NO_PROXY": "127.0.0.1",
        },
    }
