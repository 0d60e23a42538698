"""A linear model's JSON export as a fitted scikit-learn pipeline that takes a pandas DataFrame."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC

from foldwise.core.arrays import Matrix, Vector
from foldwise.exports import frames
from foldwise.exports.decisions import not_exportable
from foldwise.exports.document import ExportedModel, check_terms
from foldwise.exports.levels import Coding, codings
from foldwise.families import FAMILIES
from foldwise.tables import Column
from foldwise.terms.base import Document
from foldwise.terms.categories import FEW_LEVELS

Columns = Mapping[str, Column]

_INVERSES: dict[str, Callable[[Any], Any]] = {"log": np.exp, "sqrt": np.square, "exp": np.log}


def as_pipeline(document: ExportedModel, columns: Columns) -> Pipeline:
    if document["decision"]["kind"] != "linear":
        raise not_exportable(
            f"format=sklearn holds models with coefficients, which this {document['type']} model "
            "has not. Use format=json or format=onnx."
        )
    check_terms(document, "sklearn")
    terms, offsets = document["terms"], document.get("offsets", [])
    parts, order = _scaled(document, columns)
    if gaps := [(columns[term["feature"]], None) for term in terms if term["kind"] == "missing"]:
        parts["gaps"] = frames.chain(frames.numbers(gaps), np.isnan)
    for j, coding in enumerate(codings(terms)):
        parts[f"category_{j}"] = _one_hot(columns[coding.feature], coding)
    for j, offset in enumerate(offsets):
        read = frames.numbers([(columns[offset["feature"]], None)])
        parts[f"offset_{j}"] = frames.chain(read, *[np.log] * offset["log"])
    if not parts:
        raise not_exportable(
            "This model is a constant, and a pipeline needs a term. Use format=json."
        )
    order += range(len(order), len(terms))
    machines = document["decision"]["machines"]
    weights = [[*own["weights"][order], *(o["sign"] for o in offsets)] for own in machines]
    last = _last(document, np.array(weights, float), np.array([m["intercept"] for m in machines]))
    return Pipeline([("terms", FeatureUnion(list(parts.items()))), ("model", last)])


def _scaled(document: ExportedModel, columns: Columns) -> tuple[dict[str, Pipeline], list[int]]:
    """Return the steps that make the `product` terms, and the order in which they make them."""
    numbers = document["numbers"]
    products = [term for term in document["terms"] if term["kind"] == "product"]
    transforms = [j for j, number in enumerate(numbers) if number["transform"]]
    # PolynomialFeatures puts the products straight after the numbers that it expands.
    expanded = [place for place in range(len(products)) if place not in transforms]
    plain = [number for number in numbers if not number["transform"]]
    parts = {"numbers": _expanded(plain, [products[t] for t in expanded], columns)} if plain else {}
    parts |= {f"transform_{j}": _transformed(numbers[j], products[j], columns) for j in transforms}
    return parts, expanded + transforms


def _expanded(numbers: list[Document], terms: list[Document], columns: Columns) -> Pipeline:
    fills = [[number["fill"] for number in numbers]]
    steps = [_read(numbers, columns), SimpleImputer().fit(fills), _scaler(numbers)]
    if (degree := len(terms[-1]["numbers"])) > 1:
        steps += [PolynomialFeatures(degree, include_bias=False).fit(fills), _scaler(terms)]
    return frames.chain(*steps)


def _transformed(number: Document, term: Document, columns: Columns) -> Pipeline:
    """Gaps are filled before the transform, so that a value outside its domain stays an error."""
    return frames.chain(
        _read([number], columns),
        SimpleImputer().fit([[_INVERSES[number["transform"]](number["fill"])]]),
        getattr(np, number["transform"]),
        _scaler([number]),
        _scaler([term]),
    )


def _read(numbers: Sequence[Document], columns: Columns) -> FeatureUnion:
    return frames.numbers([(columns[own["feature"]], own.get("calendar")) for own in numbers])


def _scaler(entries: Sequence[Document]) -> StandardScaler:
    centre, divisor = (np.array([own[name] for own in entries]) for name in ("centre", "divisor"))
    scaler = StandardScaler().fit([np.zeros_like(centre)])
    scaler.mean_, scaler.scale_, scaler.var_ = centre, divisor, divisor**2
    return scaler


def _one_hot(column: Column, coding: Coding) -> Pipeline:
    codes = np.arange(len(coding.groups))
    sparse = len(codes) > FEW_LEVELS
    encoder = OneHotEncoder(categories=[codes], handle_unknown="ignore", sparse_output=sparse)
    return frames.chain(frames.codes(column, coding), encoder.fit(codes[:, None]))


def _last(document: ExportedModel, weights: Matrix, intercepts: Vector) -> BaseEstimator:
    if classes := document["classes"]:
        classifier = LogisticRegression() if FAMILIES[document["type"]].logits else LinearSVC()
        classifier.classes_ = np.array(classes, object if isinstance(classes[0], str) else None)
        return _at_threshold(document, _with_weights(classifier, weights, intercepts))
    regressor = _with_weights(LinearRegression(), weights[0], intercepts[0])
    if not document["log_target"]:
        return regressor
    logged = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    logged.fit([[0], [1]], [1, 2]).regressor_ = regressor
    return logged


def _at_threshold(document: ExportedModel, classifier: BaseEstimator) -> BaseEstimator:
    """An SVM has no probabilities here, so its threshold is the decision value that gives one."""
    if not (threshold := document.get("threshold")):
        return classifier
    cut, positive = threshold["probability"], threshold["class"]
    if isinstance(classifier, LinearSVC):
        calibration: Any = document["calibration"]
        shift = calibration["offsets"][0] * (1 if positive else -1)
        cut = float(np.nan_to_num((special.logit(cut) - shift) / calibration["slope"]))
    fixed = FixedThresholdClassifier(
        classifier, threshold=cut, pos_label=classifier.classes_[positive]
    )
    fixed.estimator_ = classifier
    return fixed


def _with_weights(estimator: BaseEstimator, weights: Vector, intercept: Any) -> BaseEstimator:
    estimator.coef_, estimator.intercept_ = weights, intercept
    estimator.n_features_in_ = weights.shape[-1]
    return estimator
