"""What a spec leaves unsaid: its task, its models and its metric."""

import pyarrow as pa

from foldwise.core.arrays import Vector
from foldwise.core.options import Options
from foldwise.core.tasks import Task
from foldwise.engines.base import Size
from foldwise.errors import InvalidInput, quoted
from foldwise.families import FAMILIES
from foldwise.metrics.definitions import METRICS, metric_names
from foldwise.model.target import guess_task
from foldwise.tables.columns import Column
from foldwise.tuning.spec import Auto, JobSpec

# With a class this rare, never predicting it already gives an error rate that looks good.
RARE_CLASS = 0.1


def resolve_task(spec: JobSpec, target: Column, table: pa.Table) -> Task:
    """Settle the task, and check that every field that implies one agrees."""
    implied: dict[str, Task] = {f"task {spec.task}": spec.task} if spec.task else {}
    if not isinstance(spec.model, Auto):
        implied |= {f"model {model.type}": FAMILIES[model.type].task for model in spec.models}
    if spec.metric:
        implied[f"metric {spec.metric}"] = METRICS[spec.metric].task
    if spec.preprocessing.target:
        implied["preprocessing.target"] = "regression"
    if spec.class_weight is not None:
        implied["class_weight"] = "classification"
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


def resolve(spec: JobSpec, task: Task, size: Size, class_shares: Vector) -> JobSpec:
    automatic = isinstance(spec.model, Auto)
    model = _automatic(spec, task, size) if automatic else spec.model
    spec = spec.model_copy(update={"task": task, "model": model})
    uncalibrated = [model.type for model in spec.models if not FAMILIES[model.type].logits]
    if uncalibrated:
        _check_uncalibrated(spec, uncalibrated[0])
    if task == "regression":
        metric = "mse"
    elif not uncalibrated:
        metric = "log_loss"
    elif _moves_threshold(spec):
        metric = "roc_auc"
    else:
        rare = class_shares.min() < RARE_CLASS * class_shares.sum()
        metric = "balanced_accuracy" if rare else "error_rate"
    resolved: dict[str, str] = {"metric": spec.metric or metric}
    if automatic and resolved["metric"] == "balanced_accuracy" and spec.class_weight is None:
        # Unweighted, only a model that memorises its rows ever predicts the rare class, and wins.
        resolved["class_weight"] = "balanced"
    return spec.model_copy(update=resolved)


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


def _automatic(spec: JobSpec, task: Task, size: Size) -> list[Options]:
    families = [family for family in FAMILIES.values() if family.task == task]
    if _needs_probabilities(spec):
        families = [family for family in families if family.logits]
    return [options for family in families if (options := family.automatic(size))]
