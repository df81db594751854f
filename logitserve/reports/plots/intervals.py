"""Estimates with their intervals, one row for each row of an HTML table.

The rows are drawn as one plot. Each row of the table shows its own slice, so that it can wrap its label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from logitserve.model.features import Floats
from logitserve.reports.plots import canvas
from logitserve.reports.plots.canvas import BLUE, GREY, Labels, Plot
from logitserve.reports.plots.effects import EFFECT_TITLE, compute_effect_limits
from logitserve.reports.plots.ticks import list_logarithmic_ticks, list_round_ticks, set_ticks

_WIDTH, _AXIS_HEIGHT, _SIDE_MARGIN = 160, 22, 14  # in pixels
_ROW_PADDING, _SERIES_HEIGHT = 14, 10
_MAX_RATIO = 1000


@dataclass(frozen=True)
class IntervalPlot:
    """Row i of `plot` starts at i × `row_height`, and the axis follows the last row."""

    plot: Plot
    row_count: int
    row_height: int


def plot_level_effects(grid: Floats, colors: Sequence[str]) -> IntervalPlot:
    """`grid` is rows × series × (low, value, high), in log-odds."""

    def draw(axes: Axes) -> Labels:
        axes.set_xlim(compute_effect_limits(grid))
        set_ticks(axes.xaxis)
        _draw_intervals(axes, grid, colors, reference=0)
        return Labels(EFFECT_TITLE)

    return _render_rows(draw, len(grid), len(colors))


def plot_odds_ratios(ratios: Floats) -> IntervalPlot:
    """`ratios` is rows × (low, value, high). The axis is logarithmic."""

    def draw(axes: Axes) -> Labels:
        grid = ratios.clip(1 / _MAX_RATIO, _MAX_RATIO)[:, None]
        low, high = min(grid.min(), 0.95), max(grid.max(), 1.05)
        axes.set_xscale("log")
        axes.set_xlim(low / (high / low) ** 0.05, high * (high / low) ** 0.05)
        candidates = list_logarithmic_ticks(low, high) + (list_round_ticks(low, high) if high < 10 * low else [])
        thinned = [
            np.ravel(each)[start::stride] for stride in (1, 2, 3) for start in range(stride) for each in candidates
        ]
        set_ticks(axes.xaxis, [each for each in thinned if np.isclose(each, 1).any()])
        _draw_intervals(axes, grid, [BLUE], reference=1)
        return Labels("Odds ratio")

    return _render_rows(draw, len(ratios), 1)


def _render_rows(draw: Callable[[Axes], Labels], row_count: int, series_count: int) -> IntervalPlot:
    row_height = _ROW_PADDING + series_count * _SERIES_HEIGHT
    height = row_count * row_height + _AXIS_HEIGHT

    def draw_rows(axes: Axes) -> Labels:
        axes.figure.figure.set_layout_engine("none")
        left, bottom = _SIDE_MARGIN / _WIDTH, _AXIS_HEIGHT / height
        axes.set_position((left, bottom, 1 - 2 * left, 1 - bottom))
        axes.set(ylim=(row_count * row_height, 0), yticks=[])  # so that y is in pixels from the top
        axes.spines["bottom"].set_visible(False)
        return draw(axes)

    return IntervalPlot(canvas.render_plot(draw_rows, _WIDTH, height), row_count, row_height)


def _draw_intervals(axes: Axes, grid: Floats, colors: Sequence[str], reference: float) -> None:
    """An estimate is a thin stroke across its interval, since a dot would hide a narrow interval."""
    axes.axvline(reference, color=GREY, linewidth=1, linestyle=(0, (2, 2)), gid="guide")
    row_tops = np.arange(len(grid)) * (_ROW_PADDING + len(colors) * _SERIES_HEIGHT)
    for index, ((lows, values, highs), color) in enumerate(zip(grid.transpose(1, 2, 0), colors, strict=True)):
        ys = row_tops + _ROW_PADDING / 2 + (index + 0.5) * _SERIES_HEIGHT
        style: dict[str, Any] = {"color": color, "solid_capstyle": "butt"}
        axes.plot(*_join_segments(lows, highs, ys, ys), linewidth=6, alpha=0.35, gid="interval", **style)
        axes.plot(*_join_segments(values, values, ys - 5, ys + 5), linewidth=2, gid="estimate", **style)


def _join_segments(x_starts: Floats, x_ends: Floats, y_starts: Floats, y_ends: Floats) -> tuple[Floats, Floats]:
    """Return one line with gaps, which is one element of the SVG however many rows it has."""
    separators = np.full(len(x_starts), np.nan)
    return np.column_stack([x_starts, x_ends, separators]).ravel(), np.column_stack(
        [y_starts, y_ends, separators]
    ).ravel()
