"""Plots of how well predictions match outcomes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from logitserve.evaluation.curves import CalibrationPoint, DecisionPoint, Rates
from logitserve.model.artifact import Estimate
from logitserve.model.features import Floats
from logitserve.reports.plots.canvas import BLUE, GREY, ORANGE, PALETTE, Labels, LegendEntry, define_plot, draw_guide
from logitserve.reports.plots.ticks import format_percent_ticks, set_ticks


def draw_estimates(axes: Axes, xs: Sequence[float], estimates: Sequence[Estimate]) -> None:
    """Draw each as a small dot on a wider bar, which shows even a narrow interval."""
    lows, highs = [each.low for each in estimates], [each.high for each in estimates]
    axes.vlines(xs, lows, highs, color=BLUE, linewidth=7, alpha=0.3, gid="interval")
    axes.plot(xs, [each.value for each in estimates], "o", color=BLUE, markersize=3.5, clip_on=False, gid="points")


@define_plot()
def plot_calibration(axes: Axes, points: Sequence[CalibrationPoint]) -> Labels:
    expected, observed = [point.expected for point in points], [point.observed for point in points]
    high = min(1.0, max(1e-6, 1.3 * max(*expected, *observed)))
    _set_percent_axes(axes, high, high)
    draw_guide(axes, (0, 0), (1, 1))
    axes.plot(expected, observed, color=BLUE, linewidth=1.5, gid="line")
    draw_estimates(axes, expected, [Estimate(value=each.observed, low=each.low, high=each.high) for each in points])
    return Labels("Predicted probability", "Observed rate")


@define_plot()
def plot_decision_curve(axes: Axes, points: Sequence[DecisionPoint]) -> Labels:
    thresholds, benefits = [point.threshold for point in points], [point.net_benefit for point in points]
    high = 1.08 * max(*benefits, points[0].net_benefit_all, 1e-6)
    axes.set(xlim=(0, min(1, thresholds[0] + thresholds[-1])), ylim=(-high / 5, high))
    set_ticks(axes.yaxis)
    set_ticks(axes.xaxis, format_ticks=format_percent_ticks)
    axes.plot(thresholds, benefits, color=BLUE, gid="line")
    axes.plot(thresholds, [point.net_benefit_all for point in points], color=ORANGE, gid="line")
    draw_guide(axes, (0, 0), (1, 0))
    legend = [
        LegendEntry("Use the model", BLUE),
        LegendEntry("Act on every case", ORANGE),
        LegendEntry("Act on none", GREY, "guide"),
    ]
    return Labels("Threshold", "Net benefit", legend)


@define_plot()
def plot_roc(axes: Axes, curves: Mapping[str, Rates], operating_point: tuple[float, float] | None) -> Labels:
    """`curves` are by class. `operating_point` is the false and the true positive rate at the model's threshold."""
    _set_percent_axes(axes, 1, 1)
    draw_guide(axes, (0, 0), (1, 1))
    for rates, color in zip(curves.values(), PALETTE, strict=False):
        xs, ys = np.r_[1, rates.false_positive, 0], np.r_[1, rates.true_positive, 0]
        axes.plot(xs, ys, color=color, clip_on=False, gid="line")
    legend = list(map(LegendEntry, curves, PALETTE, strict=False)) if len(curves) > 1 else []
    if operating_point:
        axes.plot(*operating_point, "o", color=ORANGE, clip_on=False, gid="points")
        legend.append(LegendEntry("At the model's threshold", ORANGE, "points"))
    return Labels("False alarms (1 − specificity)", "Caught (sensitivity)", legend)


@define_plot()
def plot_trade_off(axes: Axes, rates: Rates, round_thresholds: Floats, model_threshold: float) -> Labels:
    """The axis is a logit scale, which spreads out the thresholds near 0 and 1."""
    max_rate = max(0.01, 1 - rates.true_positive[-1], rates.false_positive[0])
    axes.set(xscale="logit", xlim=rates.thresholds[[0, -1]], ylim=(0, min(1, 1.05 * max_rate)))
    set_ticks(axes.yaxis, format_ticks=format_percent_ticks)
    candidates = [round_thresholds[start::stride] for stride in (1, 2, 3, 4) for start in range(stride)]
    set_ticks(axes.xaxis, candidates, format_percent_ticks)
    axes.plot(rates.thresholds, 1 - rates.true_positive, color=ORANGE, gid="line")
    axes.plot(rates.thresholds, rates.false_positive, color=BLUE, gid="line")
    draw_guide(axes, (model_threshold, 0), (model_threshold, 1))
    legend = [
        LegendEntry("Misses", ORANGE),
        LegendEntry("False alarms", BLUE),
        LegendEntry("The model's threshold", GREY, "guide"),
    ]
    return Labels("Threshold", "Share of the class", legend)


def _set_percent_axes(axes: Axes, max_x: float, max_y: float) -> None:
    axes.set(xlim=(0, max_x), ylim=(0, max_y))
    for axis in (axes.yaxis, axes.xaxis):
        set_ticks(axis, format_ticks=format_percent_ticks)
