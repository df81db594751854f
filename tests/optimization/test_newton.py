import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from logitserve.optimization.matrix import DesignMatrix
from logitserve.optimization.newton import NewtonSolver, fit_logistic, minimize_loss


@pytest.mark.parametrize("unit", [1e-20, 1, 1e9])
def test_a_weighted_fit_with_offsets_equals_statsmodels(unit):
    rng = np.random.default_rng(0)
    columns, offsets, weights = sm.add_constant(rng.normal(size=300)), rng.normal(size=300), rng.random(300)
    labels = (rng.logistic(size=300) < columns @ [1, 2] + offsets).astype(int)
    expected = sm.GLM(labels, columns, sm.families.Binomial(), offset=offsets, var_weights=weights).fit(tol=1e-13)
    coefficients, inverse_hessian = fit_logistic(columns, labels, weights * unit, offsets)
    np.testing.assert_allclose(coefficients, expected.params, rtol=1e-8)
    np.testing.assert_allclose(inverse_hessian * unit, expected.cov_params(), rtol=1e-6)


@given(st.integers(0, 10_000))
def test_a_constrained_fit_from_any_start_equals_a_bounded_quasi_newton_fit(seed):
    rng = np.random.default_rng(seed)
    columns = sm.add_constant(rng.normal(size=(80, 6)) + rng.normal(size=(80, 1)))
    labels, penalties = (rng.logistic(size=80) < columns @ rng.normal(size=7)).astype(int), np.full(7, 0.5)
    solver = NewtonSolver(rng.normal(size=(7, 1)), penalties, is_exact=True, constraints=np.eye(7)[3:])
    minimize_loss(solver, DesignMatrix(columns), labels, np.ones(80))

    def compute_cost(theta):
        scores = columns @ theta
        cost = np.logaddexp(0, scores).sum() - labels @ scores + penalties @ theta**2 / 2
        return cost, columns.T @ (expit(scores) - labels) + penalties * theta

    bounds, options = [(None, None)] * 3 + [(0, None)] * 4, {"ftol": 0, "gtol": 1e-10}
    expected = minimize(compute_cost, np.zeros(7), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    assert solver.is_converged
    np.testing.assert_allclose(solver.theta[:, 0], expected.x, atol=1e-6)


@pytest.mark.parametrize("class_count", [2, 5])
def test_reusing_hessians_reaches_the_same_optimum_and_ends_on_its_hessian(class_count):
    rng = np.random.default_rng(0)
    design = DesignMatrix(sm.add_constant(rng.normal(size=(400, 8))))
    logits = design.dense @ rng.normal(size=(9, class_count))
    labels, start = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), np.zeros((9, class_count - 1))
    expected, reusing = (NewtonSolver(start, np.ones(start.size), is_exact=True, reuse_count=n) for n in (0, 20))
    for solver in (expected, reusing):
        minimize_loss(solver, design, labels, np.ones(400))
    assert reusing.is_converged
    np.testing.assert_allclose(reusing.theta, expected.theta, atol=1e-9)
    np.testing.assert_allclose(reusing.hessian, expected.hessian, atol=1e-4)
