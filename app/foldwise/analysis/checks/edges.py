"""A winner on the edge of its grid, where a wider one would probably do better."""

import math

import numpy as np

from foldwise.analysis.figures import figure, setting
from foldwise.core.options import FLEXIBILITY
from foldwise.errors import Notice
from foldwise.metrics.definitions import METRICS
from foldwise.model.answers import Report
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.search import Candidate

# Values past which a hyperparameter cannot go.
_ENDS = {"degree": (1, 30), "l1_ratio": (0, 1)}
# A fine grid's last step is tiny, so the edge is compared with a value at least this far inside.
_STRIDE = 2
# The gain worth a warning: as a share of the winner's loss, and of the baseline's.
_WORTHWHILE, _NEGLIGIBLE = 0.005, 1e-4
# A grid from the data has been widened already, so its curve has all but levelled off.
_STILL_WORTHWHILE = 0.03
# With the validation loss this far above the training loss, a stronger penalty has much to win
# even where the curve has hardly begun to fall.
_ROOM = 0.1


def grid_edges(outcome: Outcome, report: Report) -> list[Notice]:
    best = outcome.candidates[outcome.selection.best]
    if best.search is not outcome.selected.search:
        return []  # The rule preferred another model, so this grid is not the user's concern.
    siblings = [c for c in outcome.candidates if c.search is best.search and c.loss < math.inf]
    baseline = METRICS[report["metric"]].shortfall(report["baseline"][report["metric"]] or 0)
    notices = []
    for name in FLEXIBILITY:
        inner = _inside(best, name, siblings)
        if inner is not None and _still_improving(best, inner, name, baseline):
            notices.append(Notice(code="grid_edge", message=_message(best, inner, name)))
    return notices


def _inside(best: Candidate, name: str, siblings: list[Candidate]) -> Candidate | None:
    """If the winner is at an open end of this axis, return the best candidate a stride inside."""
    edge = best.params.get(name)
    if not isinstance(edge, int | float) or edge in _ENDS.get(name, (0, math.inf)):
        return None
    axis = [value for value in best.search.axes.get(name, ()) if not isinstance(value, str)]
    if len(set(axis)) < 2 or min(axis) < edge < max(axis):
        return None
    stride = 1 if name in _ENDS else _STRIDE
    values = sorted(set(axis) - {edge}, reverse=edge == max(axis))
    value = next((v for v in values if not edge / stride < v < edge * stride), values[-1])
    rivals = (candidate for candidate in siblings if candidate.params.get(name) == value)
    return min(rivals, key=lambda candidate: candidate.loss, default=None)


def _still_improving(best: Candidate, inner: Candidate, name: str, baseline: float) -> bool:
    shortfall = METRICS[best.search.scoring.metric].shortfall
    gain, loss = inner.loss - best.loss, shortfall(best.score)
    differences = inner.validation - best.validation
    differences = differences[np.isfinite(differences)]
    noise = differences.std(ddof=1) / np.sqrt(len(differences)) if len(differences) > 1 else 0
    if gain <= noise:
        return False
    if name in best.search.derived:
        return gain > max(_STILL_WORTHWHILE * loss, _NEGLIGIBLE * baseline)
    simpler = FLEXIBILITY[name] * (best.params[name] - inner.params[name]) < 0
    room = simpler and loss - shortfall(best.train_mean) > _ROOM * loss
    return room or gain > max(_WORTHWHILE * loss, _NEGLIGIBLE * baseline)


def _message(best: Candidate, inner: Candidate, name: str) -> str:
    edge, inside = best.params[name], inner.params[name]
    end, further = ("largest", "larger") if edge > inside else ("smallest", "smaller")
    return (
        f"The best {name} of {best.type}, {setting(edge)}, is the {end} tried, and its "
        f"{best.search.scoring.metric} of {figure(best.score)} was still improving: by "
        f"{figure(inner.loss - best.loss)} since {setting(inside)}. Give {name} some "
        f"{further} values."
    )
