"""One probe against the selected model: is it better, and because it is simpler?"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foldwise.analysis.verdict.comparison import CLEAR, GROSS, HINT, Comparison, Judge
from foldwise.analysis.verdict.probes import Probe
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.selection import is_simpler

# A probe must save this share of the model's loss to be worth acting on. A simpler one must save
# more, since one that happens on the very terms that matter beats any honest model by a little.
_WORTHWHILE, _WORTHWHILE_IF_SIMPLER = 0.05, 0.1
# A training loss under this share of the held-out one is evidence itself, so a hint then suffices.
_MEMORISED = 0.25
# Savings below this share of the constant's loss are a near-perfect model's last digits.
_NEGLIGIBLE = {"regression": 1e-5, "classification": 0.02}


class Trial(NamedTuple):
    """Both scores are in the job's metric, on the probe's rows."""

    probe: Probe
    score: float
    model_score: float
    gain: Comparison
    simpler: bool = False  # whether it leads mostly by a smaller gap from training to validation
    hinted: bool = False  # whether it may well be better, by enough to matter
    clear: bool = False  # whether it is


def probe_judge(outcome: Outcome) -> Judge:
    return Judge(replace(outcome.prepared.scoring, logits=True), outcome.prepared.groups)


def run_trial(outcome: Outcome, probe: Probe) -> Trial:
    assert outcome.held_out is not None
    rows, judge = probe.rows, probe_judge(outcome)
    own, outputs = replace(judge, scoring=outcome.scoring), outcome.held_out[0, rows]
    model_losses = own.losses(outputs, rows) * _best_share(outcome)
    gain = judge.compare(model_losses, judge.losses(probe.outputs, rows), rows)
    trial = Trial(probe, judge.score(probe.outputs, rows), own.score(outputs, rows), gain)

    scoring = judge.scoring.take(rows)
    negligible = _NEGLIGIBLE[scoring.task] * (judge.shares(rows) @ scoring.constant_losses())
    if (
        not scoring.definition.sign * (trial.model_score - trial.score) > 0
        or gain.saved <= negligible
    ):
        return trial
    simpler = _leads_by_simplicity(outcome, trial)
    worthwhile = gain.share >= (_WORTHWHILE_IF_SIMPLER if simpler else _WORTHWHILE)
    hinted = worthwhile and gain.z >= HINT
    clear = hinted and (gain.z >= CLEAR or (simpler and memorises(outcome)))
    gross = gain.share >= GROSS and not scoring.classes
    return trial._replace(simpler=simpler, hinted=hinted, clear=bool(clear or gross))


def tried_simpler(outcome: Outcome) -> bool:
    return any(is_simpler(other, outcome.selected) for other in outcome.candidates)


def _best_share(outcome: Outcome) -> float:
    """Return the best candidate's loss over the selected one's: `one_se` gives up the rest."""
    metric, best = outcome.scoring.definition, outcome.candidates[outcome.selection.best]
    own, least = map(metric.shortfall, (outcome.selected.score, best.score))
    return float((least / own if own > 0 else 1.0) ** metric.exponent)


def memorises(outcome: Outcome) -> bool:
    selected, shortfall = outcome.selected, outcome.scoring.definition.shortfall
    far = shortfall(selected.train_mean) < _MEMORISED * shortfall(selected.score)
    return far and not tried_simpler(outcome)


def _leads_by_simplicity(outcome: Outcome, trial: Trial) -> bool:
    selected, sign = outcome.selected, outcome.scoring.definition.sign
    lead = sign * (trial.model_score - trial.score)
    gap = sign * (selected.score - selected.train_mean)
    if trial.probe.name == "extended":
        # It cannot narrow the gap, so the model is only too flexible if the gap dwarfs the lead.
        return bool(gap > lead and sign * (trial.score - selected.train_mean) > gap / 2)
    probe_gap = np.maximum(sign * (trial.score - trial.probe.training_score()), 0)
    return bool(gap - probe_gap > lead / 2)
