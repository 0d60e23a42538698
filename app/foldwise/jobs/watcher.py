"""Following a job from the API's event loop."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path

from foldwise.errors import Unavailable
from foldwise.jobs.bells import Bell
from foldwise.storage.jobs import Job, Jobs

# Only a worker on this machine can ring. For the others, look often while the job may be a
# small one, then no more often than its progress is written.
_FIRST_POLL_SECONDS = 0.04
_LAST_POLL_SECONDS = 0.25
_POLL_GROWTH = 1.1


class Watcher:
    def __init__(self, data_dir: Path, jobs: Jobs) -> None:
        self._jobs = jobs
        self._followers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._closed = False
        self._bell = Bell(data_dir, "api")
        asyncio.get_running_loop().add_reader(self._bell, self._wake)

    def close(self) -> None:
        """Let held requests answer now, with their jobs as they stand."""
        self._closed = True
        self._bell.remove()

    async def wait(self, job: str, seconds: float, known: Job | None = None) -> Job:
        """Return the job once it has ended or the time is up."""
        deadline = asyncio.get_running_loop().time() + seconds
        async with aclosing(self.follow(job, known)) as states:
            async for state in states:
                if asyncio.get_running_loop().time() >= deadline:
                    return state
        return state

    async def follow(self, job: str, state: Job | None = None) -> AsyncGenerator[Job, None]:
        """Yield the job now, and again at every look, until it ends.

        While the database is away its last known state stands: an error would tell whoever had
        just submitted the job that it was not accepted.
        """
        ended, pause = asyncio.Event(), _FIRST_POLL_SECONDS
        self._followers[job].add(ended)
        try:
            while True:
                try:
                    state = await asyncio.to_thread(self._jobs.get, job)
                except Unavailable:
                    if state is None:
                        raise
                yield state
                if state.ended or self._closed:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await ended.wait()
                ended.clear()
                pause = min(pause * _POLL_GROWTH, _LAST_POLL_SECONDS)
        finally:
            self._followers[job].remove(ended)
            if not self._followers[job]:
                del self._followers[job]

    def _wake(self) -> None:
        for job in self._bell.messages():
            for ended in self._followers.get(job, ()):
                ended.set()
