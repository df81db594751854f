"""The histograms that a model stores, with which later rows are compared."""

from collections.abc import Sequence
from typing import TypedDict

from logitserve.evaluation.drift import compute_histogram, compute_probability_histograms
from logitserve.evaluation.sketch import multiply_weights, sum_weights
from logitserve.model.artifact import Histogram
from logitserve.model.features import Feature, Floats


class DriftBaseline(TypedDict):
    """Keys of `ModelArtifact`."""

    histograms: dict[str, Histogram]
    probability_histograms: dict[str, Histogram]
    effective_rows: float


def compute_drift_baseline(
    features: Sequence[Feature],
    classes: Sequence[str],
    values: Floats,
    probabilities: Floats,
    counts: Floats | None,
    weights: Floats | None,
    row_count: float,
) -> DriftBaseline:
    """The arrays hold a random sample of `row_count` rows, with their frequency weights and sampling weights."""
    totals = multiply_weights(counts, weights)
    if weights is not None:
        weight_sum, square_sum = sum_weights(counts, weights)
        row_count *= weight_sum**2 / square_sum / (len(weights) if counts is None else counts.sum())
    columns = zip(features, values.T, strict=True)
    return DriftBaseline(
        histograms={feature.name: compute_histogram(feature, column, totals) for feature, column in columns},
        probability_histograms=compute_probability_histograms(classes, probabilities, totals),
        effective_rows=float(row_count),
    )
