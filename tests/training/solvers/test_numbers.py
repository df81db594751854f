"""Special codes, transforms, and the rows and range on which a term rests."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.training.solvers.tables import fit_estimator, get_estimates, simulate_table, train_model


def simulate_codes():
    """The log-odds rise with log(months). The code −7 has low log-odds, and −8 high ones."""
    table = simulate_table(1500, lambda x: np.select([x.index < 150, x.index < 300], [-2, 2], x.a) + x.b)
    table["months"] = np.select([table.index < 150, table.index < 300], [-7, -8], np.exp(table.a + 2))
    return table[["months", "b", "y"]]


def test_codes_and_a_transform_equal_statsmodels():
    table = simulate_codes()
    model = train_model(table, config={"column": {"months": {"special": [-7, -8, -9], "transform": "log"}}}, l2=0)
    formula = "y ~ I(months == -7) + I(months == -8) + np.log(np.where(months < 0, 1, months)) + b"
    reference = smf.logit(formula, table).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(model.predict(table).probability_1, reference.predict(table), atol=1e-8)
    slope = get_estimates(model.artifact).loc["log(months)", :1]
    assert list(slope) == pytest.approx([reference.params.iloc[3], reference.bse.iloc[3]], abs=1e-6)


@pytest.mark.parametrize("terms", ["auto", "scorecard"])
def test_each_code_has_its_own_effect_and_none_shapes_the_curve(terms):
    table = simulate_codes()
    table.loc[::9, ["months", "b"]] = np.nan
    estimator = fit_estimator(table, terms=terms, special={"months": [-7, -8]}, transforms={"months": "log"})
    logits = estimator.decision_function(pd.DataFrame({"months": [-7, -8, np.exp(1), np.exp(3)], "b": 0}))
    np.testing.assert_allclose(logits, [-2, 2, -1, 1], atol=0.5)


def test_the_estimator_rejects_a_value_outside_its_transform_and_an_unknown_column():
    with pytest.raises(ValueError, match=r"Row 1 of X: months .* above 0"):
        fit_estimator(simulate_codes(), transforms={"months": "log"})
    with pytest.raises(ValueError, match="cuts names 'age'"):
        fit_estimator(simulate_codes(), cuts={"age": [1]})


def test_every_term_and_imputer_is_flat_beyond_the_training_range():
    table = simulate_table(600, lambda x: x.a + x.b + x.a * x.c)
    table["b"] = (table.b + table.a).mask(table.index % 10 == 0)
    rows = pd.DataFrame({"a": [table.a.max(), 10, 1e6], "b": np.nan, "c": 1.0, "kind": "x"})
    assert np.ptp(fit_estimator(table).decision_function(rows)) < 1e-12


@pytest.mark.parametrize("terms", ["auto", "scorecard"])
@pytest.mark.parametrize("row_count", [1, 4, 5])
@pytest.mark.parametrize(("usual", "rare"), [(0, 900), (False, True)])
def test_no_term_rests_on_fewer_than_five_rows(terms, row_count, usual, rare):
    table = simulate_table(400, lambda x: np.where(x.index < row_count, 50, x.a - 2), number_count=1)
    table["arrears"] = np.where(table.index < row_count, rare, usual)
    rows = pd.DataFrame({"a": 0.0, "kind": "x", "arrears": [usual, rare]})
    low, high = fit_estimator(table, terms=terms).decision_function(rows)
    assert high == low if row_count < 5 else high > low


def test_a_model_whose_only_field_has_no_term_predicts_the_share_of_positives():
    table = pd.DataFrame({"arrears": [900] + [0] * 99, "y": [1, 0, 0, 0] * 25})
    predictions = train_model(table, keep="arrears").predict(table, notify=list)
    np.testing.assert_allclose(predictions.probability_1, 0.25)
