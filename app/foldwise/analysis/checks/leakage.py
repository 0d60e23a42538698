"""Columns that give the target away: copies of it, simple functions of it, or its source."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foldwise.analysis.checks.formulas import formula_columns
from foldwise.analysis.sample import Sample
from foldwise.analysis.verdict.least_squares import strongest
from foldwise.core.arrays import Indices, Vector
from foldwise.errors import Notice, quoted
from foldwise.tuning.preparation import Prepared
from foldwise.tuning.splits import some_rows

# Of numbers, of gap flags and of categories, this many of the most relevant are examined.
_SUSPECTS, _SPACED_ROWS = 4, 16
# With fewer rows, an honest predictor can rise in step with the target by luck.
_FEWEST_ROWS = 30
# The variance that a straight line may leave: rounding in an exact copy, 1% noise in a near one.
# Honest predictors come close to that: one year's population leaves 2e-4 of the next's.
_EXACT, _NEAR = 1e-12, 1.5e-4
# A column of few values must have this many rows off its commonest one, and as many for each.
_FEWEST_OTHERS, _ROWS_A_VALUE = 10, 5
# A band of the target is cut where rows lie as thick as elsewhere, within this factor. A
# category that causes a jump in the target leaves a gap there instead.
_THINNEST_CUT, _AROUND_CUT = 2.0, 5
# Neighbours in a leaking column differ in class at most this share as often as by chance.
_MIXING = 0.025


class Suspect(NamedTuple):
    column: int
    values: Vector  # in the order of the target
    ordered: bool  # numbers, and not a category's codes


def leakage(prepared: Prepared, sample: Sample) -> list[Notice]:
    columns = sample.layout.schema.columns
    if prepared.size.classes:
        sample = _with_every_class(sample)
        labels = prepared.problem.labels[sample.rows[sample.by_target]]
        leaks = [s for s in _suspects(sample) if _follows_class(s, labels) or _sorts(s, labels)]
    else:
        target = prepared.scoring.target[sample.rows[sample.by_target]]
        leaks = [
            s
            for s in _suspects(sample)
            if _follows(s, target, alone=len(columns) == 1) or _numbers_rows(s, target)
        ]
    places = [leak.column for leak in leaks]
    if not places and not prepared.size.classes:
        places = formula_columns(sample, prepared.scoring.target[sample.rows])
    names = list(dict.fromkeys(columns[place].name for place in places))
    message = (
        f"{quoted(names)} and the target {quoted([prepared.spec.target])} go together so exactly "
        "that one looks computed from the other. If such a column is not known at the time of "
        "predicting, these scores are far too good: add it to exclude."
    )
    return [Notice(code="leakage", message=message)] if names else []


def _with_every_class(sample: Sample) -> Sample:
    """Draw again, class by class, if the sample has missed most of a rare one."""
    problem, classes = sample.problem, len(sample.problem.classes)
    seen = np.bincount(problem.labels[sample.rows], minlength=classes)
    if seen.min() >= _FEWEST_ROWS or len(sample.rows) == problem.design.size:
        return sample
    members = (np.flatnonzero(problem.labels == label) for label in range(classes))
    rows = [own[some_rows(len(own), len(sample.rows) // classes + 1)] for own in members]
    return Sample.of(problem, sample.layout, np.sort(np.concatenate(rows)))


def _suspects(sample: Sample) -> Iterator[Suspect]:
    layout, order, (numbers, codes, *_) = sample.layout, sample.by_target, sample.block
    schema = layout.schema
    plain, flags, levels = np.split(
        sample.relevance, [layout.scaled, layout.scaled + len(layout.flagged)]
    )
    if not sample.problem.classes:
        # However skewed, a rising function of the target rises at each of a few spaced rows.
        steps = np.diff(numbers[:, order[:: len(order) // _SPACED_ROWS or 1]])
        plain = np.fmax(plain, np.abs(np.sign(steps).mean(axis=1)))
    for place in strongest(plain, _SUSPECTS):
        yield Suspect(schema.numbers[place].column, numbers[place, order], True)
    for place in layout.flagged[strongest(flags, _SUSPECTS)]:
        yield Suspect(schema.numbers[place].column, np.isnan(numbers[place, order]) * 1.0, False)
    owners = np.nonzero(layout.level_terms >= 0)[0]
    for place in strongest(np.bincount(owners, levels).astype(float), _SUSPECTS):
        yield Suspect(schema.categories[place].column, codes[place, order] * 1.0, False)


def _follows(suspect: Suspect, target: Vector, alone: bool) -> bool:
    """Whether the column is a function of a number target. A lone one may just predict it well."""
    known = ~np.isnan(suspect.values)
    values, target = suspect.values[known], target[known]
    if len(values) < _ROWS_A_VALUE:
        return False
    steps = np.diff(values)
    if np.count_nonzero(steps) * _ROWS_A_VALUE < len(values):
        return _is_banded(values, target)
    if not suspect.ordered:
        return False
    turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
    enough = np.count_nonzero(steps) >= _FEWEST_ROWS
    allowed = _NEAR if enough and not alone else _EXACT
    return bool(enough and turns <= 1) or _unexplained(values, target) <= allowed


def _numbers_rows(suspect: Suspect, target: Vector) -> bool:
    """Whether the column counts the rows of a table that is sorted by a target with ties."""
    if not suspect.ordered or len(target) < _FEWEST_ROWS:
        return False
    order = np.argsort(suspect.values)
    steps = np.diff(target[order])
    distinct = (np.diff(suspect.values[order]) > 0).all()
    return bool(distinct and ((steps >= 0).all() or (steps <= 0).all()))


def _unexplained(values: Vector, target: Vector) -> float:
    """What a straight line leaves, without the tails, where one outlier could make the line."""
    middle = slice(len(values) // 20, len(values) - len(values) // 20)
    x, y = values[middle] - values[middle].mean(), target[middle] - target[middle].mean()
    sizes = np.linalg.norm(x) * np.linalg.norm(y)
    return float(1 - (x @ y / sizes) ** 2) if sizes else 1.0


def _is_banded(values: Vector, target: Vector) -> bool:
    """Whether each value has one stretch of the target to itself."""
    cuts, gaps = np.flatnonzero(np.diff(values)), np.diff(target)
    if len(cuts) != len(np.unique(values)) - 1 or not _varies(values) or not gaps.any():
        return False
    around = min(_AROUND_CUT, 1 + len(target) // 50)
    widths = target.take(cuts + around, mode="clip") - target.take(cuts - around, mode="clip")
    return bool(np.median(widths) <= _THINNEST_CUT * 2 * around * gaps[gaps > 0].mean())


def _follows_class(suspect: Suspect, labels: Indices) -> bool:
    """Whether the column has one value in each class."""
    changes = np.diff(suspect.values)[np.diff(labels) == 0]
    return not changes.any() and _varies(suspect.values)


def _sorts(suspect: Suspect, labels: Indices) -> bool:
    """Whether rows that are neighbours in the column all but always share their class."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    order = shuffled[np.argsort(suspect.values[shuffled])]
    differs, shares = np.diff(labels[order]) != 0, np.bincount(labels) / len(labels)
    borders = len(shares) - 1 if suspect.ordered else 0
    if not suspect.ordered:
        differs = differs[np.diff(suspect.values[order]) == 0]
    chance = len(differs) * (1 - shares @ shares)
    enough = 2 * chance >= _FEWEST_ROWS and 2 * len(differs) >= len(labels)
    return bool(enough and differs.sum() - borders <= _MIXING * chance)


def _varies(values: Vector) -> bool:
    return bool(len(values) - np.unique(values, return_counts=True)[1].max() >= _FEWEST_OTHERS)
