"""A long search as pieces that any worker can compute.

A piece is some folds of the candidates that agree on the engine's `independent` axes. It returns
the sweep's plain results; given any of them, the job runs as usual and finds that work done. So
how a job is cut never changes its answer.
"""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from foldwise.core.arrays import cut
from foldwise.core.options import Options, Params, group_by
from foldwise.engines.base import Engine, Size
from foldwise.errors import TrainingFailed
from foldwise.families import FAMILIES
from foldwise.tuning.preparation import Prepared
from foldwise.tuning.search import Search
from foldwise.tuning.spec import JobSpec

# The share of the time limit that a search leaves for the refit and the report.
RESERVED = 0.3
# A piece must last this many times the shared work that it repeats.
_WORTH_REPEATING = 10
# Each piece is a queued workflow and a blob. A group is cut only if it is long enough for the
# first number of them, and a model has about the second at most.
_FEWEST_PIECES, _MOST_PIECES = 5, 200


class Piece(NamedTuple):
    model: int  # its place in the spec
    group: int  # of candidates
    folds: range


def list_pieces(spec: JobSpec, size: Size) -> list[Piece]:
    pieces = []
    for place, options in enumerate(spec.models):
        engine = FAMILIES[options.type].engine(options, size)
        groups = _count_groups(engine, options)
        if length := folds_per_piece(engine, options, size, groups):
            spans = [range(size.folds)[span] for span in cut(size.folds, length)]
            pieces += [Piece(place, group, folds) for group in range(groups) for folds in spans]
    return pieces if len(pieces) > 1 else []


def folds_per_piece(engine: type[Engine], options: Options, size: Size, groups: int) -> int:
    """Return 0 if the search is too short to cut, or shares too much of its work."""
    if size.folds < 2 or engine.all_folds_at_once:
        return 0
    cost = engine.cost(options, size)
    fold_seconds = (cost.seconds - cost.shared_seconds) / (size.folds + 1) / groups
    shortest = max(engine.shortest_piece, _WORTH_REPEATING * cost.shared_seconds / groups)
    if _FEWEST_PIECES * shortest > size.folds * fold_seconds:
        return 0
    step = 1 if engine.fills_threads else size.budget.threads
    return step * math.ceil(max(shortest / fold_seconds, groups * size.folds / _MOST_PIECES) / step)


def compute_piece(prepared: Prepared, index: int) -> dict[str, Any]:
    """A job that was cut under other settings may ask for a piece past the last, which is empty."""
    pieces = list_pieces(prepared.spec, prepared.size)
    if index >= len(pieces):
        return {}
    piece = pieces[index]
    search = Search(prepared.problem, prepared.spec.models[piece.model])
    engine, started = search.sweep.engine, time.monotonic()
    groups = _groups(type(engine), search.options.grid(search.axes))
    context = prepared.problem.context
    # The job can do without any model but its first. The final run says what was given up.
    with suppress(TrainingFailed) if piece.model else nullcontext():
        with context.leaving(RESERVED if piece.model else -math.inf):
            search.sweep.fit(engine.paths(groups[piece.group]), piece.folds)
        context.check_pace(started, 1 / len(pieces))
    return {"model": piece.model, "results": search.sweep.results()}


def adopt_pieces(searches: Sequence[Search], pieces: Iterable[dict[str, Any]]) -> None:
    for piece in filter(None, pieces):
        searches[piece["model"]].sweep.adopt(piece["results"])


def _count_groups(engine: type[Engine], options: Options) -> int:
    """The data has not yet given any default grid, so its places stand in for its values."""
    axes = {n: values or range(options.axis(n).count) for n, values in options.axes().items()}
    varied = {n: values if n in engine.independent else values[:1] for n, values in axes.items()}
    return len(_groups(engine, options.grid(varied)))


def _groups(engine: type[Engine], grid: list[Params]) -> list[list[Params]]:
    return group_by(grid, lambda params: tuple(map(params.get, engine.independent)))
