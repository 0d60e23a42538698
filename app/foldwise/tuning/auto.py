"""What `auto` tries on a table, and how it chooses.

The additive model with its kernel part is the most accurate on nearly all real tables, so the time
goes there. Linear models are tried for being easier to read, and for wide and sparse tables.
"""

from collections.abc import Sequence

import numpy as np

from foldwise.core.options import Options, Params
from foldwise.core.tasks import Task
from foldwise.engines.additive.cost import MOST_COLUMNS
from foldwise.engines.base import Size
from foldwise.families import FAMILIES

# Estimated seconds on one core: what any table may spend on its additive model, what each of its
# cells adds, and the most for any table.
_SECONDS, _CELL_SECONDS, _MOST_SECONDS = 60, 5e-6, 400
# Beside an additive model, a linear one may take these seconds, or this share of that model's.
_LINEAR_SECONDS, _LINEAR_SHARE = 2, 0.2
# From the fullest to the cheapest.
_ADDITIVE: tuple[Params, ...] = ({"kernel": [False, True]}, {}, {"pairs": 0})
# A polynomial can beat curves only on a few smooth columns, where it has few terms.
_MOST_POLYNOMIAL_TERMS = 35
# The lasso is tried where there are fewer rows than these for each term.
_FEW_ROWS = 20


def automatic_models(task: Task, size: Size) -> list[Options]:
    """Return them with the quickest first, since a job that nears its time limit keeps those."""
    linear = [model for model in _linear(task, size) if _accepted(model, size)]
    if (additive := _additive(size)) is None:
        return linear
    if size.schema.sparse or len(size.schema.numbers) + len(size.schema.categories) > MOST_COLUMNS:
        return [*linear, additive]
    allowed = max(_LINEAR_SECONDS, _LINEAR_SHARE * _seconds(additive, size))
    return [*(model for model in linear if _seconds(model, size) <= allowed), additive]


def opacity(name: str, params: Params) -> int:
    """Order models by how hard they are to read: lines, curves, polynomials, then a kernel."""
    if params.get("kernel"):
        return 3
    return 2 if params.get("degree", 1) > 1 else int(name == "additive")


def _linear(task: Task, size: Size) -> Sequence[Options]:
    most = min(size.rows / 2, _MOST_POLYNOMIAL_TERMS)
    degrees = [1, *(degree for degree in (2, 3) if size.terms() < size.terms(degree) <= most)]
    if task == "classification":
        return [_options("logistic", degree=degrees)]
    few_rows = size.terms() > 1 and size.rows < _FEW_ROWS * size.terms()
    return [_options("ridge", degree=degrees), *[_options("lasso")] * few_rows]


def _additive(size: Size) -> Options | None:
    if not (sources := len(size.schema.numbers) + len(size.schema.categories)):
        return None
    allowed = min(_SECONDS + _CELL_SECONDS * size.rows * sources, _MOST_SECONDS)
    models = (_options("additive", **fields) for fields in _ADDITIVE)
    return next((m for m in models if _accepted(m, size) and _seconds(m, size) <= allowed), None)


def _options(name: str, **fields: object) -> Options:
    return FAMILIES[name].options.model_validate({"type": name, **fields})


def _accepted(model: Options, size: Size) -> bool:
    return size.extras <= FAMILIES[model.type].accepts(model)


def _seconds(model: Options, size: Size) -> float:
    """Infinite for a model that does not fit in memory."""
    cost = FAMILIES[model.type].cost(model, size)
    return cost.seconds if cost.memory <= size.budget.memory else np.inf
