"""Where a field's training values lie, from its stored histogram."""

from typing import NamedTuple

import numpy as np

from logitserve.model.artifact import Histogram
from logitserve.model.features import Category, Floats, Number
from logitserve.model.terms import list_level_names

_MAX_LEVEL_COUNT = 10


class Level(NamedTuple):
    position: int  # on the axis of an effect
    name: str | None
    share: float | None

    @property
    def label(self) -> str:
        return "(missing)" if self.name is None else self.name


def list_common_levels(feature: Category, histogram: Histogram | None) -> list[Level]:
    """The commonest levels, in their own order."""
    levels = [
        Level(index, name, histogram.shares[-1 if name is None else index] if histogram else None)
        for index, name in enumerate(list_level_names(feature))
    ]
    return sorted(sorted(levels, key=lambda level: -(level.share or 0))[:_MAX_LEVEL_COUNT])


def get_bin_edges(feature: Number, histogram: Histogram) -> Floats:
    """Of every bin, the first and the last included."""
    low, high = feature.training_range
    return np.array([low, *histogram.edges, high]).clip(low, high)


def find_logarithmic_unit(edges: Floats) -> float | None:
    """If a long tail would take up most of a linear axis, the value from which the axis should be logarithmic."""
    positive = edges[:-1][edges[:-1] > 0]
    if edges[0] < 0 or not positive.size or edges[-1] < 6 * edges[-2]:
        return None
    return float(max(positive[0], edges[-1] / 1e5))


def compute_density(edges: Floats, histogram: Histogram) -> tuple[Floats, Floats]:
    """The edges and heights of the bars. A bin ends at its edge, and a dominant value has one of no width."""
    span = edges[-1] - edges[0]
    if span <= 50 and np.abs(edges - edges.round()).max() < 1e-9:  # whole numbers, each in the middle of a unit
        edges = np.r_[edges[0] - 1, np.floor(edges[1:])] + 0.5
    is_point = np.r_[np.diff(edges) < span * 1e-9, False]
    edges = np.minimum.accumulate((edges - is_point * span / 50)[::-1])[::-1]
    heights = np.array(histogram.shares[:-2]) / np.maximum(np.diff(edges), span / 200)
    # The bar of a dominant value is cut short and that of a long tail is raised, so that all stay visible.
    heights = heights.clip(max=3 * np.sort(heights)[-2] or None)
    return edges, np.where(heights > 0, np.maximum(heights, heights.max() / 25), 0)
