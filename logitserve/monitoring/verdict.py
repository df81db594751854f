"""The one verdict. Each kind of evidence gives a finding, and the gravest leads."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from logitserve.model.artifact import Estimate, ModelArtifact
from logitserve.model.names import format_list, format_row_count
from logitserve.model.predictor import Z_95
from logitserve.monitoring.calibration import CRITICAL_Z
from logitserve.monitoring.outcome_reading import OutcomeCounts
from logitserve.monitoring.periods import MIN_ROW_COUNT
from logitserve.monitoring.recent import MAX_AGE, MIN_RECENT_ROW_COUNT
from logitserve.monitoring.results import Verdict, Window

_MIN_AUC_DROP = 0.02
_MAX_REJECTED_SHARE = 0.05
_MAX_UNMATCHED_SHARE = 0.5


class Finding(NamedTuple):
    verdict: Verdict
    summary: str  # in plain words, for the page
    precludes_stable: bool = False

    @property
    def priority(self) -> int:
        """The lowest leads."""
        return 2 if self.precludes_stable else {"degraded": 0, "drift": 1, "stable": 3, "too few rows": 4}[self.verdict]


def combine_findings(*findings: Finding | None) -> Finding:
    ordered = sorted(filter(None, findings), key=lambda finding: finding.priority)
    return Finding(ordered[0].verdict, " ".join(finding.summary for finding in ordered))


def assess_inputs(window: Window | None, model: ModelArtifact, cyclic_names: set[str]) -> Finding:
    if window is None:
        return Finding("too few rows", "This version has made too few predictions to judge it.")
    subject = f"The latest {window.rows:,} rows"
    if drifted := [name for name, drift in window.drift.items() if drift.is_significant]:
        return Finding("drift", f"{subject} differ from the training data in {_format_fields(drifted, model)}.")
    if window.probability_drift and window.probability_drift.is_significant:
        return Finding("drift", f"{subject} get different probabilities than the training data did.")
    if not window.drift:
        return Finding("too few rows", "The model has no training data to compare the rows with.")
    undecided = [name for name, drift in window.drift.items() if drift.verdict != "stable"]
    if not cyclic_names.issuperset(undecided) or len(undecided) == len(window.drift):
        return Finding("too few rows", f"{subject} are too few to compare with the training data.")
    exception = f", apart from the weekly cycle of {_format_fields(undecided, model)}" if undecided else ""
    return Finding("stable", f"{subject} look like the training data{exception}.")


def assess_outcomes(window: Window | None, due_count: int) -> Finding:
    """`due_count` is the number of cases whose outcomes `window` would hold if none were missing."""
    if window is None or window.calibration is None:
        return Finding("too few rows", "More outcomes are needed to check the predictions.")
    evidence = f"the latest {window.labelled:,} outcomes"
    if window.labelled < due_count:
        evidence += f" ({math.floor(1000 * window.labelled / due_count) / 10:g}% of {due_count:,} cases)"
    if _has_lost_discrimination(window):
        return Finding("degraded", f"On {evidence}, the model tells the classes apart clearly worse than in training.")
    if window.calibration.verdict == "miscalibrated":
        return Finding("degraded", f"On {evidence}, the model's probabilities do not match what happened.")
    if window.calibration.verdict == "calibrated":
        return Finding("stable", f"On {evidence}, the model's probabilities match what happened.")
    return Finding("too few rows", f"More than {evidence} are needed to check the predictions.")


def assess_rejections(counts: Counter[str], predicted_count: int, model: ModelArtifact) -> Finding | None:
    """The rows that differ most from the training data are those that never reach the log."""
    rejected_count, sent_count = counts.total(), counts.total() + predicted_count
    if rejected_count < MIN_ROW_COUNT or rejected_count <= _MAX_REJECTED_SHARE * sent_count:
        return None
    name = counts.most_common(1)[0][0]
    cause = f"their {_format_fields([name], model)}" if name else "their form"
    return Finding(
        "drift", f"Of the latest {sent_count:,} rows sent, {rejected_count:,} were rejected, most for {cause}."
    )


def assess_matching(counts: OutcomeCounts) -> Finding | None:
    if counts.unmatched < MIN_ROW_COUNT or counts.unmatched <= _MAX_UNMATCHED_SHARE * counts.stored:
        return None
    summary = f"Of the {counts.stored:,} outcomes that were sent last, {counts.unmatched:,} match no logged prediction."
    return Finding("too few rows", summary, precludes_stable=True)


def assess_age(window: Window | None, row_counts: Mapping[date, int], today: date) -> Finding | None:
    """`row_counts` has the cases of each day up to `today`. A few new rows do not make old evidence recent."""
    if not row_counts:
        return None
    recent_count = sum(count for day, count in row_counts.items() if today - day <= MAX_AGE)
    if recent_count and (window is None or recent_count >= min(MIN_RECENT_ROW_COUNT, window.rows / 2)):
        return None
    last_day = max((day for day in row_counts if today - day > MAX_AGE), default=None)
    if last_day is None:
        return None
    subject = f"Apart from {format_row_count(recent_count)}, the last rows" if recent_count else "The last rows"
    summary = f"{subject} were logged on {last_day}, and are {(today - last_day).days:,} days old."
    return Finding("too few rows", summary, precludes_stable=True)


def _format_fields(names: list[str], model: ModelArtifact) -> str:
    return format_list([model.variables[name].label for name in names])


def _has_lost_discrimination(window: Window) -> bool:
    """Cases that are more alike than in training lower the AUC of a correct model too, and so the estimated one."""
    auc = (window.metrics or {}).get("auc")
    references = [window.training_metrics.get("auc"), (window.estimated_metrics or {}).get("auc")]
    return auc is not None and all(each is not None and _is_clearly_lower(auc, each) for each in references)


def _is_clearly_lower(auc: Estimate, reference: Estimate) -> bool:
    standard_error = math.hypot(auc.high - auc.low, reference.high - reference.low) / (2 * Z_95)
    return reference.value - auc.value > max(_MIN_AUC_DROP, CRITICAL_Z * standard_error)
