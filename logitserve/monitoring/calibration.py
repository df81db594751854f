"""The calibration verdict of a monitor, which is read again and again, and before all the outcomes are in."""

import numpy as np

from logitserve.evaluation.calibration import TOLERANCE, Calibration, describe_faults
from logitserve.evaluation.metrics import compute_mean, compute_variance
from logitserve.evaluation.sketch import ScoreTable
from logitserve.model.predictor import Z_95, sigmoid
from logitserve.monitoring.periods import MIN_ROW_COUNT, Period

# Repeated readings need more evidence than the tests of one evaluation.
CRITICAL_Z = 3.5


def confirm_faults(calibration: Calibration, period: Period, classes: list[str]) -> Calibration:
    """Return `calibration` with only the faults that neither chance nor the missing outcomes can explain."""
    if not calibration.faults:
        return calibration
    index = classes.index(calibration.class_) - len(classes)
    observed, due = period.sketch.observed.tables[index], period.due.tables[index]
    is_clear = {"intercept": _is_clearly_shifted(observed, due), "slope": _is_clearly_scaled(calibration, observed)}
    faults = [fault for fault in calibration.faults if is_clear[fault]]
    summary = describe_faults(
        calibration.class_, faults, calibration.observed, calibration.expected, calibration.slope or 0.0
    )
    if not faults and period.outcome_count < period.due.input_row_count:
        summary += " Outcomes of one class may have arrived first."
    verdict = "miscalibrated" if faults else "too few rows"
    return calibration.model_copy(update={"verdict": verdict, "faults": faults, "summary": summary})


def _is_clearly_shifted(observed: ScoreTable, due: ScoreTable) -> bool:
    """Test the count of positives that is nearest to the expected one, among those that the missing outcomes allow.

    The intercept of all the due cases depends on their outcomes through that count alone.
    """
    lowest, expected, highest = (due.weights @ sigmoid(due.logits + shift) for shift in (-TOLERANCE, 0, TOLERANCE))
    min_count = observed.weights @ observed.is_positive
    max_count = due.weights.sum() - observed.weights @ ~observed.is_positive
    nearest = np.clip(expected, min_count, max_count)
    variance = due.weights @ (due.probabilities * (1 - due.probabilities)) * _estimate_design_effect(observed)
    return bool(not lowest <= nearest <= highest and (nearest - expected) ** 2 > CRITICAL_Z**2 * variance)


def _estimate_design_effect(table: ScoreTable) -> float:
    """Return the factor by which ids that repeat raise the variance of the mean residual."""
    residual = compute_mean(table, table.is_positive - table.probabilities, np.ones(len(table.logits), dtype=bool))
    clustered, independent = (compute_variance(table, residual.influences, is_clustered=each) for each in (True, False))
    return max(1.0, clustered / independent) if independent else 1.0


def _is_clearly_scaled(calibration: Calibration, observed: ScoreTable) -> bool:
    """Missing outcomes of one class do not move the slope."""
    rarer_count = min(observed.weights @ observed.is_positive, observed.weights @ ~observed.is_positive)
    if calibration.slope_interval is None or rarer_count < MIN_ROW_COUNT:
        return False
    low, high = calibration.slope_interval
    return abs((low + high) / 2 - 1) > CRITICAL_Z * (high - low) / (2 * Z_95)
