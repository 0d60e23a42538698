"""The elastic net for more terms than rows, where the Gram matrix would be too large.

A stretch of the path is solved on a working set of terms. One matrix product then checks every
other term at every penalty of the stretch, and any that should be live joins the set.
"""

import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.solvers.gram.lasso import TOLERANCE, Path, elastic_net_path

# Checking this many penalties costs little more than one: reading the terms dominates.
_STRETCH = 15
# Terms next in line to come alive that join the working set, beyond half the live ones.
_SPARE = 200


def wide_elastic_net_path(
    columns: Matrix, target: Vector, l1: Vector, l2: Vector, tolerance: float = TOLERANCE
) -> Path:
    """As `elastic_net_path`, for G = columns @ columns.T and c = columns @ target."""
    path = Path(np.zeros((len(l1), len(columns))), np.empty(len(l1), bool))
    weights, pulls = np.zeros(len(columns)), np.abs(columns @ target)
    working: Indices = np.empty(0, np.int64)
    done = 0
    while done < len(l1):
        working = _working_set(weights, pulls, working)
        stretch, chosen = slice(done, done + _STRETCH), columns[working]
        found = elastic_net_path(
            chosen @ chosen.T,
            chosen @ target,
            float(target @ target),
            l1[stretch],
            l2[stretch],
            weights[working],
            tolerance,
        )
        outside = np.abs((target - found.weights @ chosen) @ columns.T)
        pulls = outside[-1].copy()
        outside[:, working] = 0
        valid = int(np.cumprod(outside.max(axis=1) <= l1[stretch] * (1 + tolerance)).sum())
        path.weights[done : done + valid, working] = found.weights[:valid]
        path.converged[done : done + valid] = found.converged[:valid]
        done += valid
        weights = np.zeros(len(columns))
        weights[working] = found.weights[min(valid, len(outside) - 1)]
        if valid:
            working = working[:0]
        else:
            pulls = outside[0]
    return path


def _working_set(weights: Vector, pulls: Vector, kept: Indices) -> Indices:
    """Add the most pulled terms to the live and `kept` ones: a set that failed only grows."""
    kept = np.union1d(kept, np.flatnonzero(weights))
    pulls = pulls.copy()
    pulls[kept] = -1
    spare = min(_SPARE + len(kept) // 2, len(pulls))
    return np.union1d(kept, np.argpartition(pulls, -spare)[-spare:])
