"""The time and memory that a linear classifier's sweep takes, and how it spends less."""

import numpy as np
from numpy.typing import DTypeLike

from foldwise.core.options import Options
from foldwise.core.threads import ThreadPool
from foldwise.engines.base import Cost, Size, count_candidates
from foldwise.engines.descent import GradientDescent
from foldwise.engines.newton.c_grid import GRID
from foldwise.engines.newton.tiling import Tiling
from foldwise.engines.problem import Problem
from foldwise.solvers.newton.curvature import MOST_TERMS
from foldwise.terms.layout import Layout

# From this many products in a pass, single precision saves more than Python's share of a step.
_LARGE = 100_000
# Single precision cannot see a penalty this small beside the rows' weight, nor square such numbers.
_WEAKEST_SINGLE, _WIDEST_SINGLE = 1e-11, 1e6
# Below this many values in a pass, threads only take turns with the interpreter.
_THREADED = 150_000
# A row's loss costs as much as this many of its terms.
_LOSS_TERMS = 20
# The folds in progress may take this many times the terms' own size in doubles, and this more.
_HEADROOM, _SPARE_BYTES = 1.2, 130e6
# Vectors of doubles as long as the rows that a fit holds: these, and these for each output.
_ROW_VECTORS, _OUTPUT_VECTORS = 7, 5
# What one core does in a second, roughly.
_PRODUCTS_A_SECOND, _CELLS_A_SECOND, _LOSSES_A_SECOND = 4e10, 4e9, 3e8
_SECONDS_A_STEP, _SECONDS_A_FOLD = 1e-4, 1e-3
# Along a path: steps for each candidate, and Hessians in all. Encoding costs some steps more.
_STEPS, _HESSIANS, _ENCODING_STEPS = 3, 3, 15


def precision_for(problem: Problem, layout: Layout, largest_c: float) -> DTypeLike:
    large = problem.design.size * layout.size * problem.width >= _LARGE
    weakest = 1 / largest_c / problem.weights.sum()
    if layout.scale == "none":
        summary = problem.summary(None)
        variances = (summary.squares / summary.weight)[summary.high > summary.low]
        tame = (variances < _WIDEST_SINGLE**2) & (variances > _WIDEST_SINGLE**-2)
        large &= layout.degree == 1 and bool(tame.all())
        weakest /= variances.max(initial=1)
    return np.float32 if large and weakest >= _WEAKEST_SINGLE else np.float64


def pool_for(problem: Problem, layout: Layout) -> ThreadPool:
    values = problem.design.size * (layout.size + _LOSS_TERMS * problem.width)
    return problem.context.pool if values >= _THREADED else ThreadPool(1)


def folds_at_once(problem: Problem, tiling: Tiling, dtype: DTypeLike) -> int:
    """Fewer folds than threads still use them all, on shares of their rows."""
    rows, budget = problem.design.size, problem.context.budget
    room = min(_HEADROOM * rows * tiling.row_bytes(np.float64) + _SPARE_BYTES, budget.memory / 2)
    own = _fit_bytes(rows, tiling.row_bytes(dtype), tiling.layout.size, problem.width)
    return int(min(max(room // own, 1), budget.threads))


def classifier_cost(options: Options, size: Size, solver: GradientDescent | None = None) -> Cost:
    axes = options.axes()
    layouts = [Layout(size.schema, degree=int(degree)) for degree in axes["degree"] or ()]
    candidates = count_candidates(axes, GRID) / len(layouts)
    costs = [_cost(layout, candidates, size, solver) for layout in layouts]
    seconds, memory, terms = zip(*costs, strict=True)
    return Cost(sum(seconds), max(memory), max(terms))


def _cost(layout: Layout, candidates: float, size: Size, solver: GradientDescent | None) -> Cost:
    width, fits, terms = size.classes if size.classes > 2 else 1, size.folds + 1, float(layout.size)
    categories = len(size.schema.categories)
    stored = float(layout.scaled + len(layout.flagged) + categories)
    rank = min(terms, size.rows, MOST_TERMS)
    products = stored * (1 / _CELLS_A_SECOND + 2 * width / _PRODUCTS_A_SECOND)
    step = size.rows * (products + width * (1 + categories) / _LOSSES_A_SECOND)
    # Where each fold is nearly all the rows, one fit lends its Hessians to the others.
    guided = size.folds == size.rows > terms
    hessians = width * (candidates if guided else _HESSIANS * fits)
    steps = candidates * _STEPS * (step / 2 if guided else step + _SECONDS_A_STEP)
    seconds = fits * (_SECONDS_A_FOLD + _ENCODING_STEPS * step + steps)
    seconds += solver.seconds(fits, candidates * step / 2) if solver else 0
    seconds += hessians * (size.rows * stored * min(stored, rank) + rank**3) / _PRODUCTS_A_SECOND
    held = 8 * fits * (candidates * width + 8) * terms + 8 * 12 * size.rows * width
    copies = 3 if terms > size.rows else 1.3
    fit = _fit_bytes(size.rows, 8 * copies * (terms if terms > size.rows else stored), terms, width)
    return Cost(seconds, held + fit, layout.size)


def _fit_bytes(rows: int, row_bytes: float, terms: float, width: int) -> float:
    hessians = 8 * (4 * width + 4) * min(terms, rows, MOST_TERMS) ** 2
    return rows * (row_bytes + 8 * (_ROW_VECTORS + _OUTPUT_VECTORS * width)) + hessians
