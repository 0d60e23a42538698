"""What a finished job says of its model."""

from typing import Any, cast

import numpy as np
import pyarrow as pa

from foldwise.core.arrays import Vector
from foldwise.core.options import as_json
from foldwise.metrics.curves import calibration_bins, threshold_curve
from foldwise.metrics.held_out import baseline_metrics, constant_model, fold_metrics
from foldwise.metrics.scored import Scored
from foldwise.model.answers import (
    CandidateReport,
    Description,
    Feature,
    Importance,
    Report,
    nullable,
    number,
)
from foldwise.model.fitted import Model, confusion_matrix
from foldwise.model.leading_terms import term_importance
from foldwise.tables import Column
from foldwise.terms.design import Design
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.search import Candidate, mean_and_error
from foldwise.tuning.splits import some_rows

MOST_LISTED_FOLDS = 1000

# The words that matter are found on so many rows.
_TERM_ROWS = 5000


def describe(outcome: Outcome) -> Description:
    model, target = outcome.model, outcome.model.target
    description: dict[str, Any] = {
        "type": model.type,
        "task": target.task,
        "params": as_json(model.params),
        "target": target.column.name,
        "features": list(map(_feature, model.schema.columns)),
        "classes": list(target.classes) or None,
        "rows": outcome.prepared.size.rows,
        "importance": _importance(model, outcome.prepared.problem.design),
        "coefficients": None,
    }
    if len(target.classes) == 2:
        description["positive_class"] = target.classes[target.positive]
    if model.threshold is not None:
        description["threshold"] = model.threshold
    if costs := outcome.scoring.costs:
        description["costs"] = costs._asdict()
    return cast(Description, description | outcome.fit.details)


def score_folds(outcome: Outcome) -> dict[str, Vector]:
    """Return every metric on each fold; for the one that selected it, the sweep's own scores."""
    search = outcome.selected.search
    if outcome.held_out is None:
        return {metric.name: np.empty(0) for metric in search.scoring.reported}
    scores = fold_metrics(outcome.scoring, search.problem.folds, outcome.held_out)
    return scores | {search.scoring.metric: outcome.selected.validation}


def build_report(outcome: Outcome, scores: dict[str, Vector]) -> Report:
    prepared, selected, selection = outcome.prepared, outcome.selected, outcome.selection
    spec = prepared.spec
    summaries = {name: mean_and_error(values[:, None]) for name, values in scores.items()}
    report = {
        "task": spec.task,
        "metric": spec.metric,
        "cv": spec.cv.model_dump() | {"folds": prepared.size.folds // spec.cv.repeats},
        "selected": {
            "index": selection.selected,
            "rule": spec.select,
            "type": selected.type,
            "params": as_json(selected.params),
        },
        "selected_on": "mean" if selected.pooled is None else "pooled",
        "mean": {name: number(mean[0]) for name, (mean, _) in summaries.items()}
        | {spec.metric: number(selected.mean)},
        "std_error": {name: number(error[0]) for name, (_, error) in summaries.items()},
        **_held_out(outcome),
        **_test(outcome),
        "candidates": [_candidate(candidate) for candidate in outcome.candidates],
        "best_index": selection.best,
        "one_se_index": selection.one_se,
        **outcome.fit.report,
        "warnings": prepared.notices + outcome.notices + outcome.fit.notices,
    }
    return cast(Report, report)


def fold_table(outcome: Outcome, scores: dict[str, Vector]) -> pa.Table:
    """The report's `folds`, as a table: leave-one-out has as many as there are rows."""
    search = outcome.selected.search
    folds = search.problem.folds
    train_rows, validation_rows = folds.sums(np.ones(search.problem.design.size))
    return pa.table(
        {
            "fold": np.arange(len(folds)),
            "train_rows": train_rows.astype(np.int64),
            "validation_rows": validation_rows.astype(np.int64),
            "train": _struct({search.scoring.metric: outcome.selected.train}),
            "validation": _struct(scores),
        }
    )


def prediction_table(outcome: Outcome) -> pa.Table:
    """Each held-out prediction, with its row's place in the dataset, counted from 0."""
    search, classes = outcome.selected.search, outcome.model.target.classes
    problem, folds = search.problem, search.problem.folds
    held_out = np.empty((0, 0, problem.width)) if outcome.held_out is None else outcome.held_out
    scoring, outputs = outcome.scoring.pooled(held_out)
    validated = folds.parts >= folds.ordered
    first_folds = np.arange(len(validated))[:, None] * (folds.size - folds.ordered)
    columns = {
        "row": np.broadcast_to(problem.design.source_rows, validated.shape)[validated],
        "fold": (folds.parts - folds.ordered + first_folds)[validated],
    }
    if not classes:
        predicted = scoring.predicted(outputs).astype(np.float64)
        return pa.table(columns | {"target": scoring.target, "prediction": predicted})
    labels = pa.array(classes)
    columns["target"] = labels.take(scoring.actual)
    columns["prediction"] = labels.take(scoring.labels(outputs))
    if scoring.has_probabilities:
        chances = scoring.probabilities(outputs).T
        columns |= {f"probability({c})": p for c, p in zip(classes, chances, strict=True)}
    return pa.table(columns)


def _held_out(outcome: Outcome) -> dict[str, Any]:
    search = outcome.selected.search
    if outcome.held_out is None:
        nothing = {metric.name: None for metric in search.scoring.reported}
        return {"pooled": nothing, "baseline": nothing, "confusion_matrix": None}
    scoring, outputs = outcome.scoring.pooled(outcome.held_out)
    scored = scoring.scored(outputs)
    siblings = [other.params for other in outcome.candidates if other.search is search]
    baseline = baseline_metrics(search.scoring, search.problem.folds)
    if outcome.selected.pooled is not None and not scoring.classes:
        # The selected score is pooled, so the one that it is set against must be too.
        constant, constants = constant_model(search.scoring, search.problem.folds)
        pool, pooled = constant.pooled(constants)
        baseline[scoring.metric] = pool.score(pooled)
    return {
        "pooled": nullable(scoring.every_score(scored)),
        "baseline": nullable(baseline),
        "confusion_matrix": confusion_matrix(outcome.model.target, scored),
        **_probabilities(scored),
        **search.sweep.path(siblings, outcome.selected.params),
    }


def _probabilities(scored: Scored) -> dict[str, Any]:
    if not scored.truth.has_probabilities or np.isnan(scored.undefined[0]):
        return {}
    curve = {"thresholds": threshold_curve(scored)} if scored.truth.classes == 2 else {}
    return {"calibration": calibration_bins(scored), **curve}


def _feature(column: Column) -> Feature:
    feature = Feature(name=column.name, type=column.type)
    if column.type == "sparse":
        feature["first_index"] = column.first_index
    return feature


def _importance(model: Model, design: Design) -> list[Importance]:
    """A model that is a constant gives every column 0."""
    assert model.profile
    values = np.nan_to_num(model.profile["importance"], posinf=0)
    shares, columns = (values / (values.sum() or 1)).tolist(), model.schema.columns
    ranked = np.argsort(-values, kind="stable").tolist()
    entries = {j: Importance(column=columns[j].name, value=shares[j]) for j in ranked}
    if model.schema.sparse:
        for j, terms in term_importance(model, design.read(some_rows(design.size, _TERM_ROWS))):
            entries[j]["terms"] = terms
    return list(entries.values())


def _test(outcome: Outcome) -> dict[str, Any]:
    rows = outcome.prepared.test
    result = outcome.model.evaluate(rows) if rows else None
    return {
        "test": result and result["metrics"],
        "test_rows": result and result["rows"],
        "test_confusion_matrix": result and result["confusion_matrix"],
    }


def _candidate(candidate: Candidate) -> CandidateReport:
    entry = CandidateReport(
        type=candidate.type,
        params=as_json(candidate.params),
        mean=number(candidate.mean),
        std_error=number(candidate.std_error),
        train_mean=number(candidate.train_mean),
        converged=candidate.converged,
    )
    if len(candidate.validation) <= MOST_LISTED_FOLDS:
        entry["fold_scores"] = [number(score) for score in candidate.validation.tolist()]
    if candidate.pooled is not None:
        entry["pooled"] = number(candidate.pooled)
    return entry


def _struct(scores: dict[str, Vector]) -> pa.StructArray:
    arrays = [pa.array(values, pa.float64(), ~np.isfinite(values)) for values in scores.values()]
    return pa.StructArray.from_arrays(arrays, list(scores))
