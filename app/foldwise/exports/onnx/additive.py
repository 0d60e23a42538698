"""An additive model in ONNX: from the inputs to scores of shape (rows, outputs)."""

from functools import partial

import numpy as np

from foldwise.core.arrays import Indices
from foldwise.exports.document import ExportedModel
from foldwise.exports.levels import Coding
from foldwise.exports.onnx.graph import DOUBLE, INTEGER, Value
from foldwise.exports.onnx.inputs import Inputs, or_at_gaps
from foldwise.terms.base import Document


def additive_scores(document: ExportedModel, inputs: Inputs) -> Value:
    decision, join = document["decision"], inputs.graph.join
    machines, zero = decision["machines"], inputs.constant(0.0)
    # The last position is 0, and stands for the second axis that a curve lacks.
    positions = join([*(_position(axis, inputs) for axis in decision["axes"]), zero])
    scores = zero + np.array([machine["intercept"] for machine in machines])
    if tables := [table for machine in machines for table in machine["tables"]]:
        owners = np.repeat(np.eye(len(machines)), [len(own["tables"]) for own in machines], axis=0)
        scores += _interpolate(tables, positions) @ owners
    if not (kernel := decision["kernel"]):
        return scores
    coordinates = [_interpolate(kernel["tables"], positions)] if kernel["tables"] else []
    coordinates += [scores @ own["weights"][:, None] + own["intercept"] for own in kernel["planes"]]
    return scores + inputs.graph.each_row(join(coordinates), partial(_kernel_part, kernel))


def _position(axis: Document, inputs: Inputs) -> Value:
    if "levels" in axis:
        codes = inputs.codes(Coding(axis["feature"], axis["calendar"], axis["levels"]))
        return (codes % (len(axis["levels"]) + 1)).to(DOUBLE)
    knots, position = axis["knots"], inputs.constant(0.0)
    if len(knots) > 1:
        passed = (inputs.number(axis) - knots[:-1]) / np.diff(knots)
        position = passed.then("Clip", 0.0, 1.0).reduce("Sum", keep=True)
    return or_at_gaps(inputs.cells(axis["feature"]), float(len(knots)), position)


def _interpolate(tables: list[Document], positions: Value) -> Value:
    """Return shape (rows, tables)."""
    shapes = np.array([(*table["values"].shape, 1)[:2] for table in tables])
    axes = np.array([(*table["axes"], -1)[:2] for table in tables])
    entries = positions.graph.constant(np.concatenate([own["values"].ravel() for own in tables]))
    (node, along), (other, across) = (
        _split(positions.take(axes[:, side]), shapes[:, side]) for side in (0, 1)
    )
    down, right, sizes = shapes[:, 1], np.minimum(shapes[:, 1] - 1, 1), shapes.prod(axis=1)
    corner = node * down + other + (np.cumsum(sizes) - sizes)
    near, far = (
        _between(at.among(entries), (at + right).among(entries), across)
        for at in (corner, corner + down)
    )
    return _between(near, far, along)


def _split(positions: Value, nodes: Indices) -> tuple[Value, Value]:
    """Return the node before each position, and the way on to the next."""
    node = positions.to(INTEGER).then("Min", np.maximum(nodes - 2, 0)).then("Max", 0)
    return node, positions - node.to(DOUBLE)


def _between(start: Value, end: Value, share: Value) -> Value:
    return start + (end - start) * share


def _kernel_part(kernel: Document, point: Value) -> Value:
    """Return one row's part in each output."""
    graph, cells = point.graph, kernel["cells"]

    def distances(points: Value) -> Value:
        return (points - point).then("Abs").then("Min", kernel["caps"]).reduce("Sum")

    def stacked(field: str) -> Value:
        return graph.constant(np.array([cell[field] for cell in cells]))

    if len(cells) == 1:
        nearest, shares = graph.constant([0]), graph.constant([1.0])
    else:
        away, ranked = graph.several(2, "TopK", distances(stacked("centre")), [3], largest=0)
        leads = away.take([2]) - away.take([0, 1]) + 1e-3
        nearest, shares = ranked.take([0, 1]), leads * leads / (leads * leads).reduce("Sum")
    values = distances(nearest.among(stacked("landmarks")).to(DOUBLE)).then("Neg").then("Exp")
    fits = (nearest.among(stacked("weights")) * values.then("Unsqueeze", [1])).reduce("Sum")
    return shares @ fits
