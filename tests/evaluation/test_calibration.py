"""The calibration intercept, slope and verdict, and the curves."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from logitserve.evaluation.calibration import assess_calibration
from logitserve.evaluation.curves import compute_curves, compute_gains
from logitserve.evaluation.sketch import PredictionSketch
from tests.evaluation.samples import make_output, simulate_predictions


def simulate_logits(row_count, intercept=0, slope=1, seed=0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1, 1.5, row_count)
    return (rng.random(row_count) < expit(intercept + slope * logits)).astype(int), logits


def assess(labels, logits, groups=None):
    return assess_calibration(PredictionSketch.from_batch(labels, *make_output(logits), groups), ["no", "yes"])


@pytest.mark.parametrize(("intercept", "slope"), [(-0.8, 1), (0.3, 0.2), (4, 2)])
def test_the_intercept_and_slope_equal_statsmodels(intercept, slope):
    labels, logits = simulate_logits(900, intercept, slope)
    groups = np.arange(900) // 3
    actual = assess(labels, logits, groups)
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": groups, "use_correction": False}, "tol": 1e-12}
    shifted = sm.GLM(labels, np.ones(900), sm.families.Binomial(), offset=logits).fit(**robust)
    scaled = sm.GLM(labels, sm.add_constant(logits), sm.families.Binomial()).fit(**robust)
    assert (actual.observed, actual.expected) == pytest.approx((labels.mean(), expit(logits).mean()))
    assert (actual.intercept, *actual.intercept_interval) == pytest.approx((*shifted.params, *shifted.conf_int()[0]))
    assert (actual.slope, *actual.slope_interval) == pytest.approx((scaled.params[1], *scaled.conf_int()[1]))
    assert actual.verdict == "miscalibrated"


@pytest.mark.parametrize(
    ("row_count", "intercept", "slope", "verdict"),
    [
        (2000, 0, 1, "calibrated"),
        (100_000, 0.1, 1.05, "calibrated"),  # significant, but too small to matter
        (2000, -0.35, 0.55, "miscalibrated"),  # the right mean
        (1000, -50, 1, "miscalibrated"),  # no positive row
        (20, 0, 1, "too few rows"),
        (1, 0, 1, "too few rows"),
    ],
)
def test_the_verdict(row_count, intercept, slope, verdict):
    assert assess(*simulate_logits(row_count, intercept, slope)).verdict == verdict


def test_calibrated_needs_a_narrow_interval_for_the_slope():
    results = [assess(*simulate_logits(count, seed=seed)) for count in (100, 400) for seed in range(30)]
    intervals = np.array([each.slope_interval for each in results if each.verdict == "calibrated"])
    assert len(intervals) > 20
    assert intervals.min() > 0.66 and intervals.max() < 1.5


@pytest.mark.parametrize(
    ("intercept", "slope", "faults", "words"),
    [(-1, 1, ["intercept"], "too high"), (-0.35, 0.55, ["slope"], "too extreme"), (0.6, 2, ["slope"], "too close")],
)
def test_the_summary_names_the_fault(intercept, slope, faults, words):
    actual = assess(*simulate_logits(3000, intercept, slope))
    assert actual.faults == faults
    assert words in actual.summary and ("expected" in actual.summary) == ("intercept" in faults)


@pytest.mark.parametrize("row_count", [40, 300])
def test_a_calibrated_model_is_seldom_called_miscalibrated(row_count):
    verdicts = [assess(*simulate_logits(row_count, seed=seed)).verdict for seed in range(200)]
    assert verdicts.count("miscalibrated") <= 10


def test_separated_or_constant_logits_have_no_slope():
    labels = np.repeat([0, 1], 50)
    for logits in (np.linspace(-3, 3, 100), np.zeros(100)):
        actual = assess(labels, logits)
        assert (actual.slope, actual.intercept) == (None, pytest.approx(0, abs=1e-8))


def test_confident_errors_are_miscalibrated():
    labels, logits = simulate_logits(500)
    assert assess(labels, 300 * logits).verdict == "miscalibrated"


def test_of_several_classes_the_worst_is_reported():
    labels, probabilities, predicted = simulate_predictions(3000, 3)
    labels[:1000] = 2
    actual = assess_calibration(PredictionSketch.from_batch(labels, probabilities, predicted), ["a", "b", "c"])
    assert (actual.class_, actual.verdict) == ("c", "miscalibrated")


def test_gains_equal_those_of_the_sorted_rows():
    labels, logits = simulate_logits(500)
    gains = compute_gains(PredictionSketch.from_batch(labels, *make_output(logits)))
    positives, probabilities = (each[np.argsort(-logits)].reshape(10, 50) for each in (labels, expit(logits)))
    assert [each.observed for each in gains] == pytest.approx(positives.mean(axis=1))
    assert [each.expected for each in gains] == pytest.approx(probabilities.mean(axis=1))
    assert [each.threshold for each in gains] == pytest.approx(probabilities.min(axis=1))
    assert [each.captured for each in gains] == pytest.approx(positives.sum(axis=1).cumsum() / labels.sum())
    tied = compute_gains(PredictionSketch.from_batch(np.sort(labels), *make_output(np.zeros(500))))
    assert [each.lift for each in tied] == pytest.approx([1] * 10)


def test_the_net_benefit_follows_its_definition_and_no_bin_has_under_ten_rows():
    labels, logits = simulate_logits(150)
    curves = compute_curves(PredictionSketch.from_batch(labels, *make_output(logits)))
    assert len(curves.decision) > 20
    for point in curves.decision:
        gains = np.where(labels, 1, -point.threshold / (1 - point.threshold))
        assert point.net_benefit == pytest.approx(np.mean(gains * (expit(logits) >= point.threshold)))
        assert point.net_benefit_all == pytest.approx(gains.mean())
    assert min(point.rows for point in curves.calibration) >= 10
