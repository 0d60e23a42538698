"""Charts of a classifier's probabilities: whether they come true, and where to cut them."""

from collections.abc import Iterator
from typing import Any

from foldwise.analysis.figures import figure, setting
from foldwise.metrics.curves import CalibrationBin, ThresholdPoint
from foldwise.model.answers import Description, Report
from foldwise.reports.axes import Axis, linear_axis
from foldwise.reports.chart import Chart
from foldwise.reports.summary import class_name, percent

_MARGIN = 0.02


def decision_charts(description: Description, report: Report) -> Iterator[Chart]:
    if bins := report.get("calibration"):
        yield _calibration(description, bins)
    if points := report.get("thresholds"):
        # Past the highest probability, nothing is flagged and nothing changes.
        chosen = description.get("threshold", 0.5)
        highest = max([chosen, *(point["threshold"] for point in points if point["flagged"])])
        points = [point for point in points if point["threshold"] <= highest]
        x = linear_axis(f"threshold on {_probability(description)}", [0, highest], _MARGIN)
        yield _precision_and_recall(points, x, chosen)
        if "costs" in description:
            yield _cost(points, x, chosen, description["costs"])


def _probability(description: Description) -> str:
    if "positive_class" not in description:
        return "the probability of the predicted class"
    return f"the probability of “{class_name(description, description['positive_class'])}”"


def _calibration(description: Description, bins: list[CalibrationBin]) -> Chart:
    predicted, observed = [own["predicted"] for own in bins], [own["observed"] for own in bins]
    x = linear_axis(_probability(description), predicted + observed)
    caption = (
        "Held-out rows, in tenths by probability. On the diagonal, a probability can be taken at "
        "its word."
    )
    chart = Chart("Calibration", caption, x, x._replace(label="how often it came true"))
    chart.line([x.start, x.end], [x.start, x.end], "dashed grey", "perfect")
    chart.series(predicted, observed, "c0", "held out")
    return chart


def _precision_and_recall(points: list[ThresholdPoint], x: Axis, chosen: float) -> Chart:
    flagged = min(points, key=lambda point: abs(point["threshold"] - chosen))["flagged"]
    caption = (
        "Precision is the share of flagged rows that are positive, and recall the share of "
        f"positives that are flagged. The threshold of {setting(chosen)} flags {percent(flagged)} "
        "of the held-out rows."
    )
    y = linear_axis("share", [0, 1], _MARGIN)
    chart = Chart("Precision and recall against the threshold", caption, x, y)
    for style, name in (("c0", "precision"), ("c1", "recall")):
        chart.line(_column(points, "threshold"), _column(points, name), style, name)
    chart.upright(chosen, "dotted ink", "threshold in use")
    return chart


def _cost(points: list[ThresholdPoint], x: Axis, chosen: float, costs: dict[str, float]) -> Chart:
    caption = (
        f"Held-out rows, if a false positive costs {setting(costs['false_positive'])} and a false "
        f"negative {setting(costs['false_negative'])}. The lowest cost is "
        f"{figure(min(_column(points, 'cost')))}."
    )
    y = linear_axis("cost per row", [0, *_column(points, "cost")])
    chart = Chart("Cost against the threshold", caption, x, y)
    chart.line(_column(points, "threshold"), _column(points, "cost"), "c0")
    chart.upright(chosen, "dotted ink", "threshold in use")
    return chart


def _column(points: list[Any], name: str) -> list[Any]:
    return [point[name] for point in points]
