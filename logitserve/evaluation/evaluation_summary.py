"""What `evaluate` and `monitor` print."""

from collections.abc import Mapping

from logitserve.evaluation.calibration import Calibration
from logitserve.evaluation.drift import MAJOR_PSI, MODERATE_PSI
from logitserve.evaluation.metrics import METRIC_LABELS
from logitserve.evaluation.results import Comparison, Evaluation, Subgroup
from logitserve.messages import Message, join_messages
from logitserve.model.artifact import Estimate
from logitserve.model.names import format_row_count, format_table, truncate_text


def describe_evaluation(evaluation: Evaluation) -> Message:
    sections = [f"{evaluation.model} {evaluation.version} on {format_row_count(evaluation.rows)}"]
    if evaluation.calibration:
        sections.append(_describe_calibration(evaluation.calibration))
    if evaluation.metrics:
        sections.append(_describe_metrics(evaluation))
    if evaluation.comparison:
        sections.append(_describe_comparison(evaluation.comparison, evaluation.version))
    if evaluation.subgroups:
        sections.append(f"By {evaluation.by}\n{_tabulate_subgroups(evaluation.subgroups)}")
    if evaluation.drift:
        sections.append(_describe_drift(evaluation))
    if evaluation.estimated_metrics and not evaluation.metrics:
        sections.append(_describe_metrics(evaluation))
    return join_messages("\n\n", [*sections, *evaluation.notes])


def format_estimate(estimate: Estimate | None) -> str:
    return "" if estimate is None else f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def _describe_calibration(calibration: Calibration) -> str:
    rows = [
        (
            f'share of "{calibration.class_}"',
            f"{calibration.observed:.3g} observed, {calibration.expected:.3g} expected",
        )
    ]
    for name, value, interval, ideal in (
        ("intercept", calibration.intercept, calibration.intercept_interval, 0),
        ("slope", calibration.slope, calibration.slope_interval, 1),
    ):
        if interval is not None:
            rows.append((name, f"{value:.2f} ({interval[0]:.2f} to {interval[1]:.2f}), ideally {ideal}"))
    return f"Calibration: {calibration.verdict}\n{format_table(rows)}"


def _describe_metrics(evaluation: Evaluation) -> str:
    title = f"Metrics on {format_row_count(evaluation.labelled)} with a label (95% intervals)"
    if evaluation.metrics is None:
        title = "Metrics estimated from the probabilities, which hold only if the model is still calibrated"
    metrics = evaluation.metrics or evaluation.estimated_metrics or {}
    columns = [
        ["", *(METRIC_LABELS[name] for name in metrics)],
        ["these rows" if evaluation.metrics else "estimated", *map(format_estimate, metrics.values())],
    ]
    if evaluation.training_metrics:
        columns.append(["training, held out", *(format_estimate(evaluation.training_metrics.get(n)) for n in metrics)])
    if evaluation.baseline:
        columns.append(["baseline on these rows", *(f"{evaluation.baseline[name]:.3f}" for name in metrics)])
    return f"{title}\n{format_table(zip(*columns, strict=True))}"


def _describe_comparison(comparison: Comparison, version: str) -> str:
    rows = [
        (METRIC_LABELS[name], format_estimate(comparison.metrics[name]), format_estimate(difference))
        for name, difference in comparison.differences.items()
    ]
    verdict = f"{version} is {comparison.verdict}" if comparison.verdict in ("better", "worse") else comparison.verdict
    title = f"Against {comparison.version}, on {format_row_count(comparison.rows)}: {verdict}"
    return f"{title}\n{format_table([('', comparison.version, f'{version} minus that'), *rows])}"


def _tabulate_subgroups(subgroups: Mapping[str, Subgroup]) -> str:
    rows = [["", "labelled", "observed", "expected", "calibration", "AUC", "log-loss"]]
    for name, subgroup in subgroups.items():
        calibration, metrics = subgroup.calibration, subgroup.metrics or {}
        cells = (
            [f"{calibration.observed:.3f}", f"{calibration.expected:.3f}", calibration.verdict] if calibration else []
        )
        estimates = [format_estimate(metrics.get(metric)) for metric in ("auc", "log_loss")]
        rows.append([truncate_text(name), f"{subgroup.labelled:,}", *(cells or [""] * 3), *estimates])
    return format_table(rows)


def _describe_drift(evaluation: Evaluation) -> str:
    drifts = evaluation.drift | (
        {"(probability)": evaluation.probability_drift} if evaluation.probability_drift else {}
    )
    title = f"Drift from training (population stability index: moderate from {MODERATE_PSI}, major from {MAJOR_PSI})"
    return f"{title}\n{format_table((name, f'{drift.psi:.3f}', drift.verdict) for name, drift in drifts.items())}"
