"""Which jobs are cut for a cluster, and how."""

import pytest

from foldwise.core.context import Budget
from foldwise.engines.base import Size
from foldwise.tuning.pieces import list_pieces
from foldwise.tuning.settling import settle
from foldwise.tuning.spec import JobSpec
from tests.support import as_table, classified_frame


def pieces(model, rows, folds=5):
    spec = JobSpec.model_validate({"target": "y", "model": model})
    job = settle(spec, as_table(classified_frame(40, 30)), Budget())
    return list_pieces(job.spec, Size(job.size.schema, rows, folds, job.size.classes, Budget()))


@pytest.mark.parametrize(
    ("kind", "rows"), [("logistic", 100_000), ("svm", 6000), ("ridge", 10**9), ("lasso", 10**9)]
)
def test_a_short_search_or_one_whose_folds_share_their_work_stays_whole(kind, rows):
    assert pieces({"type": kind}, rows) == []


@pytest.mark.parametrize(
    ("model", "rows", "folds", "groups"),
    [
        ({"type": "logistic", "degree": [1, 2]}, 5_000_000, 5, 2),
        ({"type": "poisson"}, 10**8, 10, 1),
        ({"type": "logistic"}, 20_000, 20_000, 1),
        ({"type": "svm"}, 30_000, 5, 4),
    ],
)
def test_a_long_search_is_covered_once_by_a_bounded_number_of_pieces(model, rows, folds, groups):
    found = pieces(model, rows, folds)
    covered = [(piece.group, fold) for piece in found for fold in piece.folds]
    assert covered == [(group, fold) for group in range(groups) for fold in range(folds)]
    assert 2 * groups <= len(found) <= 200
