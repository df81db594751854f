"""What `logitserve monitor` prints."""

from logitserve.evaluation.evaluation_summary import describe_evaluation
from logitserve.messages import Message, MessageLike, join_messages
from logitserve.model.names import format_table
from logitserve.monitoring.results import MonitorResult, Window


def describe_monitoring(result: MonitorResult) -> Message:
    """The evidence of the verdict comes first. Every figure stands under the period that it covers."""
    sections: list[MessageLike] = [_format_headline(result)]
    if result.recent_rejected:
        rows = [(name or "(no single field)", f"{count:,}") for name, count in result.recent_rejected.items()]
        since = f" since {result.recent_inputs.since}" if result.recent_inputs else ""
        sections.append(f"Rows rejected{since}\n{format_table(rows)}")
    if not result.windows:
        return join_messages("\n\n", [*sections, *result.notes])
    inputs, outcomes = result.recent_inputs, result.recent_outcomes
    if any(window and window.rows != result.rows for window in (inputs, outcomes)):
        if outcomes:
            sections.append(_describe_period("Latest outcomes", outcomes, drift={}, gains=None, comparison=None))
        if inputs:
            no_outcomes = dict.fromkeys(["calibration", "metrics", "estimated_metrics", "gains", "comparison"])
            sections.append(_describe_period("Latest rows", inputs, **no_outcomes))
    sections.append(_describe_period("Whole period", result))
    header = ["", "rows", "outcomes", "largest drift", "AUC", "log-loss", "calibration"]
    table = format_table([header, *map(_format_window, result.windows)])
    return join_messages("\n\n", [*sections, f"Over time (UTC)\n{table}"])


def _describe_period(title: str, evaluation: Window | MonitorResult, **omitted: object) -> Message:
    description = describe_evaluation(evaluation.model_copy(update=omitted))
    return Message(t"== {title}, {_format_days(evaluation)} ==\n{description}")


def _format_days(period: Window | MonitorResult) -> str:
    return str(period.since) if period.since == period.until else f"{period.since} to {period.until}"


def _format_headline(result: MonitorResult) -> str:
    return f"Verdict: {result.verdict}. {result.summary}"


def _format_window(window: Window) -> list[str]:
    drifts = sorted(window.drift.items(), key=lambda item: (item[1].is_significant, item[1].psi))
    metrics = window.metrics or {}
    return [
        _format_days(window),
        f"{window.rows:,}",
        f"{window.labelled:,}",
        f"{drifts[-1][0]} {drifts[-1][1].psi:.3f} ({drifts[-1][1].verdict})" if drifts else "",
        *(f"{metrics[name].value:.3f}" if name in metrics else "" for name in ("auc", "log_loss")),
        window.calibration.verdict if window.calibration else "",
    ]
