"""What a job may use, and how it reports progress."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Budget:
    threads: int = 2
    memory: int = 4 * 2**30
    candidates: int = 10_000


@dataclass
class Context:
    """Progress is counted in fits: one candidate on one fold."""

    budget: Budget = field(default_factory=Budget)
    timeout: float = 3600
    progress: Callable[[int, int], None] = lambda done, total: None
    _done: int = 0
    _total: int = 0
    _started: float = field(default_factory=time.monotonic)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def seconds_left(self) -> float:
        return self.timeout - (time.monotonic() - self._started)

    def expect(self, fits: int) -> None:
        with self._lock:
            self._total += fits

    def advance(self, fits: int) -> None:
        with self._lock:
            self._done = min(self._done + fits, self._total)
            self.progress(self._done, self._total)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Spread work over the job's threads; BLAS itself runs on one."""
        return list(self.stream(work, items))

    def stream(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield the results in order, so that sums of them never depend on the threads."""
        items = list(items)
        if len(items) < 2 or self.budget.threads < 2:
            yield from map(work, items)
        else:
            with ThreadPoolExecutor(self.budget.threads) as pool:
                yield from pool.map(work, items)
