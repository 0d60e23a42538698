"""The real service in processes of its own, for tests and benchmarks.

with Server(folder, api_key="secret") as server:
    model = server.train(data={"columns": {...}}, target="y", model={"type": "ridge"})
    server.http.get(f"/models/{model}")
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

# Long enough for a first job to compile its kernels on a busy machine.
PATIENCE = 240
# The developer's own settings and credentials must not reach a test.
# And without cached bytecode, every new process would compile the whole package again.
_NOT_INHERITED = ("FOLDWISE_", "AWS_", "FSSPEC_", "PG", "PYTHONDONTWRITEBYTECODE")
# The S3 client must not look for credentials in files, or at a cloud's metadata address.
_NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(condition, seconds=PATIENCE, pause=0.05):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {seconds} s"
        time.sleep(pause)
    return value


def clean_environment():
    return {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)} | _NO_CLOUD


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def spawned_by(process):
    """Return the children that run our code, oldest first, without multiprocessing's helper."""
    children = []
    with suppress(psutil.NoSuchProcess):
        for child in process.children():
            with suppress(psutil.NoSuchProcess):
                if "--multiprocessing-fork" in child.cmdline():
                    children.append(child)
    return sorted(children, key=lambda child: child.create_time())


def private_bytes(processes):
    """Their memory in all, mapped files aside."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total


class Command:
    """A running `foldwise` command. Settings are keywords: `max_columns=5`."""

    def __init__(
        self, folder, *arguments, environment=None, prefix=(), module="foldwise", **settings
    ):
        folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = folder / "data"
        self._log = folder / f"{arguments[0]}.log"
        self._command = [*prefix, sys.executable, "-m", module, *arguments]
        # Warming up would compile every family, whichever the test uses.
        self.settings = {"data_dir": self.data_dir, "warm_up": False, **settings}
        self._environment = environment or {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        own = {f"FOLDWISE_{name.upper()}": str(value) for name, value in self.settings.items()}
        environment = clean_environment() | self._environment | own
        with self._log.open("a") as log:
            self._popen = subprocess.Popen(self._command, env=environment, stdout=log, stderr=log)
        self.process = psutil.Process(self._popen.pid)
        return self

    def stop(self):
        """Ask it to stop, and return its exit code."""
        self.process.terminate()
        return self.wait()

    def wait(self):
        return self._popen.wait(PATIENCE)

    def kill(self):
        """Kill it and all that it started, as a power cut would."""
        if self._popen.poll() is None:
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.wait()


class Server(Command):
    def __init__(self, folder, *arguments, **settings):
        port = free_port()
        super().__init__(folder, "serve", *arguments, port=port, **settings)
        self.url = f"http://127.0.0.1:{port}"
        key = settings.get("api_key")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=PATIENCE + 10, trust_env=False
        )

    def __exit__(self, *_):
        self.http.close()
        self.kill()

    def launch(self):
        """Start it without waiting until it is ready."""
        return super().start()

    def start(self):
        return self.launch().ready()

    def ready(self):
        try:
            eventually(self._is_ready)
        except BaseException:
            self.kill()
            raise
        return self

    def _is_ready(self):
        assert self._popen.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.http.get("/ready").is_success
        return False

    def upload(self, content, **options):
        """Store a file's bytes or a JSON table, and return its id."""
        body = {"content" if isinstance(content, bytes | str) else "json": content}
        answer = self.http.post("/datasets", params=options, **body)
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    def submit(self, wait=0, **spec):
        answer = self.http.post("/jobs", params={"wait": wait}, json=spec)
        assert answer.status_code == 202, answer.text
        return answer.json()

    def job(self, job, wait=0):
        answer = self.http.get(f"/jobs/{job}", params={"wait": wait})
        assert answer.status_code == 200, answer.text
        return answer.json()

    def train(self, **spec):
        """Run a job to its success, and return its model's id."""
        job = self.submit(PATIENCE, **spec)
        assert job["status"] == "succeeded", (job["error"], self.log)
        return job["model"]
