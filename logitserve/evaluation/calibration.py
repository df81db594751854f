"""Whether predicted probabilities match observed rates: the intercept and slope of a logistic recalibration."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from logitserve.evaluation.metrics import build_normal_estimate, compute_mean, compute_variance
from logitserve.evaluation.sketch import PredictionSketch, ScoreTable
from logitserve.model.features import Floats, FrozenModel
from logitserve.model.predictor import sigmoid
from logitserve.optimization.newton import fit_logistic

_SIGNIFICANCE_LEVEL = 0.01
_MIN_EVENTS = 10
# A smaller error is not reported, however many rows make it significant: odds or slope off by a factor of 1.25.
_TOLERANCE = math.log(1.25)
# "calibrated" needs an interval that excludes odds that are off by this factor.
_MAX_UNDETECTED_ERROR = math.log(2)


class Calibration(FrozenModel):
    """Of the positive class or, among more than two, of the worst calibrated class against the rest."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    class_: str = Field(alias="class")
    observed: float = Field(description="The share of rows in the class.")
    expected: float = Field(description="The mean predicted probability of the class.")
    intercept: float | None = Field(description="The shift in log-odds that corrects the mean. Ideally 0.")
    intercept_interval: tuple[float, float] | None
    slope: float | None = Field(description="Ideally 1. Under 1, the probabilities are too extreme.")
    slope_interval: tuple[float, float] | None
    verdict: Literal["calibrated", "miscalibrated", "too few rows"]


def assess_calibration(sketch: PredictionSketch, classes: Sequence[str]) -> Calibration:
    critical_z = NormalDist().inv_cdf(1 - _SIGNIFICANCE_LEVEL / 2 / len(sketch.tables))
    results = [
        _assess_class(table, name, critical_z, is_clustered=sketch.is_clustered)
        for table, name in zip(sketch.tables, classes[-len(sketch.tables) :], strict=True)
    ]
    severity = ["too few rows", "calibrated", "miscalibrated"]
    return max(results, key=lambda result: (severity.index(result.verdict), abs(result.observed - result.expected)))


def _assess_class(table: ScoreTable, name: str, critical_z: float, *, is_clustered: bool) -> Calibration:
    probabilities, all_rows = table.probabilities, np.ones(len(table.logits), dtype=bool)
    observed, expected = (compute_mean(table, x, all_rows).value for x in (table.is_positive * 1.0, probabilities))
    ones = np.ones((len(probabilities), 1))
    intercept = slope = None
    if 0 < table.is_positive.sum() < len(ones):
        intercept = _estimate_coefficient(table, ones, table.logits, is_clustered=is_clustered)
        if _classes_overlap(table):
            slope = _estimate_coefficient(table, np.column_stack([ones, table.logits]), 0.0, is_clustered=is_clustered)

    # A score test of the mean, because the intercept is infinite where one class is absent.
    residual = compute_mean(table, table.is_positive - probabilities, all_rows)
    variance = max(
        compute_variance(table, residual.influences, is_clustered=is_clustered),
        table.variance_weights @ (probabilities * (1 - probabilities)) / table.weights.sum() ** 2,
    )
    is_shifted = residual.value**2 > critical_z**2 * variance and (intercept is None or abs(intercept[0]) > _TOLERANCE)
    is_scaled = (
        slope is not None
        and (slope[0] - 1) ** 2 > critical_z**2 * slope[1]
        and not math.exp(-_TOLERANCE) <= slope[0] <= math.exp(_TOLERANCE)
    )
    event_count = table.counts.sum() * max(min(observed, 1 - observed), min(expected, 1 - expected))
    interval = _build_interval(intercept)
    is_precise = interval is not None and max(map(abs, interval)) < _MAX_UNDETECTED_ERROR
    is_miscalibrated = (is_shifted or is_scaled) and event_count >= _MIN_EVENTS
    return Calibration(
        class_=name,
        observed=observed,
        expected=expected,
        intercept=intercept[0] if intercept else None,
        intercept_interval=interval,
        slope=slope[0] if slope else None,
        slope_interval=_build_interval(slope),
        verdict="miscalibrated" if is_miscalibrated else "calibrated" if is_precise else "too few rows",
    )


def _classes_overlap(table: ScoreTable) -> bool:
    """Without overlap, the slope has no finite estimate."""
    positives, negatives = table.ranks[table.is_positive], table.ranks[~table.is_positive]
    return bool(positives.min() < negatives.max() and negatives.min() < positives.max())


def _estimate_coefficient(
    table: ScoreTable, design: Floats, offset: Floats | float, *, is_clustered: bool
) -> tuple[float, float] | None:
    """The coefficient of the last column of `design` and its sandwich variance; None if Newton's method fails."""
    if (fit := fit_logistic(design, table.is_positive.astype(np.intp), table.weights, offset)) is None:
        return None
    coefficients, inverse_hessian = fit
    influences = design @ inverse_hessian[-1] * (table.is_positive - sigmoid(offset + design @ coefficients))
    return float(coefficients[-1]), compute_variance(table, influences, is_clustered=is_clustered)


def _build_interval(fit: tuple[float, float] | None) -> tuple[float, float] | None:
    if fit is None:
        return None
    estimate = build_normal_estimate(*fit)
    return estimate.low, estimate.high
