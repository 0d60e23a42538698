"""The additive type from a spec to its predictions, on tables with a planted truth."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from foldwise.engines.additive import cost
from foldwise.errors import InvalidInput
from foldwise.model.effects import describe_effects
from foldwise.model.explanation import Explanation
from foldwise.model.fitted import Model
from foldwise.terms.design import Design
from tests.support import as_table, messy_frame, predict, run, warning_codes

SHAPES = {
    "wave": lambda x: np.sin(2 * x),
    "step": lambda x: 1.0 * (x > 0.5),
    "skewed": lambda x: 0.5 * np.log(x),
    "line": lambda x: 0.4 * x,
    "idle": lambda x: 0 * x,
}
NO_FOLDS = {"cv": {"method": "none"}}


def additive(**options):
    return {"model": {"type": "additive", **options}}


def planted(rows=3000, seed=0):
    """Return correlated columns, the sum of their shapes, and a generator."""
    random = np.random.default_rng(seed)
    x = 0.8 * random.normal(size=(rows, 5)) + 0.6 * random.normal(size=(rows, 1))
    frame = pd.DataFrame(x, columns=list(SHAPES)).eval("skewed = exp(skewed)")
    return frame, sum(shape(frame[name]) for name, shape in SHAPES.items()), random


def curve(trained, name, x):
    effects = describe_effects(Model.from_plain(trained.model))["effects"]
    effect = next(effect for effect in effects if effect["name"] == name)
    return np.interp(x, effect["axes"][0]["x"], effect["values"])


@pytest.mark.parametrize(
    ("loss", "draw", "tolerance"),
    [
        ("squared", lambda random, score: random.normal(score, 0.3), 0.06),
        (
            "squared",
            lambda random, score: random.random(len(score)) < special.expit(score - 1),
            0.22,
        ),
        ("poisson", lambda random, score: random.poisson(np.exp(score)), 0.1),
        ("gamma", lambda random, score: random.gamma(4, np.exp(score) / 4), 0.08),
        ("tweedie", lambda random, score: random.gamma(random.poisson(np.exp(score)), 1), 0.16),
    ],
    ids=["number", "classes", "poisson", "gamma", "tweedie"],
)
def test_curves_recover_planted_shapes(loss, draw, tolerance):
    frame, score, random = planted()
    trained = run(additive(loss=loss) | NO_FOLDS, frame.assign(y=draw(random, score)))
    for name, shape in SHAPES.items():
        assert np.std(curve(trained, name, frame[name]) - shape(frame[name])) < tolerance, name


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs Rscript, with mgcv")
def test_curves_agree_with_mgcv(tmp_path):
    frame, score, random = planted()
    frame["y"] = random.normal(score - SHAPES["step"](frame.step), 0.3)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    terms = " + ".join(f"s({name}, bs = 'cr', k = 30)" for name in SHAPES)
    fit = f"mgcv::bam(y ~ {terms}, data = read.csv('rows.csv'))"
    command = ["Rscript", "-e", f"cat(predict({fit}, type = 'terms'))"]
    oracle = np.array(subprocess.check_output(command, cwd=tmp_path).split(), float).reshape(5, -1)
    trained = run(additive(pairs=0) | NO_FOLDS, frame)
    for name, expected in zip(SHAPES, oracle, strict=True):
        assert np.std(curve(trained, name, frame[name]) - expected) < 0.025, name


def interacting(rows=1500):
    frame, score, random = planted(rows)
    frame["kind"] = random.choice(["a", "b", "c"], rows)
    score += np.tanh(frame.wave * frame.idle) + frame.line * (frame.kind == "b")
    return frame.assign(y=random.normal(score, 0.3))


def test_the_planted_pairs_are_found_first():
    trained = run(additive(), interacting())
    assert sorted(trained.description["pairs"][:2]) == [["line", "kind"], ["wave", "idle"]]
    assert trained.report["mean"]["mse"] < 1.35 * 0.3**2


@pytest.mark.parametrize(("pairs", "count"), [(0, 0), (1, 1), (7, 7), ([["kind", "step"]], 1)])
def test_pairs_can_be_counted_or_named(pairs, count):
    found = run(additive(pairs=pairs) | NO_FOLDS, interacting(400)).description["pairs"]
    assert len(found) == count
    assert isinstance(pairs, int) or found == [["step", "kind"]]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (additive(pairs=[["wave", "wav"]]), '"wav"'),
        (additive(pairs=[["wave", "wave"]]), "to itself"),
        (additive(pairs=[["wave", "line"]]) | {"monotone": {"line": "increasing"}}, "monotone"),
        (additive(loss="gamma"), "row"),
        (additive(loss="poisson") | {"target": "kind"}, "for a number"),
    ],
)
def test_what_cannot_be_fitted_is_refused(spec, message):
    with pytest.raises(InvalidInput, match=message):
        run(spec, interacting(60))


@pytest.mark.parametrize("classes", [False, True])
def test_noise_scores_as_the_constant(classes):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 41))).add_prefix("x")
    y = noise.pop("x40")
    report = run({}, noise.assign(y=y > 0 if classes else y)).report
    constant = report["baseline"][report["metric"]]
    assert report["mean"][report["metric"]] == pytest.approx(constant, rel=0.015)
    for candidate in report["candidates"][-2:]:
        assert candidate["type"] == "additive"
        assert 0.98 < candidate["mean"] / constant < 1.02


def test_no_held_out_target_reaches_its_own_prediction():
    frame = interacting(600).assign(fold=np.arange(600) % 3)
    spec = additive(kernel=True) | {"cv": {"method": "column", "column": "fold"}}
    other = frame.assign(y=np.where(frame.fold == 0, 5 * frame.step * frame.line, frame.y))
    first, second = (run(spec, own).cv_predictions.to_pandas() for own in (frame, other))
    same = first.prediction == second.prediction
    assert (same == (first.row % 3 == 0)).all()


@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_column_moves_every_prediction_one_way(direction):
    frame = interacting(800).eval(f"y = {direction} * (y + 0.5 * wave)")
    way = "increasing" if direction > 0 else "decreasing"
    trained = run(additive(kernel=True) | NO_FOLDS | {"monotone": {"wave": way}}, frame)
    along = np.array(
        [predict(trained, frame.assign(wave=x)).values for x in np.linspace(-3, 3, 40)]
    )
    assert (direction * np.diff(along, axis=0)).min() >= -1e-12
    assert (direction * (along[-1] - along[0])).min() > 1.5


def test_an_exposure_scales_the_mean():
    frame, score, random = planted(2000)
    frame["years"] = random.uniform(0.1, 5, len(frame))
    frame["y"] = random.poisson(frame.years * np.exp(score))
    trained = run(additive(loss="poisson", kernel=True) | NO_FOLDS | {"exposure": "years"}, frame)
    rates = predict(trained, frame.assign(years=1.0)).values
    np.testing.assert_allclose(predict(trained, frame).values, rates * frame.years)
    assert np.std(np.log(rates) - score) < 0.15


def test_weights_say_which_rows_matter_in_any_unit():
    frame = interacting(600).assign(w=np.tile([1, 1e-6], 300))
    frame.loc[frame.w < 1, "y"] = 50
    spec = additive() | NO_FOLDS | {"weights": "w"}
    small, large = (predict(run(spec, frame.eval(f"w = w * {k}")), frame).values for k in (1, 4096))
    np.testing.assert_allclose(small, large)
    assert np.std((small - frame.y)[::2]) < 0.4


def test_the_targets_unit_and_origin_change_nothing():
    frame, spec = interacting(500), additive(kernel=True) | NO_FOLDS
    moved = predict(run(spec, frame.eval("y = (y + 1000) * 1e40")), frame).values / 1e40 - 1000
    np.testing.assert_allclose(moved, predict(run(spec, frame), frame).values, atol=1e-3)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_contributions_add_up_to_the_score(classes):
    frame = interacting(700).eval("y = y + 2 * sin(2 * (wave + step + idle))")
    frame["y"] = pd.qcut(frame.y, classes, labels=False).astype(str) if classes else frame.y
    model = Model.from_plain(run(additive(kernel=True) | NO_FOLDS, frame).model)
    block, explanation = Design(model.schema, as_table(frame)).read(), Explanation(model)
    assert "(kernel)" in explanation.names
    total = explanation.by_name(block).sum(axis=1)
    np.testing.assert_allclose(total, model.decision(block).outputs, atol=1e-9)


def test_a_new_gap_or_level_gets_the_average_effect():
    frame = interacting(800)
    trained = run(additive(pairs=0) | NO_FOLDS, frame)
    blank = frame[:1].assign(**dict.fromkeys(SHAPES, np.nan), kind="new")
    assert predict(trained, blank).values[0] == pytest.approx(frame.y.mean(), abs=0.05)


def test_a_wide_table_keeps_the_columns_that_matter():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 500))).add_prefix("x")
    frame = noise.eval("y = 2 * x499 + 2 * abs(x450)")
    trained = run(additive(pairs=[["x1", "x2"]]) | NO_FOLDS, frame)
    assert [entry["column"] for entry in trained.description["importance"][:2]] == ["x499", "x450"]
    assert trained.description["pairs"] == [["x1", "x2"]]
    assert "columns_screened" in warning_codes(trained)


def test_a_long_table_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(cost, "_MOST_CELLS", 40_000)
    trained = run(additive() | {"cv": {"folds": 2}}, interacting(3000))
    assert "rows_sampled" in warning_codes(trained)
    assert trained.report["mean"]["mse"] < 0.15


def test_a_class_that_a_fold_never_saw_is_scored():
    frame = messy_frame(90, classes=2).assign(fold=np.arange(90) % 3).astype({"y": str})
    frame.loc[[0, 3], "y"] = "rare"
    report = run(
        additive(kernel=True) | {"cv": {"method": "column", "column": "fold"}}, frame
    ).report
    assert 0 < report["mean"]["log_loss"] < 1.2


ODD_COLUMNS = [
    lambda x: x,
    lambda x: 1e15 + np.round(x),
    lambda x: 1e-30 * x,
    lambda x: np.exp(20 * x),
    lambda x: np.where(x > 1, x, np.nan),
    lambda x: np.where(x > 0, 1.0, np.nan),
    lambda x: 1.0 * (x == x.max()),
    lambda x: np.round(3 * x).astype(str),
]


@given(
    rows=st.sampled_from([6, 13, 70, 150]),
    kinds=st.lists(st.sampled_from(ODD_COLUMNS), max_size=3),
    loss=st.sampled_from(["squared", "poisson", "gamma", "classes"]),
    spread=st.sampled_from([0, 1, 6]),
)
def test_odd_columns_and_exact_targets_give_finite_predictions(rows, kinds, loss, spread):
    x, noise = np.random.default_rng(rows).normal(size=(2, rows))
    frame = pd.DataFrame({"x": x} | {f"odd{j}": kind(x) for j, kind in enumerate(kinds)})
    score = x + spread * noise
    frame["y"] = score > np.median(score) if loss == "classes" else np.exp(score)
    spec = additive(kernel=True, loss="squared" if loss == "classes" else loss)
    trained = run(spec | {"cv": {"folds": 2}}, frame)
    found = predict(trained, frame)
    assert np.isfinite(found.values if found.probabilities is None else found.probabilities).all()
    assert np.isfinite(trained.report["mean"][trained.report["metric"]])


def test_one_row_with_a_gap_does_not_decide_what_gaps_mean():
    frame, score, random = planted(800)
    frame["y"] = random.normal(score, 1)
    frame.loc[0, ["line", "y"]] = np.nan, score[0] - 3
    trained = run(additive(pairs=0) | NO_FOLDS, frame)
    shift = predict(trained, frame.assign(line=np.nan)).values - predict(trained, frame).values
    assert -1.5 < shift.mean() < 0
