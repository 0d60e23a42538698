"""Fit some of a search's candidates on any rows, and score them on any others."""

import numpy as np

from foldwise.analysis.sample import merged
from foldwise.core.arrays import Indices, Vector
from foldwise.core.folds import Folds
from foldwise.core.options import Options
from foldwise.engines.problem import Problem
from foldwise.tuning.outcome import Outcome
from foldwise.tuning.preparation import variant
from foldwise.tuning.search import Search

_MOST_FOLDS = 10


def outer_folds(outcome: Outcome) -> Folds:
    """The job's own folds, where they are few enough to repeat a study on each."""
    problem = outcome.prepared.problem
    return merged(problem.folds, np.arange(problem.design.size), _MOST_FOLDS)


def holdout(
    outcome: Outcome,
    search: Search,
    train: Indices,
    validation: Indices,
    weights: Vector | None = None,
) -> Search:
    # Given the grid, the search need not read the rows to derive one.
    options = search.options.model_copy(update={name: search.axes[name] for name in search.derived})
    return holdout_search(outcome.prepared.problem, options, train, validation, weights)


def holdout_search(
    problem: Problem,
    options: Options,
    train: Indices,
    validation: Indices,
    weights: Vector | None = None,
) -> Search:
    """Return a search with one fold, whose rows are `train` and then `validation`."""
    parts = np.repeat([0, 1], [len(train), len(validation)])
    rows, folds = np.concatenate([train, validation]), Folds(parts[None], 2, ordered=True)
    return Search(variant(problem, rows, folds, weights), options)
