"""Lists of models, `auto`, coefficient paths, stability and prediction intervals."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso, Ridge

from foldwise.errors import InvalidInput
from tests.analysis.problems import problem
from tests.support import FIVE_FOLDS, fold_scores, numeric_frame, pipeline, predict, run


def frame_of(truth, rows, columns, noise=None):
    return problem(truth, rows, columns, noise, None, None).frame(0)


def fold_weights(frame, estimator):
    fits = (frame.iloc[train] for train, _ in FIVE_FOLDS.split(frame))
    model = pipeline(frame, estimator)
    return np.array([model.fit(own.drop(columns="y"), own.y)[-1].coef_ for own in fits])


def test_a_list_is_its_models_on_the_same_folds():
    frame = frame_of("wave", 150, 2, 0.3)
    models = [{"type": "linear"}, {"type": "svr", "C": [1, 10], "gamma": 1}, {"type": "lasso"}]
    together = run({"model": models}, frame)
    apart = np.vstack([fold_scores(run({"model": model}, frame)) for model in models])
    np.testing.assert_allclose(fold_scores(together), apart)
    assert together.description["type"] == "svr"
    assert together.report["best_index"] == apart.mean(axis=1).argmin()


def test_a_mixed_list_is_judged_on_errors_and_one_task():
    frame = frame_of("ring", 150, 2)
    assert (
        run({"model": [{"type": "logistic"}, {"type": "svm"}]}, frame).report["metric"]
        == "error_rate"
    )
    with pytest.raises(InvalidInput, match="ridge is for regression"):
        run({"model": [{"type": "logistic"}, {"type": "ridge"}]}, frame)


@pytest.mark.parametrize(
    ("truth", "rows", "columns", "noise", "metric", "most"),
    [
        ("wave", 300, 1, 0.3, "mse", 0.11),
        ("product", 300, 4, 1, "mse", 1.2),
        ("line", 100, 400, 0.5, "mse", 0.45),
        ("ring", 300, 2, None, "error_rate", 0.17),
    ],
)
def test_auto_comes_near_the_noise(truth, rows, columns, noise, metric, most):
    report = run({}, frame_of(truth, rows, columns, noise)).report
    assert report["metric"] == ("mse" if noise else "log_loss")
    assert report["mean"][metric] < most


def test_auto_keeps_the_probabilities_of_a_rare_class_true():
    frame = frame_of("rare class", 1200, 3)
    trained = run({}, frame)
    assert trained.report["metric"] == "log_loss"
    chances = predict(trained, frame).probabilities[:, 1]
    assert chances.mean() == pytest.approx(frame.y.mean(), rel=0.1)


@pytest.mark.parametrize(("kind", "oracle"), [("ridge", Ridge), ("lasso", Lasso)])
def test_the_path_is_the_folds_mean_weights(kind, oracle):
    frame, alphas = numeric_frame(), [0.01, 0.3, 1]
    path = run({"model": {"type": kind, "alpha": alphas}}, frame).report["coefficient_path"]
    found = {term["term"]: term["values"] for term in path["terms"]}
    expected = [fold_weights(frame, oracle(alpha, tol=1e-10)).mean(axis=0) for alpha in alphas]
    assert (path["parameter"], path["values"]) == ("alpha", alphas)
    np.testing.assert_allclose(
        [found[f"x{j}"] for j in range(5)], np.transpose(expected), atol=1e-3
    )


def test_the_path_leads_with_the_terms_that_matter_in_the_selected_model():
    frame = numeric_frame(noise=3).assign(shop=[f"s{row % 70}" for row in range(200)])
    path = run({"model": {"type": "ridge"}}, frame).report["coefficient_path"]
    assert path["terms"][0]["term"] == "x0"


def test_stability_is_the_share_of_folds_that_keep_a_term():
    frame = numeric_frame(100, 12)
    report = run({"model": {"type": "lasso", "alpha": 0.08}}, frame).report
    shares = np.mean(fold_weights(frame, Lasso(0.08, tol=1e-10)) != 0, axis=0)
    assert len(set(shares)) > 2
    found = {entry["term"]: entry["kept"] for entry in report["stability"]}
    assert found == {f"x{j}": share for j, share in enumerate(shares) if share}
