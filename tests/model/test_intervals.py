"""Intervals hold their share of new rows, wherever the prediction lies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.errors import InvalidInput
from foldwise.model.fitted import Model
from foldwise.terms.design import Design
from tests.support import as_table, numeric_frame, run

LINEAR = {"model": "linear"}
LOG = LINEAR | {"preprocessing": {"target": "log"}}
random = np.random.default_rng


def bounds(plain, frame, level=0.9):
    model = Model.from_plain(plain)
    block = Design(model.schema, as_table(frame)).read()
    predicted = model.predict(block).values
    return predicted, *model.interval(block, predicted, level)


def held_in_fifths(trained, frame, by=None):
    predicted, lower, upper = bounds(trained.model, frame)
    assert ((lower <= predicted) & (predicted <= upper)).all()
    held = frame.y.between(lower, upper).to_numpy()
    order = np.argsort(predicted if by is None else by)
    return np.array([held[fifth].mean() for fifth in np.array_split(order, 5)])


def table(rows, draw):
    frame = numeric_frame(rows, seed=rows, noise=0)
    return frame.assign(y=draw(random(rows + 1), np.exp(frame.y.to_numpy() / 3 + 2)))


DRAWS = {
    "even": lambda random, mean: random.normal(np.log(mean)),
    "prices": lambda random, mean: mean * random.lognormal(0, 0.2, len(mean)),
    "fading noise": lambda random, mean: mean * random.lognormal(0, 1 / np.sqrt(mean)),
    "counts": lambda random, mean: random.poisson(mean),
    "claims": lambda random, mean: random.gamma(random.poisson(mean / 10), 100),
}


@pytest.mark.parametrize(
    ("spec", "draw"),
    [
        (LINEAR, "even"),
        (LINEAR, "prices"),
        (LINEAR, "claims"),
        (LOG, "fading noise"),
        (LINEAR | {"cv": {"method": "loo"}}, "counts"),
        (LINEAR | {"cv": {"method": "time"}}, "prices"),
        ({"model": "poisson"}, "counts"),
        ({"model": "gamma"}, "fading noise"),
        ({"model": "tweedie"}, "claims"),
        ({"model": "additive"}, "prices"),
        ({"model": {"type": "svr", "C": 1, "gamma": 0.1}}, "prices"),
    ],
)
def test_each_fifth_of_the_predictions_is_covered(spec, draw):
    trained = run(spec, table(3000, DRAWS[draw]))
    np.testing.assert_allclose(held_in_fifths(trained, table(10_000, DRAWS[draw])), 0.9, atol=0.05)


@pytest.mark.parametrize("column", ["age", "shop"])
def test_a_column_that_only_spreads_the_target_sets_the_width(column):
    def make(rows):
        frame, noise = numeric_frame(rows, seed=rows, noise=0), random(0).normal(size=rows)
        cause = random(1).integers(5, size=rows)
        cells = cause + random(2).random(rows) if column == "age" else cause.astype(str)
        return frame.assign(**{column: cells}, y=frame.y + noise * (1 + cause)), cause

    held = held_in_fifths(run(LINEAR, make(3000)[0]), *make(10_000))
    np.testing.assert_allclose(held, 0.9, atol=0.04)


def test_weights_act_as_repeated_rows():
    frame, heavy = numeric_frame(4000, noise=0), random(1).random(4000) < 0.2
    frame["y"] += random(2).normal(size=4000) * np.where(heavy, 5, 1)
    weights = np.where(heavy, 20, 1)
    trained = run(LINEAR | {"weights": "w"}, frame.assign(w=weights))
    repeated = frame.loc[frame.index.repeat(weights)]
    assert held_in_fifths(trained, repeated).mean() == pytest.approx(0.9, abs=0.02)


@given(st.integers(19, 600), st.floats(0.05, 0.89), st.sampled_from(list(DRAWS)))
def test_a_higher_level_gives_a_wider_interval(rows, level, draw):
    frame = table(rows, DRAWS[draw])
    plain = run(LINEAR, frame).model
    (_, low, high), (_, lower, upper) = (bounds(plain, frame, own) for own in (level, 0.9))
    assert (lower <= low + 1e-9).all()
    assert (high <= upper + 1e-9).all()
    assert np.isfinite([lower, upper]).all()


def test_a_level_needs_enough_rows():
    frame = numeric_frame(39)
    with pytest.raises(InvalidInput, match=r"at most 0\.95\."):
        bounds(run(LINEAR, frame).model, frame, 0.96)
    frame = numeric_frame(12_000)
    _, lower, upper = bounds(run(LINEAR, frame).model, frame, 0.999)
    assert frame.y.between(lower, upper).mean() >= 0.998


@pytest.mark.parametrize(("spec", "rows"), [(LINEAR, 40), (LOG, 41)])
def test_the_residuals_of_format_1_give_the_intervals_that_they_gave(spec, rows):
    frame, residuals = table(50, DRAWS["prices"]), np.sort(random(0).normal(1, 1, rows))
    plain = run(spec, frame).model | {"intervals": None, "residuals": residuals}
    for level in (0.01, 0.5, 0.9):
        predicted, *found = bounds(plain, frame, level)
        ends = np.quantile(residuals, [[0.5 - level / 2], [0.5 + level / 2]], method="weibull")
        expected = predicted * np.exp(ends) if spec is LOG else predicted + ends
        np.testing.assert_allclose(found, expected, rtol=1e-12)
