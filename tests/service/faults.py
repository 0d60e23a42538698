"""Jobs run through `kill -9`s, and must end exactly as they do undisturbed.

    python -m tests.service.faults embedded|cluster [SEED]

runs 200 jobs through 20 kills of a training process, a worker or the whole service, and in a
cluster through a crash of PostgreSQL too. The seed decides the jobs, the victims and the pauses.
"""

import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

import httpx
import psutil

from tests.server import eventually, is_running, spawned_by
from tests.service.backends import backends, cluster_settings
from tests.service.support import PIECES, RIDGE, Rig, listed, results, succeeded, table

VICTIMS = ("child", "worker", "service")


class Embedded:
    def __init__(self, rig, stack):
        self.server = stack.enter_context(rig.server())

    def workers(self):
        return spawned_by(self.server.process)

    def kill_worker(self, worker):
        worker.kill()  # `serve` starts another.

    def kill_service(self):
        self.server.kill()
        self.server.start()


class Cluster:
    def __init__(self, rig, stack):
        self._workers = [stack.enter_context(rig.worker(name)) for name in "ab"]
        self.server = stack.enter_context(rig.server("--no-worker"))

    def workers(self):
        return [worker.process for worker in self._workers]

    def kill_worker(self, worker):
        worker.kill()
        command = self._workers[self.workers().index(worker)]
        command.wait()
        self._start(command)

    def kill_service(self):
        for command in (self.server, *self._workers):
            command.kill()
        self.server.launch()
        self._start(*self._workers)
        self.server.ready()

    def _start(self, *workers):
        """One that finds no database at its start exits, so PostgreSQL must not be struck yet."""
        before = {worker.start(): len(worker.log) for worker in workers}
        eventually(lambda: all("taking jobs" in w.log[seen:] for w, seen in before.items()))


def make_specs(server, count, dice):
    """Inline and stored tables, whole jobs and jobs in pieces, in both lanes."""
    stored, specs = server.upload(table(200)), []
    for number in range(count):
        spec = PIECES if number % 5 == 1 else RIDGE
        inline = {"data": table(seed=number), "dataset": None}
        source = dice.choice([inline, {"data": None, "dataset": stored}])
        name = f"{dice.choice(['short', 'short', 'long'])}-{number}"
        specs.append(spec | source | {"cv": {"folds": 2, "seed": number}, "name": name})
    return specs


def submit(server, spec):
    """Post a job as a careful client does: again and again, under one key, until it is accepted."""

    def accepted():
        with suppress(httpx.TransportError):
            answer = server.http.post("/jobs", json=spec, headers={"Idempotency-Key": spec["name"]})
            assert answer.status_code in (202, 503), answer.text
            return answer.is_success and answer.json()

    return eventually(accepted)


class Saboteur:
    def __init__(self, service, rig, dice, postgres):
        self._service, self._rig, self._dice, self._postgres = service, rig, dice, postgres
        self._struck = []

    def strike(self, victim, specs):
        """Submit some jobs, and strike while they are arriving and training."""
        server = self._service.server
        if victim == "child":  # Three deaths of one job's process would rightly fail that job.
            for spec in self._struck:
                succeeded(server, submit(server, spec))
            self._struck = specs
        with ThreadPoolExecutor(1) as client:
            jobs = client.map(lambda spec: submit(server, spec), specs)
            eventually(lambda: any(self._rig.starts(spec["name"]) for spec in specs))
            time.sleep(self._dice.uniform(0, 0.3))
            getattr(self, f"_kill_{victim}")(specs)
            return list(jobs)

    def _latest_child(self, specs):
        return psutil.Process([s for spec in specs for s in self._rig.starts(spec["name"])][-1][1])

    def _kill_child(self, specs):
        with suppress(psutil.NoSuchProcess):  # The pool may just have let it go.
            self._latest_child(specs).kill()

    def _kill_worker(self, _):
        workers = eventually(lambda: list(filter(is_running, self._service.workers())))
        self._service.kill_worker(self._dice.choice(workers))

    def _kill_service(self, _):
        self._service.kill_service()

    def _kill_postgres(self, _):
        self._postgres.stop()
        self._postgres.start()


def fault_run(folder, jobs, kills, seed, cluster=None):
    """Return how many jobs had to start again. `cluster` is a PostgreSQL and an S3 server."""
    dice = random.Random(seed)
    settings = cluster_settings(*cluster) | {"worker_timeout_seconds": 3} if cluster else {}
    victims = [VICTIMS[kill % len(VICTIMS)] for kill in range(kills)] + ["postgres"] * bool(cluster)
    dice.shuffle(victims)
    rig = Rig(folder, **settings)
    with ExitStack() as stack:
        service = (Cluster if cluster else Embedded)(rig, stack)
        server, saboteur = service.server, Saboteur(service, rig, dice, cluster and cluster[0])
        specs = make_specs(server, jobs, dice)
        calm = {spec["name"]: submit(server, spec) for spec in specs}
        expected = {name: results(server, succeeded(server, job)) for name, job in calm.items()}

        specs, accepted = [spec | {"name": f"{spec['name']}.slow"} for spec in specs], []
        for turn, victim in enumerate(victims):
            accepted += saboteur.strike(victim, specs[turn :: len(victims)])
        models = {job["spec"]["name"]: succeeded(server, job) for job in accepted}

        assert {name[:-5]: results(server, model) for name, model in models.items()} == expected
        published = [(model["name"], model["version"]) for model in listed(server, "/models")]
        assert sorted(published) == sorted((name, 1) for name in [*calm, *models])
        assert len(listed(server, "/jobs")) == 2 * jobs
    steps = ([step for step, _ in rig.starts(name)] for name in models)
    return sum(len(set(started)) < len(started) for started in steps)


def main(mode, seed="0"):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = {"embedded": nullcontext, "cluster": backends}[mode]()
        again = fault_run(folder, 200, 20, int(seed), stack.enter_context(cluster))
    print(f"200 jobs, 20 kills: {again} started again; none lost, published twice or changed.")


if __name__ == "__main__":
    main(*sys.argv[1:])
