"""The cores and memory that this process may use, within its container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_ROOT = Path("/")


@cache
def cores(root: Path = _ROOT) -> int:
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    shares = [
        *_limits(root, "", "cpu.max"),
        *_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([own or 1, *(math.ceil(quota / period) for quota, period in shares)])


def memory(root: Path = _ROOT) -> int:
    limits = [*_limits(root, "", "memory.max"), *_limits(root, "memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(root: Path, controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the files' numbers in each control group that sets them: ours, and those above it.

    Version 2 of cgroups has one hierarchy, with no controller's name. "max" and -1 mean no limit.
    """
    with suppress(OSError):  # Not Linux.
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                for group in (own, *own.parents):
                    folder = root / "sys/fs/cgroup" / controller / group
                    with suppress(OSError):  # A container sees its own group as the top one.
                        words = " ".join((folder / file).read_text() for file in files).split()
                        if all(word.isdecimal() for word in words):
                            yield list(map(int, words))
