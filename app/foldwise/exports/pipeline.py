"""A linear model as a fitted scikit-learn pipeline that takes a pandas DataFrame.

It must load where Foldwise is not installed, so it holds no function of ours: only scikit-learn's
estimators, numpy's functions, and `operator` objects that call the DataFrame's own methods.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter, methodcaller
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from foldwise.core.arrays import Indices, Vector
from foldwise.engines.linear_model import LinearFamily
from foldwise.errors import InvalidInput
from foldwise.families import FAMILIES
from foldwise.model.fitted import Model
from foldwise.tables import Column
from foldwise.tables.words import TRUTH
from foldwise.terms.calendar import Cycle, Days, Hours
from foldwise.terms.encoder import Encoder
from foldwise.terms.schema import UNSEEN, Category, Coder, Schema

Step: TypeAlias = BaseEstimator | Callable[[Any], Any]

_INVERSES: dict[str, Callable[[Any], Any]] = {"log": np.exp, "sqrt": np.square, "exp": np.log}
# Drops the zeros that pad a numeral at either end, and a point that nothing follows.
_BY_VALUE = r"^\+?(-?)0*([0-9]+?)(?:\.0*|(\.[0-9]*?[1-9])0*)?$", r"\1\2\3"
_ZONE = r"(:\d\d(?:\.\d+)?)(?:Z|[-+]\d\d:?\d\d)$", r"\1"
_ON_ONE_DAY = (r"^(?=\d:)", "0"), (r"^(?=\d\d:)", "1970-01-01T")
_TIMES = methodcaller("to_numpy", dtype="datetime64[us]", na_value=np.datetime64("NaT", "us"))


def as_pipeline(model: Model) -> Pipeline:
    if not isinstance(FAMILIES[model.type], LinearFamily):
        raise InvalidInput(
            "not_exportable",
            f"format=sklearn holds models with coefficients, which this {model.type} model has "
            "not. Use format=json, which holds its support vectors.",
        )
    encoder, layout = model.encoder, model.encoder.layout
    if not layout.size:
        detail = "This model is a constant, and a pipeline needs a term. Use format=json."
        raise InvalidInput("not_exportable", detail)
    # PolynomialFeatures puts the products straight after the numbers that it expands.
    expanded, numbers = layout.expanded, len(layout.schema.numbers)
    order = np.r_[:expanded, numbers : layout.scaled, expanded:numbers, layout.scaled : layout.size]
    parts = (
        {"numbers": _expanded(encoder, order[: layout.scaled - numbers + expanded])}
        if expanded
        else {}
    )
    parts |= {f"transform_{j}": _transformed(encoder, j) for j in range(expanded, numbers)}
    if len(layout.flagged):
        parts["gaps"] = _chain(_read(layout.schema, layout.flagged.tolist()), np.isnan)
    for j, places in enumerate(layout.level_terms):
        if (codes := np.flatnonzero(places >= 0)).size:
            parts[f"category_{j}"] = _one_hot(layout.schema, layout.schema.categories[j], codes)
    return Pipeline([("terms", FeatureUnion(list(parts.items()))), ("model", _last(model, order))])


def _last(model: Model, order: Indices) -> BaseEstimator:
    coefficients = np.asarray(model.values["coefficients"], np.float64)
    weights, intercepts = coefficients[:, 1:][:, order], coefficients[:, 0]
    if classes := model.target.classes:
        classifier = LogisticRegression() if FAMILIES[model.type].logits else LinearSVC()
        classifier.classes_ = np.array(classes, object if isinstance(classes[0], str) else None)
        return _with_weights(classifier, weights, intercepts)
    regressor = _with_weights(LinearRegression(), weights[0], intercepts[0])
    if not model.target.log:
        return regressor
    logged = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    logged.fit([[0], [1]], [1, 2]).regressor_ = regressor
    return logged


def _with_weights(estimator: BaseEstimator, weights: Vector, intercept: Any) -> BaseEstimator:
    estimator.coef_, estimator.intercept_ = weights, intercept
    estimator.n_features_in_ = weights.shape[-1]
    return estimator


def _expanded(encoder: Encoder, terms: Indices) -> Pipeline:
    layout, own = encoder.layout, slice(encoder.layout.expanded)
    steps = [
        _read(layout.schema, range(layout.expanded)),
        SimpleImputer().fit([encoder.fill[own]]),
        _scaler(encoder.centre[own], encoder.divisor[own]),
    ]
    if layout.degree > 1:
        powers = PolynomialFeatures(layout.degree, include_bias=False).fit([encoder.fill[own]])
        steps += [powers, _scaler(encoder.term_centre[terms], encoder.term_divisor[terms])]
    return _chain(*steps)


def _transformed(encoder: Encoder, j: int) -> Pipeline:
    """Gaps are filled before the transform, so that a value outside its domain stays an error."""
    transform, own = encoder.layout.schema.numbers[j].transform or "", slice(j, j + 1)
    return _chain(
        _read(encoder.layout.schema, [j]),
        SimpleImputer().fit([_INVERSES[transform](encoder.fill[own])]),
        getattr(np, transform),
        _scaler(encoder.centre[own], encoder.divisor[own]),
        _scaler(encoder.term_centre[own], encoder.term_divisor[own]),
    )


def _scaler(centre: Vector, divisor: Vector) -> StandardScaler:
    scaler = StandardScaler().fit([np.zeros_like(centre)])
    scaler.mean_, scaler.scale_, scaler.var_ = centre, divisor, divisor**2
    return scaler


def _read(schema: Schema, numbers: Sequence[int]) -> FeatureUnion:
    """Read these numbers' columns as a matrix, with dates as days or as hours of their day."""
    runs = []
    for kind, run in groupby((schema.numbers[j] for j in numbers), type):
        columns = [schema.columns[number.column] for number in run]
        if kind is Hours:
            runs += [
                _chain(*_times(c), *_elapsed("h"), methodcaller("__mod__", 24)) for c in columns
            ]
        elif kind is Days:
            runs += [_chain(*_times(column), *_elapsed("D")) for column in columns]
        else:
            gaps = {c.name: dict.fromkeys(c.missing_numbers, np.nan) for c in columns if c.missing}
            steps = [itemgetter([column.name for column in columns])]
            blank = [methodcaller("replace", gaps)] if gaps else []
            cells = methodcaller("to_numpy", dtype=np.float64, na_value=np.nan)
            runs.append(_chain(*steps, *blank, cells))
    return make_union(*runs)


def _times(column: Column) -> list[Step]:
    """Through their text, times lose their zone and keep their clock."""
    edits = [(rf"^{re.escape(value)}( 00:00:00)?$", "NaT") for value in column.missing]
    edits += [_ZONE] * (column.format > 1) + [*_ON_ONE_DAY] * column.clock
    respell = [methodcaller("astype", "string"), *(_each(partial(re.sub, *e)) for e in edits)]
    steps = respell if edits else []
    return [itemgetter(column.name), *steps, _TIMES, methodcaller("reshape", -1, 1)]


def _elapsed(unit: Any) -> list[Step]:
    since_1970 = methodcaller("__sub__", np.datetime64(0, unit))
    return [since_1970, methodcaller("__truediv__", np.timedelta64(1, unit))]


def _one_hot(schema: Schema, category: Category, codes: Indices) -> Pipeline:
    column = schema.columns[category.column]
    coder = Coder(category, column)
    steps = (
        _calendar(category, column, coder)
        if isinstance(category, Cycle)
        else _labels(category, column, coder)
    )
    encoder = OneHotEncoder(categories=[codes], handle_unknown="ignore", sparse_output=False)
    return _chain(*steps, encoder.fit(codes[:, None]))


def _calendar(category: Cycle, column: Column, coder: Coder) -> list[Step]:
    unit = {"month": "M", "weekday": "D", "hour": "h"}[category.calendar]
    length = len(category.turn) - 1
    return [
        *_times(column),
        methodcaller("astype", f"datetime64[{unit}]"),
        *_elapsed(unit),
        methodcaller("__mod__", length),
        partial(np.nan_to_num, nan=length),
        methodcaller("astype", np.int64),
        partial(np.take, [coder.code(level) for level in category.turn]),
    ]


def _spellings(
    category: Category, column: Column, coder: Coder
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the codes of the levels that match as written, and of those that match in any case."""
    written, folded = dict.fromkeys(("", *column.missing), coder.code(None)), {}
    if column.type == "boolean":
        return written, {word: coder.code(truth) for word, truth in TRUTH.items()}
    for level in (str(level) for level in (*category.levels, *category.pooled) if level):
        if column.by_value and re.match(_BY_VALUE[0], level):
            written[re.sub(*_BY_VALUE, level)] = coder.code(level)
        elif column.folded and column.level_key(level.upper()) == column.level_key(level.lower()):
            folded[column.level_key(level)] = coder.code(level)
        else:
            written[column.level_key(level) if column.folded else level] = coder.code(level)
            if column.level_key(f"{level}.") == (key := column.level_key(level)):
                written.setdefault(f"{key}.", coder.code(level))
            if level.isdecimal():  # pandas holds whole numbers as floats once one is missing.
                written.setdefault(f"{level}.0", coder.code(level))
    return written, folded


def _labels(category: Category, column: Column, coder: Coder) -> list[Step]:
    """Give each cell its code, matching spellings as `Column.level_key` does."""
    written, folded = _spellings(category, column, coder)
    steps: list[Step] = [itemgetter(column.name), methodcaller("astype", "string")]
    # As a categorical, the column has each of its spellings worked on once.
    steps += [methodcaller("fillna", ""), methodcaller("astype", "category"), _each(str.strip)]
    if column.folded:
        steps += [
            _each(partial(unicodedata.normalize, "NFKC")),
            _each(partial(re.sub, r"\s+", " ")),
        ]
    if column.by_value:
        steps.append(_each(partial(re.sub, *_BY_VALUE)))
    lookup = _lookup(written)
    if folded:
        fold = _each(str.casefold), _each(methodcaller("removesuffix", "."))
        either = make_union(_chain(*lookup), _chain(*fold, *_lookup(folded)))
        lookup = [either, methodcaller("max", axis=1, keepdims=True)]
    return steps + lookup


def _lookup(codes: dict[str, int]) -> list[Step]:
    found = methodcaller("to_numpy", dtype=np.float64)
    return [_each(codes), found, partial(np.nan_to_num, nan=UNSEEN), methodcaller("reshape", -1, 1)]


def _each(change: Callable[[str], str] | dict[str, int]) -> Step:
    return methodcaller("map", change, na_action="ignore")


def _chain(*steps: Step) -> Pipeline:
    return make_pipeline(*(FunctionTransformer(step) if callable(step) else step for step in steps))
