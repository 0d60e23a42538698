"""Gradient descent as a family's optional solver: its options, and what it adds to a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from foldwise.core.options import (
    MAX_ITERATIONS,
    Axes,
    NotEmpty,
    Options,
    Params,
    Positive,
    Strict,
    values_of,
)
from foldwise.engines.base import Fit
from foldwise.errors import Notice, TrainingFailed
from foldwise.penalties import Penalty
from foldwise.solvers.gradient_descent import Descent, Surface, descend

# Enough for terms whose curvatures differ by some thousands to one.
_MOST_ITERATIONS = 50_000
# What an estimate of the time assumes where no limit is given.
_USUAL_ITERATIONS = 500
_SECONDS_AN_ITERATION = 5e-5
# A longer cost history is thinned to this many points.
_MOST_COSTS = 1000

Iterations = Annotated[int, Field(ge=1, le=1_000_000, strict=True)]


class GradientDescent(Strict):
    """Batch gradient descent on the objective divided by the number of rows."""

    method: Literal["gradient_descent"] = Field(description="Names the solver.")
    learning_rate: Positive | None = Field(None, description="By default, one that is safe.")
    max_iterations: Iterations | Annotated[list[Iterations], NotEmpty] | None = Field(
        None, description="Stop early; a list is cross-validated. By default, run to the minimum."
    )
    tolerance: float = Field(
        1e-7, ge=0, lt=1, strict=True, description="Stop at this share of the first gradient."
    )

    def seconds(self, fits: int, gradient: float) -> float:
        """Estimate the time, given that for one gradient of every candidate."""
        iterations = min(int(np.max(self.max_iterations or _USUAL_ITERATIONS)), _MOST_ITERATIONS)
        return fits * iterations * (gradient + _SECONDS_AN_ITERATION)

    def run(
        self, surface: Surface, penalties: Sequence[Penalty], candidates: Sequence[Params]
    ) -> Descent:
        """A candidate that stops where it was told to counts as converged."""
        limits = np.array([c.get("max_iterations", _MOST_ITERATIONS) for c in candidates])
        found = descend(surface, penalties, limits, self.learning_rate, self.tolerance)
        return found._replace(converged=found.converged | (self.max_iterations is not None))

    def reported(self, fit: Fit, descent: Descent, candidate: Params) -> Fit:
        """Add the cost history to the final fit, which must have converged or been told to stop."""
        last = len(descent.costs) - 1
        if not descent.converged[0]:
            raise TrainingFailed(
                "not_converged",
                f"Gradient descent had not reached the minimum after {last:,} iterations at "
                f"learning_rate {descent.rate:.3g}. Scale the features, raise the rate or the "
                "penalty, set solver.max_iterations to stop early, or leave solver out.",
            )
        shown = np.linspace(0, last, min(last, _MOST_COSTS) + 1).round().astype(int).tolist()
        history = {"iterations": shown, "costs": [descent.costs[i] for i in shown]}
        stopped = last == candidate.get("max_iterations")
        history |= {"learning_rate": descent.rate, "stopped_early": stopped}
        message = (
            f"Gradient descent stopped at solver.max_iterations ({last:,}), short of the minimum. "
            "Unless that is meant as a penalty, raise it or leave it out."
        )
        tuned = isinstance(self.max_iterations, list) and last < max(self.max_iterations)
        notices = [Notice(code="stopped_early", message=message)] * (stopped and not tuned)
        report = fit.report | {"cost_history": history}
        return replace(fit, report=report, notices=fit.notices + notices)


class DescentOptions(Options):
    """The options of a family that gradient descent can solve."""

    solver: GradientDescent | None = Field(None, description="Left out, the quickest exact method.")

    def axes(self) -> Axes:
        limits = self.solver and self.solver.max_iterations
        return super().axes() | ({MAX_ITERATIONS.name: values_of(limits)} if limits else {})
