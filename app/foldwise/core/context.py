"""What a job may use, and how it reports progress."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from foldwise.errors import TrainingFailed

Item = TypeVar("Item")
Result = TypeVar("Result")

# So much time may have gone on compiling, and says nothing of a job's pace.
_COMPILE_SECONDS = 30
# Fits differ in how hard they are, so a job ends only when it is this many times over its limit.
_PLAINLY_TOO_SLOW = 3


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
    deadline: float = math.inf  # by `time.monotonic`; see `leaving`
    _done: int = 0
    _total: int = 0
    _started: float = field(default_factory=time.monotonic)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def seconds_left(self) -> float:
        return self.timeout - (time.monotonic() - self._started)

    @contextmanager
    def leaving(self, share: float) -> Iterator[None]:
        """Run optional work, which fails with `too_slow` once only this share of time is left."""
        self.deadline = self._started + (1 - share) * self.timeout
        try:
            self.advance(0)
            yield
        finally:
            self.deadline = math.inf

    def check_pace(self, since: float, share: float) -> None:
        """Fail if work that began then, and of which this share is done, cannot end in time."""
        spent = time.monotonic() - since - _COMPILE_SECONDS
        needed = spent / share - spent
        if needed > _PLAINLY_TOO_SLOW * max(self.seconds_left, 0):
            raise TrainingFailed(
                "too_slow",
                f"At its pace so far the search would take another {needed:,.0f} seconds, far past "
                f"timeout_seconds ({self.timeout:g}). Use fewer candidates, folds or rows, a lower "
                "C, or a linear model; or raise timeout_seconds.",
            )

    def expect(self, fits: int) -> None:
        with self._lock:
            self._total += fits

    def advance(self, fits: int) -> None:
        with self._lock:
            self._done = min(self._done + fits, self._total)
            self.progress(self._done, self._total)
        if time.monotonic() > self.deadline:
            raise TrainingFailed(
                "too_slow", f"It came near timeout_seconds ({self.timeout:g}). Raise that."
            )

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
