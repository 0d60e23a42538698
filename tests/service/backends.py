"""Real servers on loopback, with the secrets that Compose would make."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import yaml

from tests.server import clean_environment, eventually, free_port
from tests.service.support import ROOT, find_program

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def make_secrets(folder):
    command = [word.replace("$$", "$") for word in COMPOSE["secrets"]["command"]]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(command, cwd=folder, env={"PATH": path}, check=True)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def accepts(port, host="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((host, port)) == 0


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

    def environment(self):
        return {}

    def answers(self):
        return accepts(self.port)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                self.command(),
                user=self.owner,
                cwd=self.folder,
                env=clean_environment() | self.environment(),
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

    @contextmanager
    def frozen(self):
        """It keeps its connections, and its machine accepts more, but it answers nothing."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        processes = [server, *server.children(recursive=True)]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def _started(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        return self.answers()


class Postgres(Backend):
    owner = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    stop_signal = signal.SIGQUIT  # No checkpoint: the next start recovers as after a crash.

    def create(self):
        self.password = (self.secrets / "postgres").read_text().strip()
        (self.folder / "password").write_text(self.password)
        options = ["--username=foldwise", "--pwfile=password", "--auth=scram-sha-256"]
        command = [find_program("initdb"), *options, "--encoding=UTF8", "--no-sync", "data"]
        subprocess.run(command, user=self.owner, cwd=self.folder, check=True, capture_output=True)

    def command(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [find_program("postgres"), "-D", "data", *address]

    def url(self, database):
        return f"postgresql://foldwise@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url(database), password=self.password, autocommit=True)

    def answers(self):
        with suppress(psycopg.OperationalError), self.connect():
            return True
        return False

    def new_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return name


class PgBouncer(Backend):
    """Gives each transaction the next of its sessions, so nothing carries over by luck."""

    owner, stop_signal = Postgres.owner, signal.SIGKILL

    def __init__(self, postgres):
        super().__init__(postgres.secrets)
        self._postgres = postgres

    def create(self):
        (self.folder / "users").write_text(f'"foldwise" "{self._postgres.password}"\n')
        lines = [
            *("[databases]", f"* = host=127.0.0.1 port={self._postgres.port}", "[pgbouncer]"),
            *("listen_addr = 127.0.0.1", f"listen_port = {self.port}", "unix_socket_dir ="),
            *("auth_type = scram-sha-256", "auth_file = users"),
            *("pool_mode = transaction", "server_round_robin = 1"),
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

    def command(self):
        return [find_program("pgbouncer"), "pgbouncer.ini"]

    url = Postgres.url


class Nginx(Backend):
    """Serves TLS, with a certificate of its own, and passes /ml/ on to an address."""

    stop_signal = signal.SIGKILL

    def __init__(self, target):
        super().__init__(None)
        self._target, self.url = target, f"https://127.0.0.1:{self.port}"

    def create(self):
        self.certificate = self.folder / "certificate"
        command = [
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "certificate"),
        ]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(
            f"""
            daemon off; master_process off; pid pid; events {{}}
            http {{
                access_log off; {"".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{self.port} ssl;
                    ssl_certificate certificate; ssl_certificate_key key;
                    location /ml/ {{ proxy_pass {self._target}; proxy_set_header Host $http_host; }}
                }}
            }}
            """
        )

    def command(self):
        return [find_program("nginx"), "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr"]


class Seaweed(Backend):
    stop_signal = signal.SIGKILL

    def create(self):
        parts = ("master", "volume", "filer", "s3")
        self._ports = {
            f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")
        }
        self._ports["s3.port"] = self.port
        self.url, self.grpc_port = f"http://127.0.0.1:{self.port}", self._ports["s3.port.grpc"]
        config = json.loads((self.secrets / "s3.json").read_text())
        keys = [{"accessKey": "reader", "secretKey": "reader"}]
        reader = {"name": "reader", "actions": ["Read", "List"], "credentials": keys}
        config["identities"].append(reader)
        (self.folder / "s3.json").write_text(json.dumps(config))

    def environment(self):
        given = COMPOSE["objects"]["environment"]
        return {name: path.replace("/secrets", str(self.secrets)) for name, path in given.items()}

    def command(self):
        return [
            *(find_program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"),
            *("-s3", "-s3.port.iceberg=0", "-s3.config=s3.json"),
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
