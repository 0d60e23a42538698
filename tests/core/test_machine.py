import os

import psutil
import pytest

from foldwise.core import machine

MIB = 2**20
UNLIMITED_1 = "9223372036854771712"


def system(root, groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": 300 * MIB}),
        ("0::/a/b", {"a/memory.max": 300 * MIB, "a/b/memory.max": "max"}),
        ("4:memory:/docker/1f\n0::/", {"memory/memory.limit_in_bytes": 300 * MIB}),
        (
            "4:memory:/a",
            {
                "memory/memory.limit_in_bytes": UNLIMITED_1,
                "memory/a/memory.limit_in_bytes": 300 * MIB,
            },
        ),
    ],
    ids=["version 2", "its parent", "version 1 in a container", "version 1 on a host"],
)
def test_a_control_groups_memory_limit_is_honoured(tmp_path, groups, files):
    assert machine.memory(system(tmp_path, groups, files)) == 300 * MIB


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"cpu.max": "50000 100000"}),
        ("1:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000}),
    ],
)
def test_half_a_core_is_one_thread(tmp_path, groups, files):
    assert machine.cores(system(tmp_path, groups, files)) == 1


def test_with_no_limit_the_whole_machine_counts(tmp_path):
    files = {"cpu.max": "max 100000", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    for root in (tmp_path / "not linux", system(tmp_path, "1:cpu:/\n0::/", files)):
        assert machine.memory(root) == psutil.virtual_memory().total
        assert machine.cores(root) == len(os.sched_getaffinity(0))
