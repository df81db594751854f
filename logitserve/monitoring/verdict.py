"""The one verdict. It judges the served version's latest rows, so that a long history cannot dilute a change."""

import math
from typing import NamedTuple

from logitserve.evaluation.calibration import Calibration
from logitserve.evaluation.results import Evaluation, EvaluationSketch, build_evaluation
from logitserve.model.artifact import Estimate, ModelArtifact
from logitserve.model.names import format_list
from logitserve.model.predictor import Z_95
from logitserve.monitoring.periods import MIN_ROW_COUNT
from logitserve.monitoring.results import Verdict

RECENT_ROW_COUNT = 500
# The verdict is read again and again, so it needs more evidence than the tests of one evaluation.
_CRITICAL_Z = 3.5
_MIN_AUC_DROP = 0.02
_PRIORITY: list[Verdict] = ["degraded", "drift", "stable", "too few rows"]


class Finding(NamedTuple):
    verdict: Verdict
    summary: str  # in plain words, for the page


class RecentRows:
    """Whole days, added newest first, until they reach `RECENT_ROW_COUNT` rows; and likewise for outcomes."""

    def __init__(self, empty: EvaluationSketch) -> None:
        self._inputs = self._outcomes = empty

    def add_day(self, sketch: EvaluationSketch) -> None:
        if self._inputs.expected.input_row_count < RECENT_ROW_COUNT:
            self._inputs += sketch
        if self._outcomes.observed.input_row_count < RECENT_ROW_COUNT:
            self._outcomes += sketch

    def assess_model(self, model: ModelArtifact, version: str) -> tuple[Finding, list[str]]:
        """The overall finding, and the fields that drifted."""
        if self._inputs.expected.input_row_count < MIN_ROW_COUNT:
            return Finding("too few rows", "The served version has made too few predictions to judge it."), []
        inputs, outcomes = (build_evaluation(model, version, sketch) for sketch in (self._inputs, self._outcomes))
        fields = [name for name, drift in inputs.drift.items() if drift.is_significant]
        labels = [model.variables[name].label for name in fields]
        findings = [_assess_inputs(inputs, labels), _assess_outcomes(outcomes)]
        findings.sort(key=lambda finding: _PRIORITY.index(finding.verdict))
        return Finding(findings[0].verdict, " ".join(finding.summary for finding in findings)), fields


def _assess_inputs(evaluation: Evaluation, drifted_labels: list[str]) -> Finding:
    subject = f"The latest {evaluation.rows:,} rows"
    if drifted_labels:
        return Finding("drift", f"{subject} differ from the training data in {format_list(drifted_labels)}.")
    if evaluation.probability_drift and evaluation.probability_drift.is_significant:
        return Finding("drift", f"{subject} get different probabilities than the training data did.")
    if not evaluation.drift:
        return Finding("too few rows", "The model has no training data to compare the rows with.")
    if all(drift.verdict == "stable" for drift in evaluation.drift.values()):
        return Finding("stable", f"{subject} look like the training data.")
    return Finding("too few rows", f"{subject} are too few to compare with the training data.")


def _assess_outcomes(evaluation: Evaluation) -> Finding:
    if evaluation.labelled >= MIN_ROW_COUNT and evaluation.calibration and evaluation.metrics:
        evidence = f"On the latest {evaluation.labelled:,} outcomes, the model"
        auc, training_auc = evaluation.metrics.get("auc"), evaluation.training_metrics.get("auc")
        if auc and training_auc and _is_clearly_lower(auc, training_auc):
            return Finding("degraded", f"{evidence} tells the classes apart clearly worse than in training.")
        if _is_clearly_miscalibrated(evaluation.calibration):
            return Finding("degraded", f"{evidence}'s probabilities do not match what happened.")
        if evaluation.calibration.verdict == "calibrated":
            return Finding("stable", f"{evidence}'s probabilities match what happened.")
    return Finding("too few rows", "More outcomes are needed to check the predictions.")


def _is_clearly_lower(auc: Estimate, training_auc: Estimate) -> bool:
    standard_error = math.hypot(auc.high - auc.low, training_auc.high - training_auc.low) / (2 * Z_95)
    return training_auc.value - auc.value > max(_MIN_AUC_DROP, _CRITICAL_Z * standard_error)


def _is_clearly_miscalibrated(calibration: Calibration) -> bool:
    if calibration.verdict != "miscalibrated":
        return False
    if calibration.intercept_interval is None:  # One class is absent, although many such rows were expected.
        return True
    intervals = [(calibration.intercept_interval, 0), (calibration.slope_interval, 1)]
    return any(
        abs(sum(interval) / 2 - ideal) > _CRITICAL_Z * (interval[1] - interval[0]) / (2 * Z_95)
        for interval, ideal in intervals
        if interval
    )
