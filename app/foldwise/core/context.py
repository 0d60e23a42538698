"""What a job may use, and how it reports progress."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from foldwise.core.threads import ThreadPool
from foldwise.errors import TrainingFailed

# So much time may have gone on compiling, and says nothing of a job's pace.
_COMPILE_SECONDS = 30
# Fits differ in how hard they are, so a job ends only when it is this many times over its limit.
_PLAINLY_TOO_SLOW = 3


@dataclass(frozen=True)
class Budget:
    threads: int = 2
    memory: int = 4 * 2**30
    candidates: int = 10_000
    spent: float = 0  # seconds of the time limit that the job's earlier pieces took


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

    @cached_property
    def pool(self) -> ThreadPool:
        """The job's threads. BLAS itself runs on one."""
        return ThreadPool(self.budget.threads)

    @property
    def seconds_left(self) -> float:
        return self.timeout - self.budget.spent - (time.monotonic() - self._started)

    @contextmanager
    def leaving(self, share: float) -> Iterator[None]:
        """Run optional work, which fails with `too_slow` once only this share of time is left."""
        self.deadline = time.monotonic() + self.seconds_left - share * self.timeout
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
