"""Linear models against statsmodels and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit, logit
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from logitserve import AdditiveLogisticClassifier
from logitserve.model.coefficients import compute_coefficients
from logitserve.model.predictor import Predictor
from tests.support.commands import CHURN, run_cli, train
from tests.support.samples import make_awkward_table, parse_csv


def list_estimates(model):
    return np.array([[term.estimate, term.standard_error] for term in compute_coefficients(model)]).T


@pytest.mark.parametrize(
    "trainer", [[], ["--trainer", "gd"], ["--trainer", "sklearn"]], ids=["newton", "gd", "sklearn"]
)
def test_spector_equals_statsmodels(tmp_path, trainer):
    data = sm.datasets.spector.load_pandas().data
    model = train(tmp_path / "s", "m", "--target", "GRADE", "--l2", 0, *trainer, data=data).model
    X = data[["GPA", "TUCE", "PSI"]]
    reference = sm.GLM(data["GRADE"], sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13)
    np.testing.assert_allclose(list_estimates(model), [reference.params, reference.bse], atol=1e-6)
    bounds = Predictor(model).predict(X.to_numpy()).intervals
    np.testing.assert_allclose(bounds, reference.get_prediction().conf_int(), atol=1e-6)


def test_levels_are_contrasts_with_the_most_frequent_as_in_statsmodels(tmp_path):
    data = sm.datasets.fair.load_pandas().data
    data = data[["rate_marriage", "age", "occupation"]].assign(y=(data["affairs"] > 0).astype(int))
    model = train(tmp_path / "s", "m", "--target", "y", "--l2", 0, "--category", "occupation", data=data).model
    reference = smf.logit("y ~ rate_marriage + age + C(occupation, Treatment(3.0))", data).fit(disp=0)
    order = [0, 6, 7, 1, 2, 3, 4, 5]  # Its formulas put levels before numbers.
    np.testing.assert_allclose(
        list_estimates(model), [reference.params.iloc[order], reference.bse.iloc[order]], atol=1e-6
    )


@pytest.mark.parametrize(
    "trainer", [[], ["--trainer", "gd"], ["--trainer", "sklearn"]], ids=["newton", "gd", "sklearn"]
)
def test_seven_classes_equal_statsmodels(tmp_path, trainer):
    data = sm.datasets.anes96.load_pandas().data[["selfLR", "age", "educ", "PID"]]
    model = train(tmp_path / "s", "m", "--target", "PID", "--l2", 0, *trainer, data=data).model
    X = sm.add_constant(data.drop(columns="PID").to_numpy())
    reference = sm.MNLogit(data["PID"].to_numpy(), X).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(list_estimates(model), [reference.params.T.ravel(), reference.bse.T.ravel()], atol=1e-6)

    # The delta method, by numerical derivatives of its predictions.
    def compute_log_odds(flat):
        return logit(reference.model.predict(flat.reshape(reference.params.shape, order="F"), X[:1])[0])

    flat = reference.params.ravel(order="F")
    slopes = (
        np.array([compute_log_odds(flat + step) - compute_log_odds(flat - step) for step in 1e-6 * np.eye(len(flat))])
        / 2e-6
    )
    margin = 1.959964 * np.sqrt(np.diag(slopes.T @ reference.cov_params() @ slopes))
    expected = expit(np.column_stack([compute_log_odds(flat) - margin, compute_log_odds(flat) + margin]))
    np.testing.assert_allclose(Predictor(model).predict(X[:1, 1:]).intervals[0], expected.ravel(), atol=1e-6)


def test_the_penalty_is_on_standardised_numbers_and_unscaled_levels(tmp_path):
    data = make_awkward_table().set_axis(["size", "kind", "floor", "y"], axis=1)
    design = pd.get_dummies(data[["kind", "floor"]].astype(str)).assign(size=data["size"] / data["size"].std(ddof=0))
    reference = LogisticRegression(alpha=0.16, solver="newton-cholesky", tol=1e-12).fit(design, data["y"])
    options = ["--target", "y", "--category", "floor", "--terms", "linear"]
    train(tmp_path / "s", "awkward", *options, data=make_awkward_table())
    predictions = pd.DataFrame(parse_csv(run_cli("score", "awkward", "s.csv", "--models", "s").out))
    predictions = predictions[[f"probability_{name}" for name in reference.classes_]].astype(float)
    np.testing.assert_allclose(predictions, reference.predict_proba(design), atol=1e-6)


def test_both_trainers_agree_on_categories_and_missing_values(tmp_path):
    by_descent = train(tmp_path / "s", "churn", "--data", CHURN, "--target", "Churned", "--trainer", "gd").model
    np.testing.assert_allclose(
        list_estimates(by_descent),
        list_estimates(
            train(tmp_path / "t", "churn", "--data", CHURN, "--target", "Churned", "--terms", "linear").model
        ),
        atol=1e-6,
    )


def test_a_large_model_whose_classes_separate_equals_scikit_learn():
    """It has enough parameters for its solver to reuse Hessians."""
    X, y = load_digits(return_X_y=True)
    X, y = X[:400, X[:400].std(axis=0) > 0], y[:400]
    estimator = AdditiveLogisticClassifier(terms="linear").fit(X, y)
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    reference = LogisticRegression(alpha=0.16, solver="newton-cholesky", tol=1e-12).fit(standardised, y)
    np.testing.assert_allclose(estimator.predict_proba(X), reference.predict_proba(standardised), atol=1e-7)
