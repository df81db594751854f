"""The forest plot: a class's odds ratios on a logarithmic axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from logitserve.reports.card.effect_panels import MAX_LEVEL_COUNT, select_largest
from logitserve.reports.odds_ratios import OddsRatio
from logitserve.reports.plots.intervals import IntervalPlot, plot_odds_ratios

_MAX_ROW_COUNT = 100


@dataclass(frozen=True)
class Forest:
    class_name: str
    rows: list[OddsRatio]
    omitted_count: int
    intervals: IntervalPlot


def build_forest(class_name: str, odds_ratios: Sequence[OddsRatio]) -> Forest | None:
    """Of too many ratios, those furthest from 1 are kept."""
    own = [ratio for ratio in odds_ratios if ratio.class_name == class_name]
    by_field = [list(group) for _, group in groupby(own, key=lambda ratio: ratio.feature.name)]
    rows = _keep_strongest(
        [row for group in by_field for row in _keep_strongest(group, MAX_LEVEL_COUNT)], _MAX_ROW_COUNT
    )
    if not rows:
        return None
    return Forest(class_name, rows, len(own) - len(rows), plot_odds_ratios(np.array([row.ratios for row in rows])))


def _keep_strongest(ratios: list[OddsRatio], count: int) -> list[OddsRatio]:
    return [ratios[index] for index in select_largest(np.abs([ratio.log_ratio for ratio in ratios]), count)]
