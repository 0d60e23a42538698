"""Too simple, too flexible or about right: the selected model against the baseline and probes."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from foldwise.solvers.arrays import Indices, Vector
from foldwise.tuning.answers import Confidence, Verdict
from foldwise.tuning.diagnosis.comparison import Comparison, Judge
from foldwise.tuning.diagnosis.rivals import Rival, run_rivals, tilt
from foldwise.tuning.diagnosis.sample import Sample, some_rows
from foldwise.tuning.metrics import METRICS
from foldwise.tuning.outcome import Outcome

# In standard errors: a hint, a finding that chance gives about one time in fifty, and no doubt.
_HINT, _CLEAR, _CERTAIN = 1.3, 2.0, 4.0
# A probe must save this share of the model's loss to be worth acting on.
_WORTHWHILE = 0.05
# A regression's loss is unbounded, so a few wild predictions can double it without being many.
_GROSS = 0.5
# Savings below this share of the baseline's loss are a near-perfect model's last digits.
_NEGLIGIBLE = {"regression": 1e-5, "classification": 0.02}
# The model meets the baseline on more rows than the probes use, to find a faint signal.
_SIGNAL_ROWS = 20_000
# With fewer rows, finding nothing better says little.
_FEW_ROWS = 100
# The probes are scored on this many rows. A doubtful case is heard again on every fold of a
# sample so many times as large.
_PROBED_ROWS, _CLOSER_LOOK = 800, 4
# So many curves and products are named, if each explains this share of what they all do.
_NAMED_EFFECTS, _NOTABLE = 3, 0.1
# Where straight lines also beat the model, curves are its fault if they add this share of the lead.
_CURVED = 0.25


class Contest(NamedTuple):
    """A rival against the model. Both scores are in the job's metric, on the rival's rows."""

    rival: Rival
    score: float
    model_score: float
    comparison: Comparison
    clear: bool


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    confidence: Confidence
    sample: Sample
    contests: list[Contest]
    winner: Contest | None = None
    # What the winner wins by: the sample's terms in pairs, of which an equal pair is a curve.
    effects: list[tuple[int, ...]] = field(default_factory=list)


def judge_fit(outcome: Outcome, sample: Sample, table: pa.Table) -> Finding:
    prepared = outcome.prepared
    scoring = replace(prepared.scoring, logits=True)
    judge = Judge(scoring, prepared.spec, table, prepared.problem.design.source_rows)
    finding = _hear(outcome, judge, sample, _PROBED_ROWS)
    if finding.confidence == "high" or prepared.size.rows <= _PROBED_ROWS:
        return finding
    if len(sample.rows) < prepared.size.rows:
        sample = Sample.draw(prepared.problem, _CLOSER_LOOK)
    return _hear(outcome, judge, sample, len(sample.rows))


def _hear(outcome: Outcome, judge: Judge, sample: Sample, rows: int) -> Finding:
    rivals = [rival for rival in run_rivals(outcome, sample, rows) if len(rival.rows) > 1]
    contests = [_contest(outcome, judge, rival) for rival in rivals]
    signal, enough = _signal(outcome, judge, rivals), outcome.prepared.size.rows >= _FEW_ROWS
    if signal < _CLEAR:
        return Finding("no_signal", _sure(enough and signal < _HINT), sample, contests)
    if winner := _winner(contests):
        verdict: Verdict = "overfitting" if _is_simpler(outcome, judge, winner) else "underfitting"
        effects = _effects(judge, winner, contests[0])
        sure = _sure(winner.comparison.z >= _CERTAIN)
        return Finding(verdict, sure, sample, contests, winner, effects)
    hinted = any(c.comparison.share > _WORTHWHILE and c.comparison.z > _HINT for c in contests)
    return Finding("good_fit", _sure(enough and not hinted), sample, contests)


def _sure(certain: bool) -> Confidence:
    return "high" if certain else "low"


def _contest(outcome: Outcome, judge: Judge, rival: Rival) -> Contest:
    assert outcome.held_out is not None
    rows, scoring = rival.rows, judge.scoring
    own = outcome.held_out[0, rows]
    gain = judge.compare(judge.losses(own, rows), judge.losses(rival.held_out, rows), rows)
    score, model_score = judge.score(rival.held_out, rows), judge.score(own, rows)
    floor = _NEGLIGIBLE[scoring.task] * (judge.shares(rows) @ _baseline_losses(judge, rows))
    better = METRICS[scoring.metric].sign * (model_score - score) > 0 and gain.saved > floor
    gross = gain.share >= _GROSS and not scoring.classes
    clear = better and (gross or (gain.share >= _WORTHWHILE and gain.z >= _CLEAR))
    return Contest(rival, score, model_score, gain, bool(clear))


def _winner(contests: list[Contest]) -> Contest | None:
    """Prefer a probe fitted afresh: the extended model shares the model's own faults."""
    clear = [contest for contest in contests if contest.clear]
    return max(clear, key=lambda c: (c.rival.name != "extended", c.comparison.saved), default=None)


def _effects(judge: Judge, winner: Contest, straight: Contest) -> list[tuple[int, ...]]:
    """Return the winner's main curves and products, unless straight lines do about as well."""
    rows = winner.rival.rows
    plain, own = (judge.losses(contest.rival.held_out, rows) for contest in (straight, winner))
    beyond = judge.compare(plain, own, rows)
    if straight.clear and (beyond.z < _CLEAR or beyond.saved < _CURVED * winner.comparison.saved):
        return []
    curved = [(terms, gain) for terms, gain in winner.rival.gains.most_common() if len(terms) == 2]
    total = sum(gain for _, gain in curved)
    return [terms for terms, gain in curved[:_NAMED_EFFECTS] if gain >= _NOTABLE * total]


def _is_simpler(outcome: Outcome, judge: Judge, winner: Contest) -> bool:
    """Whether the rival wins mostly by a smaller gap between training and validation."""
    selected, sign = outcome.selected, METRICS[judge.scoring.metric].sign
    lead = sign * (winner.model_score - winner.score)
    gap = sign * (selected.score - selected.train_mean)
    if winner.rival.name == "extended":
        # It cannot narrow the gap, so the model is only too flexible if the gap dwarfs the lead.
        return bool(gap > lead and sign * (winner.score - selected.train_mean) > gap / 2)
    training = np.mean([judge.score(outputs, rows) for rows, outputs in winner.rival.training])
    return bool(gap - max(sign * (winner.score - training), 0) > lead / 2)


def _signal(outcome: Outcome, judge: Judge, rivals: list[Rival]) -> float:
    """Return by how many standard errors the best of the model and the probes beats a constant.

    Classes are judged on log loss: probabilities can be informative where the labels never vary.
    """
    assert outcome.held_out is not None
    rows = some_rows(outcome.prepared.size.rows, _SIGNAL_ROWS)
    rows = rows[np.isfinite(outcome.held_out[0, rows]).all(axis=1)]
    own = outcome.held_out[0, rows]
    if judge.scoring.classes:
        judge, own = judge.on("log_loss"), outcome.model.logits(own)  # type: ignore[assignment]
        problem = outcome.prepared.problem
        if problem.class_weight and outcome.selected.search.family.logits:
            own = own - tilt(problem, rows, problem.fit_weights(rows))
    afresh = ((r.rows, r.held_out - r.tilt) for r in rivals if r.name != "extended")
    entrants = [(rows, own), *afresh]
    best = -np.inf
    for rows, outputs in entrants:
        gain = judge.compare(_baseline_losses(judge, rows), judge.losses(outputs, rows), rows)
        best = max(best, _CERTAIN if gain.share >= _GROSS else gain.z)
        if best >= _CLEAR:
            break
    return best


def _baseline_losses(judge: Judge, rows: Indices) -> Vector:
    """The best constant for these very rows, which no model can beat by knowing the mean alone."""
    scoring = replace(judge.scoring, log_target=False)
    target, weights = scoring.target[rows], scoring.weights[rows]
    if scoring.classes:
        totals = np.bincount(target.astype(np.int64), weights, scoring.classes)
        constant = np.log(np.maximum(totals / totals.sum(), 1e-15))
    elif scoring.metric == "mae":
        constant = np.quantile(target, [0.5], weights=weights, method="inverted_cdf")
    else:
        constant = np.array([weights @ target / weights.sum()])
    return replace(judge, scoring=scoring).losses(np.tile(constant, (len(rows), 1)), rows)
