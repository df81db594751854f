"""The population stability index and its verdict."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import logitserve
from logitserve.evaluation.drift import (
    assess_drift,
    assign_buckets,
    compute_histogram,
    compute_probability_histograms,
    count_bins,
)
from logitserve.evaluation.results import build_evaluation, summarize_batch
from logitserve.model.artifact import Histogram
from logitserve.model.features import Category, Number


def assess(training, new, histogram=None):
    feature = Number(name="x", label="x", training_range=(np.nanmin(training), np.nanmax(training)))
    histogram = histogram or compute_histogram(feature, training)
    return assess_drift(feature, histogram, len(training), count_bins(feature, histogram, new))


def simulate_arrears(rng, share, row_count=1200):
    return np.where(rng.random(row_count) < share, rng.lognormal(5, 0.7, row_count), 0)


def test_the_index_follows_its_definition():
    feature = Category(name="x", label="x", levels=["a", "b"], reference="a", nullable=True)
    histogram = compute_histogram(feature, np.repeat([0, 1, np.nan], [500, 300, 200]))
    counts = count_bins(feature, histogram, np.repeat([0, 1, np.nan], [300, 500, 200]))
    actual = assess_drift(feature, histogram, 1000, counts)
    assert (actual.psi, actual.verdict) == (pytest.approx(0.4 * np.log(5 / 3)), "moderate")


@pytest.mark.parametrize(("shift", "verdict"), [(0, "stable"), (0.42, "moderate"), (1, "major")])
def test_the_verdict_grows_with_the_shift(shift, verdict):
    rng = np.random.default_rng(0)
    assert assess(rng.normal(size=5000), rng.normal(shift, size=5000)).verdict == verdict


def test_a_large_index_that_chance_explains_is_not_drift():
    rng = np.random.default_rng(0)
    results = [assess(rng.normal(size=300), rng.normal(size=30)) for _ in range(100)]
    assert sum(result.psi > 0.1 for result in results) > 80
    assert sum(result.is_significant for result in results) <= 3


def test_repeated_visits_are_no_more_evidence_than_their_ids():
    rng, groups = np.random.default_rng(0), np.arange(100).repeat(20)

    def is_significant(within_deviation, shift):
        training, new = rng.normal(size=(2, 100))[:, groups] + within_deviation * rng.normal(size=(2, 2000))
        feature = Number(name="x", label="x", training_range=(training.min(), training.max()))
        histogram = compute_histogram(feature, training)
        counts = count_bins(feature, histogram, new + shift, buckets=assign_buckets(groups))
        return assess_drift(feature, histogram, 2000, counts, training_group_count=100).is_significant

    assert sum(is_significant(0, shift=0) for _ in range(50)) <= 4
    assert is_significant(0, shift=1.5) and is_significant(10, shift=4.5)


@pytest.mark.parametrize("share", [0.03, 0.08, 0.3])
def test_a_change_in_a_mostly_zero_column_is_drift(share):
    rng = np.random.default_rng(0)
    training, new = simulate_arrears(rng, share), simulate_arrears(rng, share)
    for changed in (new * 100, new / 100, simulate_arrears(rng, 3 * share)):
        assert assess(training, changed).is_significant
    assert sum(assess(training, simulate_arrears(rng, share)).is_significant for _ in range(50)) <= 2


def test_a_format_1_histogram_with_one_edge_sees_a_change_of_unit():
    rng = np.random.default_rng(0)
    training, new = simulate_arrears(rng, 0.05), simulate_arrears(rng, 0.05)
    histogram = Histogram(edges=[0], shares=[np.mean(training == 0), np.mean(training > 0), 0, 0])
    assert assess(training, new, histogram).verdict == "stable"
    assert assess(training, new * 100, histogram).verdict == "major"


def test_tied_probabilities_that_differ_in_the_last_digit_have_not_drifted():
    positive = np.repeat([0.1, 0.3, 0.7], 300)
    probabilities, artifact = np.c_[1 - positive, positive], logitserve.load_model("exam").artifact
    histograms = compute_probability_histograms(artifact.classes, probabilities)
    artifact = artifact.model_copy(update={"probability_histograms": histograms})
    sketch = summarize_batch(artifact, np.full((900, 2), 70.0), np.nextafter(probabilities, 1), np.zeros(900, int))
    assert build_evaluation(artifact, "v", sketch).probability_drift.psi == pytest.approx(0)


@given(st.lists(st.sampled_from([-1e100, -2.5, 0, 0, 0, 0, 1e-300, 1, 7, 1e100, np.nan]), min_size=20))
def test_the_training_rows_have_not_drifted(values):
    column = np.array([*values, 0] * 10)
    assert assess(column, column).psi == pytest.approx(0, abs=1e-12)
