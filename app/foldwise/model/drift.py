"""Whether new rows are like the training rows: a change counts if it is both real and large."""

from typing import Annotated, Any, TypedDict

import numpy as np
from pydantic import Field

from foldwise.core.arrays import Indices, Matrix
from foldwise.errors import Conflict
from foldwise.model.fitted import Model
from foldwise.model.histograms import Shift, count, edges_of, shift
from foldwise.terms.block import Block
from foldwise.terms.schema import Schema

# The distance of a normal column moved by 0.23 standard deviations, or widened by 17%.
SMALLEST_DISTANCE = 0.08
# The nominal chance that any column of a fresh sample passes the test by luck. On real tables
# it is about ten times this, since bins cut from the training rows suit those rows too well.
_FALSE_ALARMS = 0.002
# Levels with less than this share of the training rows, or so few, are counted together.
_RARE_SHARE, _RARE_ROWS = 0.01, 10


class Change(TypedDict):
    distance: Annotated[
        float, Field(description="Hellinger's: 0 if alike, 1 if nothing is shared.")
    ]
    drifted: Annotated[bool, Field(description="Whether it is 0.08 or more, and beyond chance.")]


class ColumnChange(Change):
    name: Annotated[str, Field(description="The feature.")]


class Drift(TypedDict):
    rows: Annotated[int, Field(description="How many were compared with the training rows.")]
    columns: Annotated[list[ColumnChange], Field(description="Each feature, the furthest first.")]
    predictions: Annotated[Change, Field(description="The model's score, or its choice of class.")]


def training_histograms(
    schema: Schema, sample: Block, levels: list[Indices], outputs: list[Matrix]
) -> dict[str, Any]:
    """Return what `Tally` needs, from a sample, each category's counts and some sets of outputs."""
    numbers = _Watched(schema).values(sample)
    edges = edges_of(numbers)
    scores = [_scores(own) for own in outputs]
    score_edges = [edges_of(own) for own in scores]
    return {
        "edges": edges,
        "counts": count(numbers, edges),
        "levels": levels,
        "score_edges": score_edges,
        "score_counts": list(map(count, scores, score_edges, strict=True)),
    }


class Reference:
    """A model's training histograms, ready to count new rows into."""

    def __init__(self, model: Model) -> None:
        if not (profile := model.profile):
            raise Conflict(
                "no_training_summary",
                "This model was trained by an earlier release, which kept no summary of its "
                "training rows to measure drift from. Train it again.",
            )
        self.schema, self.watched = model.schema, _Watched(model.schema)
        # Copies, since numba compiles afresh for arrays that are mapped read-only.
        self.edges, self.counts = np.array(profile["edges"]), profile["counts"]
        self.score_edges = [np.array(own) for own in profile["score_edges"]]
        self.score_counts = profile["score_counts"]
        self.levels = {
            place: _level_bins(profile["levels"][place], bool(category.pooled))
            for place, category in enumerate(self.schema.categories)
            if self.schema.columns[category.column].type != "datetime"
        }


class Tally:
    """New rows, counted block by block."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self.rows = reference, 0
        self._numbers = np.zeros(reference.counts.shape, np.int64)
        self._scores = [np.zeros(own.shape, np.int64) for own in reference.score_counts]
        self._levels = {j: np.zeros_like(old) for j, (_, old) in reference.levels.items()}

    def add(self, block: Block, outputs: Matrix) -> None:
        reference, scores = self._reference, _scores(outputs)
        self.rows += block.rows
        self._numbers += count(reference.watched.values(block), reference.edges)
        for counts, edges in zip(self._scores, reference.score_edges, strict=True):
            counts += count(scores, edges)
        for j, (bins, old) in reference.levels.items():
            self._levels[j] += np.bincount(bins[block.codes[j]], minlength=len(old))

    def drift(self) -> Drift:
        reference, schema = self._reference, self._reference.schema
        distances, p_values = np.zeros(len(schema.columns)), np.ones(len(schema.columns))
        columns = reference.watched.columns
        distances[columns], p_values[columns] = shift(reference.counts, self._numbers)
        for j, (_, old) in reference.levels.items():
            column = schema.categories[j].column
            distances[column], p_values[column] = shift(*_excuse_familiar(old, self._levels[j]))
        drifted = self._drifted(Shift(distances, p_values))
        order = np.lexsort([-distances, ~drifted])
        ranked = zip(
            order.tolist(), distances[order].tolist(), drifted[order].tolist(), strict=True
        )
        changes = [
            ColumnChange(name=schema.columns[j].name, distance=d, drifted=f) for j, d, f in ranked
        ]
        return Drift(rows=self.rows, columns=changes, predictions=self._predictions())

    def _predictions(self) -> Change:
        """They must differ from the model's own on its training rows, and from the held-out ones.

        A model that memorises makes the first unlike new rows', and unsteady folds the second.
        """
        shifts = list(map(shift, self._reference.score_counts, self._scores, strict=True))
        distance = min(own.distance.item() for own in shifts)
        return Change(distance=distance, drifted=all(self._drifted(own).item() for own in shifts))

    def _drifted(self, change: Shift) -> Any:
        tests = len(self._reference.schema.columns) + 1
        return (change.distance >= SMALLEST_DISTANCE) & (change.p_value < _FALSE_ALARMS / tests)


class _Watched:
    """A number for each column that is no category.

    Of a date it is only whether there is one, since new rows are always later; of text, whether
    the model knows any of its words; of an offset, what it adds to the score.
    """

    def __init__(self, schema: Schema) -> None:
        firsts = schema.first_numbers()
        self._numbers = np.array(sorted(firsts.values()), np.int64)
        own_columns = [schema.numbers[j].column for j in self._numbers.tolist()]
        self._dates = np.flatnonzero([schema.columns[j].is_date for j in own_columns])
        self._offsets = [own.column for own in schema.offsets if own.column not in firsts]
        sparse = [own.column for own in schema.sparse]
        self.columns = np.array(own_columns + sparse + self._offsets, np.int64)

    def values(self, block: Block) -> Matrix:
        values = block.numbers
        if len(self._numbers) < len(values) or len(self._dates):
            values = values[self._numbers]
            values[self._dates] *= 0
        others: list[Any] = [np.diff(own.starts) > 0 for own in block.sparse]
        others += [block.offset] * len(self._offsets)
        return np.vstack([values, *others]) if others else values


def _scores(outputs: Matrix) -> Matrix:
    """Return shape (1, rows): the one output, or the place of the largest."""
    scores = outputs[:, 0] if outputs.shape[1] == 1 else outputs.argmax(axis=1)
    return np.array(scores[None], np.float64)


def _excuse_familiar(old: Indices, new: Indices) -> tuple[Indices, Indices]:
    """Join the two bins of rare levels, unless the first has grown.

    Too few unseen levels are no drift: they only show that some rows were trained on.
    """
    if new[0] / max(new.sum(), 1) >= old[0] / old.sum():
        return old, new
    return np.append(old[:2].sum(), old[2:]), np.append(new[:2].sum(), new[2:])


def _level_bins(counts: Indices, pooled: bool) -> tuple[Indices, Indices]:
    """Return each code's bin, with that of an unseen level last, and the bins' training counts.

    Bin 0 is for levels seen once or never, and bin 1 for the other rare ones. A training row is
    binned by its level's other rows, as a new row is: that is Good and Turing's estimate of how
    often unseen levels turn up. Where levels were pooled, all of these are one bin.
    """
    common = counts >= max(_RARE_SHARE * counts.sum(), _RARE_ROWS)
    common[-1] &= not pooled
    own = 1 + np.cumsum(common)
    new, old = (np.where(common, own, (seen > 1) & (not pooled)) for seen in (counts, counts - 1))
    return np.append(new, 0), np.bincount(old, counts, 2 + common.sum()).astype(np.int64)
