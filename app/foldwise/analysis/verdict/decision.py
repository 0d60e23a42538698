"""Too simple, too flexible or about right: the selected model against the baseline and probes."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from foldwise.analysis.sample import Sample
from foldwise.analysis.verdict.comparison import Comparison, Judge
from foldwise.analysis.verdict.rivals import Rival, run_rivals, tilt
from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.metrics.definitions import METRICS
from foldwise.model.answers import Confidence, Verdict
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.selection import is_simpler
from foldwise.tuning.splits import some_rows

# In standard errors: a hint, a finding that chance gives about one time in fifty, and no doubt.
_HINT, _CLEAR, _CERTAIN = 1.3, 2.0, 4.0
# A probe must save this share of the model's loss to be worth acting on: more if it is simpler,
# since a probe that happens on the very terms that matter beats any honest model by a little.
_WORTHWHILE = {False: 0.05, True: 0.1}
# A training loss this far below the held-out one is evidence itself, and a hint then suffices.
_MEMORISED = 0.25
# Beating the constant by these log odds is a finding too. On few rows it shows much sooner.
_CLEAR_ODDS = 3.0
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
    clear: bool = False
    simpler: bool = False


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    confidence: Confidence
    sample: Sample
    contests: list[Contest]
    winner: Contest | None = None
    curved: bool = False  # whether the winner owes its lead to more than straight lines
    # Its main effects: the sample's terms in pairs, of which an equal pair is a curve.
    effects: list[tuple[int, ...]] = field(default_factory=list)
    faint: bool = False  # whether the model beats the constant only narrowly


def judge_fit(outcome: Outcome, sample: Sample) -> Finding:
    prepared = outcome.prepared
    scoring = replace(prepared.scoring, logits=True)
    judge = Judge(scoring, prepared.groups)
    finding = _hear(outcome, judge, sample, _PROBED_ROWS)
    if finding.confidence == "high" or prepared.size.rows <= _PROBED_ROWS:
        return finding
    if len(sample.rows) < prepared.size.rows:
        sample = Sample.draw(prepared.problem, _CLOSER_LOOK)
    return _hear(outcome, judge, sample, len(sample.rows))


def _hear(outcome: Outcome, judge: Judge, sample: Sample, rows: int) -> Finding:
    rivals = [rival for rival in run_rivals(outcome, sample, rows) if len(rival.rows) > 1]
    contests = [_contest(outcome, judge, rival) for rival in rivals]
    enough, winner = outcome.prepared.size.rows >= _FEW_ROWS, _winner(contests)
    if (own := _own_signal(outcome, judge)) < _CLEAR:
        afresh = [contest for contest in contests if contest.rival.name != "extended"]
        signals = [_signal(judge, c.rival.rows, c.rival.held_out - c.rival.tilt) for c in afresh]
        if (best := max([own, *signals])) < _CLEAR:
            return Finding("no_signal", _sure(enough and best < _HINT), sample, contests)
        # A probe finds something where the model does not, so any lead of its counts.
        finder = afresh[signals.index(best)]
        winner = winner or (finder if finder.comparison.z >= _HINT else None)
    if winner:
        verdict: Verdict = "overfitting" if winner.simpler else "underfitting"
        curved, sure = _is_curved(judge, winner, contests[0]), winner.comparison.z >= _CERTAIN
        return Finding(verdict, _sure(sure), sample, contests, winner, curved, _effects(contests))
    hinted = any(
        c.comparison.share > _WORTHWHILE[c.simpler] and c.comparison.z > _HINT for c in contests
    )
    faint = bool(own < _CERTAIN)
    sure = enough and not faint and not hinted
    return Finding("good_fit", _sure(sure), sample, contests, faint=faint)


def _sure(certain: bool) -> Confidence:
    return "high" if certain else "low"


def _contest(outcome: Outcome, judge: Judge, rival: Rival) -> Contest:
    assert outcome.held_out is not None
    rows, scoring = rival.rows, judge.scoring
    own = outcome.held_out[0, rows]
    losses = judge.losses(own, rows) * _unconceded(outcome)
    gain = judge.compare(losses, judge.losses(rival.held_out, rows), rows)
    contest = Contest(rival, judge.score(rival.held_out, rows), judge.score(own, rows), gain)
    if METRICS[scoring.metric].sign * (contest.model_score - contest.score) <= 0:
        return contest
    if gain.saved <= _NEGLIGIBLE[scoring.task] * (judge.shares(rows) @ _baseline(judge, rows)):
        return contest
    simpler = _wins_by_simplicity(outcome, judge, contest)
    needed = _HINT if simpler and _memorises(outcome) else _CLEAR
    clear = gain.share >= _WORTHWHILE[simpler] and gain.z >= needed
    gross = gain.share >= _GROSS and not scoring.classes
    return contest._replace(clear=bool(clear or gross), simpler=simpler)


def _unconceded(outcome: Outcome) -> float:
    """Return the share of the loss that is no choice: `one_se` gives up the rest on purpose."""
    metric, best = METRICS[outcome.prepared.scoring.metric], outcome.selection.best
    own, least = map(metric.shortfall, (outcome.selected.score, outcome.candidates[best].score))
    return (least / own if own > 0 else 1.0) ** metric.exponent


def _memorises(outcome: Outcome) -> bool:
    """Whether the training loss is far below the held-out one, with nothing simpler tried."""
    selected, metric = outcome.selected, METRICS[outcome.prepared.scoring.metric]
    far = metric.shortfall(selected.train_mean) < _MEMORISED * metric.shortfall(selected.score)
    return far and not any(is_simpler(other, selected) for other in outcome.candidates)


def _winner(contests: list[Contest]) -> Contest | None:
    """Prefer a probe fitted afresh: the extended model shares the model's own faults."""
    clear = [contest for contest in contests if contest.clear]
    return max(clear, key=lambda c: (c.rival.name != "extended", c.comparison.saved), default=None)


def _is_curved(judge: Judge, winner: Contest, straight: Contest) -> bool:
    if not straight.clear:
        return winner.rival.name == "local" or bool(_effects([winner]))
    rows = winner.rival.rows
    plain, own = (judge.losses(contest.rival.held_out, rows) for contest in (straight, winner))
    beyond = judge.compare(plain, own, rows)
    return beyond.z >= _CLEAR and beyond.saved >= _CURVED * winner.comparison.saved


def _effects(contests: list[Contest]) -> list[tuple[int, ...]]:
    """Return the main curves and products of the best probe that picks out its terms."""
    if (winner := _winner([contest for contest in contests if contest.rival.gains])) is None:
        return []
    curved = [(terms, gain) for terms, gain in winner.rival.gains.most_common() if len(terms) == 2]
    total = sum(gain for _, gain in curved)
    return [terms for terms, gain in curved[:_NAMED_EFFECTS] if gain >= _NOTABLE * total]


def _wins_by_simplicity(outcome: Outcome, judge: Judge, winner: Contest) -> bool:
    """Whether the rival wins mostly by a smaller gap between training and validation."""
    selected, sign = outcome.selected, METRICS[judge.scoring.metric].sign
    lead = sign * (winner.model_score - winner.score)
    gap = sign * (selected.score - selected.train_mean)
    if winner.rival.name == "extended":
        # It cannot narrow the gap, so the model is only too flexible if the gap dwarfs the lead.
        return bool(gap > lead and sign * (winner.score - selected.train_mean) > gap / 2)
    training = np.mean([judge.score(outputs, rows) for rows, outputs in winner.rival.training])
    return bool(gap - max(sign * (winner.score - training), 0) > lead / 2)


def _own_signal(outcome: Outcome, judge: Judge) -> float:
    assert outcome.held_out is not None
    problem, rows = outcome.prepared.problem, some_rows(outcome.prepared.size.rows, _SIGNAL_ROWS)
    rows = rows[np.isfinite(outcome.held_out[0, rows]).all(axis=1)]
    outputs = outcome.scoring.to_logits(outcome.held_out[0, rows])
    if problem.class_weight and outcome.selected.search.family.logits:
        outputs = outputs - tilt(problem, rows, problem.fit_weights(rows))
    return _signal(judge, rows, outputs, len(outcome.candidates))


def _signal(judge: Judge, rows: Indices, outputs: Matrix, among: int = 1) -> float:
    """Return by how many standard errors the best `among` some candidates beats a constant.

    Classes are judged on log loss: probabilities can be informative where the labels never vary.
    """
    judge = judge.on("log_loss") if judge.scoring.classes else judge
    gain = judge.compare(_baseline(judge, rows), judge.losses(outputs, rows), rows)
    # A grid's neighbours are much alike, so it gives chance about its root's worth of tries.
    odds = (judge.odds(gain, rows) - np.log(among) / 2) / _CLEAR_ODDS
    # Log odds grow as the square of the standard errors.
    return max(gain.z, _CLEAR * np.sqrt(max(odds, 0)), _CLEAR * (gain.share >= _GROSS))


def _baseline(judge: Judge, rows: Indices) -> Vector:
    """The best constant for these very rows, which no model can beat by knowing the mean alone."""
    return judge.scoring.take(rows).constant_losses()
