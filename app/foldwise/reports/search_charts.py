"""Charts of the search: scores against complexity, and the coefficients along the penalty."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from foldwise.analysis.figures import figure, setting
from foldwise.core.options import FLEXIBILITY, Value
from foldwise.metrics.definitions import METRICS
from foldwise.model.answers import CandidateReport, Report
from foldwise.reports.axes import (
    Axis,
    extent,
    linear_axis,
    listed_axis,
    log_axis,
    magnitude,
    setting_axis,
)
from foldwise.reports.chart import Chart

_MOST_POINTS, _MOST_CELLS, _NAMED_TERMS = 200, 20, 8
# As many as fit across a chart.
_MOST_DIGITS = 44
# An axis of errors reaches at most this factor beyond the ones that matter.
_REACH = 100


def search_charts(report: Report) -> Iterator[Chart]:
    selected = report["candidates"][report["selected"]["index"]]
    siblings = [
        candidate
        for candidate in report["candidates"]
        if candidate["type"] == selected["type"]
        and candidate["params"].get("kernel") == selected["params"].get("kernel")
    ]
    varied = [name for name in FLEXIBILITY if len(_values(siblings, name)) > 1]
    if "C" in varied and "gamma" in varied:
        yield _heat_map(report, selected, _alike(siblings, selected, "C", "gamma"))
    for name in varied:
        yield _validation_curve(report, selected, siblings, name)


def score_of(candidate: CandidateReport) -> float | None:
    """The score that selection went by; None for a candidate that could not win."""
    return candidate.get("pooled", candidate["mean"]) if candidate["converged"] else None


def best_of(candidates: Sequence[CandidateReport], metric: str) -> CandidateReport:
    def loss(candidate: CandidateReport) -> float:
        score = score_of(candidate)
        return np.inf if score is None else METRICS[metric].sign * score

    return min(candidates, key=loss)


def score_axis(metric: str, scores: Any, central: Any) -> Axis:
    """Span the scores, but let no wild one flatten the `central` ones."""
    scores, (low, high) = np.array(scores, np.float64), extent(central)
    if METRICS[metric].sign < 0:
        return linear_axis(f"{metric} (higher is better)", np.maximum(scores, min(low, 0) - 0.25))
    label = f"{metric} (lower is better)"
    if METRICS[metric].task == "classification":
        return linear_axis(label, np.minimum(scores, 3 * high or 1))
    return log_axis(label, np.clip(scores, low / _REACH, high * _REACH))


def draw_scores(chart: Chart, x: Any, train: Any, validation: Any, errors: Any) -> None:
    validation, errors = np.array([validation, errors], np.float64)
    chart.band(x, validation - errors, validation + errors, "c0")
    chart.series(x, train, "c1", "training")
    chart.series(x, validation, "c0", "held out")


def _validation_curve(
    report: Report, selected: CandidateReport, siblings: list[CandidateReport], name: str
) -> Chart:
    """Each degree is shown at its own best penalty; the others vary around the selected one."""
    metric, chosen = report["metric"], selected["params"][name]
    pool = siblings if name == "degree" else _alike(siblings, selected, name)
    values = _around(_values(pool, name), chosen, _MOST_POINTS)
    line = [best_of([c for c in pool if c["params"].get(name) == v], metric) for v in values]
    train = [c["train_mean"] if c["converged"] else None for c in line]
    validation, baseline = [score_of(c) for c in line], report["baseline"][metric]
    x, places = setting_axis(name, values)
    score, error = score_of(selected) or 0, selected["std_error"] or 0
    band = [score - min(error, abs(score) / 2), score + error]
    y = score_axis(metric, [*train, *validation, *band], [score, baseline])
    caption = (
        "A model that is too simple has two poor scores, and one that is too flexible a wide gap "
        "between them. The band is one standard error between folds."
    )
    if others := [own for own in FLEXIBILITY if own != name and len(_values(siblings, own)) > 1]:
        held = f"Each {name} is shown at its own best" if name == "degree" else "At the selected"
        caption = f"{held} {' and '.join(others)}. {caption}"
    chart = Chart(f"Error against {name}", caption, x, y)
    draw_scores(chart, places, train, validation, [c["std_error"] for c in line])
    chart.level(baseline, "dashed grey", "constant")
    chart.upright(places[values.index(chosen)], "dotted ink", "selected")
    return chart


def _heat_map(report: Report, selected: CandidateReport, pool: list[CandidateReport]) -> Chart:
    metric, params = report["metric"], selected["params"]
    costs, gammas = (_around(_values(pool, n), params[n], _MOST_CELLS) for n in ("C", "gamma"))
    scores = {(c["params"]["C"], c["params"]["gamma"]): score_of(c) for c in pool}
    ranked = sorted({s for s in scores.values() if s is not None})[:: -METRICS[metric].sign]
    caption = (
        f"Held-out {metric}, from {figure(ranked[0])} in the faintest cell to {figure(ranked[-1])} "
        "in the strongest. An empty cell did not converge or was not tried."
    )
    chart = Chart("C against gamma", caption, listed_axis("C", costs), listed_axis("gamma", gammas))
    for x, cost in enumerate(costs):
        for y, gamma in enumerate(gammas):
            if (score := scores.get((cost, gamma))) is not None:
                hint = f"C {setting(cost)}, gamma {setting(gamma)}: {figure(score)}"
                strength = (ranked.index(score) + 1) / len(ranked)
                chart.cell(x, y, "cell c0", hint, round(0.05 + 0.6 * strength**2, 2))
                if len(costs) * len(figure(score)) <= _MOST_DIGITS:
                    chart.write(x, y, figure(score))
    chart.cell(costs.index(params["C"]), gammas.index(params["gamma"]), "line c1", "selected")
    chart.legend.append(("selected", "line c1"))
    return chart


def path_chart(report: Report, ranks: Mapping[str, int], sign: int, whose: str) -> Chart:
    """`ranks` puts the terms that matter first, and `sign` turns the weights towards `whose`."""
    path = report["coefficient_path"]
    name, terms = (
        path["parameter"],
        sorted(path["terms"], key=lambda term: ranks.get(term["term"], len(ranks))),
    )
    order = np.argsort([FLEXIBILITY[name] * magnitude(value) for value in path["values"]])
    values = [path["values"][place] for place in order]
    x, places = setting_axis(name, values)
    weights = sign * np.array([np.take(term["values"], order) for term in terms])
    y = linear_axis(f"weight on the scaled term{whose}", [0, *weights[:_NAMED_TERMS].ravel()])
    caption = "The weights that matter most, as the penalty weakens."
    chart = Chart("Coefficient path", caption, x, y)
    for own in weights[_NAMED_TERMS:]:
        chart.line(places, own, "thin faded grey")
    for colour, term in enumerate(terms[:_NAMED_TERMS]):
        chart.line(places, weights[colour], f"c{colour}", term["term"])
    chosen = report["selected"]["params"][name]
    if chosen in values:
        chart.upright(places[values.index(chosen)], "dotted ink", "selected")
    elif places == values and 0 <= x.place(magnitude(chosen)) <= 1:
        chart.upright(magnitude(chosen), "dotted ink", "selected")
    return chart


def _values(candidates: Sequence[CandidateReport], name: str) -> list[Value]:
    """Return a hyperparameter's values, simplest first."""
    values = {c["params"][name] for c in candidates if name in c["params"]}
    return sorted(values, key=lambda value: FLEXIBILITY[name] * magnitude(value))


def _alike(
    candidates: Sequence[CandidateReport], selected: CandidateReport, *free: str
) -> list[CandidateReport]:
    """Return those that differ from the selected one in the `free` hyperparameters alone."""
    blank = dict.fromkeys(free)
    return [c for c in candidates if c["params"] | blank == selected["params"] | blank]


def _around(values: list[Value], chosen: Value, most: int) -> list[Value]:
    step = -(-len(values) // most)
    return values[values.index(chosen) % step :: step]
