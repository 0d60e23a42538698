"""Training without a server, tables of our own making, and scikit-learn as the oracle."""

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, PolynomialFeatures, StandardScaler

from foldwise.core.context import Budget
from foldwise.model.fitted import Model
from foldwise.plan import check
from foldwise.tables import Column
from foldwise.terms.design import Design
from foldwise.training import train
from foldwise.tuning.spec import JobSpec

FIVE_FOLDS = KFold(5, shuffle=True, random_state=0)
SCALERS = {
    "standard": StandardScaler,
    "minmax": lambda: MinMaxScaler((-1, 1)),
    "none": lambda: "passthrough",
}
_TYPES = {"f": "number", "i": "number", "u": "number", "b": "boolean", "M": "datetime"}


def as_table(frame):
    """Type each column by its dtype, so that no guess of the reader's enters a test."""
    fields = [
        Column(name, _TYPES.get(dtype.kind, "category")).field()
        for name, dtype in frame.dtypes.items()
    ]
    arrays = [pa.array(frame[field.name], from_pandas=True).cast(field.type) for field in fields]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def run(spec, frame, test=None, budget=None):
    """Check and train a job as the service does; the target is `y` unless the spec names one."""
    table = frame if isinstance(frame, pa.Table) else as_table(frame)
    test, budget = None if test is None else as_table(test), budget or Budget()
    plan = check(JobSpec.model_validate({"target": "y"} | spec), table, test, budget)
    stored = JobSpec.model_validate_json(plan.spec.model_dump_json())
    return train(stored, table, test, budget)


def predict(trained, frame):
    model = Model.from_plain(trained.model)
    return model.predict(Design(model.schema, as_table(frame)).read())


def fold_scores(trained):
    """Return shape (candidates, folds)."""
    return np.array([c["fold_scores"] for c in trained.report["candidates"]], dtype=float)


def coefficients(trained, field="value"):
    return {entry["term"]: entry[field] for entry in trained.description["coefficients"]}


def warning_codes(trained):
    return {warning["code"] for warning in trained.report["warnings"]}


def numeric_frame(rows=200, columns=5, seed=0, noise=1.0):
    """Correlated numbers x0, x1, ... and a target y that is linear in the first few."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + 0.7 * random.normal(size=(rows, 1))
    y = x[:, :3] @ np.array([2.0, -1.0, 0.5])[:columns] + noise * random.normal(size=rows)
    return pd.DataFrame({f"x{j}": x[:, j] for j in range(columns)} | {"y": y})


def classified_frame(rows=200, columns=5, classes=2, **how):
    """A numeric frame whose target is cut into classes 0, 1, ... of equal size."""
    frame = numeric_frame(rows, columns, **how)
    return frame.assign(y=pd.qcut(frame["y"], classes, labels=False))


def messy_frame(rows=240, seed=0, classes=0):
    """Numbers in odd units, gaps and categories; with `classes`, y is cut into that many."""
    random = np.random.default_rng(seed)
    area, age = random.lognormal(4, 0.4, rows), random.uniform(0, 80, rows)
    city = random.choice(["Lyon", "Nice", "Paris", "Tours"], rows, p=[0.3, 0.2, 0.4, 0.1])
    lift = random.choice(["no", "yes"], rows)
    y = 50 + 0.5 * area - 0.2 * age + 12 * (city == "Paris") + 5 * (lift == "yes")
    y += random.normal(0, 6, rows)
    if classes:
        cuts = np.quantile(y, np.arange(1, classes) / classes)
        y = np.array(list("abcdefghij"))[np.digitize(y, cuts)]
    frame = pd.DataFrame({"area": area, "city": city, "age": age, "lift": lift, "y": y})
    frame.insert(4, "year", 2000 + random.normal(0, 3, rows))
    frame.loc[random.random(rows) < 0.15, "age"] = np.nan
    frame.loc[random.random(rows) < 0.1, "city"] = None
    return frame


def pipeline(frame, estimator, scale="standard", degree=1, drop_first=False, target="y"):
    """The documented preprocessing, built from scikit-learn's own parts."""
    features = frame.drop(columns=target)
    numbers = list(features.select_dtypes("number"))
    steps = [SimpleImputer(), SCALERS[scale]()]
    if degree > 1:
        steps += [PolynomialFeatures(degree, include_bias=False), SCALERS[scale]()]
    parts = [("numbers", make_pipeline(*steps), numbers)]
    if gappy := [name for name in numbers if features[name].isna().any()]:
        parts.append(("gaps", MissingIndicator(features="all"), gappy))
    if others := [name for name in features if name not in numbers]:
        levels = OneHotEncoder().fit(features[others]).categories_
        drop = "first" if drop_first else "if_binary"
        parts.append(("levels", OneHotEncoder(categories=levels, drop=drop), others))
    return make_pipeline(ColumnTransformer(parts, sparse_threshold=0), estimator)


def oracle(frame, estimator, scoring="neg_mean_squared_error", cv=FIVE_FOLDS, groups=None, **how):
    """Refit the pipeline on each fold; return the (validation, train) scores, losses positive."""
    result = cross_validate(
        pipeline(frame, estimator, **how),
        frame.drop(columns="y"),
        frame["y"],
        groups=groups,
        scoring=scoring,
        cv=cv,
        return_train_score=True,
        error_score="raise",
    )
    sign = -1 if str(scoring).startswith("neg_") else 1
    return sign * result["test_score"], sign * result["train_score"]
