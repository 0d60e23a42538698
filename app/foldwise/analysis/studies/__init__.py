"""The optional studies of a finished search. Each runs the families' own sweeps on other rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from foldwise.analysis.studies.bias_variance import bias_variance
from foldwise.analysis.studies.learning_curve import learning_curve
from foldwise.analysis.studies.nested_cv import nested_cv
from foldwise.errors import InvalidInput, Notice, TrainingFailed
from foldwise.model.answers import Report
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.spec import Diagnostic, JobSpec

# The share of the time limit that is kept for storing the model.
_RESERVED = 0.15


class Study(NamedTuple):
    run: Callable[[Outcome], Any]
    effort: float  # roughly, in searches like the job's own


STUDIES: dict[Diagnostic, Study] = {
    "learning_curve": Study(learning_curve, 1),
    "bias_variance": Study(bias_variance, 3),
    "nested_cv": Study(nested_cv, 5),
}


def add_diagnostics(report: Report, outcome: Outcome) -> Report:
    """A study that cannot be made costs the user a warning, and not the model."""
    results, warnings = {}, list(report["warnings"])
    for name in dict.fromkeys(outcome.prepared.spec.diagnostics):
        try:
            with outcome.prepared.problem.context.leaving(_RESERVED):
                results[name] = STUDIES[name].run(outcome)
        except (InvalidInput, TrainingFailed) as error:
            message = f"{name} was left out, since it failed on part of the rows. {error}"
            warnings.append(Notice(code="diagnostic_failed", message=message))
    return cast(Report, {**report, **results, "warnings": warnings})


def effort(spec: JobSpec) -> float:
    """Return a job's work with its diagnostics, as a multiple of that without them."""
    return 1 + sum(STUDIES[name].effort for name in set(spec.diagnostics))
