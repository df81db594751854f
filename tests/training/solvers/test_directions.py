"""Monotone effects and step functions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from logitserve.exceptions import OptionError
from tests.training.solvers.tables import fit_estimator, get_estimates, list_terms, simulate_table, train_model

TABLE = simulate_table(600, lambda x: np.sin(2 * x.a) + x.a / 2 + x.b * x.a - x.b, number_count=2)


def simulate_adverse_table(rng):
    """The effect of a goes both ways and depends on b, and a predicts b and c, which are often missing."""
    shape = rng.normal(size=4)
    table = simulate_table(500, lambda x: 0, rng.integers(1000))
    table = table.assign(b=table.b / 2 + table.a, c=table.c / 2 - table.a)
    logits = shape @ [table.a, 2 * np.sin(2 * table.a), 2 * table.a * table.b, 3 * table.c]
    table["y"] = (rng.logistic(size=500) < logits).astype(int)
    table.loc[:19, "a"] = -7
    return table.mask((rng.random(table.shape) < 0.15) & (table.columns != "y"))


@settings(max_examples=25)
@given(
    st.integers(0, 10_000),
    st.sampled_from(["increasing", "decreasing"]),
    st.sampled_from(
        [{}, {"spline": ["a"]}, {"cuts": {"a": [-1, 0, 0.5, 9]}}, {"terms": "scorecard"}, {"terms": "linear"}]
    ),
)
def test_no_pair_of_rows_breaks_a_direction(seed, direction, options):
    table = simulate_adverse_table(np.random.default_rng(seed))
    estimator = fit_estimator(table, special={"a": [-7]}, **{direction: ["a"]}, **options)
    grid = np.linspace(-6, 6, 121)
    rows = table.drop(columns="y").loc[np.arange(40).repeat(len(grid))].assign(a=np.tile(grid, 40))
    increments = np.diff(estimator.decision_function(rows).reshape(40, -1))
    assert ((increments if direction == "increasing" else -increments) > -1e-12).all()


@pytest.mark.parametrize("shape", ["spline", "cuts"])
def test_a_constrained_fit_equals_a_bounded_quasi_newton_fit(shape):
    """The reference has one bounded parameter for each increment."""
    keys = {"effect": "increasing"} | ({"cuts": [-1.5, -1, -0.5, 0, 0.5, 1, 1.5]} if shape == "cuts" else {})
    table = simulate_table(600, lambda x: 1.5 * np.sin(2 * x.a) + x.b, number_count=2).drop(columns="kind")
    options = {"spline": "a"} if shape == "spline" else {}
    model = train_model(table, config={"column": {"a": keys}}, decreasing="b", l2=0, **options)
    term = model.artifact.encoding.terms[0]
    if shape == "cuts":
        ramps = table.a.to_numpy()[:, None] >= keys["cuts"]
    else:
        ramps = np.clip((table.a.to_numpy()[:, None] - term.knots[:-1]) / np.diff(term.knots), 0, 1)
    design = np.column_stack([np.ones(600), ramps, -table.b])

    def compute_cost(theta):
        scores = design @ theta
        return np.logaddexp(0, scores).sum() - table.y @ scores, design.T @ (expit(scores) - table.y)

    bounds, options = [(None, None)] + [(0, None)] * (design.shape[1] - 1), {"ftol": 0, "gtol": 1e-10}
    expected = minimize(compute_cost, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).x
    assert 2 <= np.count_nonzero(expected == 0) < len(expected) - 1
    np.testing.assert_allclose(model.predict(table).probability_1, expit(design @ expected), atol=1e-7)
    assert get_estimates(model.artifact).loc["b", 0] == 0
    assert model.artifact.encoding.directions == {"a": "increasing", "b": "decreasing"}


def test_an_active_bound_keeps_the_standard_error_of_the_free_fit():
    table = simulate_table(2000, lambda x: x.a - x.b / 10, number_count=2)
    bounded, free = (get_estimates(train_model(table, l2=0, increasing=each).artifact) for each in ("b", []))
    assert free.loc["b", 0] < bounded.loc["b", 0] == 0
    assert bounded.loc["b", 1] == pytest.approx(free.loc["b", 1], rel=0.01)


def test_cuts_give_the_levels_of_statsmodels_and_a_cut_belongs_to_the_step_above():
    table = TABLE.assign(a=TABLE.a.round(1) + 10)
    model = train_model(table, config={"column": {"a": {"cuts": [10.5, 9], "transform": "log"}}}, l2=0)
    expected = smf.logit("y ~ I(a >= 9) + I(a >= 10.5) + b + kind", table).fit(disp=0, tol=1e-12).predict(table)
    np.testing.assert_allclose(model.predict(table).probability_1, expected, atol=1e-8)


def test_a_field_with_cuts_is_a_step_function_in_its_interactions_too():
    estimator = fit_estimator(TABLE, cuts={"a": [-1, 0, 1]})
    rows = pd.DataFrame({"a": [0, 0.99, 1], "b": 1.0, "kind": "x"})
    first, second, third = estimator.decision_function(rows)
    assert list_terms(estimator.terms_, "interaction") == {frozenset("ab")} and first == second != third


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": "kind"}, "kind is a category"),
        ({"decreasing": "absent"}, "names no feature"),
        ({"increasing": "a", "decreasing": "A"}, "not both"),
        ({"increasing": "a", "interaction": "b:a"}, "no interaction"),
        ({"increasing": "a", "trainer": "gd"}, "cannot impose a direction"),
        ({"increasing": "a", "target": "kind"}, "two classes"),
        ({"terms": "scorecard", "target": "kind"}, "two classes"),
        ({"terms": "scorecard", "spline": "a"}, "step function"),
        ({"terms": "scorecard", "interaction": "a:b"}, "no interactions"),
        ({"terms": "scorecard", "l2": 1}, "for a linear model"),
        ({"config": {"column": {"a": {"cuts": [0], "effect": "linear"}}}}, "step function"),
    ],
)
def test_an_impossible_combination_is_rejected(options, message):
    with pytest.raises(OptionError, match=message):
        train_model(TABLE, **options)


def test_intervals_cover_where_the_truth_lies_on_its_bounds():
    def compute_logits(x):
        return 1.5 * np.maximum(x.a, 0) - 1

    rows, coverages = simulate_table(500, compute_logits, seed=99), []
    for seed in range(5):
        model = train_model(simulate_table(1100, compute_logits, seed), increasing=["a", "b"], decreasing="c")
        predictions = model.predict(rows, notify=list)
        coverages.append(expit(compute_logits(rows)).between(predictions.low_1, predictions.high_1).mean())
    assert np.mean(coverages) > 0.9
