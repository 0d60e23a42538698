"""The column to predict: numbers, or a list of classes."""

import re
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Indices, Vector
from foldwise.core.tasks import Label, Task
from foldwise.errors import InvalidInput, Notice, quoted
from foldwise.tables.columns import Column
from foldwise.tables.gaps import blanked
from foldwise.tables.words import NO_CLASS_WORDS
from foldwise.terms.categories import UNSEEN, Category, Coder
from foldwise.terms.numbers import transformed

# Far more than any of the families can train on, so the target is a measurement or an id.
_MOST_CLASSES = 1000
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0)?")


class Target(msgspec.Struct, frozen=True):
    column: Column
    classes: tuple[Label, ...] = ()
    positive: int = 1
    log: bool = False

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    def read(self, table: pa.Table) -> Vector:
        """Return each row's number or place among the classes, and NaN where it has none."""
        cells = table.column(self.column.name)
        if not self.classes:
            return np.asarray(cells.to_numpy())
        levels: Any = tuple(map(str, self.classes)) if self.column.holds_labels else self.classes
        codes = Coder(Category(0, self.column.name, levels), self.column).codes(cells)
        unseen = np.flatnonzero(codes == UNSEEN)
        others = blanked(cells.take(unseen).combine_chunks(), self.column.missing)
        if (unseen := unseen[others.is_valid().to_numpy(zero_copy_only=False)]).size:
            raise InvalidInput(
                "unknown_class",
                f'Row {unseen[0] + 1} has the class "{cells[unseen[0]]}", but the model knows '
                f"only {quoted(self.classes)}. Fix the cell, or remove the row.",
            )
        return np.where(codes == UNSEEN, np.nan, codes)

    def notices(self, table: pa.Table, values: Vector) -> list[Notice]:
        """Name the words that `read` took for gaps, given what it returned."""
        name = self.column.name
        words = table.column(name).take(np.flatnonzero(np.isnan(values))).drop_null()
        message = (
            f'In the target "{name}", {quoted(words.unique().to_pylist())} was read as a gap, in '
            f"{len(words):,} rows. If it is a class, upload with types={name}:category."
        )
        return [Notice(code="missing_class", message=message)] if len(words) else []

    def fitted(self, values: Vector) -> Vector:
        return transformed(values, "log", self.column.name) if self.log else values

    def place(self, label: Label, field: str) -> int:
        """Find a class as a spec names it, where JSON may have made text of a number."""
        for place, known in enumerate(self.classes):
            if _spelling(self.column, known) == _spelling(self.column, label):
                return place
        raise InvalidInput(
            "unknown_class",
            f'{field} names "{label}", but the classes of "{self.column.name}" are '
            f"{quoted(self.classes)}.",
        )


def guess_task(column: Column, table: pa.Table) -> Task:
    if column.type != "number":
        return "classification"
    distinct = few_values(table.column(column.name).drop_null().to_numpy(), 2)
    return "classification" if distinct is not None and len(distinct) == 2 else "regression"


def few_values(values: Vector, most: int) -> Vector | None:
    """Return the distinct values, unless there are more than `most`, as a few rows often show."""
    if len(np.unique(values[: 100 * most])) > most:
        return None
    distinct = np.unique(values)
    return distinct if len(distinct) <= most else None


def settle_target(column: Column, cells: pa.ChunkedArray, task: Task, log: bool) -> Target:
    if column.type == "datetime":
        raise InvalidInput(
            "invalid_target",
            f'"{column.name}" is a datetime, which no model predicts. Make the target a number, '
            f"such as the days until it, or upload with types={column.name}:category.",
        )
    if task == "regression" and column.type != "number":
        raise InvalidInput(
            "invalid_target",
            f'Regression needs a number to predict, but "{column.name}" is {column.type}. Use '
            f"logistic or svm for classes, or upload with types={column.name}:number.",
        )
    if task == "regression":
        return Target(column, log=log)
    distinct = pc.unique(cells.drop_null())
    if column.type == "number":
        _refuse_proportions(column.name, distinct.to_numpy())
    if len(distinct) > _MOST_CLASSES:
        raise InvalidInput(
            "invalid_target",
            f'"{column.name}" is {column.type} with {len(distinct):,} distinct values, which are '
            "no classes. To predict a number, use a regression model such as ridge.",
        )
    if column.folded:  # The user did not ask for a category.
        return _of_labels(column, distinct)
    classes = sorted(distinct.to_pylist())
    if column.type == "number" and all(label.is_integer() for label in classes):
        classes = [int(label) if abs(label) < 2**53 else label for label in classes]
    return Target(column, tuple(classes))


def check_learnable(target: Target, values: Vector, rows: Indices) -> None:
    """Refuse training rows from which nothing can be learned, or a class not be validated."""
    name = target.column.name
    if len(rows) < 2:
        raise InvalidInput(
            "too_few_rows", f'Only {len(rows)} row(s) with a "{name}" are left to train on.'
        )
    if values[rows].min() == values[rows].max():
        only = target.classes[int(values[rows[0]])] if target.classes else f"{values[rows[0]]:g}"
        raise InvalidInput(
            "constant_target",
            f'The target "{name}" is {only} in every training row, so there is nothing to learn.',
        )
    if target.classes:
        counts = np.bincount(values[rows].astype(np.int64), minlength=len(target.classes))
        if rare := [target.classes[place] for place in np.flatnonzero(counts < 2)]:
            raise InvalidInput(
                "class_too_rare",
                f'Each class of "{name}" needs two training rows, to be both learned and '
                f"validated, which {quoted(rare)} cannot give. Remove or merge such classes; to "
                "predict a number, use a regression model such as ridge.",
            )


def _of_labels(column: Column, distinct: pa.Array) -> Target:
    """NA is no class where two others remain, and whole numbers are predicted as numbers."""
    if len(named := blanked(distinct, NO_CLASS_WORDS).drop_null()) > 1:
        missing = (*column.missing, *NO_CLASS_WORDS)
        column, distinct = msgspec.structs.replace(column, missing=missing), named
    classes = distinct.to_pylist()
    if column.by_value and all(map(_WHOLE.fullmatch, classes)):
        classes = [int(float(label)) for label in classes]
    return Target(column, tuple(sorted(classes)))


def _refuse_proportions(name: str, distinct: Vector) -> None:
    if len(distinct) > 2 and distinct.min() >= 0 and distinct.max() <= 1:
        raise InvalidInput(
            "invalid_target",
            f'"{name}" holds proportions ({len(distinct):,} values from {distinct.min():g} to '
            f"{distinct.max():g}), but a classifier needs a class in each row. Give each case a "
            "row for its successes and one for its failures, with their counts as weights; or use "
            f"a regression model such as ridge; or, if they are classes, types={name}:category.",
        )


def _spelling(column: Column, label: Label) -> Any:
    if column.type == "boolean":
        return str(label).lower()
    if column.type != "number":
        return column.level_key(str(label))
    try:
        return float(label)
    except ValueError:
        return label
