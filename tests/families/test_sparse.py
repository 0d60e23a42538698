"""Sparse tables and many levels, against scikit-learn and against the same table written out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise.core.context import Budget, Context
from foldwise.engines.sparse import engine
from foldwise.errors import FoldwiseError
from foldwise.families import FAMILIES
from foldwise.model.fitted import Model
from foldwise.terms.design import Design
from foldwise.tuning.cross_validate import Sweep
from foldwise.tuning.preparation import prepare
from foldwise.tuning.spec import JobSpec
from tests.support import as_table, coefficients, fold_scores, oracle, run, warning_codes
from tests.terms.tables import ratings, sparse_problem, sparse_table

KFOLD = {"cv": {"method": "kfold"}}


def outputs(trained, table):
    model = Model.from_plain(trained.model)
    return model.decision(Design(model.schema, table).read()).outputs


@pytest.mark.parametrize(
    ("kind", "model", "extra"),
    [
        ("number", {"type": "ridge", "alpha": [0.1, 100]}, {}),
        ("number", {"type": "ridge", "alpha": 3}, {"preprocessing": {"scale": "minmax"}}),
        ("number", {"type": "ridge", "alpha": 3}, {"offset": "z", "weights": "w"}),
        ("number", {"type": "lasso", "alpha": [0.03, 0.2]}, {"preprocessing": {"scale": "none"}}),
        (
            "number",
            {"type": "elastic_net", "alpha": 0.1, "degree": 1},
            {"monotone": {"z": "decreasing"}},
        ),
        ("count", {"type": "poisson", "alpha": 0.3, "l1_ratio": [0, 0.5]}, {"exposure": "w"}),
        ("count", {"type": "tweedie", "alpha": 1}, {"penalty_factors": {"z": 0}}),
        (2, {"type": "logistic", "C": [0.01, 10], "l1_ratio": [0, 0.8]}, {"weights": "w"}),
        (3, {"type": "logistic", "C": 0.3, "l1_ratio": [0, 0.8]}, {"class_weight": {"0": 3}}),
        (2, {"type": "linear_svm", "C": [0.01, 10]}, {"metric": "roc_auc", "weights": "w"}),
        (3, {"type": "linear_svm", "C": 0.1}, {"penalty_factors": {"z": 0.1}}),
    ],
)
def test_a_sparse_table_gives_the_model_of_the_same_table_written_out(
    kind, model, extra, monkeypatch
):
    # In single precision, the written-out table's scores would be the less exact.
    monkeypatch.setattr("foldwise.engines.newton.resources.LARGE", np.inf)
    x, y = sparse_problem(kind)
    others = {
        "z": y + np.random.default_rng(1).normal(0, 2, len(y)),
        "w": 1.0 + np.arange(len(y)) % 3,
    }
    frame = pd.DataFrame({"y": y, **others} | {f"x{j}": own for j, own in enumerate(x.T.toarray())})
    spec = {"model": model} | KFOLD | extra
    found, expected = run(spec, sparse_table(x, y, **others)), run(spec, frame)
    np.testing.assert_allclose(fold_scores(found), fold_scores(expected), rtol=2e-4)
    for field in expected.description.keys() & {"margin", "support_vectors"}:
        assert found.description[field] == pytest.approx(expected.description[field], 1e-4)
    own, others = coefficients(found), coefficients(expected)
    if kind != 3:
        assert {term: own.get(term, 0) for term in others} == pytest.approx(others, 1e-3, 1e-5)
    assert "not_converged" not in warning_codes(found)


@pytest.mark.parametrize(("large", "error"), [(False, 1e-5), (True, 3e-3)])
def test_fold_scores_are_scikit_learns(large, error, monkeypatch):
    if large:
        monkeypatch.setattr(engine, "_LARGE_VALUES", 0)
    x, y = sparse_problem(2)
    x, costs = x[:, :-1], [0.01, 1]
    trained = run({"model": {"type": "logistic", "C": costs}} | KFOLD, sparse_table(x, y))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for found, cost in zip(fold_scores(trained), costs, strict=True):
        model = LogisticRegression(alpha=1 / cost, solver="newton-cg", tol=1e-10)
        peer = make_pipeline(StandardScaler(with_mean=False), model)
        expected = -cross_val_score(peer, x, y, cv=folds, scoring="neg_log_loss")
        np.testing.assert_allclose(found, expected, rtol=error)


def test_a_lasso_converges_beside_correlated_numbers():
    x, y = sparse_problem(columns=40)
    noise = np.random.default_rng(1).normal(size=(12, len(y)))
    twins = {f"t{j}": y + noise[0] + 0.01 * noise[j] for j in range(1, 12)}
    frame = pd.DataFrame({"y": y, **twins} | {f"x{j}": own for j, own in enumerate(x.T.toarray())})
    spec = {"model": {"type": "lasso", "alpha": [1e-4, 1e-2]}} | KFOLD
    found = run(spec, sparse_table(x, y, **twins))
    np.testing.assert_allclose(fold_scores(found), fold_scores(run(spec, frame)), rtol=1e-3)
    assert "not_converged" not in warning_codes(found)


def test_least_squares_with_no_penalty():
    x, y = sparse_problem(rows=400, columns=30)
    table = sparse_table(x, y)
    trained = run({"model": "linear"}, table)
    dense = np.column_stack([np.ones(len(y)), x.toarray()])
    np.testing.assert_allclose(
        outputs(trained, table)[:, 0], dense @ np.linalg.lstsq(dense, y)[0], atol=1e-5
    )
    assert "no_standard_errors" in warning_codes(trained)


def test_millions_of_columns_cost_nothing_and_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("foldwise.solvers.sparse.rows._PART_VALUES", 500)
    x, y = sparse_problem(2)
    table = sparse_table(type(x)((x.data, x.indices * 3_000_000, x.indptr)), y)
    spec = {"model": {"type": "logistic", "C": 0.1}}
    one, two = (run(spec, table, budget=Budget(threads, 2**25)) for threads in (1, 2))
    assert coefficients(one) == coefficients(two)
    assert "x9000000" in coefficients(one)


def test_a_fold_may_lack_a_class():
    x, y = sparse_problem(3)
    order = np.argsort(y, kind="stable")
    spec = {"model": {"type": "logistic", "C": 0.1}, "cv": {"method": "time"}, "metric": "accuracy"}
    x, y = x[order], y[order]
    dense = pd.DataFrame(x.toarray()).rename(columns=str).assign(y=y)
    scores = []
    for table in (sparse_table(x, y), as_table(dense)):
        job = prepare(JobSpec.model_validate({"target": "y"} | spec), table, None, Context())
        family, options = FAMILIES["logistic"], job.spec.model
        own = family.engine(options, job.size)(family, options, job.problem)
        scores.append(Sweep(job.problem, own).scores(options.grid(options.axes())).validation)
    np.testing.assert_allclose(*scores)


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"model": "svm"}, "sparse_not_supported"),
        ({"model": {"type": "linear_svm", "C": "inf"}}, "sparse_not_supported"),
        ({"model": {"type": "logistic", "C": "inf"}}, "separable"),
        ({"target": "x"}, "invalid_target"),
    ],
)
def test_refusals(spec, code):
    with pytest.raises(FoldwiseError) as caught:
        run(spec, sparse_table(*sparse_problem(2)))
    assert caught.value.code == code


def test_every_level_gets_a_term_by_default():
    frame = ratings(levels=1200)
    trained = run({"model": {"type": "ridge", "alpha": 0.5}} | KFOLD, frame)
    np.testing.assert_allclose(fold_scores(trained)[0], oracle(frame, Ridge(0.5))[0], rtol=1e-6)
    assert len(coefficients(trained)) == 2 + frame["who"].nunique()
    assert "levels_pooled" not in warning_codes(trained)


@pytest.mark.parametrize(
    ("spec", "terms"),
    [
        ({"model": "linear"}, 100),
        ({"model": {"type": "svr", "C": 1, "gamma": 0.1}}, 101),
        ({"model": "ridge", "preprocessing": {"max_levels": 20}}, 21),
    ],
)
def test_pooling_is_reported(spec, terms):
    trained = run(spec, ratings(rows=600))
    assert Model.from_plain(trained.model).encoder.layout.size == terms
    assert "levels_pooled" in warning_codes(trained)
