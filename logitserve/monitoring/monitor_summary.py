"""What `logitserve monitor` prints, and its report."""

from logitserve.evaluation.evaluation_summary import describe_evaluation
from logitserve.messages import Message, OptionFormatter, format_keywords, join_messages
from logitserve.model.names import format_table
from logitserve.monitoring.results import MonitorResult, Window


def describe_monitoring(result: MonitorResult) -> Message:
    headline = _format_headline(result)
    if not result.windows:
        return join_messages("\n", [headline, *result.notes])
    header = ["", "rows", "outcomes", "largest drift", "AUC", "log-loss", "calibration"]
    table = format_table([header, *map(_format_window, result.windows)])
    return join_messages("\n\n", [headline, describe_evaluation(result), f"Over time (UTC)\n{table}"])


def render_monitoring_report(result: MonitorResult, format_options: OptionFormatter = format_keywords) -> str:
    from logitserve.reports.evaluation_page import render_report  # It loads jinja2.

    windows = [(str(window.since), window) for window in result.windows]
    return render_report(result, format_options, windows, headline=_format_headline(result))


def _format_headline(result: MonitorResult) -> str:
    return f"Verdict: {result.verdict}. {result.summary}"


def _format_window(window: Window) -> list[str]:
    drifts = sorted(window.drift.items(), key=lambda item: (item[1].is_significant, item[1].psi))
    metrics = window.metrics or {}
    return [
        str(window.since) if window.since == window.until else f"{window.since} to {window.until}",
        f"{window.rows:,}",
        f"{window.labelled:,}",
        f"{drifts[-1][0]} {drifts[-1][1].psi:.3f} ({drifts[-1][1].verdict})" if drifts else "",
        *(f"{metrics[name].value:.3f}" if name in metrics else "" for name in ("auc", "log_loss")),
        window.calibration.verdict if window.calibration else "",
    ]
