"""The plots of an evaluation."""

from collections.abc import Sequence

import numpy as np

from logitserve.evaluation.curves import CalibrationPoint, DecisionPoint
from logitserve.evaluation.drift import MAJOR_PSI, MODERATE_PSI
from logitserve.evaluation.metrics import METRIC_LABELS
from logitserve.evaluation.results import Evaluation
from logitserve.reports.axis import Axis
from logitserve.reports.plot import BLUE, INK, ORANGE, Plot

type Windows = Sequence[tuple[str, Evaluation]]


def plot_calibration(points: Sequence[CalibrationPoint]) -> Plot | None:
    if not points:
        return None
    expected, observed = [point.expected for point in points], [point.observed for point in points]
    high = 1.3 * max(*expected, *observed)
    plot = Plot(Axis.for_percent("Predicted probability", high), Axis.for_percent("Observed rate", high))
    plot.add_guide([0, 1], [0, 1])
    plot.add_error_bars(expected, [point.low for point in points], [point.high for point in points])
    plot.add_line(expected, observed)
    plot.add_points(expected, observed)
    return plot


def plot_decision_curve(points: Sequence[DecisionPoint]) -> Plot | None:
    if not points:
        return None
    thresholds, benefits = [point.threshold for point in points], [point.net_benefit for point in points]
    high = 1.08 * max(*benefits, points[0].net_benefit_all, 1e-6)
    plot = Plot(Axis.for_percent("Threshold", thresholds[0] + thresholds[-1]), Axis(-high / 5, high, "Net benefit"))
    plot.add_line(thresholds, benefits, label="Use the model")
    plot.add_line(thresholds, [point.net_benefit_all for point in points], ORANGE, "Act on every case")
    plot.add_guide([0, 1], [0, 0], "Act on none")
    return plot


def plot_metric_history(windows: Windows, name: str) -> Plot | None:
    """The metric in each window: observed where there are labels, and as the probabilities imply."""
    observed, estimated = (
        {index: metrics[name] for index, metrics in enumerate(series) if metrics and name in metrics}
        for series in ([each.metrics for _, each in windows], [each.estimated_metrics for _, each in windows])
    )
    if not estimated:
        return None
    lows, highs = [each.low for each in observed.values()], [each.high for each in observed.values()]
    values = [each.value for each in estimated.values()]
    plot = Plot(_build_window_axis(windows), Axis.from_values([*lows, *highs, *values], METRIC_LABELS[name]))
    plot.add_line(list(estimated), values, ORANGE, "Estimated from the probabilities")
    if observed:
        plot.add_error_bars(list(observed), lows, highs)
        plot.add_points(list(observed), [each.value for each in observed.values()], BLUE, "Observed")
    return plot


def plot_drift_history(windows: Windows) -> Plot | None:
    largest = {
        index: max(drift.psi for drift in evaluation.drift.values())
        for index, (_, evaluation) in enumerate(windows)
        if evaluation.drift
    }
    if not largest:
        return None
    plot = Plot(_build_window_axis(windows), Axis(0, 1.1 * max(MAJOR_PSI, *largest.values()), "Largest drift (PSI)"))
    for limit in (MODERATE_PSI, MAJOR_PSI):
        plot.add_guide([plot.x.low, plot.x.high], np.full(2, limit))
    plot.add_line(list(largest), list(largest.values()), INK)
    return plot


def _build_window_axis(windows: Windows) -> Axis:
    last = len(windows) - 1
    return Axis(-0.06 * last, 1.1 * last, format_tick=lambda index: windows[min(last, round(index))][0], min_step=1)
