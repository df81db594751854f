"""Forced terms, weights and clusters, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.stats import norm, t

from logitserve.exceptions import InputError, OptionError
from logitserve.model.predictor import Predictor
from tests.training.solvers.tables import get_estimates, simulate_table, train_model

TABLE = simulate_table(400, lambda x: x.a - x.b + x.a * (x.kind == "y"), number_count=2)
ORDER = [0, 3, 4, 1, 2]  # statsmodels' formulas put levels before numbers.


def fit_reference(formula, table, **options):
    return smf.glm(formula, table, family=sm.families.Binomial(), **options)


def assert_equal_estimates(artifact, reference, order=ORDER):
    expected = np.column_stack([reference.params, reference.bse, reference.pvalues])[order]
    np.testing.assert_allclose(get_estimates(artifact), expected, atol=1e-6)


def assert_equal_predictions(model, reference, table):
    expected = reference.get_prediction(table).summary_frame()[["mean", "mean_ci_lower", "mean_ci_upper"]]
    np.testing.assert_allclose(model.predict(table)[["probability_1", "low_1", "high_1"]], expected, atol=1e-6)


def simulate_clusters(group_count, size, spread=1.5):
    rng = np.random.default_rng(0)
    patients = np.arange(group_count).repeat(size)
    effects = spread * rng.normal(size=group_count)[patients]
    table = simulate_table(len(patients), lambda x: x.a + effects, number_count=1).drop(columns="kind")
    return table.assign(treated=patients % 2, patient_id=patients)


def test_the_reference_level_sets_the_contrasts():
    model = train_model(TABLE, l2=0, reference="kind=z")
    reference = fit_reference("y ~ a + b + C(kind, Treatment('z'))", TABLE).fit(tol=1e-13)
    assert_equal_estimates(model.artifact, reference)


def test_an_interaction_in_a_linear_model_is_a_product():
    model = train_model(TABLE, l2=0, interaction=["a:kind", "A:b"])
    reference = fit_reference("y ~ a * kind + a * b", TABLE).fit(tol=1e-13)
    assert_equal_predictions(model, reference, TABLE)
    estimates = get_estimates(model.artifact)
    for term, name in {"a": "a", "kind=y": "kind[T.y]", "a:kind=z": "a:kind[T.z]", "a:b": "a:b"}.items():
        assert list(estimates.loc[term, :1]) == pytest.approx([reference.params[name], reference.bse[name]], abs=1e-6)


def test_a_spline_in_a_linear_model_is_a_regression_spline():
    model = train_model(TABLE, l2=0, spline="a")
    (knots,) = (term.knots for term in model.artifact.encoding.terms if term.type == "spline")
    hinges = " + ".join(f"np.maximum(a - {knot!r}, 0)" for knot in knots[1:-1])
    assert len(knots) == 5
    assert_equal_predictions(model, fit_reference(f"y ~ a + b + kind + {hinges}", TABLE).fit(tol=1e-13), TABLE)


@pytest.mark.parametrize("trainer", [None, "gd", "sklearn"])
def test_counts_are_frequency_weights(trainer):
    table = TABLE.head(100).assign(n=np.arange(100) % 7 + 1)
    model = train_model(table, l2=0, count="n", trainer=trainer)
    assert_equal_estimates(
        model.artifact, fit_reference("y ~ a + b + kind", table, freq_weights=table.n).fit(tol=1e-13)
    )
    assert model.artifact.training.rows == table.n.sum()


def test_counts_of_billions_converge():
    estimates = get_estimates(train_model(TABLE.assign(n=10**9), count="n", terms="linear").artifact)
    reference = fit_reference("y ~ a + b + kind", TABLE).fit(tol=1e-13)
    np.testing.assert_allclose(estimates[0], reference.params.iloc[ORDER], atol=1e-6)


def test_counts_of_billions_converge_where_curves_separate_the_classes():
    table = TABLE.head(40).drop(columns="kind").assign(n=10**9)
    assert train_model(table, count="n").metrics["accuracy"]["value"] > 0.9


def test_counts_give_the_additive_model_of_the_expanded_table():
    expanded = simulate_table(3000, lambda x: np.abs(x.a) - 1 + (x.kind == "x"), number_count=1).round(0)
    counted = expanded.value_counts().rename("n").reset_index()
    first, second = train_model(counted, count="n"), train_model(expanded)
    assert any(term.type == "spline" for term in first.artifact.encoding.terms)
    columns = ["probability_1", "low_1", "high_1"]
    np.testing.assert_allclose(first.predict(counted)[columns], second.predict(counted)[columns], atol=1e-6)
    assert first.metrics["log_loss"] == pytest.approx(second.metrics["log_loss"], abs=0.005)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_sampling_weights_give_robust_standard_errors(unit):
    weights = np.random.default_rng(0).lognormal(size=len(TABLE))
    model = train_model(TABLE.assign(w=weights * unit), l2=0, weight="w")
    design = sm.add_constant(pd.get_dummies(TABLE.drop(columns="y"), drop_first=True).astype(float))
    reference = sm.GLM(TABLE.y, design, sm.families.Binomial(), var_weights=weights)
    fitted = reference.fit(tol=1e-13)
    bread, gradients = np.linalg.inv(reference.hessian(fitted.params)), reference.score_obs(fitted.params)
    expected = np.column_stack([fitted.params, np.sqrt(np.diag(bread @ gradients.T @ gradients @ bread))])
    np.testing.assert_allclose(get_estimates(model.artifact)[[0, 1]], expected, atol=1e-6)
    assert model.artifact.training.covariance_type == "robust"


def test_ids_give_cluster_robust_standard_errors_and_intervals():
    table = simulate_clusters(40, 10)
    model = train_model(table, l2=0)
    clustering = {"cov_type": "cluster", "cov_kwds": {"groups": table.patient_id}}
    reference = fit_reference("y ~ a + treated", table).fit(tol=1e-13, **clustering)
    assert_equal_estimates(model.artifact, reference, slice(None))
    assert_equal_predictions(model, reference, table)
    assert model.artifact.training.group_count == 40


def test_clusters_of_three_classes_equal_statsmodels():
    table = simulate_clusters(40, 10)
    table["y"] += np.random.default_rng(1).random(len(table)) < 0.4
    model = train_model(table, l2=0)
    reference = sm.MNLogit(table.y.to_numpy(), sm.add_constant(table[["a", "treated"]].to_numpy()))
    fitted = reference.fit(disp=0, tol=1e-12)
    gradients = pd.DataFrame(reference.score_obs(fitted.params.ravel(order="F"))).groupby(table.patient_id).sum()
    sandwich = fitted.cov_params() @ (gradients.T @ gradients).to_numpy() @ fitted.cov_params()
    expected = np.sqrt(np.diag(sandwich) * 40 / 39 * 399 / 394)
    coefficients = model.coefficients
    np.testing.assert_allclose([each["standard_error"] for each in coefficients], expected, atol=1e-6)
    assert model.artifact.training.covariance_type == "cluster"


@pytest.mark.parametrize("spread", [0, 1.5])
def test_few_clusters_widen_the_standard_errors_and_never_narrow_them(spread):
    table = simulate_clusters(8, 40, spread)
    errors = get_estimates(train_model(table, l2=0, id="patient_id").artifact)[1].to_numpy()
    reference = fit_reference("y ~ a + treated", table)
    clustered = reference.fit(cov_type="cluster", cov_kwds={"groups": table.patient_id}).bse
    lower_bounds = np.maximum(reference.fit().bse, clustered * t.ppf(0.975, 7) / norm.ppf(0.975))
    assert (errors > lower_bounds - 1e-6).all() and (errors < 1.3 * lower_bounds).all()


def test_the_penalty_of_three_classes_is_in_their_covariance():
    """The expected value inverts a numerical Hessian of softmax's cost, in which every class has its own weights."""
    rng = np.random.default_rng(0)
    x, labels, l2 = rng.normal(size=60), np.arange(60) % 3, 5.0
    artifact = train_model(pd.DataFrame({"x": x, "y": labels}), l2=l2).artifact
    design = sm.add_constant((x - x.mean()) / x.std())

    def compute_cost(flat):
        weights = np.vstack([[0, 0], flat.reshape(2, 2)])
        logits, slopes = design @ weights.T, weights[:, 1] - weights[:, 1].mean()
        return (np.logaddexp.reduce(logits, axis=1) - logits[np.arange(60), labels]).sum() + l2 * slopes @ slopes / 2

    hessian = sm.tools.numdiff.approx_hess(np.ravel(artifact.weights), compute_cost)
    np.testing.assert_allclose(artifact.covariance.to_matrix(), np.linalg.inv(hessian), atol=1e-5)
    assert np.isfinite(Predictor(artifact).predict(x[:, None]).intervals).all()


@pytest.mark.parametrize(
    ("options", "location"),
    [
        ({"spline": "kind"}, "spline"),
        ({"spline": "y"}, "spline"),
        ({"spline": "a", "linear": "a"}, "spline"),
        ({"spline": "flag"}, "spline"),
        ({"linear": "absent"}, "linear"),
        ({"interaction": "a"}, "interaction"),
        ({"interaction": "a:a"}, "interaction"),
        ({"terms": "auto", "l2": 1}, "l2"),
    ],
)
def test_an_impossible_term_names_its_option(options, location):
    with pytest.raises(OptionError) as caught:
        train_model(TABLE.assign(flag=TABLE.index % 2), **options)
    assert caught.value.problems[0].location == (location,)


def test_without_a_penalty_separation_and_collinearity_name_their_columns():
    with pytest.raises(InputError, match="collinearity in: a, b, total"):
        train_model(TABLE.assign(total=TABLE.a + TABLE.b), l2=0)
    with pytest.raises(InputError, match="separation: kind"):
        train_model(TABLE.assign(y=TABLE.y.where(TABLE.kind != "z", 0)), l2=0)
