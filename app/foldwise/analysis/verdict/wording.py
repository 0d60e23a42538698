"""A finding in words: its reason in the user's own numbers, and the settings to change."""

from collections.abc import Iterator

from foldwise.analysis.changes import Advice, Concern, is_sendable, written
from foldwise.analysis.figures import figure
from foldwise.analysis.verdict.advice import advise, last_resort
from foldwise.analysis.verdict.decision import Finding
from foldwise.analysis.verdict.probes import evens_classes
from foldwise.analysis.verdict.trial import Trial
from foldwise.errors import quoted
from foldwise.model.answers import Diagnosis, ProbeReport, Report, number
from foldwise.tuning.outcome import Outcome

UNJUDGED = Diagnosis(
    verdict=None,
    confidence=None,
    reason="No rows were held out (cv.method is none), so there is nothing to judge the fit by.",
    advice=["Set cv.method to kfold for a verdict."],
    probes=[],
    next_spec=None,
)

# Warnings under which no verdict is sure, and which come before any other advice.
_FIRST = {
    "leakage": "Settle the leakage warning first: until then, these scores may mean nothing",
    "copies": "Leave cv.method out, so that copies share a fold: these scores flatter the model",
    "ordered_rows": "Set cv.shuffle to true, or cv.method to time: the rows' order matters",
    "outliers": "Check the rows that the outliers warning names: they sway every score here",
}


def explain(
    finding: Finding, outcome: Outcome, report: Report, concerns: list[Concern]
) -> Diagnosis:
    codes = {warning["code"] for warning in report["warnings"]}
    concerns = [] if finding.verdict == "no_signal" else concerns
    reason = [_scores(outcome, report), _evidence(finding, outcome), *(c.fact for c in concerns)]
    # What a probe has shown to be better comes before what may be.
    own, others = list(advise(finding, outcome)), [concern.advice for concern in concerns]
    remedies = own + others if finding.winner else others + own
    remedies = [remedy for remedy in remedies if is_sendable(remedy, outcome)]
    advice = [*_first(outcome, codes), *remedies]
    if not remedies and not (advice and finding.verdict == "good_fit"):
        advice.append(last_resort(finding, outcome))
    change = next((own.change for own in advice if own.change), None)
    return Diagnosis(
        verdict=finding.verdict,
        confidence="high" if finding.sure and not codes & _FIRST.keys() else "low",
        reason=" ".join(reason),
        advice=list(dict.fromkeys(map(str, advice))),
        probes=[_probe(trial) for trial in finding.trials],
        next_spec=change and written(outcome.prepared.spec, change),
    )


def _first(outcome: Outcome, codes: set[str]) -> Iterator[Advice]:
    yield from (Advice(text) for code, text in _FIRST.items() if code in codes)
    if "grid_edge" in codes:
        yield Advice("Widen the grid where the warning says: the best candidate is on its edge")
    class_weight, metric = outcome.prepared.spec.class_weight, outcome.scoring.definition
    bent = class_weight is not None and metric.reads == "probabilities"
    if bent or (class_weight == "balanced" and not metric.balanced):
        text = "class_weight favours some classes at this metric's cost. Leave it out"
        yield Advice(text, {"class_weight": None})


def _scores(outcome: Outcome, report: Report) -> str:
    selected, metric = outcome.selected, report["metric"]
    error = f" ± {figure(selected.std_error)}" if selected.std_error > 0 else ""
    return (
        f"The model's {metric} is {figure(selected.score)}{error} on held-out rows and "
        f"{figure(selected.train_mean)} on its training rows; a constant prediction scores "
        f"{figure(report['baseline'][metric])}."
    )


def _evidence(finding: Finding, outcome: Outcome) -> str:
    if finding.verdict == "no_signal":
        nearer = " A probe that does better than the model only stays nearer to the constant."
        return (
            "Neither it nor a simpler or more flexible probe beats the constant beyond chance."
            + nearer * any(trial.clear for trial in finding.trials)
        )
    if finding.winner:
        return _why_probe_won(finding, finding.winner, outcome)
    if finding.verdict == "underfitting":
        return "The columns do hold a signal, but on this metric the model makes nothing of it."
    doubts = " Its lead over the constant is narrow, and may be luck." * finding.faint
    doubts += " The strongest probe would have taken too long on all the rows." * finding.unprobed
    return f"No simpler or more flexible probe does clearly better.{doubts}"


def _why_probe_won(finding: Finding, winner: Trial, outcome: Outcome) -> str:
    scores = (
        f"scores {figure(winner.score)} against the model's {figure(winner.model_score)} on the "
        f"same {len(winner.probe.rows):,} held-out rows"
    )
    if finding.verdict == "overfitting":
        return (
            f"A probe that follows its training rows less closely {scores}: the model fits noise."
        )
    if finding.curved:
        return f"A probe with {_effects(finding)} {scores}: the model lacks that structure."
    if finding.drifts:
        return f"A probe that corrects for its past errors {scores}: the target drifts over time."
    probe = "weighs the classes equally" if evens_classes(outcome) else "is held back less"
    return f"A probe that {probe} {scores}: the model leaves part of the signal unused."


def _effects(finding: Finding) -> str:
    if not finding.effects:
        return "free-form curves and pairs"
    names = finding.sample.layout.names
    pairs = ((quoted([names[left]]), quoted([names[right]])) for left, right in finding.effects)
    phrases = [f"a curve in {a}" if a == b else f"the product of {a} and {b}" for a, b in pairs]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _probe(trial: Trial) -> ProbeReport:
    return ProbeReport(
        probe=trial.probe.name,
        rows=len(trial.probe.rows),
        score=number(trial.score),
        model_score=number(trial.model_score),
        z=number(trial.gain.z),
        clearly_better=trial.clear,
    )
