"""What a spec leaves unsaid: its task, its models and its metric."""

import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Vector
from foldwise.core.tasks import Task
from foldwise.engines.base import Size
from foldwise.errors import InvalidInput, Notice, quoted
from foldwise.families import FAMILIES
from foldwise.metrics.definitions import METRICS, Deviance, metric_names
from foldwise.model.target import few_values, guess_task
from foldwise.tables.columns import Column, columns_of
from foldwise.tuning.auto import automatic_models
from foldwise.tuning.compatibility import has_log_link, tweedie_power
from foldwise.tuning.spec import Auto, JobSpec

# With a class this rare, never predicting it already gives an error rate that looks good.
RARE_CLASS = 0.1
# A target of no more whole numbers than these may be classes.
_MOST_CODES = 10


def with_time_column(spec: JobSpec, table: pa.Table) -> JobSpec:
    """Let the table's one date order time folds that name no column."""
    if spec.cv.method != "time" or spec.cv.column is not None:
        return spec
    dated = (column.name for column in columns_of(table.schema) if column.is_date)
    dates = [name for name in dated if len(set(pc.min_max(table[name]).as_py().values())) > 1]
    if len(dates) > 1:
        raise InvalidInput(
            "invalid_cv_column",
            f"Time folds need one order, but the table has several dates: {quoted(dates)}. Name "
            "the one that orders the rows in cv.column.",
        )
    if not dates:
        return spec
    return spec.model_copy(update={"cv": spec.cv.model_copy(update={"column": dates[0]})})


def note_inferred(spec: JobSpec) -> JobSpec:
    """Record what was left to the service, which a resolved spec would no longer show."""
    unsaid = {
        "task": not _implied_tasks(spec),
        "cv.method": "method" not in spec.cv.model_fields_set,
    }
    inferred = [name for name, left in unsaid.items() if left or name in spec.inferred]
    return spec.model_copy(update={"inferred": inferred})


def explain_inferred(spec: JobSpec, target: Vector) -> list[Notice]:
    """Warn of a number target that may be classes in code."""
    if "task" not in spec.inferred or spec.task != "regression":
        return []
    codes = few_values(target, _MOST_CODES)
    if codes is None or (codes % 1).any() or len(target) < 2 * len(codes):
        return []
    message = (
        f'"{spec.target}" holds only {", ".join(f"{code:.0f}" for code in codes)}, and is '
        "predicted as a quantity. If those are codes for classes, set task to classification; if "
        "not, task regression silences this."
    )
    return [Notice(code="coded_classes", message=message)]


def resolve_task(spec: JobSpec, target: Column, table: pa.Table) -> Task:
    """Settle the task, and check that every field that implies one agrees."""
    implied = _implied_tasks(spec)
    if not implied:
        return guess_task(target, table)
    first, task = next(iter(implied.items()))
    for field, other in implied.items():
        if other != task:
            raise InvalidInput(
                "task_mismatch",
                f"{first} is for {task}, but {field} is for {other}. Change one of them; the "
                f"metrics for {task} are {quoted(metric_names(task))}.",
            )
    return task


def _implied_tasks(spec: JobSpec) -> dict[str, Task]:
    implied: dict[str, Task] = {f"task {spec.task}": spec.task} if spec.task else {}
    if not isinstance(spec.model, Auto):
        implied |= {f"model {m.type}": own for m in spec.models if (own := FAMILIES[m.type].task)}
    if spec.metric:
        implied[f"metric {spec.metric}"] = METRICS[spec.metric].task
    if spec.preprocessing.target:
        implied["preprocessing.target"] = "regression"
    if spec.class_weight is not None:
        implied["class_weight"] = "classification"
    return implied


def resolve(spec: JobSpec, task: Task, size: Size, class_shares: Vector) -> JobSpec:
    if isinstance(spec.model, Auto):
        rule = spec.select if "select" in spec.model_fields_set else "readable"
        spec = spec.model_copy(update={"model": automatic_models(spec, size), "select": rule})
    spec = spec.model_copy(update={"task": task})
    uncalibrated = [model.type for model in spec.models if not FAMILIES[model.type].logits]
    if uncalibrated:
        _check_uncalibrated(spec, uncalibrated[0])
    if task == "regression":
        metric = _regression_metric(spec)
    elif not uncalibrated:
        metric = "log_loss"
    elif _moves_threshold(spec):
        metric = "roc_auc"
    else:
        rare = class_shares.min() < RARE_CLASS * class_shares.sum()
        metric = "balanced_accuracy" if rare else "error_rate"
    return spec.model_copy(update={"metric": spec.metric or metric})


def _regression_metric(spec: JobSpec) -> str:
    """Another model may predict 0 or less, where a deviance is not defined."""
    if not all(has_log_link(options, 0) for options in spec.models):
        return "mse"
    deviances = {m.power: m.name for m in METRICS.values() if isinstance(m, Deviance)}
    return deviances.get(tweedie_power(spec, 0), deviances[None])


def _moves_threshold(spec: JobSpec) -> bool:
    return spec.threshold is not None or spec.costs is not None


def _needs_probabilities(spec: JobSpec) -> bool:
    """Whether candidates cannot be scored without them."""
    reads = spec.metric and METRICS[spec.metric].reads
    return reads == "probabilities" or (reads == "labels" and _moves_threshold(spec))


def _check_uncalibrated(spec: JobSpec, name: str) -> None:
    if _needs_probabilities(spec):
        remedy = "roc_auc; the report still gives every metric at the threshold"
        raise InvalidInput(
            "metric_not_supported",
            f"{name} has no probabilities until it is selected and calibrated, so it cannot be "
            f"tuned on {spec.metric}. Use "
            f"{remedy if _moves_threshold(spec) else 'error_rate or roc_auc'}.",
        )
    if _moves_threshold(spec) and spec.cv.method == "none":
        raise InvalidInput(
            "invalid_threshold",
            f"A threshold needs probabilities, which {name} learns from held-out rows. Choose a "
            "cv.method other than none, or use logistic.",
        )
