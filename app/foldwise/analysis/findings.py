"""The parts of a report that interpret the rest."""

import pyarrow as pa

from foldwise.analysis.checks.edges import grid_edges
from foldwise.analysis.checks.folding import unsuited_folds
from foldwise.analysis.checks.imbalance import neglected_class, weighted_probabilities
from foldwise.analysis.checks.leakage import leakage
from foldwise.analysis.checks.link import unsuited_link
from foldwise.analysis.checks.outliers import outliers
from foldwise.analysis.sample import Sample
from foldwise.analysis.verdict.decision import judge_fit
from foldwise.analysis.verdict.wording import UNJUDGED, explain
from foldwise.model.answers import Report
from foldwise.tuning.outcome import Outcome


def add_findings(report: Report, outcome: Outcome, table: pa.Table) -> Report:
    prepared = outcome.prepared
    sample = Sample.draw(prepared.problem)
    warnings = leakage(prepared, sample) + unsuited_folds(prepared, sample, table)
    if outcome.held_out is None:
        return {**report, "diagnosis": UNJUDGED, "warnings": warnings + report["warnings"]}
    finding = judge_fit(outcome, sample, report["baseline"][report["metric"]])
    concerns = neglected_class(report, prepared.target) + unsuited_link(outcome)
    warnings += [concern.notice() for concern in concerns]
    warnings += weighted_probabilities(outcome) + outliers(outcome)
    # With nothing to learn, the strongest penalty always wins.
    warnings += grid_edges(outcome, report) if finding.verdict != "no_signal" else []
    report = {**report, "warnings": warnings + report["warnings"]}
    return {**report, "diagnosis": explain(finding, outcome, report, concerns)}
