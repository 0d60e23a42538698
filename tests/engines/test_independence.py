"""A candidate's fit never depends on its neighbours in the grid, or on their order."""

import pytest

from tests.support import coefficients, messy_frame, run


def by_params(trained):
    candidates = trained.report["candidates"]
    return {frozenset(own["params"].items()): own["fold_scores"] for own in candidates}


@pytest.mark.parametrize(
    ("kind", "name", "none", "crushing"),
    [("logistic", "C", "inf", 1e-4), ("gamma", "alpha", 0, 1e4)],
)
def test_standard_errors_are_the_same_beside_a_penalty(kind, name, none, crushing):
    frame = messy_frame(400, classes=2 * (kind == "logistic"))
    alone, beside = (
        run({"model": {"type": kind, name: v}}, frame) for v in (none, [none, crushing])
    )
    assert None not in coefficients(alone, "std_error").values()
    assert beside.description["coefficients"] == alone.description["coefficients"]


@pytest.mark.parametrize("kind", ["svm", "svr"])
def test_each_kernel_has_its_own_default_grid_in_any_order(kind):
    frame = messy_frame(90, classes=2 * (kind == "svm"))
    linear, rbf, both, reverse = (
        run({"model": {"type": kind, "kernel": kernel}}, frame)
        for kernel in ("linear", "rbf", ["linear", "rbf"], ["rbf", "linear"])
    )
    assert by_params(both) == by_params(reverse) == by_params(linear) | by_params(rbf)
    assert both.description["params"] == reverse.description["params"]


def test_the_default_costs_do_not_follow_the_order_of_the_gammas():
    frame, model = messy_frame(90, classes=2), {"type": "svm", "kernel": "poly"}
    first, second = (run({"model": model | {"gamma": g}}, frame) for g in ([0.01, 1], [1, 0.01]))
    assert by_params(first) == by_params(second)
