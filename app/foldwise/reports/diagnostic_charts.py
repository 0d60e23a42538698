"""Charts of the diagnostics that a job asked for."""

from collections.abc import Iterator
from typing import Any

from foldwise.model.answers import BiasVariance, LearningCurve, Report
from foldwise.reports.axes import listed_axis, setting_axis
from foldwise.reports.chart import Chart
from foldwise.reports.search_charts import draw_scores, score_axis


def diagnostic_charts(report: Report) -> Iterator[Chart]:
    if "learning_curve" in report:
        yield _learning_curve(report["learning_curve"], report["baseline"][report["metric"]])
    if "bias_variance" in report:
        yield _bias_variance(report["bias_variance"], report)


def _learning_curve(curve: LearningCurve, baseline: float | None) -> Chart:
    points = curve["points"]
    train, validation = [p["train"] for p in points], [p["validation"] for p in points]
    x = listed_axis("training rows", [point["rows"] for point in points])
    y = score_axis(curve["metric"], train + validation, [validation[-1], baseline])
    chart = Chart("Learning curve", curve["note"], x, y)
    draw_scores(chart, range(len(points)), train, validation, [p["std_error"] for p in points])
    chart.level(baseline, "dashed grey", "constant")
    return chart


def _bias_variance(study: BiasVariance, report: Report) -> Chart:
    name, points, metric = study["parameter"], study["points"], study["metric"]
    x, places = listed_axis("the selected model", [""]), [0.0]
    if name:
        x, places = setting_axis(name, [point["params"][name] for point in points])
    lines: dict[str, Any] = {
        "error": [point["error"] for point in points],
        "bias² + noise": [point["bias_squared_plus_noise"] for point in points],
        "variance": [point["variance"] for point in points],
    }
    chosen = [point["params"] for point in points].index(report["selected"]["params"])
    central = [lines["error"][chosen], report["baseline"][metric]]
    chart = Chart(
        "Bias and variance", study["note"], x, score_axis(metric, [*lines.values()], central)
    )
    for style, (label, values) in zip(("c0", "c2", "c3"), lines.items(), strict=True):
        chart.series(places, values, style, label)
    chart.upright(places[chosen], "dotted ink", "selected")
    return chart
