"""Choose among scored candidates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.options import FLEXIBILITY
from foldwise.errors import TrainingFailed
from foldwise.tuning.search import Candidate

# Scores this close, relative to their size, differ by rounding alone.
_TIE = 1e-12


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
    chosen = best if rule == "best" else one_se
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
