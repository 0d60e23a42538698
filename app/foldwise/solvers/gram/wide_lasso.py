"""The elastic net for more terms than rows, where the Gram matrix would be too large.

A stretch of the path is solved on a working set of terms. One matrix product then checks every
other term at every penalty of the stretch, and any that should be live joins the set.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.penalties import Penalty
from foldwise.solvers.gram.lasso import TOLERANCE, LassoPath, elastic_net_path

# Checking this many penalties costs little more than one: reading the terms dominates.
_STRETCH = 15
# Terms next in line to come alive that join the working set, beyond half the live ones.
_SPARE = 200
# Single precision checks the terms in under half the time. It resolves this tolerance, and holds
# the products of numbers within this factor of 1.
_FINEST_SINGLE, _WIDEST_SINGLE = 1e-4, 1e12


def wide_elastic_net_path(
    columns: Matrix, target: Vector, penalties: Sequence[Penalty], tolerance: float = TOLERANCE
) -> LassoPath:
    """As `elastic_net_path`, for G = columns @ columns.T and c = columns @ target."""
    l1, entry_points = np.array([own.lasso for own in penalties]), penalties[0].entry_points
    path = LassoPath(np.zeros((len(l1), len(columns))), np.empty(len(l1), bool))
    weights, entries = np.zeros(len(columns)), entry_points(columns @ -target)
    working: Indices = np.empty(0, np.int64)
    screened, done = columns.astype(_screen_precision(target, entries, tolerance), copy=False), 0
    while done < len(l1):
        working = _working_set(weights, entries, working)
        stretch, chosen = slice(done, done + _STRETCH), columns[working]
        found = elastic_net_path(
            chosen @ chosen.T,
            chosen @ target,
            float(target @ target),
            [own.take(working) for own in penalties[stretch]],
            weights[working],
            tolerance,
        )
        residuals = (found.weights @ chosen - target).astype(screened.dtype)
        outside = entry_points((residuals @ screened.T).astype(np.float64))
        entries = outside[-1].copy()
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
            entries = outside[0]
    return path


def _screen_precision(target: Vector, entries: Vector, tolerance: float) -> DTypeLike:
    sizes = abs(target).max(), entries.max(initial=0, where=np.isfinite(entries))
    in_range = all(1 / _WIDEST_SINGLE < size < _WIDEST_SINGLE for size in sizes)
    return np.float32 if in_range and tolerance >= _FINEST_SINGLE else np.float64


def _working_set(weights: Vector, entries: Vector, kept: Indices) -> Indices:
    """Add the terms that enter soonest to the live and `kept` ones, so a failed set only grows."""
    kept = np.union1d(kept, np.flatnonzero(weights))
    entries = entries.copy()
    entries[kept] = -1
    spare = min(_SPARE + len(kept) // 2, len(entries))
    return np.union1d(kept, np.argpartition(entries, -spare)[-spare:])
