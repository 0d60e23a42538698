"""What a worker is running: so many jobs in each lane, and never the same one twice at once."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from foldwise.jobs.queue import Lane


class Turns:
    def __init__(self, places: Mapping[Lane, int]) -> None:
        self._places = places
        self._taken: dict[Lane, set[object]] = {lane: set() for lane in places}
        self._changed = threading.Condition()
        self._closed = False

    def is_idle(self, lane: Lane) -> bool:
        return not self._taken[lane]

    @contextmanager
    def take(self, lane: Lane, work: object) -> Iterator[None]:
        """Wait for a place, which never comes once the worker is stopping."""
        taken = self._taken[lane]
        with self._changed:
            self._changed.wait_for(
                lambda: not self._closed and work not in taken and len(taken) < self._places[lane]
            )
            taken.add(work)
        try:
            yield
        finally:
            with self._changed:
                taken.remove(work)
                self._changed.notify_all()

    def close(self, seconds: float) -> None:
        """Give no more turns, and wait this long at most for the present ones to end."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not any(self._taken.values()), seconds)
