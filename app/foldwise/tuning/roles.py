"""The part that each column plays in a job: target, weight, offset, fold key or feature."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Indices, Vector
from foldwise.errors import InvalidInput, Notice
from foldwise.tables import Column, columns_of, suggestion
from foldwise.tuning.spec import JobSpec
from foldwise.tuning.width import usable_features


class Roles(NamedTuple):
    target: Column
    features: list[Column]
    weights: Column | None
    offsets: list[tuple[Column, bool]]  # each with whether it is an exposure
    notices: list[Notice]


def assign_roles(spec: JobSpec, table: pa.Table) -> Roles:
    columns = {column.name: column for column in columns_of(table.schema)}
    _check_names(spec, columns)
    key = columns.get(spec.cv.column or "")
    # A date that orders the folds is known for new rows too, and carries the trend.
    dated = key is not None and key.type == "datetime" and spec.cv.method == "time"
    reserved = {
        spec.target,
        spec.weights,
        spec.exposure,
        spec.offset,
        None if dated else spec.cv.column,
    }
    left_out = {*spec.exclude, *(reserved if spec.features is None else ())}
    chosen = [
        columns[name] for name in dict.fromkeys(spec.features or columns) if name not in left_out
    ]
    features, notices = usable_features(spec, table, chosen)
    _check_features(spec, features)
    weights = None if spec.weights is None else columns[spec.weights]
    return Roles(columns[spec.target], features, weights, _offsets(spec, columns), notices)


def read_weights(table: pa.Table, column: Column | None) -> Vector:
    if column is None:
        return np.ones(table.num_rows)
    if column.type != "number":
        raise InvalidInput(
            "invalid_weights", f'weights needs numbers, but "{column.name}" is {column.type}.'
        )
    weights: Vector = table.column(column.name).to_numpy()
    if (wrong := np.flatnonzero(~(weights >= 0))).size:
        value = "none" if np.isnan(weights[wrong[0]]) else f"{weights[wrong[0]]:g}"
        raise InvalidInput(
            "invalid_weights",
            f'Column "{column.name}" needs a weight of 0 or more in every row, but row '
            f"{wrong[0] + 1} has {value}. Fix the cell.",
        )
    return weights


def read_keys(table: pa.Table, spec: JobSpec, rows: Indices) -> Indices | None:
    """Rank the values of `cv.column`."""
    if spec.cv.column is None:
        return None
    cells = table.column(spec.cv.column).take(rows)
    if cells.null_count:
        row = rows[pc.index(cells.is_null(), True).as_py()] + 1
        raise InvalidInput(
            "invalid_cv_column",
            f'cv.column "{spec.cv.column}" is empty in row {row}, which would belong to no fold. '
            "Fill the cell, or remove the row.",
        )
    if spec.cv.method == "time" and cells.type not in (pa.float64(), pa.timestamp("us")):
        raise InvalidInput(
            "invalid_cv_column",
            f'Time folds need dates or numbers, but "{spec.cv.column}" holds text such as '
            f'"{cells[0]}". Upload with types={spec.cv.column}:datetime.',
        )
    return np.asarray(pc.rank(cells, tiebreaker="dense").to_numpy().astype(np.int64))


def _check_names(spec: JobSpec, columns: dict[str, Column]) -> None:
    fields: dict[str, Sequence[str | None]] = {
        "target": [spec.target],
        "weights": [spec.weights],
        "exposure": [spec.exposure],
        "offset": [spec.offset],
        "penalty_factors": list(spec.penalty_factors),
        "monotone": list(spec.monotone),
        "cv.column": [spec.cv.column],
        "features": spec.features or [],
        "exclude": spec.exclude,
        "preprocessing.transforms": list(spec.preprocessing.transforms),
    }
    for field, names in fields.items():
        for name in names:
            if name is not None and name not in columns:
                hint = suggestion(name, list(columns))
                raise InvalidInput(
                    "unknown_column", f'{field} names "{name}", which the table lacks. {hint}'
                )
    for field in ("target", "cv.column"):
        if (name := fields[field][0]) is not None and columns[name].type == "sparse":
            raise InvalidInput(
                f"invalid_{field.replace('.', '_')}",
                f'{field} needs one value in each row, but "{name}" is sparse.',
            )
    for field in ("features", "weights", "exposure", "offset"):
        if spec.target in fields[field]:
            raise InvalidInput(
                "target_reused", f'The target "{spec.target}" is also in {field}. Remove it there.'
            )


def _offsets(spec: JobSpec, columns: dict[str, Column]) -> list[tuple[Column, bool]]:
    names = {"exposure": spec.exposure, "offset": spec.offset}
    given = {field: columns[name] for field, name in names.items() if name is not None}
    for field, column in given.items():
        if column.type != "number":
            raise InvalidInput(
                f"invalid_{field}", f'{field} needs numbers, but "{column.name}" is {column.type}.'
            )
    return [(column, field == "exposure") for field, column in given.items()]


def _check_features(spec: JobSpec, features: list[Column]) -> None:
    """Check the fields whose keys must be features."""
    fields: list[tuple[str, str, Collection[str], bool]] = [
        ("invalid_transform", "preprocessing.transforms", spec.preprocessing.transforms, True),
        ("invalid_monotone", "monotone", spec.monotone, True),
        ("invalid_penalty_factors", "penalty_factors", spec.penalty_factors, False),
    ]
    for code, field, names, numbers in filter(lambda entry: entry[2], fields):
        allowed = {column.name for column in features if column.type == "number" or not numbers}
        for name in (name for name in names if name not in allowed):
            raise InvalidInput(
                code,
                f'{field} names "{name}", which is not {"a number column " * numbers}among the '
                "features. Remove it there.",
            )
