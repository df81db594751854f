"""Metrics and their intervals, against scikit-learn, statsmodels and simulation."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from logitserve.evaluation import sketch as sketch_module
from logitserve.evaluation.comparison import PairedSketch, compare_metrics
from logitserve.evaluation.metrics import compute_baseline, estimate_metrics
from logitserve.evaluation.sketch import PredictionSketch
from tests.evaluation.samples import make_output, simulate_predictions, sketch_in_batches, to_array


def estimate(*arrays, **keywords):
    return estimate_metrics([PredictionSketch.from_batch(*arrays, **keywords)])


def compute_expected_metrics(labels, probabilities, predicted, weights=None):
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted, sample_weight=weights),
        "log_loss": metrics.log_loss(labels, probabilities, sample_weight=weights),
    }
    if probabilities.shape[1] > 2:
        return expected | {
            "auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr", sample_weight=weights)
        }
    return expected | {
        "sensitivity": metrics.recall_score(labels, predicted, sample_weight=weights),
        "specificity": metrics.recall_score(labels, predicted, pos_label=0, sample_weight=weights),
        "precision": metrics.precision_score(labels, predicted, sample_weight=weights, zero_division=0),
        "auc": metrics.roc_auc_score(labels, probabilities[:, 1], sample_weight=weights),
        "average_precision": metrics.average_precision_score(labels, probabilities[:, 1], sample_weight=weights),
        "ks": np.abs(np.subtract(*metrics.roc_curve(labels, probabilities[:, 1], sample_weight=weights)[:2])).max(),
        "brier": metrics.brier_score_loss(labels, probabilities[:, 1], sample_weight=weights),
    }


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(("row_count", "tolerance"), [(300, 1e-12), (60_000, 5e-5)])
def test_weighted_metrics_equal_scikit_learns(class_count, row_count, tolerance):
    labels, probabilities, predicted = simulate_predictions(row_count, class_count)
    weights = np.random.default_rng(1).uniform(0.5, 3, row_count)
    actual = estimate_metrics([sketch_in_batches(5, labels, probabilities, predicted, None, None, weights)])
    expected = compute_expected_metrics(labels, probabilities, predicted, weights)
    for name in {"average_precision", "ks"} & expected.keys():  # Binning moves these by more.
        assert actual.pop(name).value == pytest.approx(expected.pop(name), abs=30 * tolerance)
    assert {name: each.value for name, each in actual.items()} == pytest.approx(expected, abs=tolerance)


def test_ks_equals_scipys():
    labels, probabilities, predicted = simulate_predictions(300)
    expected = ks_2samp(probabilities[labels == 0, 1], probabilities[labels == 1, 1]).statistic
    assert estimate(labels, probabilities, predicted)["ks"].value == pytest.approx(expected)


def test_the_intervals_of_precision_and_ranking_metrics_cover_the_population_values():
    labels, probabilities, predicted = simulate_predictions(200_000)
    expected, rng = compute_expected_metrics(labels, probabilities, predicted), np.random.default_rng(0)
    results = [estimate(labels[r], probabilities[r], predicted[r]) for r in rng.integers(200_000, size=(300, 1000))]
    for name in ("precision", "average_precision", "ks"):
        assert 0.9 < np.mean([each[name].low < expected[name] < each[name].high for each in results]) < 0.985


def test_the_interval_of_a_share_is_wilsons_and_copies_do_not_narrow_it():
    labels, probabilities, predicted = simulate_predictions(300)
    expected = proportion_confint((labels == predicted).sum(), 300, method="wilson")
    rows = np.tile(np.arange(300), 3)
    for actual in (
        estimate(labels, probabilities, predicted),
        estimate(labels[rows], probabilities[rows], predicted[rows], groups=rows),
    ):
        assert (actual["accuracy"].low, actual["accuracy"].high) == pytest.approx(expected)


def test_the_variance_with_groups_and_weights_equals_statsmodels():
    labels, probabilities, predicted = simulate_predictions(600)
    losses = -np.log(probabilities[np.arange(600), labels])
    groups, weights = np.argsort(np.argsort(losses)) // 10, np.random.default_rng(1).uniform(0.5, 3, 600)
    regression = sm.WLS(losses, np.ones(600), weights)
    clustered = regression.fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})
    for own_groups, expected in ((groups, clustered), (None, regression.fit(cov_type="HC0"))):
        actual = estimate(labels, probabilities, predicted, own_groups, weights=weights)["log_loss"]
        assert np.log(actual.high / actual.value) * actual.value == pytest.approx(1.959964 * expected.bse[0])


@pytest.mark.parametrize("group_count", [1, 4])
def test_few_groups_never_narrow_an_interval(group_count):
    arrays = simulate_predictions(400)
    independent, grouped = to_array(estimate(*arrays)), to_array(estimate(*arrays, np.arange(400) % group_count))
    assert (np.ptp(grouped, axis=1) >= np.ptp(independent, axis=1) - 1e-12).all()


@given(st.integers(0, 1000), st.integers(2, 4), st.booleans())
def test_counts_equal_the_expanded_table(seed, class_count, is_grouped):
    arrays = simulate_predictions(80, class_count, seed)
    counts = np.random.default_rng(seed).integers(0, 5, 80)
    rows = np.repeat(np.arange(80), counts)
    expanded = estimate(*(array[rows] for array in arrays), rows // 2 if is_grouped else None)
    counted = estimate(*arrays, np.arange(80) // 2 if is_grouped else None, counts.astype(float))
    np.testing.assert_allclose(to_array(counted), to_array(expanded), atol=1e-12)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_large_sketch_is_bounded_and_independent_of_order_and_batches(monkeypatch, is_grouped):
    arrays = (*simulate_predictions(120_000), np.arange(120_000) // 3 * 256 if is_grouped else None)
    sketch = sketch_in_batches(7, *arrays)
    assert len(pickle.dumps(sketch + sketch)) == len(pickle.dumps(sketch)) < 3e6
    binned = to_array(estimate_metrics([sketch]))
    np.testing.assert_allclose(to_array(estimate_metrics([sketch_in_batches(2, *arrays, seed=1)])), binned, atol=1e-12)

    monkeypatch.setattr(sketch_module, "MAX_EXACT_ROWS", 10**9)
    exact = to_array(estimate(*arrays))
    np.testing.assert_allclose(np.ptp(binned, axis=1), np.ptp(exact, axis=1), rtol=0.2 if is_grouped else 1e-3)


def test_a_metric_that_needs_an_absent_class_is_omitted():
    probabilities, predicted = make_output(np.array([-800.0, 0.0, 800.0]))
    assert list(estimate(np.zeros(3, int), probabilities, predicted)) == [
        "accuracy",
        "specificity",
        "precision",
        "log_loss",
        "brier",
    ]
    assert estimate(np.zeros(0, int), probabilities[:0], predicted[:0]) == {}


def test_the_baseline_predicts_the_class_frequencies():
    labels = np.repeat([0, 1], [30, 10])
    expected = compute_expected_metrics(labels, np.tile([0.75, 0.25], (40, 1)), np.zeros(40, int))
    assert compute_baseline(np.array([30, 10])) == pytest.approx(expected | {"precision": 0.25})


@pytest.mark.parametrize("sensitivity", [0.5, 0.98, 1])
def test_the_threshold_is_a_quantile_of_the_positive_rows(sensitivity):
    labels, probabilities, predicted = simulate_predictions(200)
    counts = np.random.default_rng(1).integers(1, 4, 200)
    sketch = PredictionSketch.from_batch(labels, probabilities, predicted, counts=counts.astype(float))
    expected = np.quantile(np.repeat(probabilities[:, 1], counts * labels), 1 - sensitivity)
    assert sketch.find_threshold(sensitivity) == pytest.approx(expected)


@pytest.mark.parametrize("class_count", [2, 3])
def test_probabilities_alone_estimate_the_metrics_of_a_calibrated_model(class_count):
    labels, probabilities, predicted = simulate_predictions(40_000, class_count)
    actual = estimate_metrics([PredictionSketch.from_probabilities(probabilities, predicted)])
    expected = compute_expected_metrics(labels, probabilities, predicted)
    assert {name: each.value for name, each in actual.items()} == pytest.approx(expected, abs=0.008)


@pytest.mark.parametrize(("row_count", "tolerance"), [(500, 1e-6), (60_000, 0.2)])
def test_a_paired_difference_has_the_standard_error_of_the_expanded_rows(row_count, tolerance):
    rng = np.random.default_rng(0)
    logits, counts = rng.normal(size=row_count), rng.integers(1, 6, row_count)
    labels = (rng.random(row_count) < expit(logits)).astype(int)
    first, second = make_output(logits), make_output(logits + rng.normal(size=row_count) / 3)
    actual = compare_metrics(PairedSketch.from_batch(labels, first, second, counts=counts.astype(float)))

    rows = np.repeat(np.arange(row_count), counts)
    differences = np.log(second[0][rows, labels[rows]] / first[0][rows, labels[rows]])
    assert actual["log_loss"].value == pytest.approx(differences.mean(), abs=1e-5)
    margin = 1.959964 * differences.std() / np.sqrt(len(rows))
    assert actual["log_loss"].high - actual["log_loss"].value == pytest.approx(margin, rel=tolerance)
    first_auc, second_auc = (metrics.roc_auc_score(labels[rows], each[0][rows, 1]) for each in (first, second))
    assert actual["auc"].value == pytest.approx(first_auc - second_auc, abs=1e-4)
