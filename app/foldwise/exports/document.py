"""A model as one JSON document, from which any language can predict. docs/exports.md defines it.

The other exports are built from this document.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

from foldwise.core.options import as_json
from foldwise.core.tasks import Label
from foldwise.errors import quoted
from foldwise.exports.decisions import describe_decision, doubles, not_exportable
from foldwise.model.fitted import Model
from foldwise.serving.predictor import Predictor
from foldwise.tables import Column
from foldwise.terms.base import Document

_DENSE_KINDS = {"product", "missing", "level"}


class ExportedModel(TypedDict):
    """All that a prediction needs. The manual's page on exports defines each part."""

    format: Annotated[Literal["foldwise"], Field(description="Marks the file.")]
    format_version: Annotated[Literal[1, 2], Field(description="The lowest whose rules suffice.")]
    model: Annotated[Document, Field(description="Its `id`, `name` and `version`.")]
    type: Annotated[str, Field(description="The model's type.")]
    params: Annotated[Document, Field(description="The selected hyperparameters.")]
    target: Annotated[str, Field(description="The column that it predicts.")]
    classes: Annotated[list[Label] | None, Field(description="A classifier's labels, sorted.")]
    log_target: Annotated[bool, Field(description="Whether the prediction is e to the value.")]
    features: Annotated[list[Document], Field(description="The columns to supply.")]
    numbers: Annotated[list[Document], Field(description="How cells become scaled numbers.")]
    terms: Annotated[list[Document], Field(description="How a row becomes a vector.")]
    decision: Annotated[Document, Field(description="How it gets a value for each machine.")]
    calibration: Annotated[Document | None, Field(description="How values become logits.")]
    offsets: NotRequired[Annotated[list[Document], Field(description="Columns added to them.")]]
    threshold: NotRequired[Annotated[Document, Field(description="Where the job set one.")]]


def as_document(predictor: Predictor) -> ExportedModel:
    """Return plain values and arrays in C order, which orjson writes."""
    stored, model = predictor.stored, predictor.model
    document: Any = {
        "format": "foldwise",
        "format_version": 1,
        "model": {"id": stored.id, "name": stored.name, "version": stored.version},
        "type": model.type,
        "params": as_json(model.params),
        "target": model.target.column.name,
        "classes": list(model.target.classes) or None,
        "log_target": model.readout.log_target,
        "features": [_feature(column) for column in model.schema.columns],
        **describe_decision(model, predictor.surfaces > 0),
        "calibration": _calibration(model),
    }
    if offsets := model.schema.offsets:
        document["offsets"] = [
            {"feature": o.name, "log": o.exposure, "sign": o.sign} for o in offsets
        ]
    if model.threshold not in (None, replace(model.readout, threshold=None).threshold_in_force()):
        document["threshold"] = {"class": model.target.positive, "probability": model.threshold}
    exported: ExportedModel = document | {"format_version": 2 if _is_new(document) else 1}
    return exported


def check_terms(document: ExportedModel, form: str) -> None:
    """Refuse text and sparse columns, which only the JSON can hold."""
    if names := [term["feature"] for term in document["terms"] if term["kind"] not in _DENSE_KINDS]:
        raise not_exportable(
            f"format={form} cannot express the text or sparse column {quoted(names)}. Use "
            "format=json, or train without it."
        )


def _is_new(document: ExportedModel) -> bool:
    """Whether a program that was written for version 1 would predict it wrongly."""
    entries = *document["numbers"], *document["terms"]
    return (
        bool(document.keys() & {"offsets", "threshold"})
        or document["decision"]["kind"] == "additive"
        or any("missing" in feature for feature in document["features"])
        or any(term["kind"] not in _DENSE_KINDS for term in document["terms"])
        or any(entry.get("calendar") in ("time", "hour") for entry in entries)
    )


def _feature(column: Column) -> Document:
    matching = {"folded": column.folded, "by_value": column.by_value}
    feature: Document = {"name": column.name, "type": column.type}
    feature |= matching if column.holds_labels else {}
    if column.type == "datetime" and column.format > 1:
        feature |= {"local": True, "clock": column.clock}
    if column.missing:
        feature["missing"] = column.missing_numbers or list(column.missing)
    return feature


def _calibration(model: Model) -> Document | None:
    classes = len(model.target.classes)
    if model.calibration is not None:
        return {"slope": model.calibration[0], "offsets": doubles(model.calibration[1:])}
    if classes and model.readout.logits:
        return {"slope": 1.0, "offsets": [0.0] * (classes if classes > 2 else 1)}
    return None
