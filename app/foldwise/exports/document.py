"""A model as one JSON document, from which any language can predict. docs/exports.md defines it."""

from itertools import combinations
from typing import Any, Literal

import numpy as np
from typing_extensions import TypedDict

from foldwise.core.options import as_json
from foldwise.core.tasks import Label
from foldwise.engines.kernel.family import KernelFamily
from foldwise.engines.linear_model import LinearFamily
from foldwise.errors import InvalidInput
from foldwise.families import FAMILIES
from foldwise.model.fitted import Model
from foldwise.serving.predictor import Predictor
from foldwise.tables import Column

Document = dict[str, Any]


class ExportedModel(TypedDict):
    """All that a prediction needs. The manual's page on exports defines each part."""

    format: Literal["foldwise"]
    format_version: Literal[1, 2]
    model: Document
    type: str
    params: Document
    target: str
    classes: list[Label] | None
    log_target: bool
    features: list[Document]
    numbers: list[Document]
    terms: list[Document]
    decision: Document
    calibration: Document | None


def as_document(predictor: Predictor) -> ExportedModel:
    """Return plain values and arrays in C order, which orjson writes."""
    stored, model = predictor.stored, predictor.model
    described = model.encoder.describe()
    return {
        "format": "foldwise",
        "format_version": 2 if _needs_version_2(model, described) else 1,
        "model": {"id": stored.id, "name": stored.name, "version": stored.version},
        "type": model.type,
        "params": as_json(model.params),
        "target": model.target.column.name,
        "classes": list(model.target.classes) or None,
        "log_target": model.target.log,
        "features": [_feature(column) for column in model.schema.columns],
        "numbers": described["numbers"],
        "terms": described["terms"],
        "decision": _decision(model, predictor.surfaces > 0),
        "calibration": _calibration(model),
    }


def _needs_version_2(model: Model, described: Document) -> bool:
    """A program that was written for version 1 would predict these wrongly."""
    parts = {own.get("calendar") for own in (*described["numbers"], *described["terms"])}
    return bool(parts & {"time", "hour"}) or any(own.missing for own in model.schema.columns)


def _feature(column: Column) -> Document:
    matching = {"folded": column.folded, "by_value": column.by_value}
    feature: Document = {"name": column.name, "type": column.type}
    feature |= matching if column.holds_labels else {}
    if column.type == "datetime" and column.format > 1:
        feature |= {"local": True, "clock": column.clock}
    if column.missing:
        feature["missing"] = column.missing_numbers or list(column.missing)
    return feature


def _decision(model: Model, has_distances: bool) -> Document:
    family, values = FAMILIES[model.type], model.values
    if isinstance(family, LinearFamily):
        return {
            "kind": "linear",
            "machines": [_plane(c, has_distances) for c in values["coefficients"]],
        }
    if isinstance(family, KernelFamily):
        pairs = combinations(range(len(values["starts"]) - 1), 2)
        return {
            "kind": "kernel",
            "kernel": values["kernel"],
            "origin": _doubles(values["origin"]),
            "support_vectors": _doubles(values["support_vectors"]),
            "machines": [_duel(values, m, *pair, has_distances) for m, pair in enumerate(pairs)],
        }
    raise InvalidInput("not_exportable", f"The JSON format cannot express a {model.type} model.")


def _plane(coefficients: Any, has_distances: bool) -> Document:
    weights = _doubles(coefficients[1:])
    norm = np.linalg.norm(weights) if has_distances else None
    return {"intercept": coefficients[0], "weights": weights, "norm": norm}


def _duel(values: Document, machine: int, a: int, b: int, has_distances: bool) -> Document:
    """Unpack one pair's machine from the layout that `families.kernel_model` describes."""
    starts, coefficients = values["starts"], values["coefficients"]
    own, rival = np.arange(starts[a], starts[a + 1]), np.arange(starts[b], starts[b + 1])
    vectors = np.concatenate([own, rival])
    weights = np.concatenate(
        [coefficients[b - 1, own], coefficients[a, rival] if len(rival) else []]
    )
    return {
        "intercept": values["intercepts"][machine],
        "vectors": vectors[weights != 0],
        "weights": _doubles(weights[weights != 0]),
        "norm": values["norms"][machine] if has_distances else None,
    }


def _calibration(model: Model) -> Document | None:
    if model.calibration is not None:
        return {"slope": model.calibration[0], "offsets": _doubles(model.calibration[1:])}
    if model.target.classes and FAMILIES[model.type].logits:
        return {"slope": 1.0, "offsets": [0.0] * len(model.values["coefficients"])}
    return None


def _doubles(values: Any) -> Any:
    return np.ascontiguousarray(values, np.float64)
