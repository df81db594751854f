"""The forest plot: odds ratios on a logarithmic axis."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from logitserve.model.artifact import ModelArtifact
from logitserve.model.coefficients import Coefficient
from logitserve.model.features import Category, Feature
from logitserve.model.predictor import Z_95
from logitserve.model.terms import Linear
from logitserve.reports.axis import Axis
from logitserve.reports.card.distribution import list_common_levels

_MAX_LOG_RATIO = math.log(1000)
_MAX_ROW_COUNT = 100
_TICK_RATIOS = (1, 10, 0.1, 100, 0.01, 1000, 0.001, 2, 0.5, 5, 0.2, 1.5, 1.2, 0.8, 1.1, 0.9)

type Interval = tuple[float, float, float]  # low, value, high


@dataclass(frozen=True)
class ForestPlotRow:
    feature: Feature
    level: str | None
    step: float | None  # the increase in a number; None for a level or a missing value
    log_ratios: Interval
    p_value: float | None

    @property
    def ratios(self) -> list[float]:
        return [math.exp(min(log_ratio, 700)) for log_ratio in self.log_ratios]


@dataclass(frozen=True)
class ForestPlot:
    class_name: str
    rows: list[ForestPlotRow]
    omitted_count: int
    axis: Axis  # of the log odds ratio


def list_odds_ratios(artifact: ModelArtifact, coefficients: Iterable[Coefficient]) -> list[ForestPlotRow]:
    """A row for each coefficient of one field."""
    features = {feature.name: feature for feature in artifact.features}
    scales = {term.field: term.scale for term in artifact.encoding.terms if isinstance(term, Linear)}
    rows = []
    for coefficient in coefficients:
        if coefficient.field is None:
            continue
        feature = features[coefficient.field]
        step = _choose_step(feature, scales.get(feature.name, 1.0)) if coefficient.term == feature.name else None
        estimate, margin = (step or 1) * coefficient.estimate, (step or 1) * Z_95 * (coefficient.standard_error or 0)
        log_ratios = (estimate - margin, estimate, estimate + margin)
        rows.append(ForestPlotRow(feature, coefficient.level, step, log_ratios, coefficient.p_value))
    return rows


def build_forest(artifact: ModelArtifact, class_name: str, coefficients: Sequence[Coefficient]) -> ForestPlot:
    """Of a category with many levels, it has the commonest."""
    rows = list_odds_ratios(artifact, (each for each in coefficients if each.class_ == class_name))
    common_levels = {
        feature.name: {level.name for level in list_common_levels(feature, artifact.histograms.get(feature.name))}
        for feature in artifact.features
        if isinstance(feature, Category)
    }
    shown = [row for row in rows if row.level in common_levels.get(row.feature.name, {None})][:_MAX_ROW_COUNT]
    ends = [min(_MAX_LOG_RATIO, max(-_MAX_LOG_RATIO, end)) for row in shown for end in row.log_ratios]
    ticks = [(math.log(ratio), f"{ratio:g}") for ratio in _TICK_RATIOS]
    return ForestPlot(class_name, shown, len(rows) - len(shown), replace(Axis.from_values([0.0, *ends]), ticks=ticks))


def _choose_step(feature: Feature, scale: float) -> float:
    """A power of ten near the standard deviation, since one more dollar of income changes nothing visible."""
    is_indicator = not feature.is_number or (feature.seen_range in ((0, 1), (1, 2)) and scale > 0.1)
    return 1.0 if is_indicator else 10.0 ** math.floor(math.log10(2 * scale))
