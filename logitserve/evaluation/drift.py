"""How far the distribution of a feature, or of a probability, has moved since training."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import Field

from logitserve.evaluation.sketch import hash_keys, list_scored_classes
from logitserve.model.artifact import Histogram, ModelArtifact
from logitserve.model.features import Feature, Floats, FrozenModel, Integers, Number

MODERATE_PSI, MAJOR_PSI = 0.1, 0.25
_SIGNIFICANCE_LEVEL = 0.01
_MIN_TAIL_BIN_ROWS = 5
_RANGE_BIN_COUNT = 2
_BUCKET_COUNT = 64
PROBABILITY = Number(name="probability", label="Probability")


class Drift(FrozenModel):
    psi: float = Field(description="The population stability index.")
    verdict: Literal["stable", "moderate", "major", "too few rows"]

    @property
    def is_significant(self) -> bool:
        return self.verdict in ("moderate", "major")


def compute_histogram(feature: Feature, column: Floats, counts: Floats | None = None) -> Histogram:
    """`counts` are frequency weights."""
    is_quantity = ~np.isnan(feature.mask_special(column)) & feature.is_number
    edges = _choose_edges(column[is_quantity], None if counts is None else counts[is_quantity])
    totals = np.bincount(_assign_stored_bins(feature, edges, column), counts, len(feature.list_bin_labels(edges)) + 2)
    low, high = feature.seen_range
    own_range = column[is_quantity].min(initial=low), column[is_quantity].max(initial=high)
    shares = (totals / totals.sum()).tolist()
    return Histogram(edges=edges, shares=shares, range=None if own_range == (low, high) else own_range)


def list_monitored_variables(model: ModelArtifact) -> list[tuple[int, Feature, Histogram]]:
    """Each variable whose drift is measured, with its column in the matrix of variables."""
    variables, histograms = enumerate(model.variables.values()), model.histograms
    return [(i, each, histograms[each.name]) for i, each in variables if each.has_drift and each.name in histograms]


def compute_probability_histograms(
    classes: Sequence[str], probabilities: Floats, counts: Floats | None = None
) -> dict[str, Histogram]:
    """Of the positive class, or of each of more than two classes."""
    indices = list_scored_classes(len(classes))
    rounded = round_probabilities(probabilities)
    return {classes[index]: compute_histogram(PROBABILITY, rounded[:, index], counts) for index in indices}


def round_probabilities(probabilities: Floats) -> Floats:
    """To single precision. Rows that tie at an edge would otherwise change bins with the last digit."""
    return probabilities.astype(np.float32).astype(float)


def get_expected_shares(histogram: Histogram) -> Floats:
    """The training share of each bin of `assign_bins`."""
    return np.array([*histogram.shares, *[0.0] * _RANGE_BIN_COUNT])


def list_bin_labels(feature: Feature, histogram: Histogram) -> list[str]:
    return [*feature.list_bin_labels(histogram.edges), "other", "missing", "below range", "above range"]


def assign_bins(feature: Feature, histogram: Histogram, column: Floats) -> Integers:
    """The bins are those of `list_bin_labels`."""
    bins = _assign_stored_bins(feature, histogram.edges, column)
    if feature.is_number:
        (low, high), column = histogram.range or feature.seen_range, feature.mask_special(column)
        bins[(column < low) & (column > -np.inf)] = len(histogram.shares)
        bins[(column > high) & (column < np.inf)] = len(histogram.shares) + 1
    return bins


def assign_buckets(groups: Integers) -> Integers:
    """Return the bucket index of each group key."""
    return hash_keys(groups) % _BUCKET_COUNT


def count_bins(
    feature: Feature,
    histogram: Histogram,
    column: Floats,
    counts: Floats | None = None,
    buckets: Integers | None = None,
) -> Floats:
    """Buckets × bins. `buckets` come from `assign_buckets`; without them there is one."""
    bins, bin_count = assign_bins(feature, histogram, column), len(histogram.shares) + _RANGE_BIN_COUNT
    if buckets is None:
        return np.bincount(bins, counts, bin_count).astype(float)[None]
    cells = buckets * bin_count + bins
    return np.bincount(cells, counts, _BUCKET_COUNT * bin_count).astype(float).reshape(_BUCKET_COUNT, bin_count)


def assess_drift(
    feature: Feature,
    histogram: Histogram,
    training_row_count: float,
    bucket_counts: Floats,
    test_count: int = 1,
    training_group_count: int | None = None,
) -> Drift:
    """`bucket_counts` come from `count_bins`. The significance level is shared among `test_count` tests."""
    expected, counts = get_expected_shares(histogram) * training_row_count, bucket_counts.sum(axis=0)
    is_used = (expected > 0) | (counts > 0)
    # An empty bin counts as half a row, which keeps the logarithm finite.
    expected, observed = np.where(expected > 0, expected, 0.5)[is_used], np.maximum(counts, 0.5)[is_used]
    quantile = _compute_critical_value(max(1, len(expected) - 1), _SIGNIFICANCE_LEVEL / test_count)
    psi = _compute_psi(expected, observed)
    design_effect = _estimate_design_effect(bucket_counts)
    # The training rows are taken to have the same design effect, up to the mean size of their groups.
    training_variance = min(design_effect / training_row_count, 1 / (training_group_count or training_row_count))
    is_significant = psi > quantile * (training_variance + design_effect / max(1, counts.sum()))

    largest = expected.argmax()
    if feature.is_number and len(expected) > 1 and 2 * expected[largest] > expected.sum():
        # A bin with most of the rows, as in a column of mostly zeros, would hide any change in the others.
        weights = np.ones(len(expected))
        weights[largest] = expected.sum() / expected[largest] - 1
        psi = max(psi, _compute_psi(expected * weights, observed * weights))
    if psi < MODERATE_PSI:
        return Drift(psi=psi, verdict="stable")
    return Drift(psi=psi, verdict="too few rows" if not is_significant else "moderate" if psi < MAJOR_PSI else "major")


def _compute_critical_value(degrees: int, significance_level: float) -> float:
    """Of χ², by Wilson and Hilferty's approximation. Importing scipy would take longer than most evaluations."""
    variance = 2 / (9 * degrees)
    return degrees * NormalDist(1 - variance, math.sqrt(variance)).inv_cdf(1 - significance_level) ** 3


def _estimate_design_effect(bucket_counts: Floats) -> float:
    """How far groups inflate the variance of the shares: χ² between the buckets, for each degree of freedom."""
    observed = bucket_counts[np.ix_(bucket_counts.any(axis=1), bucket_counts.any(axis=0))]
    if min(observed.shape) < 2:
        return 1.0
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    degrees = (observed.shape[0] - 1) * (observed.shape[1] - 1)
    return max(1.0, float((np.square(observed - expected) / expected).sum() / degrees))


def _compute_psi(expected_counts: Floats, observed_counts: Floats) -> float:
    expected, observed = expected_counts / expected_counts.sum(), observed_counts / observed_counts.sum()
    return float((observed - expected) @ np.log(observed / expected))


def _choose_edges(values: Floats, counts: Floats | None) -> list[float]:
    """The deciles. Where one value holds most of the rows, it gets its own bin and the others get quintiles."""
    if not values.size:
        return []
    edges = _compute_quantiles(values, counts, 10)
    median = edges[4]
    if np.average(values == median, weights=counts) > 0.5:
        is_other = values != median
        bin_count = min(5, int(is_other.sum()) // _MIN_TAIL_BIN_ROWS)
        other_edges = _compute_quantiles(values[is_other], None if counts is None else counts[is_other], bin_count)
        edges = np.array([*other_edges, median, *([np.nextafter(median, -np.inf)] if values.min() < median else [])])
    # A bin ends at its edge, so an edge at the maximum moves down to the next value.
    below = values[values < values.max()]
    return list(map(float, np.unique(np.minimum(edges, below.max()) if below.size else edges)))


def _compute_quantiles(values: Floats, counts: Floats | None, bin_count: int) -> Floats:
    if bin_count < 2:
        return np.empty(0)
    levels = np.arange(1, bin_count) / bin_count
    if counts is None:
        return np.quantile(np.sort(values), levels)  # A vectorised sort is faster than selecting several ranks.
    return np.quantile(values, levels, weights=counts, method="inverted_cdf")


def _assign_stored_bins(feature: Feature, edges: list[float], column: Floats) -> Integers:
    bins = feature.assign_bins(edges, column)
    if not (is_finite := np.isfinite(column)).all():
        bins = np.where(is_finite, bins, len(feature.list_bin_labels(edges)) + np.isnan(column))
    return np.asarray(bins, dtype=np.intp)
