"""Charts of the selected model: its held-out predictions, and its shape over the features."""

from collections.abc import Iterator

import numpy as np

from foldwise.analysis.figures import figure
from foldwise.analysis.plots import INTERVAL, Boundary, Curve, Plots, Predictions, Roc
from foldwise.core.arrays import Matrix
from foldwise.model.answers import Description, Report
from foldwise.reports.axes import extent, linear_axis
from foldwise.reports.chart import Chart
from foldwise.reports.summary import class_name


def fit_charts(description: Description, report: Report, plots: Plots) -> Iterator[Chart]:
    if "curve" in plots:
        draw = _chances if description["classes"] else _curve
        yield draw(description, plots["curve"])
    if "boundary" in plots:
        yield _boundary(description, plots["boundary"])
    if "predictions" in plots:
        yield _predictions(description, plots["predictions"])
    if plots.get("roc"):
        yield _roc(description, report, plots["roc"])


def _predictions(description: Description, points: Predictions) -> Chart:
    target, actual, predicted = description["target"], points["actual"], points["predicted"]
    span = _near(actual, predicted)
    caption = f"Held-out predictions for {_rows(description, len(actual))}."
    x, y = linear_axis(f"actual {target}", actual), linear_axis(f"predicted {target}", span)
    chart = Chart("Predicted against actual", caption + _beyond(predicted, span), x, y)
    chart.line([x.start, x.end], [x.start, x.end], "dashed grey", "perfect")
    chart.dots(actual, np.clip(np.array(predicted, np.float64), *span), "dot faint c0")
    return chart


def _roc(description: Description, report: Report, curves: list[Roc]) -> Chart:
    caption = (
        "Held-out rows, each class ranked against the rest as the threshold falls. The mean area "
        f"under the curve is {figure(report['mean']['roc_auc'] or report['pooled']['roc_auc'])}."
    )
    x, y = (linear_axis(f"{kind} positive rate", [0, 1], 0.02) for kind in ("false", "true"))
    chart = Chart("ROC curve", caption, x, y)
    chart.line([0, 1], [0, 1], "dashed grey", "chance")
    for curve in curves:
        name = _class_names(description)[curve["label"]]
        chart.line(curve["false_rates"], curve["true_rates"], f"c{curve['label']}", name)
    return chart


def _curve(description: Description, curve: Curve) -> Chart:
    x = linear_axis(description["features"][0]["name"], curve["x"])
    y = linear_axis(description["target"], _near(curve["y"], curve.get("band", curve["fitted"])))
    caption = f"The final model, over {_rows(description, len(curve['x']))}."
    chart = Chart("Fitted curve", caption, x, y)
    if "band" in curve:
        low, high = curve["band"]
        chart.band(curve["grid"], low, high, "c0", f"{INTERVAL:.0%} interval")
    chart.dots(curve["x"], curve["y"], "dot faint grey")
    chart.line(curve["grid"], curve["fitted"][0], "c0", "prediction")
    return chart


def _chances(description: Description, curve: Curve) -> Chart:
    x = linear_axis(description["features"][0]["name"], curve["x"])
    caption = f"The final model. Below it are {_rows(description, len(curve['x']))}, by class."
    names, labels = _class_names(description), np.array(curve["y"])
    y = linear_axis("probability", [0, 1])._replace(start=-0.06 - 0.05 * len(names))
    chart = Chart("Fitted curve", caption, x, y)
    for label, name in enumerate(names):
        own = np.compress(labels == label, curve["x"])
        chart.dots(own, np.full(len(own), -0.06 - 0.05 * label), f"dot faint c{label}")
        chart.line(curve["grid"], curve["fitted"][label], f"c{label}", name)
    return chart


def _boundary(description: Description, boundary: Boundary) -> Chart:
    grid, points = np.array(boundary["grid"]), np.array(boundary["points"])
    labels = np.array(boundary["labels"])
    names = (feature["name"] for feature in description["features"])
    x, y = (linear_axis(name, values, 0) for name, values in zip(names, grid, strict=True))
    caption = f"The final model's choice of class, over {_rows(description, len(labels))}."
    chart = Chart("Decision boundary", caption, x, y)
    outputs = np.nan_to_num(np.array(boundary["outputs"], np.float64), nan=-1e30)
    scores = np.concatenate([0 * outputs, outputs]) if len(outputs) == 1 else outputs
    for label, own in enumerate(scores):
        lead = own - np.delete(scores, label, axis=0).max(axis=0)
        chart.region(grid[0], grid[1], lead, f"area c{label}")
        chart.contour(grid[0], grid[1], lead[None], "line thin ink")
    if "support" in boundary:
        sides = np.concatenate([outputs, -outputs]) if len(outputs) == 1 else outputs
        chart.contour(grid[0], grid[1], sides - 1, "line thin dashed ink", "margin")
        support = points[:, boundary["support"]]
        chart.dots(support[0], support[1], "ring ink", "support vector")
        chart.dots(support[0], support[1], "hole")
    for label, name in enumerate(_class_names(description)):
        chart.dots(points[0, labels == label], points[1, labels == label], f"dot c{label}", name)
    return chart


def _near(actual: Matrix, fitted: Matrix) -> tuple[float, float]:
    """Span the actual values, and the fitted ones up to half that span beyond them."""
    (low, high), (lowest, highest) = extent(actual), extent(fitted)
    reach = (high - low) / 2
    return max(min(low, lowest), low - reach), min(max(high, highest), high + reach)


def _beyond(values: Matrix, span: tuple[float, float]) -> str:
    numbers = np.array(values, np.float64)
    count = np.count_nonzero((numbers < span[0]) | (numbers > span[1]))
    return f" Off the scale, and drawn at its edge: {count}." if count else ""


def _rows(description: Description, shown: int) -> str:
    total = description["rows"]
    return f"the {total:,} rows" if shown == total else f"{shown:,} of the {total:,} rows"


def _class_names(description: Description) -> list[str]:
    return [class_name(description, label) for label in description["classes"] or ()]
