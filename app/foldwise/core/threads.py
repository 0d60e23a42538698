"""The one thread pool: a fixed number of threads, shared by loops that nest."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, islice


class ThreadPool:
    """Results come in the items' order, so that sums of them never depend on the threads."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._idle = threading.Semaphore(threads - 1)

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None
    ) -> list[Result]:
        """Work on the calling thread, and on any that are idle, with at most `at_once` in all.

        Outer loops get the threads first. A thread that runs out of work joins an inner loop, so
        five folds keep two threads busy to the end, and a single fit uses them all.
        """
        waiting = deque(enumerate(items))
        results: dict[int, Result] = {}
        most_helpers = min(at_once or self.threads, self.threads, len(waiting)) - 1
        if most_helpers < 1:
            return [work(item) for _, item in waiting]

        def drain(start_helpers: Callable[[], None] = lambda: None) -> None:
            try:
                for place, item in _taken_from(waiting):
                    start_helpers()
                    results[place] = work(item)
            finally:
                waiting.clear()  # after a failure, the others stop too
                self._idle.release()

        def start_helpers() -> None:
            while waiting and len(helpers) < most_helpers and self._idle.acquire(blocking=False):
                # The context carries numpy's error state.
                helpers.append(executor.submit(copy_context().run, drain))

        helpers: list[Future[None]] = []
        try:
            with ThreadPoolExecutor(most_helpers) as executor:
                drain(start_helpers)
        finally:
            self._idle.acquire()
        for helper in helpers:
            helper.result()
        return [results[place] for place in range(len(results))]

    def stream[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result]:
        """Yield the results while working only a few items ahead, which bounds their memory.

        It never waits for an idle thread, so it may run under a lock that other threads want.
        """
        items = iter(items)
        first = list(islice(items, 2))
        if len(first) < 2 or self.threads < 2:
            yield from map(work, chain(first, items))
            return
        with ThreadPoolExecutor(self.threads) as executor:
            ahead: deque[Future[Result]] = deque()
            for item in chain(first, items):
                ahead.append(executor.submit(copy_context().run, work, item))
                if len(ahead) > self.threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()


def _taken_from[Item](waiting: deque[Item]) -> Iterable[Item]:
    while True:
        try:
            yield waiting.popleft()
        except IndexError:
            return
