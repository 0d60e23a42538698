"""Every loss against finite differences and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from foldwise import losses
from foldwise.losses import elementary

ROWS = 37  # no whole number of vectors
TWEEDIES = [losses.Tweedie(power) for power in (1, 1.2, 1.5, 1.99, 2)]
TRAINABLE = [losses.Squared(), losses.Logistic(), losses.Softmax(4), losses.SquaredHinge()]
TRAINABLE += TWEEDIES


def block(loss, seed=0):
    """Return scores, a target that the loss accepts, and weights."""
    random = np.random.default_rng(seed)
    pool = np.array([0, 1, 2, 3, 0.25, 40.5, -2])
    target = np.resize(pool[loss.accepts(pool)], ROWS)
    return 2 * random.normal(size=(loss.width, ROWS)), target, random.uniform(0.1, 3, ROWS)


@pytest.mark.parametrize("loss", TRAINABLE, ids=repr)
@given(seed=st.integers(0, 999))
def test_derivatives_equal_finite_differences(loss, seed):
    scores, target, weights = block(loss, seed)
    value, gradient, curvature = loss.derivatives(scores, target, weights)
    assert value == pytest.approx(loss.values(scores, target) @ weights)
    assert curvature.min() >= 0 and (curvature <= loss.largest_curvature * weights).all()
    for k, step in enumerate(1e-6 * np.eye(loss.width)[..., None]):
        rise = loss.values(scores + step, target) - loss.values(scores - step, target)
        np.testing.assert_allclose(gradient[k], weights * rise / 2e-6, rtol=1e-5, atol=1e-6)
        up, down = (loss.derivatives(scores + s, target, weights).gradient for s in (step, -step))
        np.testing.assert_allclose(curvature[k], (up - down)[k] / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("loss", TWEEDIES, ids=repr)
def test_tweedie_is_half_the_deviance(loss):
    scores, target, weights = block(loss)
    mean = loss.mean(scores[0])
    theirs = metrics.mean_tweedie_deviance(target, mean, sample_weight=weights, power=loss.power)
    ours = 2 * loss.derivatives(scores[0], target, weights).value / weights.sum()
    assert ours == pytest.approx(theirs, rel=1e-12)


@pytest.mark.parametrize("classes", [2, 4])
def test_log_loss_and_mistakes_equal_scikit_learns(classes):
    loss = losses.log_loss(classes)
    scores, target, _ = block(loss)
    chances = loss.mean(scores).T
    assert loss.values(scores, target).mean() == pytest.approx(
        metrics.log_loss(target, chances), rel=1e-12
    )
    chosen = chances[:, 0] > 0.5 if classes == 2 else chances.argmax(axis=1)
    np.testing.assert_array_equal(losses.ZeroOne(classes).values(scores, target), chosen != target)


@pytest.mark.parametrize("loss", TRAINABLE, ids=repr)
def test_the_best_constant_has_no_gradient(loss):
    scores, target, weights = block(loss)
    for offset in [None] + [scores[0]] * (loss != losses.SquaredHinge()):
        constant = loss.best_constant(target, weights, offset)[:, None]
        flat = constant + (np.zeros(ROWS) if offset is None else offset)
        slopes = loss.derivatives(flat, target, weights).gradient.sum(axis=1)
        np.testing.assert_allclose(slopes, 0, atol=1e-9)


def test_a_fused_pass_runs_each_losss_own_kernel_and_refuses_others():
    for loss in [*TRAINABLE, losses.ZeroOne(3)]:
        scores, target, weights = block(loss)
        out = np.empty(ROWS), np.empty(scores.shape), np.empty(scores.shape)
        losses.evaluate(loss.kind, loss.parameter, scores, target, weights, *out)
        np.testing.assert_allclose(out[0], loss.values(scores, target), rtol=1e-12)
    with pytest.raises(ValueError, match="unknown"):
        losses.evaluate(99, 0.0, scores, target, weights, *out)


@pytest.mark.parametrize("loss", TRAINABLE, ids=repr)
def test_wild_scores_give_finite_losses_and_nan_stays_nan(loss):
    scores, target, weights = block(loss)
    assert all(np.isfinite(own).all() for own in loss.derivatives(1e6 * scores, target, weights))
    assert np.isnan(loss.values(np.nan * scores, target)).all()


@given(st.floats(-700, 700))
def test_exp_and_log_equal_numpys(value):
    assert elementary.exp(value) == pytest.approx(np.exp(value), rel=1e-13, abs=0)
    assert elementary.log(np.exp(value)) == pytest.approx(np.log(np.exp(value)), rel=1e-14)
