"""Drift names what changed, and stays quiet on more of the same."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from foldwise.errors import Conflict
from foldwise.model.histograms import count, edges_of, shift
from foldwise.serving.predictor import Asked, Predictor
from tests.model.support import READING, drifted, served
from tests.support import as_table, run


def loans(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "score": random.normal(size=rows),
            "income": random.lognormal(3, 0.7, rows).round(),
            "liens": random.poisson(0.05, rows) * 0.1,
            "region": random.choice(["north", "south", "east"], rows),
            "shop": [f"shop {n}" for n in random.zipf(1.3, rows)],
            "day": pd.Timestamp(2020 + seed, 1, 1) + pd.to_timedelta(np.arange(rows) % 90, "D"),
        }
    )
    return frame.assign(y=frame["score"] + random.normal(size=rows))


@pytest.fixture(scope="module")
def trained():
    return run({"model": {"type": "ridge", "alpha": 300}}, loans(3000, 0))


@pytest.mark.parametrize("rows", [1, 30, 1000, 100_000])
def test_a_later_sample_of_the_same_rows_has_not_drifted(trained, rows):
    fresh = loans(rows, 1).astype({"liens": np.float32})
    assert drifted(served(trained), as_table(fresh))[0] == []


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("score", lambda cells: cells * 1.4),
        ("income", lambda cells: cells * 1.4),
        ("liens", lambda cells: cells * 1.4),
        ("income", lambda cells: cells.mask(cells.index % 10 == 0)),
        ("day", lambda cells: cells.mask(cells.index >= 0)),
        ("region", lambda cells: cells.mask(cells.index >= 0)),
        ("region", lambda cells: cells.mask(cells.index % 20 == 0, "west")),
        ("shop", lambda cells: cells + " ltd"),
    ],
)
def test_a_changed_column_is_named_alone(trained, name, change):
    fresh = loans(1500, 1)
    fresh[name] = change(fresh[name])
    assert drifted(served(trained), as_table(fresh))[0] == [name]


@pytest.mark.parametrize("fresh", [0, 300])
def test_the_training_rows_have_not_drifted_for_lack_of_new_levels(fresh):
    def branches(rows, seed):
        numbers = np.random.default_rng(seed).integers(0, 1000, rows)
        return loans(rows, seed).assign(shop=[f"shop{n}" for n in numbers])

    own = branches(1500, 0)
    model = served(run({"model": {"type": "ridge", "alpha": 300}}, own))
    assert drifted(model, as_table(pd.concat([own, branches(fresh, 1)])))[0] == []


def test_a_real_but_slight_change_is_no_drift(trained):
    fresh = loans(100_000, 0)
    assert drifted(served(trained), as_table(fresh.assign(score=fresh["score"] + 0.05))) == (
        [],
        False,
    )


def test_batches_and_scored_rows_warn_of_it(trained):
    model, emptied = served(trained), as_table(loans(300, 0).assign(score=np.nan))
    for warnings in (
        model.predict(emptied, READING, Asked()).warnings,
        model.evaluate(emptied, READING, True)["warnings"],
    ):
        assert warnings[0]["code"] == "drift"
        assert 'column "score" and in the predictions' in warnings[0]["message"]


def test_the_predictions_of_a_model_that_memorises_do_not_drift_on_fresh_rows():
    spec = {"model": {"type": "svr", "C": 100, "gamma": 10}, "features": ["score", "income"]}
    assert drifted(served(run(spec, loans(400, 0))), as_table(loans(3000, 1))) == ([], False)


def test_a_model_with_no_summary_says_so_and_still_predicts(trained):
    plain = {name: value for name, value in trained.model.items() if name != "profile"}
    model, rows = Predictor(served(trained).stored, plain), as_table(loans(300, 0))
    assert model.predict(rows, READING, Asked(explain=True)).rows == 300
    with pytest.raises(Conflict, match="earlier release"):
        model.drift(rows, READING)


@given(
    st.lists(
        st.floats(allow_infinity=False) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=300
    )
)
def test_counts_are_those_of_a_search_among_the_edges(cells):
    values = np.array([cells])
    edges, known = edges_of(values), values[~np.isnan(values)]
    expected = np.bincount(np.searchsorted(edges[0], known), minlength=edges.shape[1] + 1)
    assert count(values, edges)[0].tolist() == [*expected, len(cells) - len(known)]


def test_the_test_is_the_g_test():
    old, new = np.array([30, 0, 50, 20]), np.array([10, 0, 40, 35])
    table = np.array([old, new])[:, old > 0]
    expected = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
    distance = np.sqrt(1 - np.sqrt(old / 100 * new / 85).sum())
    assert shift(old, new) == pytest.approx((distance, expected))
