"""Linear and kernel machines in ONNX: from the inputs to scores of shape (rows, outputs)."""

from itertools import combinations

import numpy as np

from foldwise.core.arrays import Matrix, Vector
from foldwise.exports.decisions import MOST_VALUES, not_exportable
from foldwise.exports.document import ExportedModel
from foldwise.exports.levels import codings
from foldwise.exports.onnx.graph import DOUBLE, Value
from foldwise.exports.onnx.inputs import Inputs, or_at_gaps
from foldwise.terms.base import Document


def linear_scores(document: ExportedModel, inputs: Inputs) -> Value:
    """A category's weights are looked up, so thousands of levels cost no more than two."""
    machines, levels = document["decision"]["machines"], codings(document["terms"])
    weights = np.array([machine["weights"] for machine in machines]).T
    start = len(weights) - sum(len(coding.groups) for coding in levels)
    scores = inputs.constant(0.0) + _field(machines, "intercept")
    if start:
        scores += inputs.graph.join(_dense_terms(document, inputs)) @ weights[:start]
    for coding in levels:
        own, start = weights[start : start + len(coding.groups)], start + len(coding.groups)
        scores += inputs.codes(coding).take(0).among(np.vstack([own, 0 * own[0]]))
    return scores


def kernel_scores(document: ExportedModel, inputs: Inputs) -> Value:
    decision = document["decision"]
    machines, vectors = decision["machines"], decision["support_vectors"] - decision["origin"]
    if len(vectors) * len(machines) > MOST_VALUES:
        raise not_exportable(
            f"This model's {len(machines):,} pairs of classes and {len(vectors):,} support vectors "
            "are too many for ONNX. Use format=json."
        )
    values = inputs.constant(0.0) + _field(machines, "intercept")
    if vectors.size:
        weights = np.zeros((len(vectors), len(machines)))
        for own, machine in zip(weights.T, machines, strict=True):
            own[machine["vectors"]] = machine["weights"]
        values += _kernel_values(document, inputs, vectors) @ weights
    return values if len(machines) == 1 else _vote(values, len(document["classes"] or ()))


def _dense_terms(document: ExportedModel, inputs: Inputs) -> list[Value]:
    """Return the `product` terms, then each `missing` one."""
    terms, numbers = document["terms"], document["numbers"]
    gaps = [
        inputs.cells(t["feature"]).then("IsNaN").to(DOUBLE) for t in terms if t["kind"] == "missing"
    ]
    if not numbers:
        return gaps
    values = inputs.graph.join([inputs.number(entry) for entry in numbers])
    # A gap is told by the cell, so that a value outside a transform's domain stays NaN.
    cells = inputs.graph.join([inputs.cells(entry["feature"]) for entry in numbers])
    values = or_at_gaps(cells, _field(numbers, "fill"), values)
    values = (values - _field(numbers, "centre")) / _field(numbers, "divisor")
    products = [term for term in terms if term["kind"] == "product"]
    if (degree := len(products[-1]["numbers"])) > 1:
        factors = [[*own["numbers"], *[-1] * degree][:degree] for own in products]
        values = inputs.graph.join([values, inputs.constant(1.0)]).take(factors).reduce("Prod")
    return [(values - _field(products, "centre")) / _field(products, "divisor"), *gaps]


def _field(entries: list[Document], name: str) -> Vector:
    return np.array([entry[name] for entry in entries], np.float64)


def _kernel_values(document: ExportedModel, inputs: Inputs, vectors: Matrix) -> Value:
    decision, kernel = document["decision"], document["decision"]["kernel"]
    flags = [
        inputs.codes(coding).then("Equal", np.arange(len(coding.groups))).to(DOUBLE)
        for coding in codings(document["terms"])
    ]
    terms: Value = inputs.graph.join(_dense_terms(document, inputs) + flags) - decision["origin"]
    # The constant factor goes in the matrix: ONNX Runtime would fuse it in single precision.
    gamma = float(kernel["gamma"])
    if kernel["name"] != "rbf":
        return (terms @ (gamma * vectors.T) + float(kernel["coef0"])).then(
            "Pow", float(kernel["degree"])
        )
    lengths: Value = (terms * terms).reduce("Sum", keep=True) * gamma + gamma * np.vecdot(
        vectors, vectors
    )
    return (terms @ (2 * gamma * vectors.T) - lengths).then("Exp")


def _vote(values: Value, classes: int) -> Value:
    """Give each class its worst duel, and raise the winner of the vote above the others."""
    place = {pair: machine for machine, pair in enumerate(combinations(range(classes), 2))}
    rivals = [[other for other in range(classes) if other != own] for own in range(classes)]
    duels = values.take([[place[min(a, b), max(a, b)] for b in rivals[a]] for a in range(classes)])
    later = np.arange(classes)[:, None] > rivals
    counts = duels * np.where(later, 1.0, -1.0)
    votes = duels.then("Greater", 0.0).then("Equal", later).to(DOUBLE).reduce("Sum")
    leads = votes.then("Equal", votes.reduce("Max", keep=True))
    winner = leads.then("Where", counts.reduce("Sum"), -np.inf).then("ArgMax", axis=-1)
    won, scores = winner.then("Equal", np.arange(classes)), counts.reduce("Min")
    rival = won.then("Where", -np.inf, scores).reduce("Max", keep=True)
    raised = rival + (rival.then("Abs") + 1.0) * 1e-6
    return won.then("And", rival.then("GreaterOrEqual", scores)).then("Where", raised, scores)
