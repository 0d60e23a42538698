"""Check a job when it is submitted, so that what can be known then is refused then."""

from typing import NamedTuple

import pyarrow as pa

from foldwise.analysis.studies import effort
from foldwise.core.context import Budget
from foldwise.core.options import Options
from foldwise.engines.base import Cost, Size, count_candidates
from foldwise.errors import InvalidInput
from foldwise.families import FAMILIES
from foldwise.terms.design import Design
from foldwise.tuning.defaults import with_time_column
from foldwise.tuning.pieces import list_pieces
from foldwise.tuning.preparation import read_labelled
from foldwise.tuning.settling import settle
from foldwise.tuning.spec import JobSpec

# Estimates are rough, so a job is refused only when it is this many times over its limit.
_PLAINLY_TOO_SLOW = 3
# A short limit is a way to say "stop me": the time-out answers those.
_SHORTEST_REFUSED_SECONDS = 600
# Each repeat keeps every row's fold, outputs and line of the held-out predictions.
_BYTES_A_ROW, _BYTES_A_CLASS = 64, 24


class Plan(NamedTuple):
    spec: JobSpec  # with its defaults resolved
    seconds: float  # a rough estimate, on one core
    pieces: int  # how many parts of the search other workers may take; 0 if it is one step
    memory: float  # a rough estimate of the peak, in bytes


def check(spec: JobSpec, table: pa.Table, test_table: pa.Table | None, budget: Budget) -> Plan:
    job = settle(with_time_column(spec, table), table, budget)
    spec, size = job.spec, job.size
    if spec.preprocessing.transforms:
        Design(size.schema, table)  # It refuses a cell that its transform cannot take.
    if test_table is not None:
        read_labelled(test_table, size.schema, job.target, job.roles.weights)
    _check_candidates(spec, budget)
    costs = [_cost(model, spec, size) for model in spec.models]
    for model, cost in zip(spec.models, costs, strict=True):
        _check_memory(model, cost, size)
    seconds = sum(cost.seconds for cost in costs) * effort(spec)
    _check_time(seconds / budget.threads, spec, size)
    return Plan(spec, seconds, len(list_pieces(spec, size)), max(cost.memory for cost in costs))


def _cost(model: Options, spec: JobSpec, size: Size) -> Cost:
    cost = FAMILIES[model.type].cost(model, size)
    repeated = (spec.cv.repeats - 1) * size.rows * (_BYTES_A_ROW + _BYTES_A_CLASS * size.classes)
    return cost._replace(memory=cost.memory + repeated)


def _check_candidates(spec: JobSpec, budget: Budget) -> None:
    # An axis from the data has at least two values.
    candidates = sum(count_candidates(model.axes(), derived=2) for model in spec.models)
    if candidates > budget.candidates:
        raise InvalidInput(
            "too_many_candidates",
            f"The grid has {candidates:,} candidates, past the limit of {budget.candidates:,}. "
            "Give fewer values for a hyperparameter.",
        )
    if spec.cv.method == "none" and candidates > 1:
        loose = [n for m in spec.models for n, v in m.axes().items() if v is None or len(v) > 1]
        raise InvalidInput(
            "needs_validation",
            "cv.method none cannot choose between candidates. Give one model, with one value "
            f"for {' and '.join(dict.fromkeys(loose)) or 'each hyperparameter'}; or use folds.",
        )
    if spec.cv.method == "none" and spec.diagnostics:
        raise InvalidInput("needs_validation", "diagnostics need folds: change cv.method none.")


def _check_memory(model: Options, cost: Cost, size: Size) -> None:
    if cost.memory > size.budget.memory:
        raise InvalidInput(
            "too_much_memory",
            f"{model.type} with {cost.terms:,} terms on {size.rows:,} rows would take about "
            f"{cost.memory / 2**30:,.1f} GiB, past the worker's memory budget of "
            f"{size.budget.memory / 2**30:,.1f} GiB. Lower the degree, or use fewer features, "
            "folds, repeats or candidates.",
        )


def _check_time(seconds: float, spec: JobSpec, size: Size) -> None:
    if seconds > _PLAINLY_TOO_SLOW * max(spec.timeout_seconds, _SHORTEST_REFUSED_SECONDS):
        fewer = "k-fold instead of leave-one-out" if spec.cv.method == "loo" else "fewer folds"
        raise InvalidInput(
            "too_slow",
            f"{size.folds:,} folds of {size.rows:,} rows would take about {seconds:,.0f} seconds, "
            f"far past timeout_seconds ({spec.timeout_seconds:g}). Use {fewer}, fewer candidates "
            "or rows, or a linear model; or raise timeout_seconds.",
        )
