"""The page that `monitor` writes, which is also the Monitoring view of the service's page."""

from logitserve.messages import OptionFormatter, format_keywords
from logitserve.model.artifact import ModelArtifact
from logitserve.monitoring.results import MonitorResult
from logitserve.reports.evaluation_page import render_report
from logitserve.reports.plots.history import plot_drift_history, plot_metric_history


def render_monitoring_report(
    result: MonitorResult, format_options: OptionFormatter = format_keywords, model: ModelArtifact | None = None
) -> str:
    windows = result.windows if len(result.windows) > 1 else []
    return render_report(
        result,
        format_options,
        model,
        "monitor.html",
        drift_plot=any(window.drift for window in windows) and plot_drift_history(windows),
        loss_plot=any(window.estimated_metrics for window in windows) and plot_metric_history(windows, "log_loss"),
    )
