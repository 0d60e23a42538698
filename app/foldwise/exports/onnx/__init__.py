"""The JSON export as an ONNX model, in double precision and standard operators."""

from collections.abc import Mapping
from importlib.metadata import version

import numpy as np
import orjson
from onnx import helper

from foldwise.exports.decisions import not_exportable
from foldwise.exports.document import ExportedModel, check_terms
from foldwise.exports.onnx.additive import additive_scores
from foldwise.exports.onnx.graph import DOUBLE, INTEGER, ML, Graph, Value
from foldwise.exports.onnx.inputs import Inputs
from foldwise.exports.onnx.machines import kernel_scores, linear_scores
from foldwise.tables import Column

_SCORES = {"linear": linear_scores, "kernel": kernel_scores, "additive": additive_scores}
# Old enough for runtimes of 2023.
_OPERATOR_SETS, _IR_VERSION = {"": 18, ML: 3}, 8
_OUTPUTS = "prediction", "probabilities"


def as_onnx(document: ExportedModel, columns: Mapping[str, Column]) -> bytes:
    check_terms(document, "onnx")
    if clashes := [name for name in _OUTPUTS[: 1 + bool(document["classes"])] if name in columns]:
        raise not_exportable(
            f'ONNX cannot have an input and an output both named "{clashes[0]}". Rename that '
            "column and train again, or use format=json."
        )
    inputs = Inputs(graph := Graph.beside(list(columns)), columns)
    scores = _SCORES[document["decision"]["kind"]](document, inputs)
    for offset in document.get("offsets", []):
        cells = inputs.cells(offset["feature"])
        scores += (cells.then("Log") if offset["log"] else cells) * float(offset["sign"])
    outputs = []
    for name, (value, kind, shape) in zip(_OUTPUTS, _outputs(document, scores), strict=False):
        graph.nodes.append(helper.make_node("Identity", [value.name], [name]))
        outputs.append(helper.make_tensor_value_info(name, kind, ["n", *shape]))
    model = helper.make_model(
        helper.make_graph(
            graph.nodes, document["type"], inputs.declared(), outputs, graph.constants
        ),
        opset_imports=[helper.make_opsetid(*own) for own in _OPERATOR_SETS.items()],
        ir_version=_IR_VERSION,
        producer_name="foldwise",
        producer_version=version("foldwise"),
    )
    about = {
        "model": document["model"],
        "target": document["target"],
        "classes": document["classes"],
    }
    helper.set_model_props(model, {name: orjson.dumps(own).decode() for name, own in about.items()})
    return bytes(model.SerializeToString())


def _outputs(document: ExportedModel, scores: Value) -> list[tuple[Value, int, list[int]]]:
    """Return the prediction and any probabilities, each with its type and a row's shape."""
    if not (classes := document["classes"]):
        return [((scores.then("Exp") if document["log_target"] else scores).take(0), DOUBLE, [])]
    labels = np.array(classes, object if isinstance(classes[0], str) else None)
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    if len(classes) == 2:
        places = scores.take(0).then("Greater", 0.0).to(INTEGER)
    else:
        places = scores.then("ArgMax", axis=-1, keepdims=0)
    if not (calibration := document["calibration"]):
        return [(places.among(labels), kind, [])]
    logits = scores * float(calibration["slope"]) + np.array(calibration["offsets"], np.float64)
    chances = (logits * np.array([0.0, 1.0]) if len(classes) == 2 else logits).then("Softmax")
    if threshold := document.get("threshold"):
        reached = chances.take(threshold["class"]).then("GreaterOrEqual", threshold["probability"])
        places = reached.then("Where", threshold["class"], 1 - threshold["class"])
    return [(places.among(labels), kind, []), (chances, DOUBLE, [len(classes)])]
