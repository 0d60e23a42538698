"""Following jobs from the API's event loop. One query looks at them all, however many follow."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from foldwise.errors import FoldwiseError
from foldwise.jobs.bells import Bell
from foldwise.storage.database import missing
from foldwise.storage.jobs import Job, Jobs

# Only a worker on this machine can ring. For the others, look often while a job may be a small
# one, then no more often than its progress is written.
_FIRST_POLL_SECONDS = 0.04
_LAST_POLL_SECONDS = 0.25
_POLL_GROWTH = 1.1


@dataclass
class _Watched:
    job: Job
    followers: int = 0
    deleted: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)  # A new one after each change.
    over: asyncio.Event = field(default_factory=asyncio.Event)

    def tell(self, over: bool) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
        if over:
            self.over.set()

    def state(self) -> Job:
        if self.deleted:
            raise missing("job", self.job.id)
        return self.job


class Watcher:
    """While the database is away, a job's last known state stands: an error would tell whoever
    had just submitted it that it was not accepted.
    """

    def __init__(self, data_dir: Path, jobs: Jobs) -> None:
        self._jobs = jobs
        self._watched: dict[str, _Watched] = {}
        self._due = asyncio.Event()
        self._pause = _FIRST_POLL_SECONDS
        self._closed = False
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "watcher")
        self._bell = Bell(data_dir, "api")
        self._loop.add_reader(self._bell, self._heard)

    def close(self) -> None:
        """Let held requests answer now, with their jobs as they stand."""
        self._closed = True
        self._bell.remove()
        self._loop.call_soon_threadsafe(self._release)

    def last_seen(self, job: str) -> Job | None:
        """Return a job that is followed already, so that further followers cost no query."""
        return self._watched[job].job if job in self._watched else None

    async def wait(self, job: Job, seconds: float) -> Job:
        """Return the job once it has ended or the time is up."""
        with self._watching(job) as watched, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await watched.over.wait()
        return watched.state()

    async def follow(self, job: Job) -> AsyncGenerator[Job]:
        """Yield the job now, and again at each change, until it ends or is deleted."""
        with self._watching(job) as watched:
            while not watched.deleted:
                changed, over = watched.changed, watched.over.is_set()
                yield watched.job
                if over:
                    return
                await changed.wait()

    async def watch(self) -> None:
        """Look at the jobs that are followed, once a look is due."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._pause if self._watched else None):
                await self._due.wait()
        self._due.clear()
        self._pause = min(self._pause * _POLL_GROWTH, _LAST_POLL_SECONDS)
        with suppress(FoldwiseError):
            await self._look()

    async def _look(self) -> None:
        looked_at = self._watched.copy()
        known = [watched.job for watched in looked_at.values()]
        changes = await self._loop.run_in_executor(self._thread, self._jobs.changes, known)
        for job_id, job in changes.items():
            watched = looked_at[job_id]
            watched.job, watched.deleted = job or watched.job, job is None
            watched.tell(over=job is None or job.ended)

    @contextmanager
    def _watching(self, job: Job) -> Iterator[_Watched]:
        if job.ended or self._closed:
            watched = _Watched(job)
            watched.tell(over=True)
            yield watched
            return
        if job.id not in self._watched:
            self._watched[job.id] = _Watched(job)
            self._pause = _FIRST_POLL_SECONDS
            self._due.set()  # Its bell may have rung already.
        watched = self._watched[job.id]
        watched.followers += 1
        try:
            yield watched
        finally:
            watched.followers -= 1
            if not watched.followers:
                del self._watched[job.id]

    def _heard(self) -> None:
        if self._bell.messages() & self._watched.keys():
            self._due.set()

    def _release(self) -> None:
        for watched in self._watched.values():
            watched.tell(over=True)
