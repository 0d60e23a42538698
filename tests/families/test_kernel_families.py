"""`svm` and `svr` as jobs, against LIBSVM in a scikit-learn pipeline."""

import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as splitters
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from foldwise.core import context
from foldwise.core.context import Budget
from foldwise.engines.kernel.engine import KernelEngine
from foldwise.errors import InvalidInput, TrainingFailed
from foldwise.plan import check
from foldwise.training import train, train_piece
from foldwise.tuning.spec import JobSpec
from tests.support import (
    as_table,
    classified_frame,
    fold_scores,
    messy_frame,
    numeric_frame,
    oracle,
    pipeline,
    predict,
    run,
)

STRATIFIED = splitters.StratifiedKFold(5, shuffle=True, random_state=0)
KERNELS = [
    {"kernel": "rbf", "gamma": "scale"},
    {"kernel": "poly", "gamma": 0.2, "degree": 2, "coef0": 0.5},
    {"kernel": "linear"},
]
ONE = {"C": 2, "gamma": 0.2}
JUST_FIT = {"cv": {"method": "none"}}
UNSCALED = {"preprocessing": {"scale": "none"}}
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel["kernel"])


def svm(**settings):
    return {"model": {"type": "svm"} | settings}


def svr(**settings):
    return {"model": {"type": "svr"} | settings}


def libsvm(**settings):
    return SVC(tol=1e-5, break_ties=True, **settings)


def libsvr(**settings):
    return TransformedTargetRegressor(SVR(tol=1e-5, **settings), transformer=StandardScaler())


def decisions(trained, frame):
    return predict(trained, frame).distances * trained.model["values"]["norms"]


def rows_off(errors, accuracies, rows):
    """Both solvers stop at a tolerance, so a row on the boundary may fall either way."""
    return round(np.abs(1 - errors - accuracies).sum() * rows)


@each_kernel
@pytest.mark.parametrize("classes", [2, 4])
def test_fold_errors_are_libsvms(kernel, classes):
    frame = messy_frame(classes=classes)
    trained = run(svm(C=[5, 0.2], **kernel), frame)
    for cost, candidate in zip([5, 0.2], trained.report["candidates"], strict=True):
        validation, training = oracle(frame, libsvm(C=cost, **kernel), "accuracy", STRATIFIED)
        assert rows_off(np.array(candidate["fold_scores"]), validation, 48) <= 1
        assert candidate["train_mean"] == pytest.approx(1 - training.mean(), abs=0.003)


@each_kernel
def test_svr_fold_scores_and_predictions_are_libsvms(kernel):
    frame = messy_frame()
    trained = run(svr(C=[0.3, 3], epsilon=[0.2, 0], **kernel), frame)
    for candidate in trained.report["candidates"]:
        validation, training = oracle(frame, libsvr(**candidate["params"]))
        assert candidate["fold_scores"] == pytest.approx(validation, rel=4e-3)
        assert candidate["train_mean"] == pytest.approx(training.mean(), rel=2e-3)
    peer = pipeline(frame, libsvr(**trained.description["params"])).fit(frame, frame["y"])
    assert predict(trained, frame).values == pytest.approx(peer.predict(frame), abs=0.05)


def test_without_scaling_svr_keeps_the_targets_units():
    frame = numeric_frame().eval("y = 100 + 7 * y")
    trained = run(svr(C=20, gamma=0.1, epsilon=2) | UNSCALED, frame)
    expected = oracle(frame, SVR(C=20, gamma=0.1, epsilon=2), scale="none")[0]
    assert fold_scores(trained)[0] == pytest.approx(expected, rel=2e-3)


@each_kernel
@pytest.mark.parametrize("classes", [2, 3])
def test_the_refit_is_libsvms(kernel, classes):
    frame = messy_frame(classes=classes)
    trained = run(svm(C=2, **kernel) | JUST_FIT | {"class_weight": "balanced"}, frame[:150])
    estimator = SVC(C=2, tol=1e-5, class_weight="balanced", decision_function_shape="ovo", **kernel)
    peer = pipeline(frame, estimator).fit(frame[:150], frame["y"][:150])
    expected = peer.decision_function(frame).reshape(len(frame), -1) * (1 if classes == 2 else -1)
    assert decisions(trained, frame) == pytest.approx(expected, rel=0.005, abs=0.01)
    assert len(set(trained.model["values"]["support_rows"]) ^ set(estimator.support_)) <= 2
    assert trained.description["support_vectors"] == len(trained.model["values"]["support_rows"])


def test_many_terms_share_stored_products():
    frame = classified_frame(150, 110, classes=3)
    trained = run(svm(C=3, gamma=[0.002, 0.01]), frame)
    for gamma, errors in zip([0.002, 0.01], fold_scores(trained), strict=True):
        expected = oracle(frame, libsvm(C=3, gamma=gamma), "accuracy", STRATIFIED)[0]
        assert rows_off(errors, expected, 30) <= 1


def test_the_hard_margin_of_a_known_gap():
    frame = pd.DataFrame(
        {"a": [0.0, 0, -5, 3, 3, 9], "b": [0.0, 4, 1, 1, 2, 7], "y": list("nnnppp")}
    )
    trained = run(svm(kernel="linear", C="inf") | JUST_FIT | UNSCALED, frame)
    assert trained.description["margin"] == pytest.approx(3, rel=1e-3)
    assert predict(trained, frame).distances[:, 0] == pytest.approx(frame["a"] - 1.5, abs=0.01)


@pytest.mark.parametrize(
    "spec",
    [svm(kernel="linear", C="inf") | JUST_FIT, svm(kernel="linear", C="inf"), svm(C="inf")],
    ids=["refit", "folds", "any gamma"],
)
def test_overlapping_classes_have_no_hard_margin(spec):
    frame = messy_frame(40, classes=2)
    with pytest.raises(TrainingFailed, match='class "a" from "b"') as failure:
        run(spec, pd.concat([frame, frame.assign(y="b")], ignore_index=True))
    assert failure.value.code == "not_separable"


def test_a_hard_margin_that_does_not_exist_loses_to_a_soft_one():
    report = run(svm(kernel="linear", C=["inf", 1]), classified_frame()).report
    assert [candidate["converged"] for candidate in report["candidates"]] == [False, True]
    assert report["selected"]["params"]["C"] == 1


def test_a_polynomial_of_huge_values_ends_and_does_not_win():
    frame = classified_frame(100, 3, noise=3)
    frame[["x0", "x1", "x2"]] = 1e5 + 1e4 * frame[["x0", "x1", "x2"]]
    spec = svm(kernel="poly", C=[1, 100], gamma=[1e-11, 1, 1e100]) | UNSCALED | {"cv": {"folds": 2}}
    report = run(spec, frame).report
    assert [c["converged"] for c in report["candidates"]] == [True] * 2 + [False] * 4
    assert report["selected"]["params"]["gamma"] == 1e-11
    with pytest.raises(TrainingFailed, match="Scale the features"):
        run(svm(kernel="poly", C=1, gamma=1) | UNSCALED | JUST_FIT, frame)


@pytest.mark.parametrize("kernel", [{"gamma": 0.2}, {"kernel": "linear"}])
def test_a_huge_offset_changes_nothing(kernel):
    frame, spec = classified_frame(), svm(C=1, **kernel) | UNSCALED | JUST_FIT
    shifted = frame.eval("x0 = x0 + 1e9")
    expected = decisions(run(spec, frame), frame)
    assert decisions(run(spec, shifted), shifted) == pytest.approx(expected, abs=0.01)


def test_a_tiny_cost_predicts_the_commoner_class():
    frame = numeric_frame().eval("y = y > y.quantile(0.7)")
    assert run(svm(C=1e-7, gamma=0.2), frame).report["mean"]["error_rate"] == pytest.approx(0.3)


@pytest.mark.parametrize("model", [svm, svr])
def test_weights_act_as_repeated_rows(model):
    frame = messy_frame(120, classes=3 if model is svm else 0)
    frame = frame.assign(times=np.arange(120) % 3 + 1, fold=np.arange(120) % 4)
    spec = model(C=1, gamma="scale") | {"cv": {"method": "column", "column": "fold"}}
    weighted = run(spec | {"weights": "times"}, frame)
    repeated = run(spec | {"exclude": ["times"]}, frame.loc[frame.index.repeat(frame["times"])])
    assert fold_scores(weighted) == pytest.approx(fold_scores(repeated), rel=2e-3)
    assert predict(weighted, frame).values == pytest.approx(predict(repeated, frame).values, 1e-3)


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [
        ({"method": "loo"}, splitters.LeaveOneOut()),
        ({"method": "time", "folds": 3}, splitters.TimeSeriesSplit(3)),
        (
            {"folds": 2, "repeats": 2},
            splitters.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        ),
    ],
)
def test_other_ways_to_validate(cv, splitter):
    frame = numeric_frame(24, 3)
    expected = oracle(frame, libsvr(**ONE), cv=splitter)[0]
    trained = run(svr(**ONE) | {"cv": cv}, frame)
    assert fold_scores(trained)[0] == pytest.approx(expected, rel=0.01, abs=0.01)
    assert trained.report["mean"]["rmse"] == pytest.approx(np.sqrt(expected).mean(), rel=0.01)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_a_class_that_a_fold_never_saw_is_never_predicted(classes):
    frame = classified_frame(100, classes=classes)
    alone = np.where(frame["y"] == 0, 0, np.arange(100) % 3)
    frame["fold"] = np.where(frame["y"] == 3, 0, alone)
    trained = run(svm(**ONE) | {"cv": {"method": "column", "column": "fold"}}, frame)
    held_out, first = trained.cv_predictions.to_pandas(), frame["fold"] == 0
    expected = 1
    if classes > 2:
        rows = frame.drop(columns="fold")
        peer = pipeline(rows, libsvm(**ONE)).fit(rows[~first], rows["y"][~first])
        expected = peer.predict(rows[first])
    assert (held_out["prediction"][first] == expected).all()
    assert np.isfinite(predict(trained, frame).probabilities).all()


def test_probabilities_of_many_classes_say_how_sure_a_label_is():
    frame = classified_frame(1600, classes=4)
    result = predict(run(svm(C=1, gamma=0.05), frame[:600]), frame[600:])
    sure, right = result.probabilities.max(axis=1), result.values == frame["y"][600:]
    for half in sure < np.median(sure), sure >= np.median(sure):
        assert right[half].mean() == pytest.approx(sure[half].mean(), abs=0.07)


@pytest.mark.parametrize("spec", [svm(**ONE), svr(**ONE), svr(C=1, kernel="linear")])
def test_features_that_say_nothing_give_a_constant(spec):
    frame = pd.DataFrame({"x": np.append(1.0, np.zeros(29)), "y": [0, 0, 1] * 10})
    values = predict(run(spec, frame), frame[1:]).values
    assert np.ptp(values) == 0 and abs(values[0]) < 0.1


def test_a_tube_that_holds_every_row_needs_no_support_vectors():
    frame = numeric_frame(40)
    trained = run(svr(**ONE, epsilon=50), frame)
    assert trained.description["support_vectors"] == 0
    assert predict(trained, frame).values == pytest.approx((frame.y.min() + frame.y.max()) / 2)


@each_kernel
def test_a_rows_answer_does_not_depend_on_its_batch(kernel):
    frame = classified_frame(3000, 11, classes=3)
    trained = run(svm(C=1, **kernel) | JUST_FIT, frame[:500])
    whole = predict(trained, frame).distances
    for rows in slice(0, 1), slice(1501, 1502), slice(7, 40), slice(1, None):
        assert np.array_equal(predict(trained, frame[rows]).distances, whole[rows])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_default_grid_finds_the_same_model_in_any_units(scale):
    frame = numeric_frame(100, 2)
    plain, scaled = (run(svr(epsilon=0.1 * s) | UNSCALED, frame * s) for s in (1, scale))
    assert scaled.report["mean"]["r2"] == pytest.approx(plain.report["mean"]["r2"], abs=1e-3)


def test_settings_that_a_kernel_ignores_make_no_candidates():
    spec = svm(kernel=["linear", "rbf", "poly"], C=1, gamma=[0.1, 1], degree=[2, 3])
    candidates = run(spec, classified_frame(60)).report["candidates"]
    assert [len(candidate["params"]) for candidate in candidates] == [2, 3, 3, 5, 5, 5, 5]


def test_threads_and_pieces_change_no_bit(monkeypatch):
    monkeypatch.setattr(KernelEngine, "shortest_piece", 0)
    table = as_table(classified_frame(2400))
    spec = {"target": "y", "cv": {"folds": 2}} | svm(C=[0.5, 2], gamma=[0.05, 0.2])
    plan = check(JobSpec.model_validate(spec), table, None, Budget())
    pieces = [train_piece(plan.spec, table, None, Budget(1), i) for i in range(plan.pieces)]
    alone = train(plan.spec, table, None, Budget(threads=1))
    threaded = train(plan.spec, table, None, Budget(threads=3))
    monkeypatch.delattr(KernelEngine, "_fit_line")
    merged = train(plan.spec, table, None, Budget(), pieces=pieces)
    assert plan.pieces == 4
    for other in threaded, merged:
        assert other.report == alone.report
        assert other.cv_predictions == alone.cv_predictions
        np.testing.assert_equal(other.model["values"], alone.model["values"])


def test_a_kernel_larger_than_the_budget_stays_within_it():
    """In single precision the kernel would take 324 MB."""
    table, budget = as_table(classified_frame(9000)), Budget(threads=4, memory=60 * 2**20)
    spec = svm(**ONE) | {"cv": {"folds": 3}}
    ample = run(spec, table)
    tracemalloc.start()
    try:
        tight, peak = run(spec, table, budget=budget), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < budget.memory
    assert fold_scores(tight) == pytest.approx(fold_scores(ample), abs=1e-3)


def test_a_hopeless_search_is_refused_at_once():
    with pytest.raises(InvalidInput, match="k-fold instead") as refusal:
        run(svr() | {"cv": {"method": "loo"}}, numeric_frame(20_000, 1))
    assert refusal.value.code == "too_slow"


def test_a_search_that_proves_too_slow_stops_early(monkeypatch):
    monkeypatch.setattr(context, "_COMPILE_SECONDS", -3000)  # as if the first path took so long
    with pytest.raises(TrainingFailed, match="raise timeout_seconds") as failure:
        run(svm(), classified_frame(60))
    assert failure.value.code == "too_slow"
    context.Context().check_pace(time.monotonic(), share=0.5)
