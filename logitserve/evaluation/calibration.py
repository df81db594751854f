"""Whether predicted probabilities match observed rates: the intercept and slope of a logistic recalibration."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from logitserve.evaluation.metrics import build_normal_estimate, compute_mean, compute_variance
from logitserve.evaluation.sketch import PredictionSketch, ScoreTable
from logitserve.model.features import Booleans, Floats, FrozenModel
from logitserve.model.predictor import sigmoid
from logitserve.optimization.newton import fit_logistic

_SIGNIFICANCE_LEVEL = 0.01
_MIN_EVENTS = 10
# A smaller error is not reported, however many rows make it significant: odds or slope off by a factor of 1.25.
TOLERANCE = math.log(1.25)
# "calibrated" needs intervals within these ranges, and nearly every row scored: the rejected ones are not random.
_INTERCEPT_RANGE, _SLOPE_RANGE = (-math.log(2), math.log(2)), (1 / 1.5, 1.5)
_MAX_FAILED_SHARE = 0.05
# A probability of 1e-7. A row's leverage on the slope grows with its logit, so one wrong value could decide it.
_MAX_LOGIT = 16.0

type Fault = Literal["intercept", "slope"]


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
    faults: list[Fault] = Field(description="What makes it miscalibrated.")
    summary: str = Field(description="The reason for the verdict, for a reader.")


def assess_calibration(sketch: PredictionSketch, classes: Sequence[str], failed_share: float = 0.0) -> Calibration:
    """`failed_share` is the share of rows that could not be scored, and so are not in `sketch`."""
    critical_z = NormalDist().inv_cdf(1 - _SIGNIFICANCE_LEVEL / 2 / len(sketch.tables))
    results = [
        _assess_class(table, name, critical_z, is_clustered=sketch.is_clustered)
        for table, name in zip(sketch.tables, classes[-len(sketch.tables) :], strict=True)
    ]
    severity = ["too few rows", "calibrated", "miscalibrated"]
    worst = max(results, key=lambda result: (severity.index(result.verdict), abs(result.observed - result.expected)))
    if failed_share > _MAX_FAILED_SHARE and worst.verdict != "miscalibrated":
        summary = f"{failed_share:.0%} of the rows could not be scored, and the others may not represent them."
        return worst.model_copy(update={"verdict": "too few rows", "summary": summary})
    return worst


def clip_logits(logits: Floats) -> Floats:
    """Return the logits from which a slope is estimated."""
    return logits.clip(-_MAX_LOGIT, _MAX_LOGIT)


def has_finite_slope(logits: Floats, is_positive: Booleans) -> bool:
    """Whether the logits of the two classes overlap."""
    positives, negatives = logits[is_positive], logits[~is_positive]
    return bool(
        positives.min(initial=np.inf) < negatives.max(initial=-np.inf)
        and negatives.min(initial=np.inf) < positives.max(initial=-np.inf)
    )


def _assess_class(table: ScoreTable, name: str, critical_z: float, *, is_clustered: bool) -> Calibration:
    probabilities, all_rows = table.probabilities, np.ones(len(table.logits), dtype=bool)
    observed, expected = (compute_mean(table, x, all_rows).value for x in (table.is_positive * 1.0, probabilities))
    # Rounding makes a tie of the means of merged rows that had one logit.
    ones, clipped = np.ones((len(probabilities), 1)), clip_logits(table.logits).round(10)
    intercept = slope = None
    if 0 < table.is_positive.sum() < len(ones):
        intercept = _estimate_coefficient(table, ones, table.logits, is_clustered=is_clustered)
        if has_finite_slope(clipped, table.is_positive):
            # With the logits as the offset, the solver starts from a slope of 1, and needs fewer steps.
            excess = _estimate_coefficient(table, np.column_stack([ones, clipped]), clipped, is_clustered=is_clustered)
            slope = None if excess is None else (1 + excess[0], excess[1])

    # A score test of the mean, because the intercept is infinite where one class is absent.
    residual = compute_mean(table, table.is_positive - probabilities, all_rows)
    variance = max(
        compute_variance(table, residual.influences, is_clustered=is_clustered),
        table.variance_weights @ (probabilities * (1 - probabilities)) / table.weights.sum() ** 2,
    )
    is_shifted = residual.value**2 > critical_z**2 * variance and (intercept is None or abs(intercept[0]) > TOLERANCE)
    is_scaled = (
        slope is not None
        and (slope[0] - 1) ** 2 > critical_z**2 * slope[1]
        and not math.exp(-TOLERANCE) <= slope[0] <= math.exp(TOLERANCE)
    )
    event_count = table.counts.sum() * max(min(observed, 1 - observed), min(expected, 1 - expected))
    is_miscalibrated = (is_shifted or is_scaled) and event_count >= _MIN_EVENTS
    tests: dict[Fault, bool] = {"intercept": is_shifted, "slope": is_scaled}
    faults = [fault for fault, is_significant in tests.items() if is_significant and is_miscalibrated]
    intercept_interval, slope_interval = _build_interval(intercept), _build_interval(slope)
    # Rows that all have one probability have no slope to test.
    is_precise = _is_within(intercept_interval, _INTERCEPT_RANGE) and (
        _is_within(slope_interval, _SLOPE_RANGE) or not np.ptp(clipped)
    )
    summary = f'The probabilities of "{name}" match the labels.'
    if faults or not is_precise:
        summary = describe_faults(name, faults, observed, expected, slope[0] if slope else 1.0)
    return Calibration(
        class_=name,
        observed=observed,
        expected=expected,
        intercept=intercept[0] if intercept else None,
        intercept_interval=intercept_interval,
        slope=slope[0] if slope else None,
        slope_interval=slope_interval,
        verdict="miscalibrated" if faults else "calibrated" if is_precise else "too few rows",
        faults=faults,
        summary=summary,
    )


def _is_within(interval: tuple[float, float] | None, bounds: tuple[float, float]) -> bool:
    return interval is not None and bounds[0] < interval[0] and interval[1] < bounds[1]


def describe_faults(name: str, faults: Sequence[Fault], observed: float, expected: float, slope: float) -> str:
    descriptions = {
        "intercept": f"too {'high' if expected > observed else 'low'} "
        f"({100 * expected:.3g}% expected, {100 * observed:.3g}% observed)",
        "slope": f"{'too close together' if slope > 1 else 'too extreme' if slope > 0 else 'in the wrong order'} "
        f"(the slope is {slope:.2f}, ideally 1)",
    }
    if not faults:
        return f'These rows show neither that the probabilities of "{name}" are right, nor that they are wrong.'
    return f'The probabilities of "{name}" are {" and ".join(descriptions[fault] for fault in faults)}.'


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
