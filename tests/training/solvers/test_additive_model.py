import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

from logitserve.training.estimators.additive import AdditiveLogisticClassifier
from logitserve.training.solvers import selection
from logitserve.training.solvers.knots import Distribution
from logitserve.training.training_summary import describe_results
from tests.training.solvers.tables import fit_estimator, list_terms, simulate_table, train_model


def compute_logits(x):
    return 2 * np.sin(2 * x.a) + x.b + 1.5 * x.c * (x.kind == "y")


TABLE = simulate_table(2000, compute_logits, seed=2, number_count=4)
NEW_ROWS = simulate_table(2000, compute_logits, seed=1, number_count=4)


@pytest.fixture(scope="module")
def model():
    return train_model(TABLE)


def test_it_is_a_scikit_learn_estimator():
    results = check_estimator(AdditiveLogisticClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_the_true_terms_are_selected_and_their_intervals_cover(model):
    terms = model.artifact.encoding.terms
    selected = list_terms(terms, "spline") | list_terms(terms, "interaction")
    assert selected >= {"a", frozenset({"c", "kind"})} and len(selected) <= 3
    predictions, expected = model.predict(NEW_ROWS, notify=list), expit(compute_logits(NEW_ROWS))
    assert log_loss(NEW_ROWS.y, predictions.probability_1) < 1.04 * log_loss(NEW_ROWS.y, expected)
    assert expected.between(predictions.low_1, predictions.high_1).mean() > 0.88


def test_the_linear_model_is_validated_on_the_same_folds(model):
    linear = model.artifact.training.linear_metrics["log_loss"].value
    assert linear == pytest.approx(train_model(TABLE, terms="linear").metrics["log_loss"]["value"], abs=0.003)
    assert model.metrics["log_loss"]["value"] < 0.85 * linear
    summary = describe_results(model.artifact)
    assert f"{linear:.3f}" in summary and "c:kind" in summary


def test_a_curve_is_flat_beyond_the_training_range_with_a_warning(model):
    rows = pd.concat([TABLE.head(1)] * 3).assign(a=[TABLE.a.max(), 10, 1000])
    predictions = model.predict(rows, notify=list)
    assert predictions.probability_1.nunique() == 1
    assert ["outside" in str(text) for text in predictions.warnings] == [False, True, True]


def test_only_a_gross_outlier_is_clipped_and_it_gets_a_warning():
    table = simulate_table(500, lambda x: 2 * x.a, number_count=1)
    table.loc[0, ["a", "y"]] = 500, 0
    model = train_model(table, keep="a", linear="a")
    predictions = model.predict(table, notify=list)
    assert model.metrics["auc"]["value"] > 0.8
    assert np.flatnonzero(["outside" in str(text) for text in predictions.warnings]).tolist() == [0]


def test_the_estimator_is_the_model_that_train_fits(model):
    estimator = AdditiveLogisticClassifier().fit(pl.from_pandas(TABLE.drop(columns="y")), TABLE.y)
    probabilities = estimator.predict_proba(pl.from_pandas(NEW_ROWS.drop(columns="y")))[:, 1]
    np.testing.assert_allclose(probabilities, model.predict(NEW_ROWS, notify=list).probability_1, atol=2e-3)


def test_the_estimator_accepts_unseen_levels_and_missing_values():
    estimator = fit_estimator(simulate_table(300, lambda x: x.a + (x.kind == "y"), number_count=1))
    rows = pd.DataFrame({"a": [0, 0, 0, 0, np.nan], "kind": ["x", "y", "new", None, "x"]})
    low, high, unseen, missing, imputed = estimator.decision_function(rows)
    assert low < unseen == missing < high and imputed == pytest.approx(low, abs=0.2)


def test_the_estimator_reads_a_level_in_any_dtype_or_spelling():
    table = simulate_table(300, lambda x: 3 * (x.kind == "y"), number_count=1)
    estimator = fit_estimator(table.assign(kind=pd.Categorical(1 + (table.kind == "y"))))
    expected = estimator.decision_function(pd.DataFrame({"a": 0, "kind": pd.Categorical([1, 2])}))
    assert expected[1] - expected[0] > 2
    for kinds in ([1, 2], [1.0, 2.0], [" 1", "2.0"]):
        np.testing.assert_array_equal(estimator.decision_function(pd.DataFrame({"a": 0, "kind": kinds})), expected)
    with pytest.raises(ValueError, match='Row 2 of X: a is "high"'):
        estimator.predict(pd.DataFrame({"a": ["1", "high"], "kind": 1}))


def test_options_force_and_forbid_terms():
    terms = fit_estimator(TABLE, spline=["d"], interaction=["a:b"], linear=["a", "c"]).terms_
    assert list_terms(terms, "spline") == {"d"}
    products = [term for term in terms if term.type == "interaction" and {"a", "c"} & set(term.fields)]
    assert [(term.name, term.first.type) for term in products] == [("a:b", "linear")]


def test_the_selection_stays_within_max_weights():
    estimator = fit_estimator(TABLE, max_weights=30)
    assert list_terms(estimator.terms_, "spline") == {"a"} and estimator.weights_.size <= 31


def test_three_classes_get_curves():
    table = simulate_table(900, lambda x: 0, number_count=2)
    logits = np.column_stack([0 * table.a, table.a**2 - 1, 2 * table.b])
    table["y"] = (logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=1)
    estimator = fit_estimator(table)
    expected = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert list_terms(estimator.terms_, "spline") == {"a"}
    assert np.abs(estimator.predict_proba(table.drop(columns="y")) - expected).mean() < 0.04


def test_a_missing_value_that_predicts_the_label_is_used():
    table = simulate_table(400, lambda x: x.a - 1 + 3 * (x.index < 30), number_count=2)
    table.loc[:29, "b"] = np.nan
    probabilities = fit_estimator(table).predict_proba(table.drop(columns="y"))[:, 1]
    assert probabilities[:30].mean() > 0.65


def test_small_tables_lose_nothing_to_the_search():
    losses, selected_count = [], 0
    for seed in range(8):
        table = simulate_table(2150, lambda x: x.a - x.b / 2, seed, number_count=8)
        estimator = fit_estimator(table.head(150))
        selected_count += sum(term.type in ("spline", "interaction") for term in estimator.terms_)
        rows = table.tail(2000)
        losses.append(
            log_loss(rows.y, estimator.predict_proba(rows.drop(columns="y")))
            / log_loss(rows.y, expit(rows.a - rows.b / 2))
        )
    assert np.mean(losses) < 1.08 and selected_count <= 2


def test_noise_is_not_mistaken_for_signal_by_the_held_out_metrics():
    model = train_model(simulate_table(600, lambda x: 0, number_count=20))
    assert model.metrics["auc"]["low"] < 0.5 and model.metrics["log_loss"]["value"] == pytest.approx(
        np.log(2), abs=0.01
    )


def test_clusters_are_not_memorised_by_curves():
    rng = np.random.default_rng(0)
    patients = simulate_table(60, lambda x: 0).assign(patient_id=range(60), effect=2 * rng.normal(size=60))
    table = patients.loc[patients.index.repeat(20)].assign(visit=rng.normal(size=1200))
    table["y"] = (rng.logistic(size=1200) < table.pop("effect") + table.visit).astype(int)
    assert {term.type for term in train_model(table).artifact.encoding.terms} == {"linear", "levels"}


def test_undersampling_the_search_keeps_the_rare_class_and_the_calibration(monkeypatch):
    monkeypatch.setattr(selection, "MAX_SEARCH_ROWS", 600)
    table = simulate_table(12_000, lambda x: 2 * np.abs(x.a) - 6.5, number_count=1)
    estimator = fit_estimator(table)
    assert list_terms(estimator.terms_, "spline") == {"a"}
    assert estimator.predict_proba(table.drop(columns="y"))[:, 1].mean() == pytest.approx(table.y.mean())


@given(st.integers(0, 10_000), st.integers(2, 400), st.sampled_from([0, 1, 6]), st.booleans())
def test_every_inner_knot_has_five_rows_on_each_side_and_discloses_none(seed, row_count, digits, has_tails):
    rng = np.random.default_rng(seed)
    column = np.append((rng.lognormal(size=row_count) * (rng.random(row_count) < 0.7)).round(digits), -1)
    knots = Distribution(column, None).choose_knots(16, column.min(), column.max(), has_tails=has_tails)
    assert (knots[0], knots[-1]) == (column.min(), column.max()) and (np.diff(knots) > 0).all()
    assert all(np.count_nonzero(column == knot) not in range(1, 5) for knot in knots[1:-1])
    assert len(knots) == 2 or np.bincount(np.searchsorted(knots[1:-1], column)).min() >= 5


def test_a_wide_table_gets_its_few_curves_through_screening():
    table = simulate_table(1500, lambda x: 2 * np.abs(x.a) - 1.6 + np.sin(3 * x.b), number_count=2)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 70))).add_prefix("x")
    assert list_terms(fit_estimator(table.join(noise)).terms_, "spline") == {"a", "b"}
