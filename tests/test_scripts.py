"""Where Foldwise cannot run, its scripts say so before they install anything."""

import os
import shutil
import subprocess

import pytest

from tests.service.support import ROOT


@pytest.mark.parametrize(
    ("system", "machine", "python", "words"),
    [
        ("Darwin", "x86_64", "3.14", "Intel Mac. Use Docker"),
        ("MINGW64_NT-10.0", "x86_64", "3.14", "Use WSL or Docker"),
        ("Linux", "x86_64", "3.15", "needs Python 3.14"),
    ],
)
def test_an_unsupported_platform_is_named(tmp_path, system, machine, python, words):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / ".python-version", tmp_path)
    stubs = {"uname": f'[ "$1" = -s ] && echo {system} || echo {machine}', "py": f"echo {python}"}
    for name, line in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "PYTHON": "py"}
    ended = subprocess.run([tmp_path / "scripts/serve"], env=environment, capture_output=True)
    assert ended.returncode == 1
    assert words in ended.stderr.decode()
    assert "Installing" not in ended.stderr.decode()
