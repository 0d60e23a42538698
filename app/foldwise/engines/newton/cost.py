"""The time and memory that a sweep by Newton's method takes."""

from foldwise.engines.base import Cost, Size
from foldwise.engines.descent import GradientDescent
from foldwise.solvers.newton.curvature import MOST_TERMS
from foldwise.terms.layout import Layout

# Vectors of doubles as long as the rows that a fit holds: these, and these for each output.
_ROW_VECTORS, _OUTPUT_VECTORS = 7, 5
# What one core does in a second, roughly.
_PRODUCTS_A_SECOND, _CELLS_A_SECOND, _LOSSES_A_SECOND = 4e10, 4e9, 3e8
SECONDS_A_STEP, _SECONDS_A_FOLD = 1e-4, 1e-3
# Along a path: steps for each candidate, and Hessians in all. Encoding costs some steps more.
_STEPS, _HESSIANS, _ENCODING_STEPS = 3, 3, 15
# From this many products in a pass, single precision saves more than Python's share of a step.
LARGE = 100_000
# With this many folds, each is close enough to the fit on all the rows to start from it.
WARM_FOLDS = 20


def newton_cost(
    layout: Layout, candidates: float, size: Size, solver: GradientDescent | None = None
) -> Cost:
    width, fits, terms = size.classes if size.classes > 2 else 1, size.folds + 1, float(layout.size)
    categories = len(size.schema.categories)
    stored = float(layout.scaled + len(layout.flagged) + categories)
    rank = min(terms, size.rows, MOST_TERMS)
    products = stored * (1 / _CELLS_A_SECOND + 2 * width / _PRODUCTS_A_SECOND)
    step = size.rows * (products + width * (1 + categories) / _LOSSES_A_SECOND)
    # Where each fold is nearly all the rows, one fit lends its Hessians to the others.
    many = size.folds >= WARM_FOLDS and size.rows * terms * width < LARGE
    warm = (many or size.folds == size.rows) and size.rows > terms
    hessians = width * (candidates if warm else _HESSIANS * fits)
    steps = candidates * _STEPS * (step / 2 if warm else step + SECONDS_A_STEP)
    seconds = fits * (_SECONDS_A_FOLD + _ENCODING_STEPS * step + steps)
    seconds += solver.seconds(fits, candidates * step / 2) if solver else 0
    seconds += hessians * (size.rows * stored * min(stored, rank) + rank**3) / _PRODUCTS_A_SECOND
    held = 8 * fits * (candidates * width + 8) * terms + 8 * 12 * size.rows * width
    # Under bounds, the working set takes in every term, whatever their number.
    held += 8 * 4 * (width * terms) ** 2 * ("monotone" in size.extras)
    copies = 3 if terms > size.rows else 1.3
    fit = fit_bytes(size.rows, 8 * copies * (terms if terms > size.rows else stored), terms, width)
    return Cost(seconds, held + fit, layout.size)


def fit_bytes(rows: int, row_bytes: float, terms: float, width: int) -> float:
    hessians = 8 * (4 * width + 4) * min(terms, rows, MOST_TERMS) ** 2
    return rows * (row_bytes + 8 * (_ROW_VECTORS + _OUTPUT_VECTORS * width)) + hessians
