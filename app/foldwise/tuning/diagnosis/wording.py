"""A finding in words: its reason in the user's own numbers, and the settings to change."""

from foldwise.errors import Notice, quoted
from foldwise.families.options import Params
from foldwise.tuning.answers import Diagnosis, ProbeReport, Report, number
from foldwise.tuning.diagnosis.imbalance import Neglect
from foldwise.tuning.diagnosis.sample import Sample
from foldwise.tuning.diagnosis.verdict import Contest, Finding
from foldwise.tuning.outcome import Outcome

UNJUDGED = Diagnosis(
    verdict=None,
    confidence=None,
    reason="No rows were held out (cv.method is none), so there is nothing to judge the fit by.",
    advice=["Set cv.method to kfold for a verdict."],
    probes=[],
)

_KEEP = "Keep these settings. Better columns are likelier to help than further tuning."
# Warnings that come before any other advice.
_FIRST = {
    "leakage": "Settle the leakage warning first: until then, these scores may mean nothing.",
    "ordered_rows": "Set cv.shuffle to true, or cv.method to time: the rows' order matters.",
    "grid_edge": "Widen the grid where the warning says: the best candidate is on its edge.",
}

_NAMED_EFFECTS = 3
# An effect is named if it explains this share of what the probe's curves and products do.
_NOTABLE = 0.1


def explain(
    finding: Finding,
    outcome: Outcome,
    sample: Sample,
    report: Report,
    warnings: list[Notice],
    neglect: Neglect | None,
) -> Diagnosis:
    effects = _curved_effects(finding.winner, sample) if finding.winner else []
    reason = f"{_scores(outcome, report)} {_evidence(finding, effects)}"
    advice = _advice(finding, outcome, effects)
    if neglect and finding.verdict != "no_signal":
        reason, advice = f"{reason} {neglect.fact}", [neglect.remedy, *advice]
    advice = [_FIRST[code] for code in _FIRST if any(w["code"] == code for w in warnings)] + advice
    return Diagnosis(
        verdict=finding.verdict,
        confidence=finding.confidence,
        reason=reason,
        advice=advice or [_KEEP],
        probes=[_probe(contest) for contest in finding.contests],
    )


def figure(value: float | None) -> str:
    """Write a score to three digits, or in full where an exponent would be harder to read."""
    if value is None or number(value) is None:
        return "undefined"
    return f"{value:,.0f}" if not value or 99.95 <= abs(value) < 1e12 else f"{value:#.3g}"


def setting(value: float | str) -> str:
    """Write a hyperparameter's value, or any other round number."""
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e6 else f"{value:.3g}"


def _scores(outcome: Outcome, report: Report) -> str:
    selected, metric = outcome.selected, report["metric"]
    error = f" ± {figure(selected.std_error)}" if selected.std_error > 0 else ""
    return (
        f"The model's {metric} is {figure(selected.score)}{error} on held-out rows and "
        f"{figure(selected.train_mean)} on its training rows; a constant prediction scores "
        f"{figure(report['baseline'][metric])}."
    )


def _evidence(finding: Finding, effects: list[str]) -> str:
    winner = finding.winner
    if finding.verdict == "no_signal":
        return "Neither it nor a simpler or more flexible probe beats the constant beyond chance."
    if winner is None:
        return "No simpler or more flexible probe does clearly better."
    scores = (
        f"scores {figure(winner.score)} against the model's {figure(winner.model_score)} on the "
        f"same {len(winner.rival.rows):,} held-out rows"
    )
    if finding.verdict == "overfitting":
        return (
            f"A probe that follows its training rows less closely {scores}: the model fits noise."
        )
    if effects:
        return f"A probe with {_listed(effects)} {scores}: the model is too simple to follow that."
    return f"A probe that is held back less {scores}: the model leaves part of the signal unused."


def _advice(finding: Finding, outcome: Outcome, effects: list[str]) -> list[str]:
    params, rows = outcome.selected.params, outcome.prepared.size.rows
    if finding.verdict == "overfitting":
        return _simplify(params, outcome)
    if finding.verdict == "underfitting":
        return _bend(params, outcome) if effects else _loosen(params)
    if finding.verdict == "no_signal":
        return [
            "Do not rely on this model. Check that target names the right column, and that "
            "features and exclude leave in the columns that could explain it.",
            f"A faint effect may need more than {rows:,} rows to show.",
        ]
    return []


def _simplify(params: Params, outcome: Outcome) -> list[str]:
    advice = []
    if params.get("degree", 1) > 1:
        lower = list(range(1, params["degree"]))[:5]
        advice.append(f"Lower degree from {params['degree']}: give {lower} to compare them.")
    searched = outcome.selected.search.derived
    ways = {"gamma": "Lower", "alpha": "Raise", "C": "Lower"}
    advice += [
        _move(way, n, params) for n, way in ways.items() if n in params and n not in searched
    ]
    sparse = "logistic with l1_ratio 1" if outcome.model.target.classes else "lasso"
    if len(outcome.model.schema.columns) > 1:
        advice.append(f"Use fewer features, or let model.type {sparse} drop the useless ones.")
    elif not params.keys() & ways.keys():
        advice.append("Add a penalty: model.type ridge.")
    return [*advice, "More rows would also narrow the gap."]


def _bend(params: Params, outcome: Outcome) -> list[str]:
    if "gamma" in params and "degree" not in params:
        return [_move("Raise", "gamma", params), _move("Raise", "C", params)]
    if "degree" not in params:
        return ["Set kernel to rbf."]
    degree, classes = params["degree"], outcome.model.target.classes
    higher = [degree, degree + 1, degree + 2]
    advice = [
        f"Raise degree from {degree}: give {higher} to compare them.",
        f"Or try model.type {'svm' if classes else 'svr'} with the rbf kernel, which follows any "
        "smooth shape.",
    ]
    if not classes and not outcome.model.target.log and outcome.prepared.scoring.target.min() > 0:
        advice.append("If effects multiply, as with prices, set preprocessing.target to log.")
    return advice


def _loosen(params: Params) -> list[str]:
    ways = {"alpha": "Lower", "C": "Raise", "gamma": "Raise", "epsilon": "Lower"}
    advice = [_move(way, name, params) for name, way in ways.items() if params.get(name)]
    if "max_iterations" in params:
        advice.append(f"Raise solver.max_iterations from {params['max_iterations']:,}.")
    return advice or ["Set model.type to auto, to compare more flexible models."]


def _move(way: str, name: str, params: Params) -> str:
    search = "give a list of values" if name == "epsilon" else "leave it out"
    return f"{way} {name} from {setting(params[name])}, or {search} to have it tuned."


def _curved_effects(winner: Contest, sample: Sample) -> list[str]:
    """Name the rival's main curves and products, if they are what it wins by."""
    gains = winner.rival.gains
    curved = [(effect, gain) for effect, gain in gains.most_common() if len(effect) == 2]
    total = sum(gain for _, gain in curved)
    names, effects = sample.layout.names, []
    for (left, right), gain in curved[:_NAMED_EFFECTS]:
        if gain >= _NOTABLE * total:
            product = f"the product of {quoted([names[left]])} and {quoted([names[right]])}"
            effects.append(f"a curve in {quoted([names[left]])}" if left == right else product)
    return effects


def _listed(phrases: list[str]) -> str:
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
