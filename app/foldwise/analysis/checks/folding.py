"""Signs that the folds do not suit the table: its order, its dates, or units that repeat."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from foldwise.analysis.sample import Sample
from foldwise.analysis.verdict.least_squares import strongest
from foldwise.core.arrays import Indices, Vector
from foldwise.errors import Notice, quoted
from foldwise.tables.columns import Column, columns_of
from foldwise.terms.calendar import Cycle
from foldwise.terms.categories import Category
from foldwise.tuning.preparation import Prepared

_SIGNIFICANT = 1e-3
# The share of variance that must lie between the folds: the target's, or a main feature's.
_TARGET_DRIFT, _FEATURE_DRIFT = 0.05, 0.25
_MAIN_FEATURES, _RELEVANT = 3, 0.1

_UNITS = (
    "account|animal|client|customer|device|employee|household|participant|patient|person|player"
    "|respondent|session|student|subject|user"
)
_UNIT_NAME = re.compile(
    rf"(?i:(?:.*[\W_])?(?:id|uuid)|(?:{_UNITS})[\W_]?(?:id|no|nr|number|code|name)?)|.*[a-z]I[Dd]"
)
_CODE = re.compile(r"\d\d")
# Fewer values are kinds of row, all of which the model will meet again, and not units. A column
# whose name does not say "id" needs twice as many, each a code or with few rows of its own.
_FEWEST_UNITS, _FEW_ROWS_EACH = 10, 20
_FEWEST_ROWS_EACH = 1.2
# The share of the target's variance that must lie between unnamed units, in so many first rows.
_RESEMBLANCE, _EXAMINED_ROWS = 0.2, 10_000
_MOST_EXAMINED_COLUMNS = 8
# A table of thousands of measurements has its ids at one end.
_OUTER_COLUMNS = 250


def unsuited_folds(prepared: Prepared, sample: Sample, table: pa.Table) -> list[Notice]:
    """Whoever chose time, group or given folds has thought about this already."""
    cv, columns = prepared.spec.cv, prepared.size.schema.columns
    if cv.method not in ("kfold", "loo"):
        return []
    if table.num_columns > len(columns) + 1:
        columns = [c for c in columns_of(table.schema) if c.name != prepared.spec.target]
    order = _order(prepared, sample) if cv.method == "kfold" and not cv.shuffle else []
    return order + _dates(columns, table) + _units(prepared, columns, table)


def _order(prepared: Prepared, sample: Sample) -> list[Notice]:
    """Stratified folds share each class evenly, so for classes only the features can drift."""
    parts = prepared.problem.folds.parts[0, sample.rows]
    main = [
        t for t in strongest(sample.relevance, _MAIN_FEATURES) if sample.relevance[t] > _RELEVANT
    ]
    series = [(sample.layout.names[term], sample.terms[term], _FEATURE_DRIFT) for term in main]
    if not prepared.size.classes:
        target = prepared.problem.target[sample.rows]
        series.insert(0, (prepared.spec.target, target, _TARGET_DRIFT))
    for name, values, least in series:
        if (share := _between(values, parts)) >= least:
            message = (
                f"The rows' order matters and cv.shuffle is off: {share:.0%} of the variance of "
                f"{quoted([name])} lies between the folds, so each is scored on rows unlike those "
                "it trained on. Set cv.shuffle to true or, if the order is time, cv.method to time."
            )
            return [Notice(code="ordered_rows", message=message)]
    return []


def _dates(columns: Sequence[Column], table: pa.Table) -> list[Notice]:
    dated = (column.name for column in columns if column.is_date)
    for name in (name for name in dated if table[name].null_count < len(table)):
        first, last = (np.datetime64(end.value, "us") for end in pc.min_max(table[name]).values())
        if first != last:
            message = (
                f"{quoted([name])} runs from {str(first)[:10]} to {str(last)[:10]}, and these "
                "folds train on later rows to predict earlier ones. If the model is to predict "
                f"the future, its error may be much larger: set cv to {_setting('time', name)}."
            )
            return [Notice(code="time_column", message=message)]
    return []


def _units(prepared: Prepared, columns: Sequence[Column], table: pa.Table) -> list[Notice]:
    outer = [*columns[:_OUTER_COLUMNS], *columns[_OUTER_COLUMNS:][-_OUTER_COLUMNS:]]
    named = [column.name for column in outer if _UNIT_NAME.fullmatch(column.name)]
    labels = (own for own in prepared.size.schema.categories if not isinstance(own, Cycle))
    coded = [own.name for own in labels if _looks_like_units(own, len(table))]
    for name in (named + coded)[:_MOST_EXAMINED_COLUMNS]:
        cells = table.column(name)
        rows, units = len(cells) - cells.null_count, pc.count_distinct(cells).as_py()
        repeats = _FEWEST_UNITS <= units <= rows / _FEWEST_ROWS_EACH
        if repeats and (name in named or _resemblance(prepared, cells) >= _RESEMBLANCE):
            message = (
                f"{quoted([name])} looks like an id that repeats ({units:,} values in {rows:,} "
                "rows), and these folds train and validate on rows that share one. If the model "
                "is to predict for new ones, its error may be much larger: set cv to "
                f"{_setting('group', name)}."
            )
            return [Notice(code="repeated_units", message=message)]
    return []


def _looks_like_units(category: Category, rows: int) -> bool:
    count = len(category.levels) + len(category.pooled)
    if count < 2 * _FEWEST_UNITS:
        return False
    codes = sum(bool(_CODE.search(str(level))) for level in category.levels)
    return rows <= _FEW_ROWS_EACH * count or 2 * codes > len(category.levels)


def _resemblance(prepared: Prepared, cells: pa.ChunkedArray) -> float:
    problem = prepared.problem
    cells = cells.take(problem.design.source_rows[:_EXAMINED_ROWS]).combine_chunks()
    target = problem.target[:_EXAMINED_ROWS]
    if problem.classes:
        target = (target == np.bincount(problem.labels).argmax()) * 1.0
    return _between(target, cells.dictionary_encode("encode").indices.to_numpy())


def _between(values: Vector, groups: Indices) -> float:
    """Return the share of variance between groups, beyond chance; 0 unless it is significant."""
    centred, sizes = values - values.mean(dtype=np.float64), np.bincount(groups)
    count, total = np.count_nonzero(sizes), centred @ centred
    if not 1 < count < len(values) or not total:
        return 0.0
    between = np.square(np.bincount(groups, centred)) @ (1 / np.maximum(sizes, 1)) / total
    within = max(1 - float(between), 1e-12) / (len(values) - count)
    chance = special.fdtrc(count - 1, len(values) - count, between / (count - 1) / within)
    return float(1 - within * (len(values) - 1)) if chance < _SIGNIFICANT else 0.0


def _setting(method: str, column: str) -> str:
    return json.dumps({"method": method, "column": column}, ensure_ascii=False)
