"""What `auto` tries on a table.

The additive model with its kernel part is the most accurate on nearly all real tables, so the time
goes there. Linear models are tried for being easier to read, and for wide and sparse tables.
"""

import numpy as np

from foldwise.core.options import Options, Params
from foldwise.engines.additive.cost import MOST_COLUMNS
from foldwise.engines.base import Size
from foldwise.families import FAMILIES
from foldwise.metrics.definitions import METRICS, Deviance
from foldwise.terms.text import Words
from foldwise.tuning.compatibility import objection
from foldwise.tuning.spec import JobSpec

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


def automatic_models(spec: JobSpec, size: Size) -> list[Options]:
    """Return them with the quickest first, since a job that nears its time limit keeps those."""
    loss = _loss(spec, size)
    every = _linear(loss, size)
    linear = [model for model in every if not objection(spec, model, size.classes)]
    if (additive := _additive(spec, loss, size)) is None:
        return linear or every[:1]  # If none can serve the spec, the first says why.
    if size.schema.sparse or _sources(size) > MOST_COLUMNS:
        return [*linear, additive]
    allowed = max(_LINEAR_SECONDS, _LINEAR_SHARE * _seconds(additive, size))
    return [*(model for model in linear if _seconds(model, size) <= allowed), additive]


def _loss(spec: JobSpec, size: Size) -> str:
    """A deviance as the metric, or an exposure, asks for a log link."""
    if size.classes or spec.preprocessing.target:
        return "squared"
    if spec.metric and isinstance(METRICS[spec.metric], Deviance):
        return spec.metric.removesuffix("_deviance")
    return "squared" if spec.exposure is None else "poisson"


def _linear(loss: str, size: Size) -> list[Options]:
    most = 0 if "monotone" in size.extras else min(size.rows / 2, _MOST_POLYNOMIAL_TERMS)
    degrees = [1, *(degree for degree in (2, 3) if size.terms() < size.terms(degree) <= most)]
    if size.classes or loss != "squared":
        return [_options("logistic" if size.classes else loss, degree=degrees)]
    if size.schema.sparse:
        # On text, words that come together make the lasso far slower than all the other models.
        lasso = any(not isinstance(source, Words) for source in size.schema.sparse)
    else:
        lasso = size.terms() > 1 and size.rows < _FEW_ROWS * size.terms()
    return [_options("ridge", degree=degrees), *[_options("lasso")] * lasso]


def _additive(spec: JobSpec, loss: str, size: Size) -> Options | None:
    allowed = min(_SECONDS + _CELL_SECONDS * size.rows * _sources(size), _MOST_SECONDS)
    for fields in _ADDITIVE if _sources(size) else ():
        model = _options("additive", loss=loss, **fields)
        if not objection(spec, model, size.classes) and _seconds(model, size) <= allowed:
            return model
    return None


def _sources(size: Size) -> int:
    """A sparse column alone is left to the linear models."""
    texts = sum(isinstance(source, Words) for source in size.schema.sparse)
    return len(size.schema.numbers) + len(size.schema.categories) + texts


def _options(name: str, **fields: object) -> Options:
    return FAMILIES[name].options.model_validate({"type": name, **fields})


def _seconds(model: Options, size: Size) -> float:
    """Infinite for a model that does not fit in memory."""
    cost = FAMILIES[model.type].cost(model, size)
    return cost.seconds if cost.memory <= size.budget.memory else np.inf
