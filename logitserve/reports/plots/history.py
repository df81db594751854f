"""Plots of the monitor's windows over time."""

from collections.abc import Sequence
from datetime import date

from matplotlib.axes import Axes

from logitserve.evaluation.drift import MAJOR_PSI
from logitserve.evaluation.metrics import METRIC_LABELS
from logitserve.monitoring.results import Window
from logitserve.reports.plots.canvas import BLUE, GREY, ORANGE, Labels, LegendEntry, define_plot
from logitserve.reports.plots.performance import draw_estimates
from logitserve.reports.plots.ticks import set_ticks


@define_plot()
def plot_drift_history(axes: Axes, windows: Sequence[Window]) -> Labels:
    """Plot each window's largest index. A significant one takes precedence over a larger one that is not."""
    largest = {
        window.since.toordinal(): max(window.drift.values(), key=lambda drift: (drift.is_significant, drift.psi))
        for window in windows
        if window.drift
    }
    legend = [LegendEntry("Drift", ORANGE, "points"), LegendEntry("Small, or within chance", GREY, "points")]
    for is_significant, color, size in ((True, ORANGE, 7), (False, GREY, 4)):
        points = {day: drift.psi for day, drift in largest.items() if drift.is_significant == is_significant}
        role = "significant" if is_significant else "insignificant"
        axes.plot(list(points), list(points.values()), "o", color=color, markersize=size, clip_on=False, gid=role)
    axes.set_ylim(0, 1.1 * max(MAJOR_PSI, *(drift.psi for drift in largest.values())))
    _set_time_axes(axes, windows)
    return Labels(y_title="Largest change of any field (PSI)", legend=legend)


@define_plot()
def plot_metric_history(axes: Axes, windows: Sequence[Window], name: str) -> Labels:
    """Plot the metric as observed where there are outcomes, and as the probabilities imply."""
    days = [window.since.toordinal() for window in windows]
    observed, estimated = (
        {day: metrics[name] for day, metrics in zip(days, series, strict=True) if metrics and name in metrics}
        for series in ([each.metrics for each in windows], [each.estimated_metrics for each in windows])
    )
    axes.plot(list(estimated), [each.value for each in estimated.values()], ".-", color=ORANGE, gid="line")
    legend = [LegendEntry("Estimated from the probabilities", ORANGE)]
    if observed:
        draw_estimates(axes, list(observed), list(observed.values()))
        legend.append(LegendEntry("Observed", BLUE, "points"))
    _set_time_axes(axes, windows)
    return Labels(y_title=METRIC_LABELS[name], legend=legend)


def _set_time_axes(axes: Axes, windows: Sequence[Window]) -> None:
    first, last = windows[0].since.toordinal(), windows[-1].since.toordinal()
    axes.set_xlim(first - 0.05 * (last - first), last + 0.05 * (last - first))
    set_ticks(axes.yaxis)
    candidates = [range(first, last + 1, max(1, (last - first) // count)) for count in (4, 3, 2, 1)]
    set_ticks(axes.xaxis, candidates, lambda days: [str(date.fromordinal(int(day))) for day in days])
