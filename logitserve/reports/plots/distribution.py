"""Where a number's training values lie, from its stored histogram."""

import numpy as np

from logitserve.model.artifact import Histogram
from logitserve.model.features import Floats, Number


def get_bin_edges(feature: Number, histogram: Histogram) -> Floats:
    """Return the edges of all bins, including the outer two."""
    low, high = feature.training_range
    return np.array([low, *histogram.edges, high]).clip(low, high)


def find_logarithmic_unit(edges: Floats) -> float | None:
    """Return the value from which the axis should be logarithmic, if a long tail would fill most of a linear one."""
    positive = edges[:-1][edges[:-1] > 0]
    if edges[0] < 0 or not positive.size or edges[-1] < 5 * edges[-2]:
        return None
    return float(max(positive[0], edges[-1] / 1e5))


def compute_density(edges: Floats, histogram: Histogram) -> tuple[Floats, Floats]:
    """Return the edges and heights of the bars. A bin ends at its edge, and a dominant value has one of no width."""
    span, shares = edges[-1] - edges[0], np.array(histogram.shares[: len(edges) - 1])
    if span <= 50 and np.abs(edges - edges.round()).max() < 1e-9:  # whole numbers, each in the middle of a unit
        edges = np.r_[edges[0] - 1, np.floor(edges[1:])] + 0.5
    is_point = np.r_[np.diff(edges) < span * 1e-9, False]
    edges = np.minimum.accumulate((edges - is_point * span / 50)[::-1])[::-1]
    heights = shares / np.maximum(np.diff(edges), span / 200)
    # A bar that has rows is about one pixel high at least, so that it stays visible.
    return edges, np.where(heights > 0, np.maximum(heights, heights.max() / 25), 0)
