"""A large search as pieces that any worker can compute. The spec decides them, never the workers.

A piece is one fold at one value of a hyperparameter. It leaves plain results in the problem's
memo; given them all, the job runs as usual and finds that work done.
"""

import time
from collections.abc import Hashable
from typing import Any, NamedTuple

from foldwise.engines.base import Size
from foldwise.families import FAMILIES
from foldwise.tuning.preparation import Prepared
from foldwise.tuning.search import Search
from foldwise.tuning.spec import JobSpec


class Piece(NamedTuple):
    model: int
    fold: int
    axis: str
    value: int


def list_pieces(spec: JobSpec, size: Size) -> list[Piece]:
    pieces = []
    for place, options in enumerate(spec.models):
        if cut := FAMILIES[options.type].piece_axis(options, size):
            axis, count = cut
            folds = range(size.folds)
            pieces += [Piece(place, fold, axis, value) for value in range(count) for fold in folds]
    return pieces


def compute_piece(prepared: Prepared, piece: Piece) -> dict[int, dict[Hashable, Any]]:
    """Return the memo, under the model's place in the spec."""
    search = Search(prepared.problem, prepared.spec.models[piece.model])
    axes = search.axes | {piece.axis: search.axes[piece.axis][piece.value : piece.value + 1]}
    started = time.monotonic()
    search.sweep.scores(search.combinations(axes), [piece.fold])
    prepared.problem.context.check_pace(started, 1 / len(list_pieces(prepared.spec, prepared.size)))
    return {piece.model: search.sweep.problem.memo}
