"""The additive model as the strong probe, on as many rows as the job's own cost allows."""

from typing import Any

from foldwise.analysis.sample import Sample
from foldwise.analysis.verdict.probes import Probe
from foldwise.tuning.outcome import Outcome


def needs_additive(outcome: Outcome, sample: Sample) -> bool:
    return False


def additive_probe(outcome: Outcome, urgent: bool) -> tuple[Probe | None, bool]:
    return None, False


def stronger_additive(outcome: Outcome) -> dict[str, Any] | None:
    return None
