"""Whether a job's models can take its target, its offsets and its rules for the terms."""

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Vector
from foldwise.core.options import Options
from foldwise.engines.additive.options import AdditiveOptions
from foldwise.engines.base import Size
from foldwise.errors import InvalidInput
from foldwise.families import FAMILIES
from foldwise.losses import Loss, Tweedie
from foldwise.metrics.definitions import METRICS, Deviance
from foldwise.terms.offsets import total_offset
from foldwise.tuning.spec import JobSpec

# Under a log link an offset is a logarithm, and nothing that people count or pay is e^100.
_LARGEST_LOG_OFFSET = 100
_NEEDS = {
    "offset": "It is for the linear types other than linear_svm, and for additive",
    "penalty_factors": 'It is for the linear types, without a hard margin (C "inf" in linear_svm)',
    "monotone": "It is for additive, and the linear types at degree 1 without a hard margin",
}


def loss_of(options: Options, classes: int = 0) -> Loss | None:
    return FAMILIES[options.type].loss(options, classes)


def has_log_link(options: Options, classes: int) -> bool:
    loss = loss_of(options, classes)
    return loss is not None and loss.link == "log"


def tweedie_power(spec: JobSpec, classes: int) -> float | None:
    """Return that of the first model that has one."""
    losses = (loss_of(options, classes) for options in spec.models)
    return next((loss.parameter for loss in losses if isinstance(loss, Tweedie)), None)


def objection(spec: JobSpec, options: Options, classes: int) -> InvalidInput | None:
    """Say why this model cannot serve this spec, if it cannot."""
    name, log_link = options.type, has_log_link(options, classes)
    log_target = spec.preprocessing.target == "log"
    if spec.exposure is not None and not (log_link or log_target):
        change = "Set its loss to" if isinstance(options, AdditiveOptions) else "Use"
        remedy = "For classes, use offset" if classes else f"{change} poisson, gamma or tweedie"
        return InvalidInput(
            "invalid_exposure", f"exposure needs a log link, which this {name} lacks. {remedy}."
        )
    if log_link and log_target:
        return InvalidInput(
            "invalid_target",
            f"{name} has a log link already, and predicts means. Remove preprocessing.target.",
        )
    for field in sorted(spec.extras - FAMILIES[name].accepts(options)):
        given = "exposure" if field == "offset" and spec.offset is None else field
        return InvalidInput(
            f"invalid_{given}", f"This {name} cannot take {given}. {_NEEDS[field]}."
        )
    paired = options.paired_columns if isinstance(options, AdditiveOptions) else set()
    for column in sorted(paired & spec.monotone.keys()):
        return InvalidInput(
            "invalid_monotone",
            f'"{column}" is monotone, and a surface could undo that. Remove it from model.pairs.',
        )
    return None


def check_models(spec: JobSpec, size: Size, table: pa.Table, target: Vector, rows: Indices) -> None:
    """`spec` is resolved. `target` covers the table, and `rows` are those that will be scored."""
    for field in sorted(spec.extras - {"penalty_factors"}) if size.classes > 2 else ():
        raise InvalidInput(
            f"invalid_{field}",
            f'{field} is for a number or two classes, but "{spec.target}" has {size.classes}.',
        )
    for options in spec.models:
        if error := objection(spec, options, size.classes):
            raise error
    if not size.classes:
        check_target(spec, target, rows)
    offsets = size.schema.offsets
    total_offset(offsets, (table.column(own.name).to_numpy() for own in offsets))
    if spec.offset is not None:
        _check_offset(spec, size, table.column(spec.offset).to_numpy())


def check_target(spec: JobSpec, target: Vector, rows: Indices) -> None:
    """Refuse a number that a model's loss or the metric is not defined for."""
    users = {loss: options.type for options in spec.models if (loss := loss_of(options))}
    if isinstance(metric := METRICS[spec.metric or "mse"], Deviance):
        users.setdefault(Tweedie(metric.power or tweedie_power(spec, 0) or 1), metric.name)
    for loss, name in users.items():
        if loss.link == "log" and (wrong := rows[~loss.accepts(target[rows])]).size:
            zeros = target[wrong].min() == 0
            raise InvalidInput(
                "invalid_target",
                f'{name} needs {loss.domain} in "{spec.target}", but row {wrong[0] + 1} has '
                f"{target[wrong[0]]:g} ({len(wrong):,} such rows in all). Fix or remove them, or "
                f"use {'tweedie, which takes zeros' if zeros else 'ridge and mse'}.",
            )


def _check_offset(spec: JobSpec, size: Size, values: Vector) -> None:
    links = {has_log_link(options, size.classes) for options in spec.models}
    if len(links) > 1:
        raise InvalidInput(
            "invalid_offset",
            "offset is added to a logarithm in some of these models, and to the target in others. "
            "Train them in separate jobs.",
        )
    logged = True in links or spec.preprocessing.target == "log"
    if logged and (wrong := np.flatnonzero(abs(values) > _LARGEST_LOG_OFFSET)).size:
        raise InvalidInput(
            "invalid_offset",
            f'offset is added to the logarithm of the prediction, but "{spec.offset}" has '
            f"{values[wrong[0]]:g} in row {wrong[0] + 1}. To multiply by it, make it the exposure.",
        )
