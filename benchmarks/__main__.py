"""Run the benchmarks whose `module.case` starts with one of the arguments, or all of them."""

import importlib
import os
import platform
import sys
from importlib.metadata import version

from benchmarks.harness import QUICK_TARGET, MissingPeer

MODULES = (
    "default",
    "regression",
    "classifiers",
    "counts",
    "sparse",
    "kernels",
    "diagnostics",
    "serving",
    "uploads",
    "jobs",
    "load",
    "interfaces",
    "survey",
    "growth",
)
HEADER = ("Work", "Foldwise", "Fastest peer", "Ratio", "Target", "Peak memory", "Notes")


def amount(value, unit):
    if unit == "s" and value < 1:
        return f"{value * 1000:.0f} ms" if value >= 0.01 else f"{value * 1000:.1f} ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def cells(result):
    compared = result.peer is not None
    if result.target is None:
        target = ""
    elif not compared:
        target = amount(result.target, result.unit)
    elif result.by_time and result.ratio < result.target:
        target = amount(QUICK_TARGET, "s")
    else:
        target = f"{result.target:g}x"
    return (
        result.work,
        amount(result.ours, result.unit),
        f"{result.peer_name}, {amount(result.peer, result.unit)}" if compared else "",
        f"{result.ratio:.{1 if result.ratio >= 1 else 2}f}x" if compared else "",
        target if result.met else f"**{target}: missed**",
        f"{result.memory / 1e6:,.0f} MB" if result.memory else "",
        result.note,
    )


def show(row):
    print("|", " | ".join(row), "|", flush=True)


def main(words):
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {packages}\n")
    show(HEADER)
    show(["---"] * len(HEADER))
    for module in MODULES:
        if words and not any(word.split(".")[0] == module for word in words):
            continue
        for name, case in importlib.import_module(f"benchmarks.{module}").CASES.items():
            if not words or any(f"{module}.{name}".startswith(word) for word in words):
                try:
                    for result in case():
                        show(cells(result))
                except MissingPeer as error:
                    print(f"Skipped {module}.{name}: {error}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
