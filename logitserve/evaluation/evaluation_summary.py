"""What `evaluate` and `monitor` print."""

from collections.abc import Mapping, Sequence
from typing import Any

from logitserve.evaluation.calibration import Calibration
from logitserve.evaluation.curves import Decile
from logitserve.evaluation.drift import MAJOR_PSI, MODERATE_PSI, Drift
from logitserve.evaluation.metrics import METRIC_LABELS
from logitserve.evaluation.results import MIN_SUBGROUP_ROWS, Comparison, Evaluation, Subgroup
from logitserve.messages import Message, Option, OptionFormatter, join_messages
from logitserve.model.artifact import Estimate
from logitserve.model.names import format_list, format_row_count, format_table, truncate_text
from logitserve.tables.options import SourceOptions


def describe_evaluation(evaluation: Evaluation) -> Message:
    title = f"{evaluation.model} {evaluation.version} on {format_row_count(evaluation.rows)}"
    sections = [f"{title}, of which {evaluation.failed:,} could not be scored" if evaluation.failed else title]
    if evaluation.calibration:
        sections.append(_describe_calibration(evaluation.calibration))
    if evaluation.metrics:
        sections.append(_describe_metrics(evaluation))
    if evaluation.gains:
        sections.append(_describe_gains(evaluation.gains, evaluation.positive))
    if evaluation.comparison:
        sections.append(_describe_comparison(evaluation.comparison, evaluation.version))
    if evaluation.subgroups:
        sections += _describe_subgroups(evaluation, evaluation.subgroups)
    if evaluation.drift:
        sections.append(_describe_drift(evaluation))
    if evaluation.estimated_metrics and not evaluation.metrics:
        sections.append(_describe_metrics(evaluation))
    return join_messages("\n\n", [*sections, *evaluation.notes])


def list_check_failures(evaluation: Evaluation, *, needs_comparison: bool) -> list[str]:
    """Return why `evaluate --check` fails: each bad verdict, or that the rows allow none."""
    calibration, comparison, failures = evaluation.calibration, evaluation.comparison, []
    if calibration is None:
        failures.append("no row has a label")
    elif calibration.verdict != "calibrated":
        failures.append(f'the calibration verdict is "{calibration.verdict}"')
    if comparison is None and needs_comparison:
        failures.append("too few rows can be compared")
    elif comparison and comparison.verdict == "worse":
        failures.append(f"the model is worse than {comparison.version}")
    if drifted := [name for name, drift in _collect_drifts(evaluation).items() if drift.is_significant]:
        failures.append(f"there is drift in {format_list(drifted)}")
    return failures


def suggest_recalibration(
    evaluation: Evaluation, given: Mapping[str, Any], format_command: OptionFormatter
) -> Evaluation:
    """Add a note with the remedy for `miscalibrated`. It repeats those of the `given` options that read the table."""
    calibration = evaluation.calibration
    if calibration is None or not calibration.faults or evaluation.positive is None:
        return evaluation
    if calibration.intercept is None or ("slope" in calibration.faults and (calibration.slope or 0) <= 0):
        return evaluation  # Recalibration needs both classes, in the right order.
    options = [Option("method", "slope")] if "slope" in calibration.faults else []
    for name in ("target", *SourceOptions.model_fields):
        value = given.get(name)
        values = [f"{key}={each}" for key, each in value.items()] if isinstance(value, Mapping) else value
        options += [
            Option(name, each)
            for each in (values if isinstance(values, list | tuple) else [values])
            if each is not None
        ]
    note = Message(f"To correct the probabilities: {format_command(tuple(options))}")
    return evaluation.model_copy(update={"notes": [*evaluation.notes, note]})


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
    return f"Calibration: {calibration.verdict}\n  {calibration.summary}\n{format_table(rows)}"


def _describe_metrics(evaluation: Evaluation) -> str:
    title = f"Metrics on {format_row_count(evaluation.labelled)} with a label (95% intervals)"
    if evaluation.metrics is None:
        title = "Metrics estimated from the probabilities, which hold only if the model is still calibrated"
    if evaluation.threshold is not None:
        title += f'\n  "{evaluation.positive}" is predicted from a probability of {evaluation.threshold:.4g}.'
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


def _describe_gains(gains: Sequence[Decile], positive: str | None) -> str:
    rows = [("decile", "from", "expected", "observed", "lift", "captured")]
    for each in gains:
        shares = f"{each.threshold:.3f}", f"{each.expected:.3f}", f"{each.observed:.3f}"
        rows.append((str(each.decile), *shares, f"{each.lift:.2f}", f"{each.captured:.1%}"))
    return f'Gains, from the highest probability of "{positive}" down\n{format_table(rows)}'


def _describe_subgroups(evaluation: Evaluation, subgroups: Mapping[str, Subgroup]) -> list[str]:
    labelled = {truncate_text(name) + (" (small)" if each.small else ""): each for name, each in subgroups.items()}
    sections = []
    if evaluation.positive is not None:
        rows = [("", "rows", "selection rate", "impact ratio")]
        for label, each in labelled.items():
            rates = format_estimate(each.selection_rate), format_estimate(each.impact_ratio)
            rows.append((label, f"{each.rows:,}", *rates))
        sections.append(
            f"Decisions by {evaluation.by}\n"
            f'  The selection rate is the share predicted "{evaluation.positive}". The impact ratio is the share not '
            f'predicted\n  "{evaluation.adverse}", the adverse class, over that of the highest group.\n'
            f"{format_table(rows)}"
        )
    if evaluation.metrics or not sections:
        sections.append(f"By {evaluation.by}\n{_tabulate_subgroups(labelled)}")
    if any(each.small for each in subgroups.values()):
        sections[-1] += f"\n  A small group has under {MIN_SUBGROUP_ROWS} rows, so its figures say little."
    return sections


def _tabulate_subgroups(subgroups: Mapping[str, Subgroup]) -> str:
    rows = [["", "labelled", "class", "observed", "expected", "calibration", "AUC", "log-loss"]]
    for name, subgroup in subgroups.items():
        cells, metrics = [""] * 4, subgroup.metrics or {}
        if each := subgroup.calibration:
            cells = [truncate_text(each.class_), f"{each.observed:.3f}", f"{each.expected:.3f}", each.verdict]
        estimates = [format_estimate(metrics.get(metric)) for metric in ("auc", "log_loss")]
        rows.append([name, f"{subgroup.labelled:,}", *cells, *estimates])
    return format_table(rows)


def _collect_drifts(evaluation: Evaluation) -> dict[str, Drift]:
    return evaluation.drift | ({"(probability)": evaluation.probability_drift} if evaluation.probability_drift else {})


def _describe_drift(evaluation: Evaluation) -> str:
    rows = [(name, f"{drift.psi:.3f}", drift.verdict) for name, drift in _collect_drifts(evaluation).items()]
    title = f"Drift from training (population stability index: moderate from {MODERATE_PSI}, major from {MAJOR_PSI})"
    return f"{title}\n{format_table(rows)}"
