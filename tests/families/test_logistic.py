"""Logistic regression against scikit-learn, statsmodels and its own optimality conditions."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression

from foldwise.core.context import Budget
from foldwise.errors import InvalidInput, TrainingFailed
from tests.support import (
    classified_frame,
    coefficients,
    fold_scores,
    messy_frame,
    numeric_frame,
    oracle,
    pipeline,
    predict,
    run,
    warning_codes,
)

FOLDS = model_selection.StratifiedKFold(5, shuffle=True, random_state=0)


def logistic(**options):
    return {"model": {"type": "logistic"} | options}


def exact(C=1.0, **options):
    return LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-12, **options)


def assert_scores(trained, frame, estimators, scoring="neg_log_loss", rtol=1e-6, **how):
    for place, estimator in enumerate(estimators):
        validation, train = oracle(frame, estimator, scoring, **{"cv": FOLDS} | how)
        np.testing.assert_allclose(fold_scores(trained)[place], validation, rtol=rtol)
        assert trained.report["candidates"][place]["train_mean"] == pytest.approx(
            train.mean(), rtol
        )


def test_the_published_default_model(server, reference):
    cases = json.loads((reference / "published.json").read_text())
    case = next(case for case in cases if case["name"] == "default_logistic")
    dataset = server.upload((reference / case["data"]).read_bytes())
    model = server.http.get(f"/models/{server.train(dataset=dataset, **case['spec'])}").json()
    for field, published in (("value", "coefficients"), ("std_error", "std_errors")):
        assert [float(f"{entry[field]:.4g}") for entry in model["coefficients"]] == case[published]


@pytest.mark.parametrize(
    ("classes", "scale", "degree"),
    [(2, "standard", 1), (2, "none", 1), (2, "minmax", 2), (3, "standard", 2), (4, "none", 1)],
)
def test_folds_and_refit_match_a_pipeline(classes, scale, degree):
    frame, costs = messy_frame(classes=classes), [3.0, 0.02]
    spec = logistic(C=costs, degree=degree) | {"preprocessing": {"scale": scale}}
    trained = run(spec, frame)
    assert_scores(trained, frame, map(exact, costs), scale=scale, degree=degree)
    chosen = pipeline(frame, exact(trained.description["params"]["C"]), scale, degree)
    features = frame.drop(columns="y")
    expected = chosen.fit(features, frame["y"]).predict_proba(features)
    np.testing.assert_allclose(predict(trained, frame).probabilities, expected, atol=1e-7)


@pytest.mark.parametrize(("classes", "ratio"), [(2, 1.0), (3, 0.5)])
def test_lasso_folds_match_a_pipeline(classes, ratio):
    frame = messy_frame(classes=classes)
    trained = run(logistic(C=0.2, l1_ratio=ratio), frame)
    saga = LogisticRegression(alpha=5, l1_ratio=ratio, solver="saga", tol=1e-9, max_iter=10_000)
    assert_scores(trained, frame, [saga], rtol=1e-5)


@pytest.mark.parametrize(
    ("metric", "scoring"),
    [("roc_auc", "roc_auc_ovr"), ("f1", "f1_macro"), ("accuracy", "accuracy")],
)
def test_other_metrics_match_a_pipeline(metric, scoring):
    frame = classified_frame(classes=3)
    trained = run(logistic(C=0.1) | {"metric": metric}, frame)
    assert_scores(trained, frame, [exact(0.1)], scoring)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_error_rate_is_one_less_the_accuracy(classes):
    frame, spec = classified_frame(classes=classes), logistic(C=[1e-9, 1])
    wrong, right = (run(spec | {"metric": m}, frame) for m in ("error_rate", "accuracy"))
    np.testing.assert_allclose(fold_scores(wrong), 1 - fold_scores(right))


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [
        ({"repeats": 2}, model_selection.RepeatedStratifiedKFold(n_repeats=2, random_state=0)),
        ({"folds": 20}, model_selection.StratifiedKFold(20, shuffle=True, random_state=0)),
        ({"method": "time"}, model_selection.TimeSeriesSplit(5)),
        ({"method": "group", "column": "unit"}, model_selection.GroupKFold(5)),
        ({"method": "column", "column": "unit"}, model_selection.LeaveOneGroupOut()),
    ],
)
def test_every_way_of_folding(cv, splitter):
    frame, units = classified_frame(), np.arange(200) % 7 if "column" in cv else None
    trained = run(
        logistic(C=0.5) | {"cv": cv}, frame if units is None else frame.assign(unit=units)
    )
    assert_scores(trained, frame, [exact(0.5)], cv=splitter, groups=units)


@pytest.mark.parametrize(("classes", "C"), [(2, 100.0), (3, 1.0)])
def test_leave_one_out_forgets_even_the_only_row_of_a_level(classes, C):
    frame = classified_frame(36, 2, classes, noise=3).assign(kind=["once", *"ab" * 17, "c"])
    trained = run(logistic(C=C) | {"cv": {"method": "loo"}}, frame)
    x = pipeline(frame, "passthrough").fit_transform(frame.drop(columns="y"))
    expected = []
    for train, (row,) in model_selection.LeaveOneOut().split(x):
        own = x.copy()
        own[:, :2] = (x[:, :2] - x[train, :2].mean(axis=0)) / x[train, :2].std(axis=0)
        chances = exact(C).fit(own[train], frame["y"][train]).predict_proba(own[[row]])
        expected.append(-np.log(chances[0, frame["y"][row]]))
    np.testing.assert_allclose(fold_scores(trained)[0], expected, rtol=1e-4, atol=1e-6)


def test_with_no_penalty_a_held_out_row_does_not_predict_itself():
    frame = classified_frame(60, 2, noise=3).assign(kind=["once", *["usual"] * 59])
    with_level = run(logistic(C="inf") | {"cv": {"method": "loo"}}, frame.replace("usual", "a"))
    without = run(logistic(C="inf") | {"cv": {"method": "loo"}}, frame.drop(columns="kind"))
    assert fold_scores(with_level)[0, 0] == pytest.approx(fold_scores(without)[0, 0], 1e-4)


def test_weights_act_as_repeated_rows():
    frame = messy_frame(classes=3).assign(w=np.arange(240) % 3 + 1, fold=np.arange(240) % 4)
    spec = logistic(C=[0.1, 5], l1_ratio=[0, 1], degree=2)
    spec |= {"cv": {"method": "column", "column": "fold"}, "class_weight": "balanced"}
    weighted = run(spec | {"weights": "w"}, frame)
    repeated = run(spec, frame.loc[frame.index.repeat(frame["w"])].drop(columns="w"))
    np.testing.assert_allclose(fold_scores(weighted), fold_scores(repeated), rtol=1e-5)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 5.0}])
def test_class_weights_enter_the_fit_but_not_the_score(class_weight):
    frame = messy_frame(classes=4).replace({"y": {"c": "b", "d": "b"}})
    trained = run(logistic(C=0.5) | {"class_weight": class_weight}, frame)
    assert_scores(trained, frame, [exact(0.5, class_weight=class_weight)])


@pytest.mark.parametrize("classes", [2, 3])
def test_more_columns_than_rows(classes):
    frame = classified_frame(45, 90, classes)
    assert_scores(run(logistic(C=0.3), frame), frame, [exact(0.3)])


@pytest.mark.parametrize(("rows", "columns", "classes"), [(60, 400, 2), (300, 150, 4)])
def test_the_lasso_meets_its_optimality_conditions(rows, columns, classes):
    frame, C = classified_frame(rows, columns, classes), 2.0
    spec = logistic(C=C, l1_ratio=1) | {
        "cv": {"method": "none"},
        "preprocessing": {"scale": "none"},
    }
    entries = run(spec, frame).description["coefficients"]
    found = np.reshape([entry["value"] for entry in entries], (-1, 1 + columns))
    x = sm.add_constant(frame.drop(columns="y").to_numpy())
    chances = special.softmax(x @ found.T, 1) if classes > 2 else special.expit(x @ found.T)
    slopes = C * (chances - np.eye(classes)[frame["y"], -len(found) :]).T @ x
    weights = found[:, 1:]
    assert 0 < np.count_nonzero(weights) < weights.size / 2
    np.testing.assert_allclose(slopes[:, 0], 0, atol=1e-5)
    np.testing.assert_allclose(slopes[:, 1:][weights != 0], -np.sign(weights[weights != 0]), 1e-5)
    assert abs(slopes[:, 1:]).max() <= 1 + 1e-5


def test_a_large_table_gives_the_same_scores_on_any_number_of_threads():
    frame = classified_frame(40_000, 105).assign(
        kind=np.array(list("abcdefg"))[np.arange(40_000) % 7]
    )
    spec, halves = (
        logistic(C=[1e-3, 1]) | {"cv": {"folds": 2}},
        model_selection.StratifiedKFold(2, shuffle=True, random_state=0),
    )
    one, three = (run(spec, frame, budget=Budget(threads=threads)) for threads in (1, 3))
    assert one.report["candidates"] == three.report["candidates"]
    assert one.description == three.description
    assert_scores(one, frame, [exact(1e-3)], rtol=2e-5, cv=halves)


def test_standard_errors_match_statsmodels():
    frame = messy_frame(classes=2).dropna()
    trained = run(logistic(C="inf") | {"preprocessing": {"scale": "none"}}, frame)
    x = pd.get_dummies(frame.drop(columns="y"), prefix_sep="=", drop_first=True, dtype=float)
    fit = sm.Logit(frame["y"] == "b", x.assign(**{"(intercept)": 1})).fit(disp=0)
    for field, expected in (
        ("value", fit.params),
        ("std_error", fit.bse),
        ("p_value", fit.pvalues),
    ):
        assert coefficients(trained, field) == pytest.approx(expected.to_dict(), rel=1e-6)


def test_multinomial_standard_errors_are_those_of_coefficients_that_sum_to_zero():
    frame = classified_frame(300, 2, classes=3, noise=2)
    entries = pd.DataFrame(run(logistic(C="inf"), frame).description["coefficients"])
    fit = sm.MNLogit(frame["y"].to_numpy(), sm.add_constant(frame.to_numpy()[:, :2])).fit(disp=0)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))
    np.testing.assert_allclose(entries["value"], centring @ fit.params.T.ravel(), rtol=1e-6)
    variances = np.diag(centring @ fit.cov_params() @ centring.T)
    np.testing.assert_allclose(entries["std_error"], np.sqrt(variances), rtol=1e-6)
    assert list(entries["class"]) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("cv", ["kfold", "none"])
@pytest.mark.parametrize(("columns", "classes"), [(3, 2), (3, 3), (300, 2)])
def test_separable_classes_have_no_unpenalised_fit(cv, columns, classes):
    with pytest.raises(TrainingFailed, match="no finite fit exists") as caught:
        run(
            logistic(C="inf") | {"cv": {"method": cv}},
            classified_frame(90, columns, classes, noise=0),
        )
    assert caught.value.code == "separable"


def test_on_separable_classes_a_finite_c_wins():
    report = run(logistic(C=[1, "inf"]), classified_frame(noise=0)).report
    assert [candidate["converged"] for candidate in report["candidates"]] == [True, False]
    assert report["selected"]["params"]["C"] == 1


def test_a_level_of_one_class_is_named_and_has_no_standard_error():
    frame = classified_frame(noise=3).assign(kind="a")
    frame.loc[frame.index[frame["y"] == 1][:8], "kind"] = "sure"
    trained = run(logistic(C="inf"), frame)
    (warning,) = (w for w in trained.report["warnings"] if w["code"] == "separable")
    assert 'terms "kind=sure" tell' in warning["message"]
    errors = coefficients(trained, "std_error")
    assert [term for term, error in errors.items() if error is None] == ["kind=sure"]


def test_dependent_terms_are_named_and_change_no_prediction():
    frame = classified_frame(noise=3)
    padded = frame.assign(shifted=frame["x0"] + 2, constant=14.62)
    trained = run(logistic(C="inf"), padded)
    (warning,) = (w for w in trained.report["warnings"] if w["code"] == "dependent_terms")
    assert '"x0", "shifted", "constant"' in warning["message"]
    assert "separable" not in warning_codes(trained)
    plain = predict(run(logistic(C="inf"), frame), frame).probabilities
    np.testing.assert_allclose(predict(trained, padded).probabilities, plain, atol=1e-8)


def test_a_high_degree_predicts_the_same_in_any_unit():
    random = np.random.default_rng(0)
    x = random.uniform(100, 900, 600)
    frame = pd.DataFrame({"x": x, "y": random.random(600) < 0.5 + 0.3 * np.sin(x / 70)})
    frames = frame, frame.assign(x=x * 1e-14)
    one, other = (predict(run(logistic(C="inf", degree=9), f), f).probabilities for f in frames)
    np.testing.assert_allclose(one, other, atol=1e-7)
    basis = np.polynomial.legendre.legvander(x / 400 - 1.25, 9)
    np.testing.assert_allclose(one[:, 1], sm.Logit(frame["y"], basis).fit(disp=0).predict(), 1e-6)


def test_a_tiny_c_predicts_the_base_rate():
    frame = classified_frame(classes=10)
    frame["y"] = frame["y"] >= 7
    chances = predict(run(logistic(C=1e-7), frame), frame).probabilities
    np.testing.assert_allclose(chances[:, 1], 0.3, atol=1e-4)


def test_extreme_held_out_values_do_not_reach_their_folds_model():
    frame = classified_frame().assign(fold=np.arange(200) % 4)
    wild = frame.copy()
    wild.loc[[0, 4], "x1"] = 1e40
    spec = logistic(C=1, degree=2) | {"cv": {"method": "column", "column": "fold"}}
    one, other = (run(spec, f).cv_predictions["probability(1)"].to_numpy() for f in (frame, wild))
    np.testing.assert_allclose(one[8::4], other[8::4], rtol=1e-12)


def test_a_class_too_small_for_the_folds():
    frame = numeric_frame(73).assign(y=np.repeat(["a", "b", "c"], [40, 30, 3]))
    trained = run(logistic(), frame)
    assert trained.description["classes"] == ["a", "b", "c"]
    assert "rare_class" in warning_codes(trained)
    with pytest.raises(InvalidInput, match='"c"'):
        run(logistic(), frame[:71])


@pytest.mark.parametrize("classes", [2, 3])
def test_a_class_that_a_fold_never_saw_has_no_chance_there(classes):
    frame = classified_frame(120, classes=classes).assign(fold=np.arange(120) % 3)
    frame.loc[frame["y"] == 0, "fold"] = 0
    trained = run(logistic(C=1) | {"cv": {"method": "column", "column": "fold"}}, frame)
    held_out = trained.cv_predictions.to_pandas()
    assert held_out.loc[held_out["fold"] == 0, "probability(0)"].max() < 1e-30
    alone = run(logistic(C=1) | {"cv": {"method": "none"}, "exclude": ["fold"]}, frame)
    assert coefficients(trained) == pytest.approx(coefficients(alone), abs=1e-6)


@pytest.mark.parametrize("ratio", [0, 1])
def test_the_default_grid_follows_the_datas_scale(ratio):
    frame, spec = (
        classified_frame(noise=3),
        logistic(l1_ratio=ratio) | {"preprocessing": {"scale": "none"}},
    )
    small, large = (run(spec, (frame * unit).assign(y=frame["y"])) for unit in (1e-6, 1e6))
    np.testing.assert_allclose(fold_scores(small), fold_scores(large), rtol=1e-5)
    assert 0 < small.report["best_index"] < len(small.report["candidates"]) - 1


def test_the_lasso_reports_its_path_and_the_terms_that_it_keeps():
    report = run(logistic(l1_ratio=1) | {"select": "one_se"}, classified_frame(400, 12)).report
    path, kept = report["coefficient_path"], {s["term"]: s["kept"] for s in report["stability"]}
    assert (path["parameter"], path["terms"][0]["term"]) == ("C", "x0")
    assert path["terms"][0]["values"][0] == 0 < path["terms"][0]["values"][-1]
    assert kept["x0"] == kept["x1"] == 1
    assert sum(kept.values()) < 9


def test_noise_in_many_columns_is_no_signal():
    # Now and then noise does hold a pattern that survives cross-validation.
    frames = (classified_frame(500, 300, noise=1e6, seed=seed) for seed in range(3))
    verdicts = [run(logistic(), frame).report["diagnosis"]["verdict"] for frame in frames]
    assert verdicts.count("no_signal") >= 2


def test_too_many_terms_are_refused_at_once():
    with pytest.raises(InvalidInput, match="1,929,500 terms"):
        run(logistic(degree=4), classified_frame(2000, 80))
