"""A fixed number of threads, shared by loops that nest."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Team:
    """Outer loops get the threads first. One that runs out of work joins an inner loop of another,
    so that five folds keep two threads busy to the end, and one fit uses them all.
    """

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._idle = threading.Semaphore(threads - 1)

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None
    ) -> list[Result]:
        waiting = deque(enumerate(items))
        results: dict[int, Result] = {}
        most_helpers = min(at_once or self.threads, len(waiting)) - 1
        if most_helpers < 1:
            return [work(item) for _, item in waiting]

        def drain(recruit: Callable[[], None] = lambda: None) -> None:
            try:
                for place, item in _taken_from(waiting):
                    recruit()
                    results[place] = work(item)
            finally:
                waiting.clear()  # after a failure, the others stop too
                self._idle.release()

        def recruit() -> None:
            while waiting and len(helpers) < most_helpers and self._idle.acquire(blocking=False):
                # The context carries numpy's error state.
                helpers.append(pool.submit(copy_context().run, drain))

        helpers: list[Future[None]] = []
        try:
            with ThreadPoolExecutor(most_helpers) as pool:
                drain(recruit)
        finally:
            self._idle.acquire()
        for helper in helpers:
            helper.result()
        return [results[place] for place in range(len(results))]


def _taken_from(waiting: deque[Item]) -> Iterable[Item]:
    while True:
        try:
            yield waiting.popleft()
        except IndexError:
            return
