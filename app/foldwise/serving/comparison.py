"""Two models on the same rows: whether one is better, or chance explains the difference."""

from dataclasses import replace
from typing import Annotated, Any, TypedDict

import numpy as np
from pydantic import Field
from scipy import special

from foldwise.errors import InvalidInput, Notice, quoted
from foldwise.metrics.definitions import METRICS, metric_names
from foldwise.metrics.scoring import Scoring
from foldwise.model.fitted import Model
from foldwise.serving.predictor import Predictor, Reading

# The chance of naming a winner between two equal models.
_SIGNIFICANCE = 0.05
# Scores this close, relative to their size, differ by rounding alone.
_ROUNDING = 1e-9


class Comparison(TypedDict):
    models: Annotated[list[str], Field(description="The two ids, in the order asked.")]
    rows: Annotated[int, Field(description="How many both were scored on.")]
    metric: Annotated[str, Field(description="As asked, or else the one that selected the first.")]
    scores: Annotated[list[float], Field(description="Each model's.")]
    difference: Annotated[float, Field(description="The first score less the second.")]
    std_error: Annotated[float, Field(description="Of the difference, paired by row.")]
    p_value: Annotated[float, Field(description="Two-sided, if the models were equally good.")]
    better: Annotated[str | None, Field(description="An id, or null if chance explains the lead.")]
    warnings: Annotated[list[Notice], Field(description="As `evaluate` gives them, for either.")]


def compare(
    source: Any,
    reading: Reading,
    first: Predictor,
    second: Predictor,
    name: str | None,
    weighted: bool,
) -> Comparison:
    name = name or first.stored.summary["metric"]
    _check_comparable(first.model, second.model, name)
    weights = [own.model.weights and own.model.weights.name for own in (first, second)]
    weighted = weighted and weights[0] == weights[1]
    a, b = (own.score(source, reading, weighted) for own in (first, second))
    if not np.array_equal(a.rows, b.rows):
        raise _incomparable("The models read different rows of this table as having a target.")
    metric, scorings = METRICS[name], _on_common_terms(a.scoring, b.scoring)
    scored = [scoring.scored(own.outputs) for scoring, own in zip(scorings, (a, b), strict=True)]
    scores, rows = [metric.scores(own).item() for own in scored], len(a.rows)
    if rows < 2 or not np.isfinite(scores).all():
        raise InvalidInput(
            "undefined_score",
            f"{name} cannot be compared on these {rows:,} row(s): it is {scores[0]:g} and "
            f"{scores[1]:g}. Send more rows with varied targets, or choose another metric.",
        )
    swings = a.scoring.weights * (metric.influence(scored[0]) - metric.influence(scored[1]))
    difference, error = scores[0] - scores[1], float(np.sqrt(swings @ swings * rows / (rows - 1)))
    least_error = _ROUNDING * float(np.abs(scores).max()) or 1.0
    p_value = 2 * special.stdtr(rows - 1, -abs(difference) / max(error, least_error))
    ids = [first.stored.id, second.stored.id]
    return Comparison(
        models=ids,
        rows=rows,
        metric=name,
        scores=scores,
        difference=difference,
        std_error=error,
        p_value=float(p_value),
        better=ids[metric.sign * difference > 0] if p_value < _SIGNIFICANCE else None,
        warnings=a.warnings + [notice for notice in b.warnings if notice not in a.warnings],
    )


def _check_comparable(first: Model, second: Model, name: str) -> None:
    one, other = first.target, second.target
    if (one.column.name, one.classes) != (other.column.name, other.classes):
        what = [f'"{t.column.name}" ({quoted(t.classes) or "a number"})' for t in (one, other)]
        raise _incomparable(f"One model predicts {what[0]}, and the other {what[1]}.")
    if METRICS[name].task != one.task:
        detail = f"The metrics for {one.task} are {quoted(metric_names(one.task))}, not {name}."
        raise InvalidInput("task_mismatch", detail)
    if METRICS[name].needs_costs and not (first.costs or second.costs):
        detail = f"The metric {name} needs a model that was trained with costs, and neither was."
        raise InvalidInput("metric_not_supported", detail)


def _on_common_terms(first: Scoring, second: Scoring) -> list[Scoring]:
    """Score both with the same positive class, Tweedie power and costs, but own thresholds."""
    leader = second if second.costs and not first.costs else first
    power = first.power or second.power
    return [
        replace(
            own,
            positive=leader.positive,
            threshold=1 - own.threshold if flipped and own.threshold is not None else own.threshold,
            costs=leader.costs,
            power=power,
        )
        for own in (first, second)
        for flipped in [own.positive != leader.positive]
    ]


def _incomparable(why: str) -> InvalidInput:
    return InvalidInput("not_comparable", f"{why} Compare models of the same target.")
