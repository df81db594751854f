"""The covariance of an additive model includes the choice of its penalties and terms."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from tests.training.solvers.tables import get_estimates, list_terms, simulate_table, train_model


def test_the_variance_of_a_shrunk_slope_includes_that_of_its_penalty():
    """With a variance of 4 for log λ, the delta method adds 4 · (dθ / d log λ)²."""
    table = simulate_table(100, lambda x: x.a / 2, seed=1, number_count=1).drop(columns="kind")
    estimates = get_estimates(train_model(table, linear="a").artifact)[[0, 1]].to_numpy()
    (intercept, _), (slope, standard_error) = estimates
    design, fitted = sm.add_constant(table.a.to_numpy()), expit(intercept + slope * table.a.to_numpy())
    penalty = table.a @ (table.y - fitted) / slope  # At the optimum, the penalty balances the gradient of the loss.
    variance = np.linalg.inv(design.T * fitted * (1 - fitted) @ design + np.diag([0, penalty]))[1, 1]
    sensitivity = penalty * variance * slope
    assert standard_error**2 == pytest.approx(variance + 4 * sensitivity**2, rel=0.02)
    assert standard_error**2 > 1.1 * variance


def test_curves_too_faint_to_be_selected_widen_the_intervals():
    table = simulate_table(400, lambda x: np.cos(2 * x.b) / 4, seed=3).drop(columns="kind")
    searched, unsearched = train_model(table).artifact, train_model(table, linear=["a", "b", "c"]).artifact
    assert not list_terms(searched.encoding.terms, "spline")
    np.testing.assert_allclose(searched.weights, unsearched.weights, atol=1e-6)
    assert get_estimates(searched).loc["intercept", 1] > 1.2 * get_estimates(unsearched).loc["intercept", 1]
