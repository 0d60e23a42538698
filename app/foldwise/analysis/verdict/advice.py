"""What to change. Nothing that the search has already tried is advised."""

import json

import numpy as np

from foldwise.analysis.figures import setting
from foldwise.analysis.verdict.decision import Finding
from foldwise.core.arrays import Vector
from foldwise.core.options import FLEXIBILITY
from foldwise.errors import quoted
from foldwise.metrics.definitions import METRICS
from foldwise.tuning.outcome import Outcome

_PENALTIES = ("gamma", "alpha", "C")
_BRAKES = (*_PENALTIES, "epsilon", "max_iterations")
# A mean this far above the median is the mark of effects that multiply.
_SKEWED = 1.1
# More rows are worth advising where the training loss is this far below the held-out one.
_WIDE_GAP = 0.25


def advise(finding: Finding, outcome: Outcome) -> list[str]:
    if finding.verdict == "overfitting":
        return _simplify(finding, outcome)
    if finding.verdict == "underfitting":
        return _bend(finding, outcome) if finding.curved else _moves(outcome, _BRAKES, 1)
    if finding.verdict == "no_signal":
        return [
            "Do not rely on this model. Check that target names the right column, and that "
            "features and exclude leave in the columns that could explain it.",
            f"A faint effect may need more than {outcome.prepared.size.rows:,} rows to show.",
        ]
    return []


def keep(outcome: Outcome) -> str:
    selected, metric = outcome.selected, METRICS[outcome.prepared.scoring.metric]
    held_out, training = map(metric.shortfall, (selected.score, selected.train_mean))
    lacking = "More rows or better columns" if training < (1 - _WIDE_GAP) * held_out else None
    return (
        f"Keep these settings. {lacking or 'Better columns'} would help more than further tuning."
    )


def _simplify(finding: Finding, outcome: Outcome) -> list[str]:
    params, advice = outcome.selected.params, []
    if (degree := params.get("degree", 1)) > 1 and not _tried(outcome, "degree", -1):
        lower = list(range(1, degree))[:6]
        advice.append(f"Lower degree from {degree}: give {lower} to compare them.")
    advice += _moves(outcome, _PENALTIES, -1)
    classes = outcome.model.target.classes
    if not classes and not params.keys() & set(_PENALTIES):
        advice.append("Add a penalty: set model.type to ridge.")
    if needed := _needed_columns(finding):
        advice.append(f"Use fewer features: the probe needs only {quoted(needed)}.")
    elif len(outcome.model.schema.columns) > 1:
        sparse = "logistic with l1_ratio 1" if classes else "lasso"
        dropping = any(c.params.get("l1_ratio") or c.type == sparse for c in outcome.candidates)
        advice.append(f"Use fewer features{'' if dropping else f', or let {sparse} choose them'}.")
    return [*advice, "More rows would also narrow the gap."]


def _needed_columns(finding: Finding) -> list[str]:
    """Return the columns that the winning probe picked out, unless that is all of them."""
    layout, effects = finding.sample.layout, finding.winner.rival.gains if finding.winner else ()
    places = sorted({layout.columns[term] for effect in effects for term in effect})
    columns = layout.schema.columns
    afresh = finding.winner and finding.winner.rival.name != "extended"
    return (
        [columns[place].name for place in places] if afresh and len(places) < len(columns) else []
    )


def _bend(finding: Finding, outcome: Outcome) -> list[str]:
    params, advice = outcome.selected.params, []
    if params.get("kernel") == "linear":
        return ["Set kernel to rbf."]
    if "degree" not in params:
        advice += _moves(outcome, ("gamma", "C"), 1)
    elif min(map(max, finding.effects), default=0) < finding.sample.layout.expanded:
        advice.append(_raise_degree(outcome, params["degree"]))
    if not any(candidate.params.get("kernel") == "rbf" for candidate in outcome.candidates):
        kind = "svm" if outcome.model.target.classes else "svr"
        advice.append(f"Try model.type {kind} with the rbf kernel, which follows any smooth shape.")
    advice += _transforms(finding, outcome)
    return advice or ["Add the curve or product to the table as a column, or use fewer features."]


def _raise_degree(outcome: Outcome, degree: int) -> str:
    if _tried(outcome, "degree", 1):
        return (
            "A higher degree was tried and lost, as it does with many columns or a few extreme "
            "values: check those, and keep fewer features."
        )
    size = outcome.prepared.size
    higher = [d for d in (degree + 1, degree + 2) if size.terms(d) <= size.rows]
    if not higher:
        return f"Raise degree from {degree}, with features cut down to the few that matter."
    return f"Raise degree from {degree}: give {[degree, *higher]} to compare them."


def _transforms(finding: Finding, outcome: Outcome) -> list[str]:
    """Advise logarithms where the curved columns, and perhaps the target, are skewed."""
    sample, settings = finding.sample, outcome.prepared.spec.preprocessing
    schema = sample.layout.schema
    curved = [a for a, b in finding.effects if a == b < sample.layout.expanded]
    columns = (schema.columns[schema.numbers[term].column] for term in curved)
    logs = {
        column.name: ["log"]
        for term, column in zip(curved, columns, strict=True)
        if column.type == "number"
        and column.name not in settings.transforms
        and sample.problem.summary(None).low[term] > 0
        and _is_skewed(sample.block.numbers[term])
    }
    changes = [f"preprocessing.transforms to {json.dumps(logs, ensure_ascii=False)}"] * bool(logs)
    target = outcome.prepared.scoring.target
    if not (sample.problem.classes or settings.target) and target.min() > 0 and _is_skewed(target):
        changes.append("preprocessing.target to log")
    return [f"If effects multiply, as with prices, set {' and '.join(changes)}."] * bool(changes)


def _moves(outcome: Outcome, names: tuple[str, ...], way: int) -> list[str]:
    """Advise moving these hyperparameters to the simpler (-1) or more flexible (1) side."""
    params, advice = outcome.selected.params, []
    for name in (name for name in names if name in params and not _tried(outcome, name, way)):
        rises = FLEXIBILITY[name] == way
        if params[name] != (np.inf if rises else 0):
            tuned = "leave it out" if name in _PENALTIES else "give a list of values"
            verb = "Raise" if rises else "Lower"
            advice.append(
                f"{verb} {name} from {setting(params[name])}, or {tuned} to have it tuned."
            )
    return advice


def _tried(outcome: Outcome, name: str, way: int) -> bool:
    """Whether the search held a simpler (-1) or more flexible (1) value than the selected one."""
    own = outcome.selected.params[name]
    others = (c.params.get(name) for c in outcome.candidates if "kernel" not in c.params)
    values = [*outcome.selected.search.axes.get(name, ()), *(others if name == "degree" else ())]
    numbers = (value for value in values if isinstance(value, int | float))
    sign = way * FLEXIBILITY[name]
    return not isinstance(own, str) and any(sign * value > sign * own for value in numbers)


def _is_skewed(values: Vector) -> bool:
    known = values[~np.isnan(values)]
    return bool(known.mean() > _SKEWED * np.median(known))
