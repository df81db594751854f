"""One panel for each field's effect, and for each interaction, in order of importance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from logitserve.model.artifact import Histogram, ModelArtifact
from logitserve.model.effects import Effect, compute_effects
from logitserve.model.features import Category, Feature, Floats, Number
from logitserve.reports.axis import Axis
from logitserve.reports.card.distribution import (
    Level,
    compute_density,
    find_logarithmic_unit,
    get_bin_edges,
    list_common_levels,
)
from logitserve.reports.card.forest import ForestPlotRow, Interval
from logitserve.reports.formatting import format_number
from logitserve.reports.plot import PALETTE, LegendEntry, Plot, blend_color

_MAX_PANEL_COUNT = 30  # of fields, and again of interactions
_MAX_BAND_COUNT = 3
_PANEL_SIZE = 290, 185
_MIN_LOG_ODDS = 0.5  # Every axis covers ± this, so that a negligible effect looks flat.


@dataclass(frozen=True)
class LevelTable:
    """Drawn as intervals along `axis` if it has no `columns`, and else as a heat map."""

    rows: list[tuple[Level, list[Interval]]]  # an interval for each column
    columns: list[str]
    axis: Axis
    omitted_count: int


@dataclass(frozen=True)
class Panel:
    features: list[Feature]
    importance: float
    chart: Plot | LevelTable
    class_name: str | None = None  # the one that is shown, for an interaction among more than two classes
    odds_ratios: Sequence[ForestPlotRow] = ()


@dataclass(frozen=True)
class Panels:
    fields: list[Panel]
    interactions: list[Panel]
    omitted_count: int


def build_panels(artifact: ModelArtifact, odds_ratios: Sequence[ForestPlotRow]) -> Panels:
    """A number's panel also states its rows of `odds_ratios`."""
    features = {feature.name: feature for feature in artifact.features}
    groups = [list(group) for _, group in groupby(compute_effects(artifact), key=lambda effect: effect.term)]
    fields: list[Panel] = []
    interactions: list[Panel] = []
    for effects in groups:
        own = [features[name] for name in effects[0].fields]
        importance = math.hypot(*(effect.importance for effect in effects))
        if len(own) == 1 and len(fields) < _MAX_PANEL_COUNT:
            chart = _draw_field(own[0], effects[: len(PALETTE) - 1], artifact.histograms.get(own[0].name))
            rows = [row for row in odds_ratios if row.feature is own[0] and isinstance(own[0], Number)]
            fields.append(Panel(own, importance, chart, odds_ratios=rows))
        elif len(own) == 2 and len(interactions) < _MAX_PANEL_COUNT:
            effect = max(effects, key=lambda effect: effect.importance)
            chart = _draw_interaction(own, effect, artifact.histograms)
            interactions.append(Panel(own, importance, chart, None if artifact.positive else effect.class_))
    return Panels(fields, interactions, len(groups) - len(fields) - len(interactions))


def _draw_field(feature: Feature, effects: Sequence[Effect], histogram: Histogram | None) -> Plot | LevelTable:
    """`effects` has one for each class but the first. The card's legend gives each class a number and a color."""
    grid = np.stack([_to_grid(effect) for effect in effects], axis=1)
    if isinstance(feature, Category):
        columns = [f"#{index + 2}" for index in range(len(effects))] if len(effects) > 1 else []
        return _tabulate_levels(feature, histogram, grid, columns)
    xs, grid = _drop_missing(effects[0].values[0], grid)
    edges = get_bin_edges(feature, histogram) if histogram and len(xs) > 1 else None
    unit = None if edges is None or effects[0].is_linear else find_logarithmic_unit(edges)
    x_axis = Axis.from_values(xs, padding=0.02)
    if edges is not None and unit is not None:
        x_axis, xs, grid = _compress_tail(xs, grid, unit)
        edges = np.arcsinh(edges / unit)
    plot = Plot(x_axis, _build_log_odds_axis(grid), *_PANEL_SIZE)
    if edges is not None and histogram is not None:
        plot.add_histogram(*compute_density(edges, histogram))
    _add_curves(plot, xs, grid, PALETTE[1:] if len(effects) > 1 else PALETTE)
    return plot


def _draw_interaction(features: list[Feature], effect: Effect, histograms: dict[str, Histogram]) -> Plot | LevelTable:
    (first, second), (first_values, second_values), grid = features, effect.values, _to_grid(effect)
    if isinstance(first, Category) and isinstance(second, Number):
        first, second, first_values, grid = second, first, second_values, grid.swapaxes(0, 1)
    if isinstance(second, Number):
        return _plot_surface(features, effect)
    levels = list_common_levels(second, histograms.get(second.name))
    grid, labels = grid[:, [level.position for level in levels]], [level.label for level in levels]
    if isinstance(first, Category):
        return _tabulate_levels(first, histograms.get(first.name), grid, labels)
    xs, grid = _drop_missing(first_values, grid)
    plot = Plot(Axis.from_values(xs, first.label, padding=0.02), _build_log_odds_axis(grid), *_PANEL_SIZE)
    plot.legend = [LegendEntry(label, "line", color) for label, color in zip(labels, PALETTE, strict=False)]
    _add_curves(plot, xs, grid, PALETTE)
    return plot


def _to_grid(effect: Effect) -> Floats:
    """An axis for each field, and a last one for low, value and high."""
    columns = [effect.low or effect.log_odds, effect.log_odds, effect.high or effect.log_odds]
    return np.transpose(columns).reshape(*map(len, effect.values), 3)


def _drop_missing(values: Sequence[object], grid: Floats) -> tuple[Floats, Floats]:
    xs = np.array(values, dtype=float)
    return xs[~np.isnan(xs)], grid[~np.isnan(xs)]


def _compress_tail(xs: Floats, grid: Floats, unit: float) -> tuple[Axis, Floats, Floats]:
    """To arcsinh(x / unit), with enough points for the straight segments to bend."""
    positions = np.arcsinh(xs / unit)
    positions = np.union1d(positions, np.linspace(positions[0], positions[-1], 50))
    grid = np.apply_along_axis(lambda ys: np.interp(unit * np.sinh(positions), xs, ys), 0, grid)
    powers = 10.0 ** np.arange(math.floor(math.log10(unit)), math.log10(xs[-1]))
    ticks = [(math.asinh(value / unit), format_number(value)) for value in (0, *powers, *(3 * powers))]
    return replace(Axis.from_values(positions, "Logarithmic scale", padding=0.02), ticks=ticks), positions, grid


def _build_log_odds_axis(grid: Floats) -> Axis:
    """An interval may extend beyond the axis, where it is so wide that it would flatten the effect."""
    values = np.r_[grid[..., 1].ravel(), -_MIN_LOG_ODDS, _MIN_LOG_ODDS]
    reach = np.ptp(values) / 2
    return Axis.from_values(np.r_[values, grid.clip(values.min() - reach, values.max() + reach).ravel()])


def _add_curves(plot: Plot, xs: Floats, grid: Floats, colors: Sequence[str]) -> None:
    """`grid` is values × curves × 3."""
    plot.add_guide([plot.x.low, plot.x.high], [0, 0])
    for (lows, log_odds, highs), color in zip(grid.transpose(1, 2, 0), colors, strict=False):
        if (lows < highs).any():
            plot.add_band(xs, lows, highs, color, "band" if grid.shape[1] <= _MAX_BAND_COUNT else "band faint")
        plot.add_line(xs, log_odds, color)


def _plot_surface(features: Sequence[Feature], effect: Effect) -> Plot:
    xs, surface = _drop_missing(effect.values[0], _to_grid(effect)[..., 1])
    ys, surface = _drop_missing(effect.values[1], surface.T)
    plot = Plot(Axis.from_values(xs, features[0].label, 0), Axis.from_values(ys, features[1].label, 0), *_PANEL_SIZE)
    step = float(f"{max(np.quantile(np.abs(surface), 0.95), _MIN_LOG_ODDS) / 3:.1g}")
    for index, bounds in enumerate(pairwise([-np.inf, *(step * np.arange(-2.5, 3)), np.inf]), start=-3):
        if min(surface.shape) > 1:
            plot.add_region(xs, ys, surface, bounds, blend_color(index / 3))
        if index % 2:
            label = ("+" if index > 0 else "") + format_number(index * step)
            plot.legend.append(LegendEntry(label, "region", blend_color(index / 3)))
    return plot


def _tabulate_levels(feature: Category, histogram: Histogram | None, grid: Floats, columns: list[str]) -> LevelTable:
    """`grid` is levels × columns × 3."""
    levels = list_common_levels(feature, histogram)
    shown = grid[[level.position for level in levels]]
    rows = list(zip(levels, shown.tolist(), strict=True))
    return LevelTable(rows, columns, _build_log_odds_axis(shown), len(grid) - len(rows))
