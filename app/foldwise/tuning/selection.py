"""Choose among scored candidates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.options import FLEXIBILITY
from foldwise.engines.linear_model import LinearFamily
from foldwise.errors import TrainingFailed
from foldwise.tuning.search import Candidate, mean_and_error

# Scores this close, relative to their size, differ by rounding alone.
_TIE = 1e-12
# A model is clearly better if it gains two standard errors of the folds' differences, held
# between these shares of the error: on many rows a trivial gain is significant, and on few a
# large one is not.
_LEAST_GAIN, _SURE_GAIN = 0.005, 0.02


class Selection(NamedTuple):
    """Places in the list of candidates."""

    best: int
    one_se: int
    selected: int


def select(candidates: Sequence[Candidate], rule: str) -> Selection:
    if not len(candidates[0].validation):
        return Selection(0, 0, 0)
    leader = min(candidates, key=lambda candidate: candidate.loss)
    if leader.loss == np.inf:
        _explain_failure(candidates)
    tied = _within(candidates, leader, _TIE * abs(leader.loss))
    best = min(tied, key=flexibility)
    margin = np.nan_to_num(best.std_error) + _TIE * abs(best.loss)
    close = [other for other in _within(candidates, best, margin) if is_simpler(other, best)]
    one_se = min(close, key=flexibility, default=best)
    chosen = (
        _readable(candidates, best) if rule == "readable" else one_se if rule == "one_se" else best
    )
    return Selection(*map(candidates.index, (best, one_se, chosen)))


def flexibility(candidate: Candidate) -> tuple[float, ...]:
    """Order one type's candidates: lower degree first, then the stronger penalty."""
    values = ((candidate.params.get(name, 0), way) for name, way in FLEXIBILITY.items())
    return tuple(0 if isinstance(value, str) else way * value for value, way in values)


def is_simpler(candidate: Candidate, other: Candidate) -> bool:
    """Whether it has a lower degree or, at the same, is in no way more flexible."""
    if candidate.type != other.type or _named(candidate) != _named(other):
        return False
    own, theirs = flexibility(candidate), flexibility(other)
    return own < theirs and (own[0] < theirs[0] or all(np.less_equal(own, theirs)))


def _readable(candidates: Sequence[Candidate], best: Candidate) -> Candidate:
    """Return the easiest to read that the best does not clearly beat."""
    shortfall = best.search.scoring.definition.shortfall(best.score)
    for level in range(_opacity(best)):
        peers = (candidate for candidate in candidates if _opacity(candidate) == level)
        if (rival := min(peers, key=lambda candidate: candidate.loss, default=None)) is not None:
            error = 2 * mean_and_error((rival.validation - best.validation)[:, None])[1][0]
            margin = np.clip(np.nan_to_num(error), _LEAST_GAIN * shortfall, _SURE_GAIN * shortfall)
            if rival.loss <= best.loss + margin:
                return rival
    return best


def _opacity(candidate: Candidate) -> int:
    """Order models by how hard they are to read: lines, curves, polynomials, then kernels."""
    if candidate.params.get("kernel"):
        return 3
    if candidate.params.get("degree", 1) > 1:
        return 2
    return int(not isinstance(candidate.search.family, LinearFamily))


def _named(candidate: Candidate) -> dict[str, str]:
    """Settings such as the kernel, which have no order."""
    return {name: value for name, value in candidate.params.items() if isinstance(value, str)}


def _within(candidates: Sequence[Candidate], leader: Candidate, margin: float) -> list[Candidate]:
    return [c for c in candidates if c.type == leader.type and c.loss <= leader.loss + margin]


def _explain_failure(candidates: Sequence[Candidate]) -> None:
    first = candidates[0]
    if any(candidate.converged for candidate in candidates):
        raise TrainingFailed(
            "undefined_score",
            f"No candidate has a defined {first.search.scoring.metric}: the held-out rows have "
            "one target value, or the predictions are not finite. Choose another metric or "
            "cv.method.",
        )
    # The family may know the reason, such as classes that no margin separates.
    first.search.sweep.refit(first.params)
    raise TrainingFailed(
        "not_converged",
        "No candidate converged on every fold. Scale the features (preprocessing.scale "
        "standard), or use a stronger penalty or a lower degree.",
    )
