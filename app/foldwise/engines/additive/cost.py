"""How much of a table one additive fit takes on, and what that costs."""

from dataclasses import replace

from foldwise.engines.additive.options import AdditiveOptions
from foldwise.engines.additive.predictor import column_sources
from foldwise.engines.base import Cost, Size
from foldwise.engines.sparse.cost import sparse_cost
from foldwise.solvers.additive import fitting, kernel_part, metric
from foldwise.solvers.additive.cells import cell_shape
from foldwise.terms.layout import Layout

# Past these, a fit takes the columns most related to the target, and a sample of the rows. They
# are constants, so that a model never depends on the worker's memory.
MOST_COLUMNS = 400
_MOST_CELLS = 120_000_000
# Training scores are taken on at most these rows, since a kernel part predicts slowly.
SCORED_ROWS = 30_000
_USUAL_PAIRS = fitting.PAIR_ROUNDS * fitting.PAIRS_A_ROUND
_USUAL_COORDINATES = 40

# Measured on one core, in seconds.
_STEP, _STEP_ROW = 1.5e-4, 6e-9  # a smooth's turn in a sweep, and each row in it
_SCORE = 1e-8  # each row's score for each class, taken again for every class's sweep
_METRIC_STEP, _LANDMARK = 1.5e-3, 7e-6


def fitted_rows(rows: int, columns: int, width: int) -> int:
    return min(rows, _MOST_CELLS // (min(columns, MOST_COLUMNS) + _USUAL_PAIRS + 4 * width))


def fit_cost(options: AdditiveOptions, size: Size) -> Cost:
    """Estimate one fit on all the rows."""
    width = size.classes if size.classes > 2 else 1
    sources = len(column_sources(size.schema, width))
    columns = min(sources, MOST_COLUMNS)
    rows = fitted_rows(size.rows, sources, width)
    if isinstance(options.pairs, list):
        pairs = len(options.source_pairs(size.schema))
    else:
        wanted = _USUAL_PAIRS // 2 if options.pairs == "auto" else options.pairs
        pairs = min(wanted, columns * (columns - 1) // 2)
    later = fitting.PAIR_ROUNDS * fitting.PAIR_SWEEPS * (pairs > 0)
    sweeps = len(fitting.DAMPINGS) + later
    steps = sweeps * columns + later * pairs + sources * (sources > columns)
    seconds = width * (steps * (_STEP + _STEP_ROW * rows) + sweeps * width * rows * _SCORE)
    memory = rows * (8 * columns + 8 * pairs + 40 * width + 60) + 1e5 * width * (columns + pairs)
    if options.has_kernel:
        kernel_rows = min(rows, kernel_part.MOST_ROWS)
        cells, landmarks = cell_shape(kernel_rows)
        seconds += (metric.STEPS + 6 * width) * _METRIC_STEP * min(rows / metric.NEIGHBOURS, 1)
        seconds += (width + 1) * cells * landmarks * _LANDMARK * landmarks / 1000
        memory += kernel_rows * (24 * min(2 * columns + 1, _USUAL_COORDINATES) + 32 * width + 250)
    if size.schema.sparse:  # Cross-fitting takes about what one short path does.
        scoring = sparse_cost(Layout(size.schema), 5, replace(size, folds=0))
        seconds, memory = seconds + scoring.seconds, memory + scoring.memory
    return Cost(seconds, memory, width * (columns + pairs))
