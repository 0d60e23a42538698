"""A finding in words: its reason in the user's own numbers, and the settings to change."""

from foldwise.analysis.checks.imbalance import Neglect
from foldwise.analysis.figures import figure
from foldwise.analysis.verdict.advice import advise, keep
from foldwise.analysis.verdict.decision import Contest, Finding
from foldwise.errors import Notice, quoted
from foldwise.model.answers import Diagnosis, ProbeReport, Report, number
from foldwise.tuning.outcome import Outcome

UNJUDGED = Diagnosis(
    verdict=None,
    confidence=None,
    reason="No rows were held out (cv.method is none), so there is nothing to judge the fit by.",
    advice=["Set cv.method to kfold for a verdict."],
    probes=[],
)

# Warnings that come before any other advice.
_FIRST = {
    "leakage": "Settle the leakage warning first: until then, these scores may mean nothing.",
    "copies": "Leave cv.method out, so that copies share a fold: these scores flatter the model.",
    "ordered_rows": "Set cv.shuffle to true, or cv.method to time: the rows' order matters.",
    "outliers": "Check the rows that the outliers warning names: they sway every score here.",
    "grid_edge": "Widen the grid where the warning says: the best candidate is on its edge.",
}
# Warnings under which no verdict is sure.
_CLOUDING = {"leakage", "copies", "ordered_rows", "outliers"}
_LAST_RESORT = "Set model.type to auto, to compare other kinds of model."
_WEIGHTED = "class_weight favours the small classes at this metric's cost: use balanced_accuracy."


def explain(
    finding: Finding,
    outcome: Outcome,
    report: Report,
    warnings: list[Notice],
    neglect: Neglect | None,
) -> Diagnosis:
    spec, codes = outcome.prepared.spec, {warning["code"] for warning in warnings}
    reason = f"{_scores(outcome, report)} {_evidence(finding, outcome)}"
    advice = [sentence for code, sentence in _FIRST.items() if code in codes]
    if neglect and finding.verdict != "no_signal":
        reason, advice = f"{reason} {neglect.fact}", [*advice, neglect.remedy]
    if spec.class_weight == "balanced" and not outcome.scoring.definition.balanced:
        advice.append(_WEIGHTED)
    advice += advise(finding, outcome)
    return Diagnosis(
        verdict=finding.verdict,
        confidence="low" if codes & _CLOUDING else finding.confidence,
        reason=reason,
        advice=advice or [keep(outcome) if finding.verdict == "good_fit" else _LAST_RESORT],
        probes=[_probe(contest) for contest in finding.contests],
    )


def _scores(outcome: Outcome, report: Report) -> str:
    selected, metric = outcome.selected, report["metric"]
    error = f" ± {figure(selected.std_error)}" if selected.std_error > 0 else ""
    return (
        f"The model's {metric} is {figure(selected.score)}{error} on held-out rows and "
        f"{figure(selected.train_mean)} on its training rows; a constant prediction scores "
        f"{figure(report['baseline'][metric])}."
    )


def _evidence(finding: Finding, outcome: Outcome) -> str:
    winner, spec = finding.winner, outcome.prepared.spec
    if finding.verdict == "no_signal":
        return "Neither it nor a simpler or more flexible probe beats the constant beyond chance."
    if winner is None:
        doubt = " Its lead over the constant is narrow, and may be luck." * finding.faint
        return f"No simpler or more flexible probe does clearly better.{doubt}"
    scores = (
        f"scores {figure(winner.score)} against the model's {figure(winner.model_score)} on the "
        f"same {len(winner.rival.rows):,} held-out rows"
    )
    if finding.verdict == "overfitting":
        return (
            f"A probe that follows its training rows less closely {scores}: the model fits noise."
        )
    if finding.curved:
        return f"A probe with {_effects(finding)} {scores}: the model is too simple to follow that."
    metric = outcome.scoring.definition
    evener = metric.balanced and metric.reads == "labels" and spec.class_weight is None
    probe = "is held back less" + " and weighs the classes equally" * evener
    return f"A probe that {probe} {scores}: the model leaves part of the signal unused."


def _effects(finding: Finding) -> str:
    if not finding.effects:
        return "free-form curves"
    names = finding.sample.layout.names
    pairs = ((quoted([names[left]]), quoted([names[right]])) for left, right in finding.effects)
    phrases = [f"a curve in {a}" if a == b else f"the product of {a} and {b}" for a, b in pairs]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _probe(contest: Contest) -> ProbeReport:
    return ProbeReport(
        probe=contest.rival.name,
        rows=len(contest.rival.rows),
        score=number(contest.score),
        model_score=number(contest.model_score),
        z=number(contest.comparison.z),
        clearly_better=contest.clear,
    )
