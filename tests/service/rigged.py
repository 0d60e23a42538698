"""The `foldwise` command, with jobs that misbehave on demand, so that no test depends on timing.

Words in a job's name decide what happens before it trains as usual:

    held    waits until the test releases it
    slow    takes a quarter of a second more
    long    is estimated to take minutes
    vast    is said to have 10,000 pieces
    poison  kills its process
    greedy  takes memory until it is stopped
    buggy   raises an exception
    cold    spends its time held as if compiling a kernel

Warming up is a job named `cold-held-warm-up`. A ridge search over several degrees is cut into
pieces, as long searches are. New processes import the main module again, so the changes
reach them too.
"""

import os
import signal
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from foldwise.cli import main
from foldwise.jobs import pool

GATES = Path(os.environ["RIG_GATES"])
_train = pool._train


def misbehave(name, step):
    from numba.core.event import trigger_event

    with (GATES / name).open("a") as starts:
        starts.write(f"{step} {os.getpid()}\n")
    gates = GATES / f"{name}.{step}", GATES / f"{name}.all"
    with trigger_event("numba:compile") if "cold" in name else nullcontext():
        while "held" in name and not any(gate.exists() for gate in gates):
            time.sleep(0.02)
    if "slow" in name:
        time.sleep(0.25)
    if "poison" in name:
        os.kill(os.getpid(), signal.SIGKILL)
    if "greedy" in name:
        _hoard = b"x" * (1200 << 20)
        signal.pause()
    if "buggy" in name:
        raise ZeroDivisionError


def rig_numerics():
    from foldwise import plan, training
    from foldwise.tuning import pieces

    check, train, train_piece = plan.check, training.train, training.train_piece
    folds_per_piece = pieces.folds_per_piece

    def rigged_check(spec, *rest):
        checked = check(spec, *rest)
        if "vast" in (spec.name or ""):
            return checked._replace(pieces=10_000)
        return checked._replace(seconds=300) if "long" in (spec.name or "") else checked

    def rigged_train(spec, *rest):
        misbehave(spec.name or "unnamed", "whole")
        return train(spec, *rest)

    def rigged_piece(spec, table, test_table, budget, index):
        misbehave(spec.name or "unnamed", index)
        return train_piece(spec, table, test_table, budget, index)

    def rigged_folds(engine, options, size, groups):
        cut = options.type == "ridge" and groups > 1
        return 1 if cut else folds_per_piece(engine, options, size, groups)

    plan.check, training.train, training.train_piece = rigged_check, rigged_train, rigged_piece
    training.warm_up = lambda: misbehave("cold-held-warm-up", "whole")
    pieces.folds_per_piece = rigged_folds


def train(*arguments):
    rig_numerics()
    _train(*arguments)


pool._train = train

if __name__ == "__main__":
    if "serve" in sys.argv:  # A worker itself needs no numerics, and starts sooner without.
        rig_numerics()
    main()
