"""The examples of `/docs`, on made-up flats. They run in the order of the page."""

import json
from typing import Any

# The first example of POST /jobs makes the model that the other routes' examples name.
EXAMPLE_MODEL = "flats"

_TABLE: dict[str, list[Any]] = {
    "area": [31, 38, 44, 52, 57, 63, 70, 76, 85, 92, 104, 118],
    "rooms": [1, 1, 2, 2, 2, 3, 3, 3, 4, 3, 4, 5],
    "rent": [505, 560, 665, 720, 790, 865, 915, 990, 1105, 1120, 1290, 1465],
    "house": list("AABBCCDDEEFF"),
    "let": ["yes", "yes", "yes", "no", "yes", "yes", "no", "yes", "no", "no", "no", "no"],
    "years": [2, 5, 3, 8, 4, 6, 2, 7, 5, 3, 9, 4],
    "repairs": [0, 1, 1, 3, 0, 3, 1, 4, 4, 0, 8, 5],
    "damage": [0, 120, 90, 410, 0, 380, 150, 620, 540, 0, 1300, 880],
}
FLATS = {name: _TABLE[name] for name in ("area", "rooms", "rent")}
NEW_FLATS = {"area": [48, 80], "rooms": [2, 3]}
FORM_SPEC = json.dumps({"target": "rent", "name": "rents"})


def _job(summary: str, name: str, target: str, *others: str, **spec: object) -> dict[str, Any]:
    columns = {own: _TABLE[own] for own in ("area", "rooms", *others, target)}
    value = {"target": target, "name": name, **spec, "data": {"columns": columns}}
    return {name: {"summary": summary, "value": value}}


JOBS = {
    **_job("The default job: run this one first", EXAMPLE_MODEL, "rent"),
    **_job(
        "Ridge and the lasso compared, with a test set",
        "compared",
        "rent",
        model=[{"type": "ridge", "alpha": [0.1, 1, 10], "degree": [1, 2]}, "lasso"],
        cv={"folds": 3},
        test={"fraction": 0.25},
    ),
    **_job(
        "Group folds: a house's flats are held out together",
        "by-house",
        "rent",
        "house",
        model="ridge",
        cv={"method": "group", "column": "house", "folds": 3},
    ),
    **_job(
        "An SVM search over C and gamma",
        "let-svm",
        "let",
        model={"type": "svm", "C": {"min": 0.1, "max": 100, "count": 4}, "gamma": [0.1, 1]},
        cv={"folds": 3},
    ),
    **_job(
        "Logistic regression, with a threshold set by costs",
        "let-logistic",
        "let",
        model="logistic",
        positive_class="no",
        costs={"false_positive": 1, "false_negative": 4},
        cv={"folds": 3},
    ),
    **_job(
        "Additive: a curve for each column, and one pair",
        "curves",
        "rent",
        model={"type": "additive", "pairs": [["area", "rooms"]]},
    ),
    **_job(
        "Poisson: counts over an exposure",
        "repairs",
        "repairs",
        "years",
        model="poisson",
        exposure="years",
    ),
    **_job(
        "Gamma: amounts above zero, with standard errors",
        "rent-gamma",
        "rent",
        model={"type": "gamma", "alpha": 0},
    ),
    **_job(
        "Tweedie: totals that are often zero",
        "damage",
        "damage",
        model={"type": "tweedie", "power": 1.5},
        monotone={"area": "increasing"},
    ),
}
