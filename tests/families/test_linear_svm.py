"""The linear SVM against its optimality conditions, a general minimiser and LIBSVM."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import LeaveOneOut, StratifiedKFold
from sklearn.svm import SVC

from foldwise.errors import TrainingFailed
from foldwise.solvers.newton.hard_margin import widest_margin
from tests.support import classified_frame, fold_scores, messy_frame, oracle, predict, run

AS_GIVEN = {"cv": {"method": "none"}, "preprocessing": {"scale": "none"}}


class SquaredSlack(ClassifierMixin, BaseEstimator):
    """The objective as written, given to scipy. LIBLINEAR's differs: it penalises the intercept."""

    def __init__(self, C=1.0):
        self.C = C

    def fit(self, x, y):
        self.classes_ = np.unique(y)
        sides = self.classes_[len(self.classes_) == 2 :]
        self.found_ = np.array([self.minimum(x, np.where(y == side, 1, -1)) for side in sides])
        return self

    def minimum(self, x, signs):
        def objective(v):
            slack = np.maximum(1 - signs * (v[0] + x @ v[1:]), 0)
            pull = -2 * self.C * slack * signs
            return v[1:] @ v[1:] / 2 + self.C * slack @ slack, np.append(
                pull.sum(), v[1:] + pull @ x
            )

        return optimize.minimize(objective, np.zeros(1 + x.shape[1]), jac=True, tol=1e-8).x

    def decision_function(self, x):
        return np.squeeze(self.found_[:, 0] + x @ self.found_[:, 1:].T)

    def predict(self, x):
        outputs = self.decision_function(x)
        return self.classes_[
            outputs.argmax(-1) if len(self.found_) > 1 else 1 * (outputs > 0)
        ].ravel()


def svm(**options):
    return {"model": {"type": "linear_svm"} | options}


def planes(trained, frame):
    """Return each output's intercept and weights, the features, and each row's side of each."""
    x = frame.drop(columns="y").to_numpy()
    values = [entry["value"] for entry in trained.description["coefficients"]]
    found = np.reshape(values, (-1, 1 + x.shape[1]))
    classes = np.array(trained.description["classes"])[-len(found) :]
    return found[:, 0], found[:, 1:], x, np.where(frame[["y"]].to_numpy() == classes, 1, -1)


@pytest.mark.parametrize(
    ("classes", "metric", "scoring"), [(2, "roc_auc", "roc_auc"), (3, "accuracy", "accuracy")]
)
def test_folds_match_the_objective_minimised_in_a_pipeline(classes, metric, scoring):
    frame, costs = messy_frame(classes=classes), [1e-3, 2.0]
    trained = run(svm(C=costs) | {"metric": metric}, frame)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    expected = [oracle(frame, SquaredSlack(C), scoring, folds)[0] for C in costs]
    np.testing.assert_allclose(fold_scores(trained), expected)


def test_leave_one_out_matches_too():
    frame = classified_frame(30, 3, noise=2)
    trained = run(svm(C=5) | {"cv": {"method": "loo"}}, frame)
    right = oracle(frame, SquaredSlack(5), "accuracy", LeaveOneOut())[0]
    np.testing.assert_array_equal(fold_scores(trained)[0], 1 - right)


@given(
    rows=st.integers(12, 150),
    columns=st.integers(1, 40),
    classes=st.integers(2, 4),
    power=st.integers(-6, 5),
    noise=st.sampled_from([0, 1]),
)
def test_the_fit_meets_its_optimality_conditions(rows, columns, classes, power, noise):
    frame, C = classified_frame(rows, columns, classes, noise=noise), 10.0**power
    weights = 1.0 + np.arange(rows) % 3
    trained = run(svm(C=C) | AS_GIVEN | {"weights": "w"}, frame.assign(w=weights))
    intercepts, found, x, signs = planes(trained, frame)
    slack = np.maximum(1 - signs * (intercepts + x @ found.T), 0)
    pulls = 2 * C * weights[:, None] * slack * signs
    size = abs(pulls).sum()
    np.testing.assert_allclose(pulls.sum(axis=0), 0, atol=1e-6 * size)
    np.testing.assert_allclose(pulls.T @ x, found, atol=1e-6 * size)
    assert trained.description["support_vectors"] == slack.any(axis=1).sum()


@pytest.mark.parametrize("classes", [2, 3])
def test_margins_and_distances_are_measured_on_the_scaled_features(classes):
    frame = classified_frame(classes=classes)
    trained = run(svm(C=0.5), frame)
    intercepts, found, x, _ = planes(trained, frame)
    lengths = np.linalg.norm(found * x.std(axis=0), axis=1)
    np.testing.assert_allclose(trained.description["margin"], np.squeeze(2 / lengths))
    prediction = predict(trained, frame)
    np.testing.assert_allclose(prediction.distances, (intercepts + x @ found.T) / lengths)
    np.testing.assert_allclose(prediction.probabilities.sum(axis=1), 1)


def test_the_hard_margin_of_three_points():
    frame = pd.DataFrame({"a": [0, 0, 2, 5.0], "b": [-1, 1, 0, 3.0], "y": [0, 0, 1, 1]})
    trained = run(svm(C="inf") | AS_GIVEN, frame)
    assert trained.description["margin"] == pytest.approx(2)
    assert trained.description["support_vectors"] == 3
    np.testing.assert_allclose(predict(trained, frame).distances[:, 0], [-1, -1, 1, 4])


@pytest.mark.parametrize(("rows", "columns"), [(60, 1), (200, 5), (40, 300)])
def test_the_hard_margin_matches_libsvm(rows, columns):
    frame = classified_frame(rows, columns, noise=0)
    trained = run(svm(C="inf") | {"preprocessing": {"scale": "none"}}, frame)
    intercepts, found, x, signs = planes(trained, frame)
    peer = SVC(kernel="linear", C=1e9, tol=1e-8).fit(x, frame["y"])
    np.testing.assert_allclose(found, peer.coef_, atol=1e-3 * abs(found).max())
    assert (signs * (intercepts + x @ found.T)).min() == pytest.approx(1)
    assert trained.description["support_vectors"] == len(peer.support_)


@given(rows=st.integers(2, 40), terms=st.integers(1, 12), seed=st.integers(0, 999))
def test_a_hard_margin_is_found_exactly_when_a_linear_program_is_feasible(rows, terms, seed):
    random = np.random.default_rng(seed)
    columns, later = random.integers(-2, 3, (terms, rows)) * 1.0, np.arange(rows) % 2 == 0
    signed = np.vstack([np.ones(rows), columns]).T * np.where(later, 1, -1)[:, None]
    program = optimize.linprog(np.zeros(1 + terms), -signed, -np.ones(rows), bounds=(None, None))
    widest = widest_margin(columns, later)
    assert (widest is not None) == program.success
    if program.success:
        reach = signed @ widest
        assert reach.min() == pytest.approx(1)
        # The weights are a balanced, positive mix of the rows on the margin, and so the shortest.
        assert optimize.nnls(signed[reach < 1 + 1e-6].T, np.append(0, widest[1:]))[1] < 1e-6


@pytest.mark.parametrize(("classes", "noise", "named"), [(2, 1, "the classes"), (3, 0, '"1" from')])
def test_classes_that_overlap_have_no_hard_margin(classes, noise, named):
    with pytest.raises(TrainingFailed, match=f"No plane separates {named}") as caught:
        run(svm(C="inf"), classified_frame(classes=classes, noise=noise))
    assert caught.value.code == "not_separable"


def test_a_hard_margin_that_does_not_exist_is_marked_and_does_not_win():
    candidates = run(svm(C=["inf", 1]), classified_frame()).report["candidates"]
    assert [candidate["converged"] for candidate in candidates] == [False, True]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_fold_may_lack_a_class(classes):
    frame = classified_frame(120, classes=classes).sort_values("y")
    trained = run(svm(C=1) | {"cv": {"method": "time"}}, frame)
    assert set(trained.cv_predictions.to_pandas().query("fold == 0")["prediction"]) == {0}


def test_constant_features_give_the_commoner_class_and_no_margin():
    frame = pd.DataFrame({"x": 14.62, "y": np.arange(50) % 3 == 0})
    trained = run(svm(), frame)
    assert trained.description["margin"] is None
    assert not predict(trained, frame).values.any()


def test_a_model_that_never_predicts_the_rare_class_is_not_praised():
    frame = classified_frame(400, classes=20, noise=1e3)
    trained = run(svm(C=1e-3), frame.assign(y=frame["y"] == 0))
    assert trained.report["metric"] == "balanced_accuracy"
    assert trained.report["mean"]["balanced_accuracy"] == 0.5
    assert trained.report["diagnosis"]["verdict"] == "no_signal"
