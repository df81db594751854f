"""Plots of an effect on the log-odds along one or two numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, to_hex

from logitserve.model.artifact import Histogram
from logitserve.model.features import Floats, Number
from logitserve.reports.formatting import format_number
from logitserve.reports.plots.canvas import BLUE, GREY, ORANGE, Labels, LegendEntry, define_plot
from logitserve.reports.plots.distribution import compute_density, find_logarithmic_unit, get_bin_edges
from logitserve.reports.plots.ticks import list_logarithmic_ticks, list_round_ticks, set_ticks

EFFECT_TITLE = "Effect on the log-odds"
_PANEL_SIZE = 290, 185
_MIN_LOG_ODDS = 0.5  # Every axis covers ± this, so that a negligible effect looks flat.
_MAX_BAND_COUNT = 3
_HISTOGRAM_HEIGHT = 0.2  # as a fraction of the range of the effect
_DIVERGING_COLORS = LinearSegmentedColormap.from_list("diverging", [BLUE, "white", ORANGE])


@dataclass(frozen=True)
class NumberAxis:
    """The ascending `values` of a number at which an effect is known."""

    feature: Number
    histogram: Histogram | None
    values: Floats
    is_straight: bool  # A straight line keeps a linear axis.

    @property
    def logarithmic_unit(self) -> float | None:
        if self.histogram is None or self.is_straight:
            return None
        return find_logarithmic_unit(get_bin_edges(self.feature, self.histogram))

    @property
    def title(self) -> str:
        label, unit = self.feature.label, self.feature.unit
        details = [unit if unit and unit not in label else None, self.logarithmic_unit and "logarithmic scale"]
        return f"{label} ({text})" if (text := ", ".join(str(each) for each in details if each)) else label

    def refine_grid(self, grid: Floats, index: int = 0) -> tuple[Floats, Floats]:
        """Add points along axis `index` of `grid`, so that straight segments bend on a logarithmic scale."""
        if (unit := self.logarithmic_unit) is None:
            return self.values, grid
        start, stop = np.arcsinh(self.values[[0, -1]] / unit)
        added = unit * np.sinh(np.linspace(start, stop, 40)[1:-1])
        values = np.union1d(self.values, added)
        return values, np.apply_along_axis(lambda column: np.interp(values, self.values, column), index, grid)


def compute_effect_limits(grid: Floats) -> tuple[float, float]:
    """Return axis limits that contain every estimate and every interval of `grid`."""
    ends = np.r_[grid.ravel(), -_MIN_LOG_ODDS, _MIN_LOG_ODDS]
    return ends.min() - 0.05 * np.ptp(ends), ends.max() + 0.05 * np.ptp(ends)


def blend_color(value: float) -> str:
    """Return blue at −1, white at 0 and orange at 1."""
    return to_hex(_DIVERGING_COLORS(0.5 + 0.375 * value))


@define_plot(*_PANEL_SIZE)
def plot_curves(axes: Axes, number: NumberAxis, grid: Floats, colors: Sequence[str]) -> Labels:
    """`grid` is values × curves × (low, value, high)."""
    xs, grid = number.refine_grid(grid)
    low, high = compute_effect_limits(grid)
    ticks = list_round_ticks(low, high)
    ticks = [[tick for tick in np.ravel(each) if tick >= low] for each in ticks]
    bottom = low - _HISTOGRAM_HEIGHT * (high - low) if number.histogram else low
    axes.set_ylim(bottom, high)
    set_ticks(axes.yaxis, ticks)
    _configure_axis(axes, axes.xaxis, number, padding=0.02)
    if number.histogram and len(xs) > 1:
        scale = axes.xaxis.get_transform()
        edges, heights = compute_density(
            scale.transform(get_bin_edges(number.feature, number.histogram)), number.histogram
        )
        tops = bottom + heights / heights.max() * (low - bottom)
        edges = scale.inverted().transform(edges)
        axes.stairs(tops, edges, baseline=bottom, fill=True, color=GREY, alpha=0.3, linewidth=0, gid="histogram")
    axes.axhline(0, color=GREY, linewidth=1.3, linestyle=(0, (1, 3)), gid="guide")
    opacity = 0.14 if len(colors) <= _MAX_BAND_COUNT else 0.05
    for (lows, log_odds, highs), color in zip(grid.transpose(1, 2, 0), colors, strict=True):
        if (lows < highs).any():
            axes.fill(np.r_[xs, xs[::-1]], np.r_[lows, highs[::-1]], color=color, alpha=opacity, lw=0, gid="band")
        axes.plot(xs, log_odds, color=color, gid="line")
    return Labels(number.title, EFFECT_TITLE)


@define_plot(*_PANEL_SIZE)
def plot_surface(axes: Axes, first: NumberAxis, second: NumberAxis, surface: Floats) -> Labels:
    """`surface` is the values of `first` × those of `second`."""
    xs, surface = first.refine_grid(surface, 0)
    ys, surface = second.refine_grid(surface, 1)
    _configure_axis(axes, axes.yaxis, second)
    _configure_axis(axes, axes.xaxis, first)
    axes.grid(visible=False)
    step = float(f"{max(np.quantile(np.abs(surface), 0.95), _MIN_LOG_ODDS) / 3:.1g}")
    colors = {index: blend_color(index / 3) for index in range(-3, 4)}
    if min(surface.shape) > 1:
        levels = step * np.arange(-2.5, 3)
        axes.contourf(xs, ys, surface.T, levels, colors=list(colors.values()), extend="both").set_gid("region")
    labels = {index: ("+" if index > 0 else "") + format_number(index * step) for index in (-2, -1, 0, 1, 2)}
    labels = {-3: f"{format_number(-3 * step)} or less"} | labels | {3: f"+{format_number(3 * step)} or more"}
    return Labels(first.title, second.title, [LegendEntry(labels[index], colors[index], "region") for index in labels])


def _configure_axis(axes: Axes, axis: Axis, number: NumberAxis, padding: float = 0.0) -> None:
    """Set the scale, the limits and the ticks of `axis`, which is the x or y axis of `axes`."""
    name, (low, high) = "x" if axis is axes.xaxis else "y", number.values[[0, -1]]
    if (unit := number.logarithmic_unit) is not None:
        (axes.set_xscale if name == "x" else axes.set_yscale)("asinh", linear_width=unit)
    scale = axis.get_transform()
    ends = scale.transform(np.array([low, high]))
    margin = padding * np.ptp(ends) if np.ptp(ends) > 1e-9 * abs(high) else max(abs(low) / 10, 0.5)
    limits = scale.inverted().transform(ends + np.array([-margin, margin]))
    axes.set(**{f"{name}lim": limits})
    if unit is None:
        values = get_bin_edges(number.feature, number.histogram) if number.histogram else number.values
        set_ticks(axis, list_round_ticks(*limits, is_whole=not (values % 1).any()))
    else:
        candidates = (np.ravel(each) for each in list_logarithmic_ticks(unit, high))
        set_ticks(axis, [np.r_[0, each[each >= unit]] for each in candidates])
