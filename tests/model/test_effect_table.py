"""The exported table and the joint tests, against code that knows only the table, and against statsmodels."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import logitserve
from logitserve.interop.table_export import export_table
from logitserve.model.decisions import PointScale
from logitserve.model.encoding import Encoder
from logitserve.model.features import Category
from logitserve.model.joint_tests import compute_joint_tests
from logitserve.model.predictor import Predictor
from logitserve.model.terms import Spline, Steps
from tests.model.random_models import make_model, make_values
from tests.support.commands import run_cli
from tests.support.effect_tables import add_up_rows


def make_table(row_count=800):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(50, 10, row_count), "z": rng.normal(size=row_count)}).round(3)
    table["group"] = rng.choice(["a", "=b", "c"], row_count)
    logits = (table["x"] - 50) / 10 * (1 + (table["group"] == "c")) + 0.3 * table["z"] ** 2
    return table.assign(y=(rng.random(row_count) < expit(logits)).astype(int))


def train(table, **options):
    return logitserve.train(table, target="y", name="m", notify=lambda note: None, **options)


def make_trainable_model(seed):
    """A random model with only what training makes: flat, piecewise linear curves, and one shape for each number."""
    model = make_model(seed, class_count=2, is_extended=True)
    stepped = {term.field for term in model.encoding.terms if isinstance(term, Steps)}
    terms = []
    for term in model.encoding.terms:
        margins = [
            each.model_copy(update={"degree": 1, "extrapolation": "constant"}) if isinstance(each, Spline) else each
            for each in term.margins
        ]
        if len(margins) == 1:
            terms += margins
        elif len(set(term.fields)) == 2 and all(isinstance(m, Steps) == (m.field in stepped) for m in margins):
            terms.append(term.model_copy(update={"first": margins[0], "second": margins[1]}))
    encoding = model.encoding.model_copy(update={"terms": terms, "means": []})
    weights = np.random.default_rng(seed).normal(0, 0.5, (1, encoding.column_count)).tolist()
    training, points = logitserve.load_model("exam").artifact.training, PointScale.from_text("600:50:20")
    return model.model_copy(
        update={"encoding": encoding, "weights": weights, "covariance": None, "training": training, "points": points}
    )


@given(st.integers(0, 10_000))
@settings(max_examples=20)
def test_the_table_alone_reproduces_every_row_that_needs_no_regression(seed):
    model = make_trainable_model(seed)
    values = make_values(model.features, 40, seed)
    variables = Encoder(model.features, model.encoding).derive(values)
    rows = pd.DataFrame(variables, columns=list(model.variables))
    is_covered = rows[[each.field for each in model.encoding.imputers if each.weights]].notna().all(axis=1).to_numpy()
    for name, variable in model.variables.items():
        if isinstance(variable, Category):
            rows[name] = rows[name].map(dict(enumerate([*variable.levels, *["never seen"] * variable.pooled])))
    predictor = Predictor(model)
    predictions = predictor.predict(values[is_covered])
    totals = add_up_rows(export_table(model), rows[is_covered])
    np.testing.assert_allclose(expit(totals["log_odds"]), predictions.probabilities[:, 1], atol=1e-9, rtol=0)
    np.testing.assert_allclose(totals["points"], predictor.compute_points(predictions), atol=1e-7, rtol=0)


def test_the_table_of_a_trained_model_reproduces_curves_and_interactions_beyond_the_training_range():
    table = make_table()
    model = train(table, spline="z", interaction=["x:group", "x:z"], points="600:50:20", adverse=0)
    model.save()
    outcome = run_cli("export", "m", "--format", "table")
    rows = table.assign(x=table["x"] * 2 - 50)
    totals, expected = add_up_rows(outcome.out, rows), model.predict(rows)
    np.testing.assert_allclose(expit(totals["log_odds"]), expected["probability_1"], atol=1e-9, rtol=0)
    np.testing.assert_allclose(totals["points"], 600 + 20 * np.log2(np.exp(totals["log_odds"]) / 50))
    assert outcome.out.startswith("kind,field,value,field_2,value_2,log_odds,low,high,points\n")
    assert "level,group,'=b," in outcome.out and 'against "0", the adverse class' in outcome.err


def test_the_rows_and_the_joint_tests_of_a_linear_model_equal_statsmodels():
    table = make_table()
    model = train(table, l2=0, interaction="x:group", reference="group=a")
    expected = smf.logit("y ~ x * C(group, levels=['a', '=b', 'c']) + z", table).fit(disp=False, tol=1e-12)
    rows = pd.read_csv(io.StringIO(model.export(format="table"))).dropna(subset="low").sort_values("log_odds")
    estimates = expected.conf_int().assign(estimate=expected.params).sort_values("estimate")
    np.testing.assert_allclose(rows[["low", "high", "log_odds"]], estimates, rtol=1e-5)
    tests = {test.field: test for test in compute_joint_tests(model.artifact)}
    for field, is_tested in [("group", "group"), ("x", r"^x"), ("z", "^z")]:
        wald = expected.wald_test(np.eye(7)[expected.params.index.str.contains(is_tested)], scalar=True)
        actual = tests[field].statistic, tests[field].degrees_of_freedom, tests[field].p_value
        assert actual == pytest.approx((wald.statistic, wald.df_denom, wald.pvalue), rel=1e-4)


def test_shrunk_weights_do_not_hide_a_fields_effect():
    rng = np.random.default_rng(0)
    x, noise, site = rng.normal(size=600), rng.normal(size=600), rng.integers(30, size=600)
    table = pd.DataFrame({"x": x, "noise": noise, "site": [f"site {each}" for each in site]})
    table["y"] = (rng.logistic(size=600) < 0.5 * x) * 1
    model = logitserve.train(table, target="y", spline="x", interaction="x:site", notify=list)
    tests = {test.field: test for test in compute_joint_tests(model.artifact)}
    assert tests["x"].p_value < 0.01 < min(tests["noise"].p_value, tests["site"].p_value)
    assert 1 <= tests["x"].degrees_of_freedom < 15


def test_a_joint_test_covers_every_class():
    table = make_table().assign(y=lambda table: table["y"] + (np.arange(800) % 3 == 0))
    expected = smf.mnlogit("y ~ x + z", table).fit(disp=False, tol=1e-12)
    wald = expected.wald_test(np.eye(6)[[2, 5]], scalar=True)
    model = train(table, l2=0, drop="group")
    test = compute_joint_tests(model.artifact)[1]
    assert (test.field, test.degrees_of_freedom, test.statistic) == ("z", 2, pytest.approx(wald.statistic, rel=1e-4))
    with pytest.raises(logitserve.InputError, match="is for two classes"):
        model.export(format="table")
