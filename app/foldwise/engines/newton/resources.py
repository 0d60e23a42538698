"""Which precision a sweep by Newton's method uses, and how many folds it fits at once."""

import numpy as np
from numpy.typing import DTypeLike

from foldwise.engines.newton.cost import LARGE, fit_bytes
from foldwise.engines.newton.tiling import Tiling
from foldwise.engines.problem import Problem
from foldwise.terms.layout import Layout

# Single precision cannot see a penalty this small beside the rows' weight, nor square such numbers.
_WEAKEST_SINGLE, _WIDEST_SINGLE = 1e-11, 1e6
# Below this many values in a pass, threads only take turns with the interpreter.
_THREADED = 150_000
# A row's loss costs as much as this many of its terms.
_LOSS_TERMS = 20
# The folds in progress may take this many times the terms' own size in doubles, and this more.
_HEADROOM, _SPARE_BYTES = 1.2, 130e6


def precision_for(problem: Problem, layout: Layout, weakest: float) -> DTypeLike:
    """`weakest` is the smallest penalty, over the rows' total weight."""
    large = problem.design.size * layout.size * problem.width >= LARGE
    large &= _WIDEST_SINGLE**-2 < float(problem.target.max()) < _WIDEST_SINGLE**2
    if layout.scale == "none":
        summary = problem.summary(None)
        variances = (summary.squares / summary.weight)[summary.high > summary.low]
        tame = (variances < _WIDEST_SINGLE**2) & (variances > _WIDEST_SINGLE**-2)
        large &= layout.degree == 1 and bool(tame.all())
        weakest /= variances.max(initial=1)
    return np.float32 if large and weakest >= _WEAKEST_SINGLE else np.float64


def folds_at_once(problem: Problem, tiling: Tiling, dtype: DTypeLike) -> int:
    """Fewer folds than threads still use them all, on shares of their rows."""
    rows, budget = problem.design.size, problem.context.budget
    room = min(_HEADROOM * rows * tiling.row_bytes(np.float64) + _SPARE_BYTES, budget.memory / 2)
    own = fit_bytes(rows, tiling.row_bytes(dtype), tiling.layout.size, problem.width)
    return int(min(max(room // own, 1), budget.threads))


def worth_threads(problem: Problem, layout: Layout) -> bool:
    return problem.design.size * (layout.size + _LOSS_TERMS * problem.width) >= _THREADED
