"""The kernel solvers against the optimality conditions, with kernels from scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.multiclass import _ovr_decision_function

from foldwise.core.threads import ThreadPool
from foldwise.solvers.kernel.active_set import newton
from foldwise.solvers.kernel.decomposition import Resources, solve
from foldwise.solvers.kernel.dual import TOLERANCE, Dual
from foldwise.solvers.kernel.kernels import Kernel, Points, StoredPoints
from foldwise.solvers.kernel.machines import settle
from foldwise.solvers.kernel.row_cache import RowCache

KERNELS = [Kernel("rbf", 0.3), Kernel("poly", 0.2, 3, 1.0), Kernel("linear")]
AMPLE = Resources(2**28, ThreadPool(1))


def exact(kernel, x):
    settings = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    return pairwise_kernels(x.astype(float), metric=kernel.name, filter_params=True, **settings)


def problem(rows, terms, epsilon=None, seed=0, noise=0.5):
    """Return points and a dual with uneven weights: a classifier's if `epsilon` is None."""
    random = np.random.default_rng(seed)
    x, weights = random.normal(size=(rows, terms)), random.uniform(0.5, 2, rows)
    y = np.sin(2 * x[:, 0]) + x[:, -1] + noise * random.normal(size=rows)
    if epsilon is not None:
        return x, Dual.start(y, -weights, weights, epsilon)
    signs = np.where(y > np.median(y), 1.0, -1.0)
    return x, Dual.start(signs, np.minimum(signs * weights, 0), np.maximum(signs * weights, 0))


def assert_optimal(kernel, x, dual, costs, resources=AMPLE, dtype=np.float64):
    """No row's error pushes its coefficient in a direction that its bounds allow."""
    lower, upper, slack = dual.lower.copy(), dual.upper.copy(), 1.2 * TOLERANCE
    path = solve(kernel, Points.of(x.astype(dtype)), dual, np.array(costs, float), resources)
    assert (path.gaps < TOLERANCE).all()
    matrix = exact(kernel, x.astype(dtype))
    for cost, values, intercept in zip(costs, path.coefficients, path.intercepts, strict=True):
        errors, size = dual.target - matrix @ values - intercept, 1e-9 * cost
        assert abs(values.sum()) < size * len(x)
        assert (values >= cost * lower - size).all() and (values <= cost * upper + size).all()
        can_rise, can_fall = values < cost * upper - size, values > cost * lower + size
        assert (errors - dual.epsilon * np.where(values < 0, -1, 1) < slack)[can_rise].all()
        assert (errors - dual.epsilon * np.where(values > 0, 1, -1) > -slack)[can_fall].all()


@given(
    kernel=st.sampled_from(KERNELS),
    rows=st.integers(2, 120),
    terms=st.integers(1, 6),
    epsilon=st.sampled_from([None, None, 0.0, 0.2, 10.0]),
    costs=st.sets(st.sampled_from([1e-6, 0.01, 1, 30, 1e3, 1e5]), min_size=1).map(sorted),
    coarse=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_small_problem_is_solved(kernel, rows, terms, epsilon, costs, coarse, seed):
    x, dual = problem(rows, terms, epsilon, seed)
    assert_optimal(kernel, x.round() if coarse else x, dual, costs)


@pytest.mark.parametrize("epsilon", [None, 0.1])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_rounds_in_single_precision_with_a_small_cache(kernel, epsilon):
    resources = Resources(40 * 4 * 1300, ThreadPool(2))
    assert_optimal(kernel, *problem(1300, 4, epsilon), [0.1, 3], resources, np.float32)


def test_more_free_rows_than_a_round_takes():
    assert_optimal(Kernel("rbf", 0.5), *problem(2200, 12, 0.01), [10], dtype=np.float32)


@pytest.mark.parametrize("rows", [300, 1200])
def test_a_linear_kernel_converges_at_a_huge_cost(rows):
    assert_optimal(Kernel("linear"), *problem(rows, 5), [1e6])


def test_far_outliers_do_not_stall_a_polynomial():
    x, dual = problem(300, 3)
    x[:2] *= 100
    assert_optimal(Kernel("poly", 0.3, 4, 1.0), x, dual, [1, 100])


@pytest.mark.parametrize("epsilon", [None, 0.1])
def test_newton_alone_closes_the_duality_gap(epsilon):
    x, dual = problem(80, 3, epsilon)
    matrix = exact(KERNELS[0], x)
    newton(matrix, 1.0, dual, 1e-9, 10**7)
    values = dual.coefficients
    errors, square = dual.target - matrix @ values, values @ matrix @ values

    def loss(intercept):
        above, below = errors - intercept - dual.epsilon, intercept - errors - dual.epsilon
        return dual.upper @ np.maximum(above, 0) - dual.lower @ np.maximum(below, 0)

    primal = square / 2 + min(map(loss, [*(errors - dual.epsilon), *(errors + dual.epsilon)]))
    bound = dual.target @ values - dual.epsilon * np.abs(values).sum() - square / 2
    assert primal == pytest.approx(bound, rel=1e-7)


@given(rows=st.integers(4, 60), terms=st.integers(1, 12), seed=st.integers(0, 1000))
def test_a_hard_margin_exists_where_a_linear_program_finds_one(rows, terms, seed):
    x, dual = problem(rows, terms, seed=seed)
    sides = dual.target[:, None] * np.column_stack([x, np.ones(rows)])
    program = optimize.linprog(np.zeros(terms + 1), -sides, -np.ones(rows), bounds=(None, None))
    path = solve(Kernel("linear"), Points.of(x), dual, np.array([np.inf]), AMPLE)
    if program.success:
        reach = sides @ np.append(path.coefficients[0] @ x, path.intercepts[0])
        assert reach.min() == pytest.approx(1, abs=TOLERANCE)
        assert reach[path.coefficients[0] != 0] == pytest.approx(1, abs=TOLERANCE)
    else:
        assert path.gaps[0] == np.inf


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_kernel_values(kernel, dtype, error):
    x, rows = problem(700, 5)[0].astype(dtype), np.arange(0, 700, 7)
    for points in Points.of(x), StoredPoints.store(Points.of(x), ThreadPool(2)):
        values = kernel.between(points[rows], points)
        np.testing.assert_allclose(values, exact(kernel, x)[rows], rtol=error, atol=error)


@pytest.mark.parametrize("capacity", [0, 7, 100])
def test_the_cache_changes_nothing(capacity):
    random, x = np.random.default_rng(0), problem(2100, 3)[0]
    cache = RowCache(KERNELS[0], Points.of(x), capacity * 8 * len(x), ThreadPool(2))
    residual, total = np.zeros((2, len(x)))
    for _ in range(30):
        rows = random.choice(40, 15, replace=False)
        changes = random.normal(size=15) * (random.random(15) < 0.8)
        cache.subtract(residual, rows, changes)
        total[rows] += changes
    np.testing.assert_allclose(residual, -total @ exact(KERNELS[0], x), atol=1e-10)


@pytest.mark.parametrize("classes", [3, 4, 7])
def test_the_leading_output_has_the_most_votes(classes):
    duels = np.random.default_rng(0).normal(size=(500, classes * (classes - 1) // 2))
    expected = _ovr_decision_function(duels > 0, duels, classes).argmax(axis=1)
    assert (settle(duels.T, classes).argmax(axis=0) == expected).all()
