"""One panel for each field's effect, and for each interaction, in order of importance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from string.templatelib import Template
from typing import NamedTuple

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.effects import Effect, compute_effects
from logitserve.model.features import Feature, Floats, Number
from logitserve.reports.formatting import format_level
from logitserve.reports.odds_ratios import OddsRatio
from logitserve.reports.plots.canvas import BLUE, PALETTE, LegendEntry, Plot
from logitserve.reports.plots.effects import NumberAxis, plot_curves, plot_surface
from logitserve.reports.plots.intervals import IntervalPlot, plot_level_effects

MAX_LEVEL_COUNT = 30
_MAX_PANEL_COUNT = 30  # of fields, and again of interactions
_MAX_SERIES_COUNT = 6  # the levels of an interaction's second field
_MAX_INTERVAL_COUNT = 60  # levels × series
_MAX_UNSORTED_LEVEL_COUNT = 12


class Level(NamedTuple):
    position: int  # on the axis of an effect
    label: str
    share: float | None  # of the training rows


class _Dimension(NamedTuple):
    """One axis of an effect, split into the points of a curve and the discrete values."""

    feature: Feature
    number: NumberAxis | None
    positions: list[int]  # of `number.values`
    levels: list[Level]


@dataclass
class Panel:
    features: list[Feature]
    importance: float
    plot: Plot | None = None
    levels: Sequence[Level] = ()  # the rows of `intervals`
    intervals: IntervalPlot | None = None
    legend: Sequence[LegendEntry] = ()
    odds_ratios: Sequence[OddsRatio] = ()
    notes: list[Template] = field(default_factory=list)


@dataclass(frozen=True)
class Panels:
    fields: list[Panel]
    interactions: list[Panel]
    omitted_count: int


def select_largest(sizes: Floats, count: int) -> list[int]:
    """Return the indices of the `count` largest, in ascending order of index."""
    return sorted(np.argsort(-sizes, kind="stable")[:count].tolist())


def build_panels(artifact: ModelArtifact, odds_ratios: Sequence[OddsRatio]) -> Panels:
    groups = [list(group) for _, group in groupby(compute_effects(artifact), key=lambda effect: effect.term)]
    singles, pairs = ([effects for effects in groups if len(effects[0].fields) == count] for count in (1, 2))
    fields = [_build_field_panel(artifact, effects, odds_ratios) for effects in singles[:_MAX_PANEL_COUNT]]
    interactions = [_build_interaction_panel(artifact, effects) for effects in pairs[:_MAX_PANEL_COUNT]]
    return Panels(fields, interactions, len(groups) - len(fields) - len(interactions))


def _build_field_panel(artifact: ModelArtifact, effects: Sequence[Effect], odds_ratios: Sequence[OddsRatio]) -> Panel:
    """`effects` has one for each class but the first, and each is a series."""
    dimension = _split_axis(artifact, effects[0], 0)
    panel = Panel([dimension.feature], math.hypot(*(effect.importance for effect in effects)))
    effects = effects[: len(PALETTE) - 1]
    colors = [BLUE] if artifact.positive else PALETTE[1 : len(effects) + 1]
    _draw_series(panel, dimension, np.stack([_to_grid(effect) for effect in effects], axis=1), colors)
    if artifact.positive and dimension.number and effects[0].shape != "steps":
        panel.odds_ratios = [ratio for ratio in odds_ratios if ratio.feature.name == dimension.feature.name]
    if direction := effects[0].direction:
        panel.notes.append(t"The fit was constrained to be {direction}.")
    if any(dimension.feature.name in term.fields and len(set(term.fields)) > 1 for term in artifact.encoding.terms):
        panel.notes.append(t"Its interactions add to this.")
    return panel


def _build_interaction_panel(artifact: ModelArtifact, effects: Sequence[Effect]) -> Panel:
    effect = max(effects, key=lambda effect: effect.importance)
    first, second, grid = _split_axis(artifact, effect, 0), _split_axis(artifact, effect, 1), _to_grid(effect)
    panel = Panel([first.feature, second.feature], math.hypot(*(effect.importance for effect in effects)))
    if not artifact.positive:
        panel.notes.append(t"On “{effect.class_}” against “{artifact.classes[0]}”, where it is strongest.")
    if first.number and second.number:
        panel.plot = plot_surface(first.number, second.number, grid[np.ix_(first.positions, second.positions)][..., 1])
        return panel
    if second.number or (not first.number and len(second.levels) > len(first.levels)):
        first, second, grid = second, first, grid.swapaxes(0, 1)
    series = _keep_strongest_levels(panel, second, grid.swapaxes(0, 1), _MAX_SERIES_COUNT)
    panel.legend = [LegendEntry(level.label, color) for level, color in zip(series, PALETTE, strict=False)]
    _draw_series(panel, first, grid[:, [level.position for level in series]], PALETTE[: len(series)])
    return panel


def _draw_series(panel: Panel, dimension: _Dimension, grid: Floats, colors: Sequence[str]) -> None:
    """`grid` is the values of `dimension` × series × (low, value, high)."""
    if dimension.number:
        panel.plot = plot_curves(dimension.number, grid[dimension.positions], colors)
    if dimension.levels:
        levels = _keep_strongest_levels(
            panel, dimension, grid, min(MAX_LEVEL_COUNT, _MAX_INTERVAL_COUNT // len(colors))
        )
        if len(dimension.levels) > _MAX_UNSORTED_LEVEL_COUNT:
            levels.sort(key=lambda level: -grid[level.position, 0, 1])
        panel.levels, panel.intervals = levels, plot_level_effects(grid[[each.position for each in levels]], colors)


def _keep_strongest_levels(panel: Panel, dimension: _Dimension, grid: Floats, count: int) -> list[Level]:
    """The first axis of `grid` is that of `dimension`. If a level is left out, `panel` gets a note."""
    levels = dimension.levels
    strengths = np.abs(grid[[level.position for level in levels], :, 1]).max(axis=1)
    if len(levels) > count:
        panel.notes.append(
            t"Only the {count} strongest of the {len(levels):,} levels of {dimension.feature.label} are shown."
        )
    return [levels[index] for index in select_largest(strengths, count)]


def _split_axis(artifact: ModelArtifact, effect: Effect, index: int) -> _Dimension:
    feature, values = artifact.variables[effect.fields[index]], effect.values[index]
    histogram = artifact.histograms.get(feature.name)
    positions = [position for position, value in enumerate(values) if isinstance(value, float)]
    number, first_bin = None, 0
    if isinstance(feature, Number):
        is_straight = effect.is_linear and effect.shape != "steps" and not feature.transform
        number = NumberAxis(feature, histogram, np.array([values[each] for each in positions]), is_straight)
        first_bin = len(histogram.edges) + 1 if histogram else 0  # The bins of the codes follow those of the intervals.
    # Where other fields estimate a missing number, its effect differs from row to row.
    is_estimated = any(each.field == feature.name and any(each.weights[1:]) for each in artifact.encoding.imputers)
    levels = []
    for position, value in enumerate(values):
        if isinstance(value, str) or (value is None and not is_estimated):
            share = (
                histogram.shares[-1 if value is None else first_bin + position - len(positions)] if histogram else None
            )
            levels.append(Level(position, f"code {value}" if number and value else format_level(value), share))
    return _Dimension(feature, number, positions, levels)


def _to_grid(effect: Effect) -> Floats:
    """Return an array with an axis for each field, and a last one for low, value and high."""
    columns = [effect.low or effect.log_odds, effect.log_odds, effect.high or effect.log_odds]
    return np.transpose(columns).reshape(*map(len, effect.values), 3)
