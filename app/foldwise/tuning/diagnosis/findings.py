"""The parts of a report that interpret the rest."""

import pyarrow as pa

from foldwise.tuning.answers import Report
from foldwise.tuning.diagnosis.sample import Sample
from foldwise.tuning.diagnosis.verdict import judge_fit
from foldwise.tuning.diagnosis.wording import UNJUDGED, explain
from foldwise.tuning.outcome import Outcome


def add_findings(report: Report, outcome: Outcome, table: pa.Table) -> Report:
    if outcome.held_out is None:
        return {**report, "diagnosis": UNJUDGED}
    sample = Sample.draw(outcome.prepared.problem)
    diagnosis = explain(judge_fit(outcome, sample, table), outcome, sample, report)
    return {**report, "diagnosis": diagnosis}
