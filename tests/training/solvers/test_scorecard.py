import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

from logitserve.training.solvers.knots import Distribution
from tests.training.solvers.tables import fit_estimator, simulate_table, train_model


def compute_logits(x):
    return 2 * (x.a > 0) - np.maximum(x.b, 0) * 1.5 + (x.kind == "y") - 1


@pytest.fixture(scope="module")
def model():
    table = simulate_table(4000, compute_logits)
    table.loc[:199, ["b", "y"]] = np.column_stack([np.full(200, np.nan), np.arange(200) % 10 > 0])
    return train_model(table, terms="scorecard")


def test_each_number_is_a_monotone_step_function_whose_equal_steps_are_merged(model):
    encoding, weights = model.artifact.encoding, np.array(model.artifact.weights[0])
    assert [(term.type, term.fields[0]) for term in encoding.terms] == [
        ("steps", "a"),
        ("steps", "b"),
        ("missing", "b"),
        ("steps", "c"),
        ("levels", "kind"),
    ]
    assert (encoding.directions["a"], encoding.directions["b"]) == ("increasing", "decreasing")
    assert (np.diff(weights[encoding.slices[0]]) > 0).all() and (np.diff(weights[encoding.slices[1]]) < 0).all()
    assert 0 in encoding.terms[0].cuts and len(encoding.terms[0].cuts) < 10 and len(encoding.terms[3].cuts) < 5
    assert model.artifact.training.terms == "scorecard"


def test_it_is_nearly_as_accurate_as_the_true_model(model):
    rows = simulate_table(4000, compute_logits, seed=1)
    predictions, expected = model.predict(rows, notify=list), expit(compute_logits(rows))
    assert log_loss(rows.y, predictions.probability_1) < 1.02 * log_loss(rows.y, expected)


def test_a_missing_value_has_its_own_row_whatever_the_other_fields_hold(model):
    rows = pd.DataFrame({"a": [-2, -2, 2, 2], "b": [np.nan, 0] * 2, "c": [1, 1, -1, -1], "kind": list("xxyy")})
    probabilities = model.predict(rows, notify=list).probability_1.to_numpy()
    first, second = -np.diff(np.log(probabilities / (1 - probabilities)))[::2]
    assert first == pytest.approx(second) and first > 1.5


def test_a_given_direction_and_given_cuts_are_kept():
    table = simulate_table(1000, compute_logits)
    terms = fit_estimator(table, terms="scorecard", decreasing=["a"], cuts={"b": [0.5, 1.25]}).terms_
    assert (terms[0].cuts, terms[1].cuts) == ((), (0.5, 1.25))


def test_a_rare_class_in_one_tail_gets_steps_beyond_the_last_decile():
    table = simulate_table(8000, lambda x: 3 * x.a - 7, number_count=1)
    cuts = np.array(fit_estimator(table, terms="scorecard").terms_[0].cuts)
    assert np.count_nonzero(cuts > table.a.quantile(0.92)) == 3


@given(st.integers(0, 10_000), st.integers(2, 3000), st.sampled_from([0, 1, 9]), st.sampled_from([1e-9, 1, 1e12]))
def test_every_step_has_five_rows(seed, row_count, digits, unit):
    rng = np.random.default_rng(seed)
    column = (rng.normal(1, 2, size=row_count) * (rng.random(row_count) < rng.random())).round(digits) * unit
    cuts = Distribution(column, None).choose_cuts()
    assert not cuts or np.bincount(np.digitize(column, cuts), minlength=len(cuts) + 1).min() >= 5


def test_cuts_are_round_and_a_frequent_value_has_its_own_step():
    incomes = np.random.default_rng(0).lognormal(10.5, 0.5, 500)
    cuts = Distribution(incomes, None).choose_cuts()
    assert len(cuts) == 9 and all(cut % 500 == 0 for cut in cuts)
    assert Distribution(np.repeat([0.0, 1, 2], [900, 80, 20]), None).choose_cuts() == (1, 2)
