"""Poisson, gamma and Tweedie regression against scikit-learn, statsmodels and glum."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import make_scorer, mean_tweedie_deviance

from foldwise.errors import InvalidInput
from tests.support import (
    FIVE_FOLDS,
    coefficients,
    fold_scores,
    messy_frame,
    oracle,
    pipeline,
    predict,
    run,
    warning_codes,
)

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
every_type = pytest.mark.parametrize("kind", POWERS)


def claims(kind, rows=300, exposed=False):
    """A messy frame whose target is a count, a cost, or a total of costs."""
    frame, random = messy_frame(rows), np.random.default_rng(1)
    years = random.uniform(0.1, 3, rows) if exposed else np.ones(rows)
    mean = years * np.exp((frame["y"] - 75) / 25)
    counts = random.poisson(mean)
    y = {"poisson": counts, "gamma": random.gamma(2, mean / 2), "tweedie": random.gamma(counts)}
    return frame.assign(y=y[kind], **({"years": years} if exposed else {}))


def exact(kind, alpha):
    how = {"solver": "newton-cholesky", "tol": 1e-12}
    return TweedieRegressor(power=POWERS[kind], alpha=alpha, link="log", **how)


def deviance(kind):
    return make_scorer(mean_tweedie_deviance, power=POWERS[kind])


@every_type
@pytest.mark.parametrize(("scale", "degree"), [("standard", 2), ("none", 1)])
def test_fold_scores_and_predictions_equal_scikit_learns(kind, scale, degree):
    frame, alphas = claims(kind), [0.01, 1, 0.1]
    model = {"type": kind, "alpha": alphas, "degree": degree}
    trained = run({"model": model, "preprocessing": {"scale": scale}}, frame)
    assert trained.report["metric"] == f"{kind}_deviance"
    for place, alpha in enumerate(alphas):
        scores = oracle(frame, exact(kind, alpha), deviance(kind), scale=scale, degree=degree)
        np.testing.assert_allclose(fold_scores(trained)[place], scores[0], rtol=1e-6)
        train_mean = trained.report["candidates"][place]["train_mean"]
        assert train_mean == pytest.approx(scores[1].mean(), rel=1e-6)
    theirs = pipeline(frame, exact(kind, trained.description["params"]["alpha"]), scale, degree)
    expected = theirs.fit(frame, frame["y"]).predict(frame)
    np.testing.assert_allclose(predict(trained, frame).values, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("rows", "cv", "metric", "scoring"),
    [
        (12_000, {}, "poisson_deviance", "neg_mean_poisson_deviance"),  # in single precision
        (100, {"folds": 25}, "poisson_deviance", "neg_mean_poisson_deviance"),  # warm starts
        (200, {}, "mae", "neg_mean_absolute_error"),
    ],
)
def test_every_route_to_a_score_agrees(rows, cv, metric, scoring):
    frame, model = claims("poisson", rows), {"type": "poisson", "alpha": [0.3, 0.03]}
    trained = run({"model": model, "cv": cv, "metric": metric}, frame)
    folds = type(FIVE_FOLDS)(cv.get("folds", 5), shuffle=True, random_state=0)
    expected = oracle(frame, exact("poisson", 0.03), scoring, cv=folds)[0]
    np.testing.assert_allclose(fold_scores(trained)[1], expected, rtol=2e-5)


@every_type
def test_coefficients_and_errors_equal_statsmodels(kind):
    frame, random = claims(kind, exposed=True).dropna(), np.random.default_rng(2)
    frame = frame.assign(
        shift=random.normal(0, 0.2, len(frame)), w=random.integers(1, 4, len(frame))
    )
    roles = {"exposure": "years", "offset": "shift", "weights": "w"}
    trained = run({"model": {"type": kind, "alpha": 0}, **roles}, frame)
    x = frame.drop(columns=["y", *roles.values()])
    x = sm.add_constant(pd.get_dummies(x, prefix_sep="=", drop_first=True, dtype=float))
    log = sm.families.links.Log()
    family = sm.families.Poisson() if kind == "poisson" else sm.families.Tweedie(log, POWERS[kind])
    given = {"exposure": frame["years"], "offset": frame["shift"], "freq_weights": frame["w"]}
    theirs = sm.GLM(frame["y"], x, family, **given).fit(tol=1e-13)
    for field, name in ("value", "params"), ("std_error", "bse"), ("p_value", "pvalues"):
        expected = getattr(theirs, name).rename({"const": "(intercept)"}).to_dict()
        assert coefficients(trained, field) == pytest.approx(expected, rel=2e-5)
    np.testing.assert_allclose(predict(trained, frame).values, theirs.mu, rtol=1e-6)


@every_type
def test_a_mix_of_penalties_with_exposure_equals_glums_on_each_fold(kind):
    glum = pytest.importorskip("glum")
    frame = claims(kind, exposed=True)
    model = {"type": kind, "alpha": 0.05, "l1_ratio": [1, 0.3]}
    trained = run({"model": model, "exposure": "years"}, frame)
    y, offset = frame["y"].to_numpy(), np.log(frame.pop("years").to_numpy())
    for fold, (train, held_out) in enumerate(FIVE_FOLDS.split(frame)):
        x = pipeline(frame, "passthrough").fit(frame.iloc[train]).transform(frame)
        for place, ratio in enumerate(model["l1_ratio"]):
            theirs = glum.GeneralizedLinearRegressor(
                family=glum.TweedieDistribution(POWERS[kind]),
                link="log",
                alpha=0.05,
                l1_ratio=ratio,
                gradient_tol=1e-8,
            ).fit(x[train], y[train], offset=offset[train])
            mean = theirs.predict(x[held_out], offset=offset[held_out])
            expected = mean_tweedie_deviance(y[held_out], mean, power=POWERS[kind])
            assert fold_scores(trained)[place, fold] == pytest.approx(expected, rel=1e-5)


def test_held_out_test_and_served_predictions_all_follow_the_exposure():
    frame = claims("poisson", exposed=True)
    spec = {"model": {"type": "poisson", "alpha": 0.1}, "exposure": "years"}
    trained = run(spec | {"test": {"dataset": "ds_1"}}, frame, test=frame[:50])
    served = predict(trained, frame).values
    doubled = predict(trained, frame.assign(years=2 * frame["years"])).values
    np.testing.assert_allclose(doubled, 2 * served)
    assert served.sum() == pytest.approx(frame["y"].sum())
    expected = mean_tweedie_deviance(frame["y"][:50], served[:50], power=1)
    assert trained.report["test"]["poisson_deviance"] == pytest.approx(expected)
    assert np.corrcoef(trained.cv_predictions["prediction"], served)[0, 1] > 0.95


@every_type
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_default_grid_finds_the_same_model_in_any_unit(kind, l1_ratio):
    frame, spec = claims(kind), {"model": {"type": kind, "l1_ratio": l1_ratio}}
    plain, scaled = (run(spec, frame.assign(y=frame["y"] * unit)) for unit in (1, 1e9))
    assert 0 < plain.report["selected"]["index"] < len(plain.report["candidates"]) - 1
    np.testing.assert_allclose(
        predict(scaled, frame).values, 1e9 * predict(plain, frame).values, rtol=1e-5
    )


@pytest.mark.parametrize("rows", [300, 15_000])
def test_one_huge_count_and_one_far_row_still_converge(rows):
    frame = claims("poisson", rows)
    frame.loc[7, ["y", "area"]] = 10**7, 5000
    trained = run({"model": {"type": "poisson", "alpha": [1, 0.01]}}, frame)
    assert all(candidate["converged"] for candidate in trained.report["candidates"])
    assert predict(trained, frame).values.sum() == pytest.approx(frame["y"].sum())


def test_a_level_with_no_events_is_named_and_has_no_error():
    frame = claims("poisson").dropna()
    frame.loc[frame["city"] == "Nice", "y"] = 0
    trained = run({"model": {"type": "poisson", "alpha": 0}}, frame)
    errors = coefficients(trained, "std_error")
    assert "separable" in warning_codes(trained)
    assert [term for term, error in errors.items() if error is None] == ["city=Nice"]


def test_a_fold_with_no_events_does_not_fail_the_job():
    frame = claims("poisson", 60).assign(y=np.append(np.zeros(55), [1, 2, 1, 3, 1]))
    trained = run({"model": {"type": "poisson"}, "cv": {"shuffle": False}}, frame)
    assert predict(trained, frame).values.sum() == pytest.approx(8)


def test_rows_with_no_exposure_are_dropped_and_predicted_as_nothing():
    frame = claims("poisson", exposed=True)
    frame.loc[:9, ["years", "y"]] = 0
    spec = {"model": {"type": "poisson", "alpha": 0.1}, "exposure": "years"}
    trained = run(spec, frame)
    assert "zero_exposure" in warning_codes(trained)
    np.testing.assert_array_equal(fold_scores(trained), fold_scores(run(spec, frame[10:])))
    assert predict(trained, frame[:10]).values == pytest.approx(0)


def test_types_with_and_without_a_link_compete_on_mse():
    frame, models = (
        claims("poisson"),
        [{"type": kind, "alpha": 0.1} for kind in ("ridge", "poisson")],
    )
    together = run({"model": models}, frame)
    alone = [fold_scores(run({"model": own, "metric": "mse"}, frame))[0] for own in models]
    np.testing.assert_array_equal(fold_scores(together), alone)


@pytest.mark.parametrize(
    ("spec", "cell", "code", "words"),
    [
        ({"model": "poisson"}, ("y", -1), "invalid_target", "row 5 has -1"),
        ({"model": "gamma"}, ("y", 0), "invalid_target", "row 5 has 0.*tweedie"),
        ({"model": "poisson", "metric": "gamma_deviance"}, ("y", 0), "invalid_target", "row 5"),
        ({"model": "gamma", "exposure": "years"}, ("years", 0), "invalid_exposure", "Row 5 has 0"),
        ({"model": "gamma", "exposure": "years"}, ("years", -1), "invalid_exposure", "5 has -1"),
        ({"model": "gamma", "offset": "years"}, ("years", None), "invalid_offset", "5 has none"),
        ({"model": "gamma", "offset": "years"}, ("years", 365), "invalid_offset", "the exposure"),
        ({"model": "gamma", "exposure": "city"}, None, "invalid_exposure", "needs numbers"),
        ({"model": "gamma", "exposure": "y"}, None, "target_reused", "exposure"),
        ({"model": "ridge", "exposure": "years"}, None, "invalid_exposure", "log link"),
        ({"model": "svr", "offset": "years"}, None, "invalid_offset", "svr cannot"),
        ({"model": "gamma", "preprocessing": {"target": "log"}}, None, "invalid_target", "already"),
    ],
)
def test_what_the_loss_cannot_take_is_refused_by_row(spec, cell, code, words):
    frame = claims("gamma", 40, exposed=True)
    if cell:
        frame.loc[4, cell[0]] = cell[1]
    with pytest.raises(InvalidInput, match=words) as refusal:
        run(spec | {"model": {"type": spec["model"]}}, frame)
    assert refusal.value.code == code
