"""What to change. Nothing that the search has already tried is advised."""

from collections.abc import Iterator

import numpy as np

from foldwise.analysis.changes import (
    Advice,
    changed_model,
    changed_preprocessing,
    other_model,
)
from foldwise.analysis.checks.imbalance import favour_small_class
from foldwise.analysis.verdict.additive import stronger_additive
from foldwise.analysis.verdict.decision import Finding
from foldwise.analysis.verdict.probes import evens_classes
from foldwise.core.arrays import Vector
from foldwise.tuning.outcome import Outcome

# Hyperparameters that hold a model back, and that are tuned or ample when left out.
_REGULARISERS = ("alpha", "C", "gamma", "epsilon", "max_iterations")
# A mean this far above the median is the mark of effects that multiply.
_SKEWED = 1.1
# More rows are worth advising where the training loss is this far below the held-out one.
_WIDE_GAP = 0.25


def advise(finding: Finding, outcome: Outcome) -> Iterator[Advice]:
    if finding.verdict == "no_signal":
        yield Advice(
            "Do not rely on this model. Check that target names the right column, and that "
            "features and exclude leave in the columns that could explain it"
        )
        yield Advice(
            f"A faint effect may need more than {outcome.prepared.size.rows:,} rows to show"
        )
    elif finding.verdict == "overfitting":
        yield from _simplify(finding, outcome)
    elif finding.verdict == "underfitting":
        if finding.drifts:
            yield _model_trend(outcome)
        if evens_classes(outcome) and finding.winner and not finding.curved:
            yield favour_small_class(outcome.scoring.class_totals, outcome.model.target)
        yield from _add_curves(finding, outcome) if finding.curved else _tune(outcome)
        if finding.winner and outcome.prepared.spec.monotone:
            text = "The probes are free of monotone. If an effect may turn or reverse, leave it out"
            yield Advice(text, {"monotone": None})
    elif finding.unprobed:
        yield from _additive(outcome, "Compare it with curves and pairs")


def last_resort(finding: Finding, outcome: Outcome) -> Advice:
    if finding.verdict != "good_fit":
        if len(outcome.prepared.spec.models) > 1:
            return Advice("Add the missing effect to the table as a column, or use fewer features")
        return Advice("Compare other kinds of model", other_model(outcome, "auto"))
    selected, shortfall = outcome.selected, outcome.scoring.definition.shortfall
    wide = shortfall(selected.train_mean) < (1 - _WIDE_GAP) * shortfall(selected.score)
    lacking = "More rows or better columns" if wide else "Better columns"
    return Advice(f"Keep these settings. {lacking} would help more than further tuning")


def _simplify(finding: Finding, outcome: Outcome) -> Iterator[Advice]:
    params, classes = outcome.selected.params, outcome.model.target.classes
    if (degree := params.get("degree", 1)) > 1 and degree == min(_degrees_tried(outcome)):
        lower = list(range(1, degree))[:6]
        yield Advice(f"Lower degree from {degree}", changed_model(outcome, degree=lower))
    yield from _tune(outcome)
    if "degree" in params and not params.keys() & {"alpha", "C"}:
        yield Advice("Add a penalty", other_model(outcome, "ridge", degree=degree))
    if needed := _needed_columns(finding):
        yield Advice("Use only the features that the probe needs", {"features": needed})
    elif finding.curved:
        yield from _additive(outcome, "Let each column's curve find its own smoothness")
    elif len(outcome.model.schema.columns) > 1 and not _tried_l1(outcome):
        if outcome.scoring.power:
            change = changed_model(outcome, l1_ratio=1) if "alpha" in params else None
        else:
            change = (
                other_model(outcome, "logistic", l1_ratio=1)
                if classes
                else other_model(outcome, "lasso")
            )
        yield Advice("Use fewer features, as an L1 penalty does", change)
    yield Advice("More rows would also narrow the gap")


def _tried_l1(outcome: Outcome) -> bool:
    return any(c.params.get("l1_ratio") or c.type == "lasso" for c in outcome.candidates)


def _needed_columns(finding: Finding) -> list[str]:
    """Return the columns that the winning probe picked out, unless that is all of them."""
    if finding.winner is None or finding.winner.probe.name != "stepwise":
        return []
    layout = finding.sample.layout
    places = {layout.columns[term] for effect in finding.winner.probe.effects for term in effect}
    columns = layout.schema.columns
    return [columns[place].name for place in sorted(places)] * (len(places) < len(columns))


def _tune(outcome: Outcome) -> Iterator[Advice]:
    """Advise leaving out a hyperparameter that the spec holds to one side of the selected value."""
    selected, given = outcome.selected, changed_model(outcome)["model"]
    held = []
    for name in (name for name in _REGULARISERS if name in given and name in selected.params):
        values = [value for value in selected.search.axes[name] if not isinstance(value, str)]
        chosen = selected.params[name]
        if chosen not in values or not min(values) < chosen < max(values):
            held.append(name)
    if held:
        text = f"Leave out {' and '.join(held)}, for the service to choose"
        yield Advice(text, changed_model(outcome, **dict.fromkeys(held)))


def _add_curves(finding: Finding, outcome: Outcome) -> Iterator[Advice]:
    yield from _additive(outcome, "Fit a curve for each column and a surface for each pair")
    params, size = outcome.selected.params, outcome.prepared.size
    if params.get("kernel") == "linear":
        yield Advice("Use the rbf kernel", changed_model(outcome, kernel="rbf"))
    elif "kernel" in params:
        yield from _tune(outcome)
    elif (degree := params.get("degree")) and degree == max(_degrees_tried(outcome)):
        numeric = min(map(max, finding.effects), default=0) < finding.sample.layout.expanded
        higher = [d for d in (degree + 1, degree + 2) if size.terms(d) <= size.rows]
        if numeric and higher:
            change = changed_model(outcome, degree=[degree, *higher])
            yield Advice(f"Raise degree from {degree}", change)
    if "degree" in params:
        yield from _logarithms(finding, outcome)


def _additive(outcome: Outcome, text: str) -> Iterator[Advice]:
    if (options := stronger_additive(outcome)) is not None:
        text = "Add a kernel part, for what curves and pairs miss" if "kernel" in options else text
        yield Advice(text, other_model(outcome, "additive", **options))


def _model_trend(outcome: Outcome) -> Advice:
    time, features = outcome.prepared.spec.cv.column, [c.name for c in outcome.model.schema.columns]
    if time is None or time in features:
        return Advice("Add the target's recent values as columns, or train on later rows only")
    return Advice("Make the time a feature", {"features": [*features, time], "exclude": None})


def _logarithms(finding: Finding, outcome: Outcome) -> Iterator[Advice]:
    """Advise logarithms of the curved columns that are skewed."""
    sample, given = finding.sample, outcome.prepared.spec.preprocessing.transforms
    schema = sample.layout.schema
    curved = [a for a, b in finding.effects if a == b < sample.layout.expanded]
    columns = (schema.columns[schema.numbers[term].column] for term in curved)
    logs = {
        column.name: ["log"]
        for term, column in zip(curved, columns, strict=True)
        if column.type == "number"
        and column.name not in given
        and outcome.model.encoder.low[term] > 0
        and _is_skewed(sample.block.numbers[term])
    }
    if logs:
        change = changed_preprocessing(outcome, transforms=given | logs)
        yield Advice("If effects multiply, as with prices, add logarithms", change)


def _degrees_tried(outcome: Outcome) -> set[int]:
    like = (
        c.params
        for c in outcome.candidates
        if ("kernel" in c.params) == ("kernel" in outcome.selected.params)
    )
    return {params["degree"] for params in like if "degree" in params}


def _is_skewed(values: Vector) -> bool:
    known = values[~np.isnan(values)]
    return bool(known.mean() > _SKEWED * np.median(known))
