"""The `decision` of the JSON export: how each kind of model gets from a row to its values."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from foldwise.engines.additive.predictor import AdditivePredictor
from foldwise.engines.linear_model import LinearFamily
from foldwise.errors import InvalidInput
from foldwise.families import FAMILIES
from foldwise.model.fitted import Model
from foldwise.solvers.additive.kernel_part import KernelPart
from foldwise.solvers.additive.lookup import NO_COLUMN, Table
from foldwise.solvers.additive.model import AdditiveFit
from foldwise.terms.base import Document

# An export is built in the API's memory, where each number takes some tens of bytes.
MOST_VALUES = 20_000_000


def describe_decision(model: Model, has_distances: bool) -> Document:
    """Return `numbers`, `terms` and `decision`."""
    values = model.values
    if isinstance(model.predictor, AdditivePredictor):
        sourced = (group for group, _ in model.encoder.layout.sourced_groups)
        terms = [term for group in sourced for term in group.describe(model.encoder)]
        return {"numbers": [], "terms": terms, "decision": _additive(model.predictor.fit, model)}
    if isinstance(FAMILIES[model.type], LinearFamily):
        planes = [_plane(own, has_distances) for own in values["coefficients"]]
        return model.encoder.describe() | {"decision": {"kind": "linear", "machines": planes}}
    pairs = combinations(range(len(values["starts"]) - 1), 2)
    decision = {
        "kind": "kernel",
        "kernel": values["kernel"],
        "origin": doubles(values["origin"]),
        "support_vectors": doubles(values["support_vectors"]),
        "machines": [_duel(values, m, *pair, has_distances) for m, pair in enumerate(pairs)],
    }
    return model.encoder.describe() | {"decision": decision}


def not_exportable(detail: str) -> InvalidInput:
    return InvalidInput("not_exportable", detail)


def doubles(values: Any) -> Any:
    return np.ascontiguousarray(values, np.float64)


def _plane(coefficients: Any, has_distances: bool) -> Document:
    weights = doubles(coefficients[1:])
    norm = np.linalg.norm(weights) if has_distances else None
    return {"intercept": coefficients[0], "weights": weights, "norm": norm}


def _duel(values: Document, machine: int, a: int, b: int, has_distances: bool) -> Document:
    """Unpack one pair's machine from the layout that `engines.kernel.model` describes."""
    starts, coefficients = values["starts"], values["coefficients"]
    own, rival = np.arange(starts[a], starts[a + 1]), np.arange(starts[b], starts[b + 1])
    vectors = np.concatenate([own, rival])
    weights = np.concatenate(
        [coefficients[b - 1, own], coefficients[a, rival] if len(rival) else []]
    )
    return {
        "intercept": values["intercepts"][machine],
        "vectors": vectors[weights != 0],
        "weights": doubles(weights[weights != 0]),
        "norm": values["norms"][machine] if has_distances else None,
    }


def _additive(fit: AdditiveFit, model: Model) -> Document:
    schema = model.schema
    machines = [{"intercept": own, "tables": []} for own in fit.intercepts.tolist()]
    for output, table in zip(fit.outputs.tolist(), fit.smooths.tables(), strict=True):
        machines[output]["tables"].append(_table(table))
    axes = [
        {"feature": schema.columns[own.column].name, **own.describe()}
        | {"knots": doubles(fit.nodes.knots_of(place))}
        for place, own in enumerate(schema.numbers)
    ]
    axes += [
        score | {"knots": doubles(fit.nodes.knots_of(place))}
        for place, score in enumerate(_scores(model), len(axes))
    ]
    axes += [
        {"feature": schema.columns[own.column].name, **own.describe()}
        | {"levels": [*((level,) for level in own.levels), own.pooled][: own.size]}
        for own in schema.categories
    ]
    kernel = fit.kernel and _kernel_part(fit.kernel)
    return {"kind": "additive", "axes": axes, "machines": machines, "kernel": kernel}


def _scores(model: Model) -> Iterator[Document]:
    """Yield the linear score that each text or sparse column gives for each output."""
    start = 1 + model.encoder.layout.first_sourced
    for source in model.schema.sparse:
        for own in model.values["coefficients"]:
            yield {"feature": source.name, "weights": doubles(own[start : start + source.size])}
        start += source.size


def _table(table: Table) -> Document:
    if table.second == NO_COLUMN:
        return {"axes": [table.first], "values": doubles(table.values[:, 0])}
    return {"axes": [table.first, table.second], "values": doubles(table.values)}


def _kernel_part(part: KernelPart) -> Document:
    (tables, of_scores), cells = part
    if cells.landmarks.size > MOST_VALUES:
        raise not_exportable(
            f"This model's kernel part holds {cells.landmarks.size:,} numbers, and an export at "
            f'most {MOST_VALUES:,}. Train it with "kernel": false.'
        )
    each = zip(cells.centres.T, cells.landmarks, cells.coefficients, strict=True)
    return {
        "tables": list(map(_table, tables.tables())),
        "planes": [{"intercept": own[0], "weights": doubles(own[1:])} for own in of_scores],
        "caps": doubles(cells.caps),
        "cells": [
            {
                "centre": doubles(centre),
                "landmarks": np.ascontiguousarray(landmarks.T),
                "weights": cells.unit * doubles(weights),
            }
            for centre, landmarks, weights in each
        ],
    }
