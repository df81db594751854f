import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from logitserve.model.artifact import Covariance
from logitserve.model.coefficients import compute_coefficients
from logitserve.model.encoding import Encoding, Imputer
from logitserve.model.features import Category, Number
from logitserve.model.terms import Interaction, Levels, Linear, SpecialCodes, Spline, Steps
from tests.model.random_models import build_design, make_model, replace_terms

AGE, DOSE = Number(name="age", label="age"), Number(name="dose", label="dose")
SEX = Category(name="sex", label="sex", levels=["f", "m"], reference="m")


def make_artifact(features, encoding, weights, covariance):
    parts = {"features": features, "encoding": encoding, "weights": [list(weights)]}
    return make_model(0, class_count=2).model_copy(update=parts | {"covariance": Covariance.from_matrix(covariance)})


def test_centred_terms_and_their_products_are_reported_as_statsmodels_reports_them():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.uniform(20, 80, 400), rng.normal(5, 1, 400), rng.integers(2, size=400)])
    table = (
        pd.DataFrame(values, columns=["age", "dose", "sex"]).eval("sex = 1 - sex").assign(y=rng.integers(2, size=400))
    )
    expected = smf.logit("y ~ age * sex + age * dose", table).fit(disp=0)

    age, dose, sex = Linear(field="age", centre=50, scale=9), Linear(field="dose", centre=5), Levels.from_feature(SEX)
    encoding = Encoding(terms=[age, dose, sex, Interaction(first=age, second=sex), Interaction(first=age, second=dose)])
    mapping = np.linalg.pinv(build_design([AGE, DOSE, SEX], encoding, values)) @ expected.model.exog
    covariance = mapping @ expected.cov_params().to_numpy() @ mapping.T
    model = make_artifact([AGE, DOSE, SEX], encoding, mapping @ expected.params, covariance)

    actual = {
        each.term.replace("=f", ""): [each.estimate, each.standard_error, each.p_value, each.odds_ratio.low]
        for each in compute_coefficients(model)
    }
    columns = np.column_stack([expected.params, expected.bse, expected.pvalues, np.exp(expected.conf_int()[0])])
    assert actual.keys() == set(expected.params.index.str.lower())
    np.testing.assert_allclose([actual[term] for term in expected.params.index.str.lower()], columns, rtol=1e-7)


def test_a_curve_has_no_coefficient_and_joins_the_intercept_at_its_mean():
    encoding = Encoding(terms=[Spline(field="age", knots=(0, 1, 2)), Linear(field="dose")], means=[1, 0.2, 0.3, 0.5, 4])
    intercept, dose = compute_coefficients(make_artifact([AGE, DOSE], encoding, [1, 10, 20, 30, 800], np.eye(5)))
    assert (intercept.term, intercept.estimate) == ("intercept", pytest.approx(1 + 2 + 6 + 15))
    assert (dose.term, dose.field, dose.estimate, dose.odds_ratio) == ("dose", "dose", 800, None)


def test_logarithms_codes_and_steps_are_named_and_contrasted():
    features = [Number(name="dose", label="dose", transform="log", special=[-7]), Number(name="age", label="age")]
    terms = [Linear(field="dose", scale=2), SpecialCodes(field="dose", codes=[-7]), Steps(field="age", cuts=[25, 35])]
    keys = {"imputers": [Imputer(field="dose", mean=0)], "weights": [[1, 4, 3, 0.5, 1.5, 2.5]]}
    estimates = {each.term: each.estimate for each in compute_coefficients(replace_terms(features, terms, **keys))}
    assert estimates == {"intercept": 1.5, "log(dose)": 2, "dose=-7": 3, "25<=age<35": 1, "35<=age": 2}
