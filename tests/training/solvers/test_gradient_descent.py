import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

from logitserve.training.gradient_descent import GradientDescentClassifier


def simulate_raw_columns(seed=0, classes=2, rows=400):
    """Correlated columns, far from zero and of very different scales."""
    rng = np.random.default_rng(seed)
    standard = 0.3 * rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1))
    y = (standard @ rng.normal(scale=0.5, size=(4, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return standard * [1, 300, 0.02, 10] + [0, 5000, 1, -40], y


def stack_parameters(estimator):
    return np.column_stack([estimator.intercept_, estimator.coef_])


def test_it_is_a_scikit_learn_estimator():
    results = check_estimator(GradientDescentClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@given(st.integers(0, 1000))
def test_without_a_penalty_it_equals_statsmodels(seed):
    X, y = simulate_raw_columns(seed)
    expected = sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12).params
    np.testing.assert_allclose(stack_parameters(GradientDescentClassifier(l2=0).fit(X, y))[0], expected, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_with_a_penalty_it_equals_scikit_learn(classes):
    X, y = simulate_raw_columns(classes=classes)
    actual = GradientDescentClassifier(l2=0.16).fit(X, y)
    expected = LogisticRegression(alpha=0.16, solver="newton-cholesky", tol=1e-13).fit(X, y)
    np.testing.assert_allclose(stack_parameters(actual), stack_parameters(expected), atol=1e-6)
    assert actual.converged_ and actual.n_iter_ < 100


@pytest.mark.parametrize("l2", [0, 0.16])
def test_constant_and_duplicate_columns_share_the_effect(l2):
    X, y = simulate_raw_columns()
    padded = np.column_stack([X, X[:, 1], np.full(len(X), 7.3)])
    fitted = GradientDescentClassifier(l2=l2).fit(padded, y)
    expected = GradientDescentClassifier(l2=l2).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(fitted.predict_proba(padded), expected, atol=1e-5)
    assert fitted.coef_[0, 1] == pytest.approx(fitted.coef_[0, 4], rel=1e-4) and fitted.coef_[0, 5] == 0


def test_the_history_holds_each_step_and_its_cost():
    X, y = simulate_raw_columns()
    fitted = GradientDescentClassifier(l2=0).fit(X, y)
    costs = [log_loss(y, 1 / (1 + np.exp(-sm.add_constant(X) @ theta))) for theta in fitted.theta_history_]
    np.testing.assert_allclose(fitted.cost_history_, costs)
    assert len(costs) == fitted.n_iter_ + 1 and costs[0] == pytest.approx(np.log(2))


def test_a_learning_rate_gives_the_textbook_steps():
    X, y = simulate_raw_columns()
    design, theta = sm.add_constant((X - X.mean(axis=0)) / X.std(axis=0)), np.zeros(5)
    for _ in range(20):
        theta -= 0.1 * design.T @ (1 / (1 + np.exp(-design @ theta)) - y) / len(y)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        fitted = GradientDescentClassifier(l2=0, learning_rate=0.1, max_iter=20).fit(X, y)
    np.testing.assert_allclose(fitted.decision_function(X), design @ theta, atol=1e-10)
    assert not fitted.converged_ and not fitted.diverged_


@pytest.mark.parametrize("rate", [50, 1e6, 1e12])
def test_too_large_a_rate_is_reported_and_the_cost_stays_finite(rate):
    with pytest.warns(ConvergenceWarning, match="diverged"):
        fitted = GradientDescentClassifier(learning_rate=rate).fit(*simulate_raw_columns())
    assert fitted.diverged_ and np.isfinite(fitted.cost_history_).all()
