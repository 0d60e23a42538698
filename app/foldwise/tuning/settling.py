"""A spec against its table. Whatever is wrong with either is found here, and no fold is built."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Indices, Mask, Vector
from foldwise.core.context import Budget
from foldwise.engines.base import Size
from foldwise.errors import InvalidInput, Notice, quoted
from foldwise.model.target import Target, check_learnable, settle_target
from foldwise.terms.schema import settle_schema
from foldwise.tuning.compatibility import check_models
from foldwise.tuning.copies import find_copies
from foldwise.tuning.defaults import note_inferred, resolve, resolve_task
from foldwise.tuning.roles import Roles, assign_roles, read_keys, read_weights
from foldwise.tuning.spec import JobSpec
from foldwise.tuning.splits import count_folds, split_test
from foldwise.tuning.width import most_levels, pooled_levels

ClassWeight = Literal["balanced"] | tuple[float, ...] | None


@dataclass(frozen=True)
class Settled:
    spec: JobSpec  # with its defaults resolved
    roles: Roles
    target: Target
    class_weight: ClassWeight
    size: Size
    # For each row of the table:
    values: Vector  # the target in the user's units, or its place among the classes
    fitted: Vector  # the target as it is fitted
    weights: Vector
    # Places in the table:
    rows: Indices
    test_rows: Indices | None
    keys: Indices | None  # of `rows`, as `make_folds` takes them
    notices: list[Notice]


def settle(spec: JobSpec, table: pa.Table, budget: Budget, seek_copies: bool = False) -> Settled:
    """Copies change which rows go where, never whether a job is valid, so submission skips them."""
    spec = note_inferred(spec).model_copy(update={"cv": spec.cv.resolved()})
    roles = assign_roles(spec, table)
    task = resolve_task(spec, roles.target, table)
    log = spec.preprocessing.target == "log"
    target = settle_target(roles.target, table.column(spec.target), task, log)
    values, weights = target.read(table), read_weights(table, roles.weights)
    unexposed = _unexposed(spec, table, values, weights)
    fitted, rows = target.fitted(values), usable_rows(values, weights * ~unexposed)
    check_learnable(target, values, rows)

    labels: Indices | None = values[rows].astype(np.int64) if target.classes else None
    keys = read_keys(table, spec, rows)
    notices = roles.notices + _dropped(spec, values, weights, unexposed)
    notices += target.notices(table, values)
    if seek_copies and (copies := find_copies(table, _compared(roles), rows, labels)):
        grouped = _can_group(spec, copies.groups, labels)
        keys = copies.groups if grouped else keys
        notices += [copies.notice(grouped)] * (spec.cv.method in ("kfold", "loo"))
    usable, test_rows = rows, None
    if spec.test and spec.test.fraction:
        test = split_test(spec.cv, spec.test.fraction, spec.test.seed, len(rows), labels, keys)
        rows, test_rows = np.delete(rows, test), rows[test]
        labels, keys = (None if own is None else np.delete(own, test) for own in (labels, keys))
        check_learnable(target, values, rows)

    settling = None if len(rows) == table.num_rows else rows
    transforms, max_levels = spec.preprocessing.transforms, most_levels(spec)
    schema = settle_schema(table, roles.features, settling, transforms, max_levels)
    notices += pooled_levels(spec, schema)
    shares: Any = np.zeros(0) if labels is None else np.bincount(labels, weights[rows])
    target = _with_positive(target, spec, shares)
    for column, exposure in roles.offsets:
        schema = schema.with_offset(column, exposure, 2 * target.positive - 1)
    folds = count_folds(spec.cv, len(rows), keys)
    in_order = spec.cv.method in ("loo", "kfold") and not spec.cv.shuffle
    leave_one_out = in_order and folds == len(rows)
    size = Size(schema, len(rows), folds, len(target.classes), budget, leave_one_out, spec.extras)
    spec = resolve(spec, task, size, shares)
    check_models(spec, size, table, values, usable)
    return Settled(
        spec=spec,
        roles=roles,
        target=target,
        class_weight=_class_weight(spec, target),
        size=size,
        values=values,
        fitted=fitted,
        weights=weights,
        rows=rows,
        test_rows=test_rows,
        keys=keys,
        notices=notices,
    )


def usable_rows(values: Vector, weights: Vector) -> Indices:
    return np.flatnonzero(~np.isnan(values) & (weights > 0))


def _compared(roles: Roles) -> list[str]:
    """Return the columns in which copies agree, with the target last."""
    inputs = [*roles.features, *(column for column, _ in roles.offsets)]
    return [*dict.fromkeys(column.name for column in inputs), roles.target.name]


def _can_group(spec: JobSpec, groups: Indices, labels: Indices | None) -> bool:
    """Whether the folds are the service's to choose, and the distinct rows can fill them."""
    if "cv.method" not in spec.inferred or spec.cv.method != "kfold":
        return False
    first = np.unique(groups, return_index=True)[1]
    training = 1 - ((spec.test and spec.test.fraction) or 0)
    fewest = len(first) if labels is None else np.bincount(labels[first]).min()
    return bool(training * len(first) > (spec.cv.folds or 0) and training * fewest > 2)


def _with_positive(target: Target, spec: JobSpec, shares: Vector) -> Target:
    """The positive class is the one named, else the rarer, else the later.

    `monotone` and `offset` speak of it, and their meaning must not turn on which class is rarer.
    """
    directed = sorted(spec.extras & {"monotone", "offset"})
    rarer = int(len(shares) != 2 or shares[1] <= shares[0])
    positive = 1 if directed else rarer
    for field in ("positive_class", "threshold", "costs"):
        if getattr(spec, field) is not None and len(target.classes) != 2:
            raise InvalidInput(
                f"invalid_{field}",
                f'{field} is for two classes, but "{spec.target}" has '
                f"{len(target.classes) or 'none'}. Remove it.",
            )
    if spec.positive_class is not None:
        positive = target.place(spec.positive_class, "positive_class")
    elif positive != rarer and (spec.costs or spec.threshold is not None):
        raise InvalidInput(
            "invalid_positive_class",
            f"{'costs' if spec.costs else 'threshold'} would speak of the rarer class, "
            f"{quoted([target.classes[rarer]])}, and {directed[0]} of the later, "
            f"{quoted([target.classes[positive]])}. Name the one that both mean in positive_class.",
        )
    return msgspec.structs.replace(target, positive=positive)


def _class_weight(spec: JobSpec, target: Target) -> ClassWeight:
    if not isinstance(spec.class_weight, dict):
        return spec.class_weight
    given = {target.place(label, "class_weight"): w for label, w in spec.class_weight.items()}
    return tuple(given.get(place, 1.0) for place in range(len(target.classes)))


def _unexposed(spec: JobSpec, table: pa.Table, values: Vector, weights: Vector) -> Mask:
    """With no exposure nothing can happen, so such a row says nothing, or is a mistake."""
    if spec.exposure is None:
        return np.zeros(len(values), bool)
    unexposed: Mask = table.column(spec.exposure).to_numpy() == 0
    if (wrong := np.flatnonzero(unexposed & (values * weights > 0))).size:
        raise InvalidInput(
            "invalid_exposure",
            f'Row {wrong[0] + 1} has 0 in the exposure "{spec.exposure}", and yet '
            f'{values[wrong[0]]:g} in "{spec.target}". Fix either cell, or remove the row.',
        )
    return unexposed


def _dropped(spec: JobSpec, values: Vector, weights: Vector, unexposed: Mask) -> list[Notice]:
    reasons = {
        "missing_target": (np.isnan(values), f'have no "{spec.target}"'),
        "zero_weight": (weights == 0, "have a weight of 0"),
        "zero_exposure": (unexposed, "have an exposure of 0"),
    }
    return [
        Notice(code=code, message=f"{rows.sum():,} of {len(rows):,} rows {why} and were dropped.")
        for code, (rows, why) in reasons.items()
        if rows.any()
    ]
