"""Contributions, effects and importance, against planted effects and the model's own scores."""

import numpy as np
import pytest
from scipy import special

from foldwise.model.effects import describe_effects
from foldwise.model.explanation import Explanation
from foldwise.model.fitted import Model
from foldwise.terms.design import Design
from tests.serving.support import rich_frame
from tests.support import as_table, coefficients, messy_frame, numeric_frame, run

RIDGE = {"type": "ridge", "alpha": 1}


def explained(trained, frame):
    model = Model.from_plain(trained.model)
    block, explanation = Design(model.schema, as_table(frame)).read(), Explanation(model)
    return explanation.names, explanation.by_name(block), model.predict(block)


def effects_of(trained):
    described = describe_effects(Model.from_plain(trained.model))
    return described["baseline"], {effect["name"]: effect for effect in described["effects"]}


def importance(trained):
    return {entry["column"]: entry["value"] for entry in trained.description["importance"]}


@pytest.mark.parametrize("log", [None, "log"])
def test_contributions_add_up_to_a_number(log):
    preprocessing = {"target": log, "transforms": {"area": ["log"]}}
    frame, spec = rich_frame(), {"model": RIDGE | {"degree": 2}, "preprocessing": preprocessing}
    trained = run(spec, frame)
    names, parts, prediction = explained(trained, rich_frame(50, seed=1))
    assert names[: len(frame.columns)] == ["(baseline)", *frame.columns.drop("y")]
    assert "area*age" in names
    expected = np.log(prediction.values) if log else prediction.values
    np.testing.assert_allclose(parts.sum(axis=1)[:, 0], expected)
    np.testing.assert_allclose(explained(trained, frame)[1][:, 1:].mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("model", ["logistic", "linear_svm"])
@pytest.mark.parametrize(("classes", "positive"), [(2, "a"), (2, "b"), (3, None)])
def test_contributions_add_up_to_the_log_odds(model, classes, positive):
    frame = messy_frame(classes=classes)
    trained = run({"model": {"type": model, "C": 0.1}, "positive_class": positive}, frame)
    _, parts, prediction = explained(trained, frame)
    if positive:
        chances = prediction.probabilities[:, "ab".index(positive)]
        np.testing.assert_allclose(special.expit(parts.sum(axis=1)[:, 0]), chances)
    else:
        np.testing.assert_allclose(special.softmax(parts.sum(axis=1), 1), prediction.probabilities)


@pytest.mark.parametrize("model", [{"type": "poisson"}, {"type": "additive", "loss": "poisson"}])
def test_an_exposure_is_one_of_the_contributions(model):
    frame = messy_frame().assign(years=np.linspace(0.1, 3, 240))
    frame["y"] = np.random.default_rng(0).poisson(frame["y"] * frame["years"] / 20)
    trained = run({"model": model, "exposure": "years"}, frame)
    names, parts, prediction = explained(trained, frame)
    np.testing.assert_allclose(parts[:, names.index("years"), 0], np.log(frame["years"]))
    np.testing.assert_allclose(np.exp(parts.sum(axis=1)[:, 0]), prediction.values)
    assert next(iter(importance(trained))) == "years"


def test_effects_are_the_coefficients_in_the_datas_units():
    frame = messy_frame()
    trained = run({"model": RIDGE, "preprocessing": {"scale": "minmax"}}, frame)
    (baseline, effects), weights = effects_of(trained), coefficients(trained)
    assert baseline == pytest.approx(frame["y"].mean())
    for name in ("area", "age"):
        x = np.array(effects[name]["axes"][0]["x"])
        assert (x[0], x[-1]) == (frame[name].min(), frame[name].max())
        np.testing.assert_allclose(np.diff(effects[name]["values"]), weights[name] * np.diff(x))
    at_mean = np.interp(frame["age"].mean(), x, effects["age"]["values"])
    assert effects["age"]["missing"] - at_mean == pytest.approx(weights["missing(age)"])
    city = dict(zip(effects["city"]["axes"][0]["levels"], effects["city"]["values"], strict=True))
    lead = weights["city=Paris"] - weights["city=(missing)"]
    assert city["Paris"] - city["(missing)"] == pytest.approx(lead)
    assert next(iter(effects)) == "area"


def test_curves_and_a_surface_add_up_to_a_planted_function():
    frame = numeric_frame(columns=2)
    frame["y"] = 3 + frame["x0"] ** 2 - 2 * frame["x0"] * frame["x1"]
    baseline, effects = effects_of(run({"model": {"type": "linear", "degree": 2}}, frame))
    a, b = (np.array(axis["x"]) for axis in effects["x0*x1"]["axes"])
    total = np.add.outer(effects["x0"]["values"], effects["x1"]["values"]) + baseline
    expected = 3 + a[:, None] ** 2 - 2 * np.outer(a, b)
    np.testing.assert_allclose(total + effects["x0*x1"]["values"], expected, atol=1e-8)


def test_a_date_has_an_effect_for_its_trend_and_each_cycle():
    frame = rich_frame()
    frame["y"] += 40 * (frame["sold"].dt.day_of_week == 5)
    _, effects = effects_of(run({"model": RIDGE}, frame))
    weekday = effects["weekday(sold)"]
    assert weekday["axes"][0]["levels"][np.argmax(weekday["values"])] == "Sat"
    assert effects["days(sold)"]["axes"][0]["dates"][0] == frame["sold"].min().isoformat()


def test_a_linear_models_importance_is_each_weight_times_its_columns_spread():
    frame = numeric_frame() * [1, 100, 1, 1, 0.01, 1]
    trained = run({"model": RIDGE}, frame)
    deviations = (frame - frame.mean()).abs().mean()
    spreads = {x: abs(coefficients(trained)[x]) * deviations[x] for x in frame.columns[:-1]}
    assert importance(trained) == pytest.approx(
        {x: s / sum(spreads.values()) for x, s in spreads.items()}
    )
    assert list(importance(trained)) == sorted(spreads, key=spreads.get, reverse=True)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        ({"type": "svr"}, 0),
        ({"type": "svm"}, 3),
        ({"type": "svm", "kernel": "poly", "degree": 2}, 2),
    ],
)
def test_a_kernel_machine_credits_columns_that_act_only_together(model, classes):
    random = np.random.default_rng(0)
    frame = numeric_frame(400).assign(**{f"x{j}": random.normal(size=400) for j in range(5)})
    frame["kind"] = random.choice(["a", "b"], 400)
    y = frame["x3"] * np.where(frame["kind"] == "a", 1, -1)
    frame["y"] = np.digitize(y, [-0.5, 0.5] if classes == 3 else [0]) if classes else y
    shares = importance(run({"model": model | {"C": 10, "gamma": 0.1}}, frame))
    assert set(list(shares)[:2]) == {"x3", "kind"}
    assert shares["x3"] + shares["kind"] > 0.6
