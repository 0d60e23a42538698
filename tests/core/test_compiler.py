"""The compile cache, on a package of two kernels that each run imports afresh."""

import os
import subprocess
import sys

import pytest

HEADER = "from foldwise.core.compiler import compiled\n"
INNER = HEADER + "@compiled\ndef step(x):\n    return x + {}\n"
OUTER = HEADER + "from sums import inner\n@compiled\ndef total(x):\n    return inner.step(x)\n"
CALL = "from sums.outer import total; print(total(1), len(total.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "sums"
    folder.mkdir()
    for name, source in {"__init__": "", "inner": INNER.format(1), "outer": OUTER}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def call(package, **settings):
    """Return the kernel's answer, and whether it came from the cache."""
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    command = [sys.executable, "-B", "-c", CALL]
    answer, hits = subprocess.check_output(
        command, cwd=package.parent, env=environment | settings
    ).split()
    return int(answer), bool(int(hits))


def test_a_change_in_a_kernel_called_from_another_file_is_compiled(package):
    assert [call(package), call(package)] == [(2, False), (2, True)]
    (package / "inner.py").write_text(INNER.format(10))
    assert call(package) == (11, False)


def test_a_renamed_type_of_argument_is_compiled_again(package):
    source = HEADER + (
        "from collections import namedtuple\nNAME = namedtuple('NAME', 'x')\n"
        "@compiled\ndef first(pair):\n    return pair.x\n"
        "def total(x):\n    return first(NAME(x))\ntotal(1)\ntotal.stats = first.stats\n"
    )
    for name in "Before", "After":
        (package / "outer.py").write_text(source.replace("NAME", name))
        assert call(package) == (1, False)


def test_kernels_run_with_nowhere_to_cache_them(package):
    # A file in a folder's place stops even root from writing there.
    (package / "__pycache__").touch()
    assert call(package, HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == (2, False)
