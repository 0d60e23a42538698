"""The verdict. The first of these rules that holds gives it:

1. Neither the model nor a probe beats a constant: `no_signal`.
2. A probe is clearly better: `overfitting` if a simpler model is the cure, else `underfitting`.
3. There is a signal, but the model's score is no better than the constant's: `underfitting`.
4. Otherwise `good_fit`.
"""

from dataclasses import dataclass, field, replace

from foldwise.analysis.sample import Sample
from foldwise.analysis.verdict.additive import additive_probe, has_few_columns, needs_additive
from foldwise.analysis.verdict.comparison import CERTAIN, CLEAR, HINT
from foldwise.analysis.verdict.least_squares import Effect
from foldwise.analysis.verdict.probes import evens_classes, quick_probes
from foldwise.analysis.verdict.signal import label_signal, model_signal, probe_signal
from foldwise.analysis.verdict.trial import Trial, memorises, run_trial, tried_simpler
from foldwise.model.answers import Verdict
from foldwise.tuning.outcome import Outcome

# With fewer rows, finding nothing better says little.
_FEW_ROWS = 100
# The quick probes are scored on this many rows or, in doubt, on a sample so many times as large.
_PROBED_ROWS, _LARGER_SAMPLE = 800, 4
# A loss over this share of the constant's is the constant's.
_AS_CONSTANT = 0.999
# If straight lines have this share of the winner's lead, it is not curves that the model lacks.
_STRAIGHT = 0.75
# So many curves and products are named, if each explains this share of what they all do.
_NAMED_EFFECTS, _NOTABLE = 3, 0.1


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    sure: bool
    sample: Sample
    trials: list[Trial]
    winner: Trial | None = None
    curved: bool = False  # whether the winner owes its lead to more than straight lines
    effects: list[Effect] = field(default_factory=list)  # the main curves and products
    faint: bool = False  # whether the model beats the constant only narrowly
    unprobed: bool = False  # whether the additive probe was needed, but would have cost too much

    @property
    def drifts(self) -> bool:
        """Whether, in time folds, the probe wins by carrying the model's past errors forward."""
        extended = self.winner is not None and self.winner.probe.name == "extended"
        return extended and self.sample.folds.ordered and not self.curved


def judge_fit(outcome: Outcome, sample: Sample, baseline: float | None) -> Finding:
    """Start with what costs milliseconds, and spend more only while the verdict is in doubt."""
    rows, evidence = outcome.prepared.size.rows, _Evidence.of(outcome, baseline)
    finding = evidence.decide(sample, _quick_trials(outcome, sample, _PROBED_ROWS))
    if not finding.sure and rows > _PROBED_ROWS:
        sample = Sample.draw(sample.problem, _LARGER_SAMPLE) if len(sample.rows) < rows else sample
        finding = evidence.decide(sample, _quick_trials(outcome, sample, len(sample.rows)))
    # These two verdicts claim that there is nothing more to find.
    needed = finding.verdict == "no_signal" or (
        finding.verdict == "good_fit" and (needs_additive(outcome) or has_few_columns(outcome))
    )
    if finding.sure and not needed:
        return finding
    probe, whole = additive_probe(outcome, needed)
    if probe:
        finding = evidence.decide(sample, [*finding.trials, run_trial(outcome, probe)])
    if finding.verdict == "good_fit" and needs_additive(outcome) and not whole:
        return replace(finding, sure=False, unprobed=True)
    return finding


def _quick_trials(outcome: Outcome, sample: Sample, enough: int) -> list[Trial]:
    return [run_trial(outcome, probe) for probe in quick_probes(outcome, sample, enough)]


@dataclass(frozen=True)
class _Evidence:
    outcome: Outcome
    signal: float  # the model's lead over the constant on what it fitted, in standard errors
    useless: bool  # whether its score, on the job's metric, is no better than the constant's

    @classmethod
    def of(cls, outcome: Outcome, baseline: float | None) -> _Evidence:
        metric = outcome.scoring.definition
        own = metric.shortfall(outcome.selected.score)
        useless = baseline is not None and own >= _AS_CONSTANT * metric.shortfall(baseline)
        # Labels change in whole rows, and a few of those are luck.
        useless = useless or (metric.reads == "labels" and label_signal(outcome) < HINT)
        return cls(outcome, model_signal(outcome), useless)

    def decide(self, sample: Sample, trials: list[Trial]) -> Finding:
        enough, winner = self.outcome.prepared.size.rows >= _FEW_ROWS, _winner(trials)
        if self.signal < CLEAR:
            signal, finder = self._best_signal(trials)
            if signal < CLEAR or finder is None:
                sure = enough and max(signal, self.signal) < HINT
                return Finding("no_signal", sure, sample, trials)
            # A probe finds something where the model does not, so any lead of its counts.
            winner = winner or (finder if finder.gain.z >= HINT else None)
        if winner:
            return self._outperformed(sample, trials, winner)
        if self.useless:
            return Finding("underfitting", self.signal >= CERTAIN, sample, trials)
        faint = self.signal < CERTAIN
        sure = enough and not faint and not any(trial.hinted for trial in trials)
        return Finding("good_fit", sure, sample, trials, faint=faint)

    def _best_signal(self, trials: list[Trial]) -> tuple[float, Trial | None]:
        """The extended probe mostly repeats the model's own luck, unless it is clearly better."""
        own = [trial for trial in trials if trial.probe.name != "extended" or trial.clear]
        signals = ((probe_signal(self.outcome, trial.probe), trial) for trial in own)
        return max(signals, key=lambda pair: pair[0], default=(0, None))

    def _outperformed(self, sample: Sample, trials: list[Trial], winner: Trial) -> Finding:
        curved = _is_curved(winner, trials[0])
        # If simpler settings were tried and lost, a wide gap is the price of a missing shape.
        too_flexible = winner.simpler and not (curved and tried_simpler(self.outcome))
        too_flexible &= not evens_classes(self.outcome) or memorises(self.outcome)
        verdict: Verdict = "overfitting" if too_flexible else "underfitting"
        sure = winner.gain.z >= CERTAIN
        named = _winner([trial for trial in trials if trial.probe.effects])
        return Finding(verdict, sure, sample, trials, winner, curved, _main_effects(named))


def _is_curved(winner: Trial, straight: Trial) -> bool:
    bends = winner.probe.name == "additive" or bool(_main_effects(winner))
    return bends and not (straight.clear and straight.gain.share > _STRAIGHT * winner.gain.share)


def _winner(trials: list[Trial]) -> Trial | None:
    """Prefer a probe fitted afresh: the extended model shares the model's own faults."""
    clear = [trial for trial in trials if trial.clear]
    return max(clear, key=lambda t: (t.probe.name != "extended", t.gain.share), default=None)


def _main_effects(trial: Trial | None) -> list[Effect]:
    gains = trial.probe.effects.most_common() if trial else []
    curved = [(terms, gain) for terms, gain in gains if len(terms) == 2]
    total = sum(gain for _, gain in curved)
    return [terms for terms, gain in curved[:_NAMED_EFFECTS] if gain >= _NOTABLE * total]
