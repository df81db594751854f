"""The points of the ROC, calibration, decision and gains curves. Each is an aggregate of many rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from logitserve.evaluation.metrics import build_wilson_estimate
from logitserve.evaluation.sketch import PredictionSketch, ScoreTable
from logitserve.model.features import Floats, FrozenModel
from logitserve.model.predictor import sigmoid

_MIN_BIN_ROWS = 10


class CalibrationPoint(FrozenModel):
    """A bin of rows with similar probabilities. The 95% interval of `observed` treats them as independent."""

    rows: int
    expected: float
    observed: float
    low: float
    high: float


class DecisionPoint(FrozenModel):
    """Net benefit: true positives minus false positives × threshold / (1 − threshold), per row."""

    threshold: float
    net_benefit: float
    net_benefit_all: float = Field(description="Of acting on every row. That of acting on none is 0.")


class Decile(FrozenModel):
    """A tenth of the labelled rows; the first has the highest probabilities. Tied rows are shared in proportion."""

    decile: int
    rows: int
    threshold: float = Field(description="The lowest probability in the decile.")
    expected: float
    observed: float
    lift: float = Field(description="`observed`, over the share of positives in all rows.")
    captured: float = Field(description="The share of all positive rows that are in this decile or an earlier one.")


class Curves(FrozenModel):
    calibration: list[CalibrationPoint]
    decision: list[DecisionPoint] = Field(description="Empty with more than two classes.")


@dataclass(frozen=True)
class Rates:
    """The share of positive rows, and of negative rows, whose probability reaches each threshold."""

    thresholds: Floats
    true_positive: Floats
    false_positive: Floats


def compute_curves(sketch: PredictionSketch, *, include_decision_curve: bool = True) -> Curves:
    has_decision_curve = include_decision_curve and sketch.is_binary and sketch.class_counts.all()
    return Curves(
        calibration=compute_calibration_curve([sketch]),
        decision=_compute_decision_curve(sketch.tables[0]) if has_decision_curve else [],
    )


def compute_gains(sketch: PredictionSketch) -> list[Decile] | None:
    """Return None unless there are two classes, both present, and enough rows for each decile to be an aggregate."""
    table = sketch.tables[0]
    if not sketch.is_binary or not sketch.class_counts.all() or table.counts.sum() < 10 * _MIN_BIN_ROWS:
        return None
    weights, expected, observed = (
        np.concatenate([[0], np.bincount(table.ranks, table.weights * factors)[::-1].cumsum()]) / table.weights.sum()
        for factors in (1, table.probabilities, table.is_positive)
    )
    edges = np.linspace(0, 1, 11)
    expected, observed = np.interp(edges, weights, expected), np.interp(edges, weights, observed)
    thresholds = compute_probability_quantiles(table, (1 + 1e-9 - edges[1:]).clip(0, 1))
    return [
        Decile(
            decile=index + 1,
            rows=round(table.counts.sum() / 10),
            threshold=thresholds[index],
            expected=10 * (expected[index + 1] - expected[index]),
            observed=10 * (observed[index + 1] - observed[index]),
            lift=10 * (observed[index + 1] - observed[index]) / observed[-1],
            captured=observed[index + 1] / observed[-1],
        )
        for index in range(10)
    ]


def compute_rates(table: ScoreTable, thresholds: Floats) -> Rates:
    """`thresholds` are in ascending order."""
    reached_counts = np.searchsorted(thresholds, table.probabilities * (1 + 1e-12), side="right")
    shares = []
    for mask in (table.is_positive, ~table.is_positive):
        totals = np.bincount(reached_counts, table.weights * mask, len(thresholds) + 1)[::-1].cumsum()[::-1]
        shares.append(totals[1:] / totals[0])
    return Rates(thresholds, *shares)


def compute_probability_quantiles(table: ScoreTable, levels: Floats) -> Floats:
    return sigmoid(np.quantile(table.logits, levels, weights=table.weights, method="inverted_cdf"))


def compute_calibration_curve(repeats: Sequence[PredictionSketch]) -> list[CalibrationPoint]:
    """Pooled over the repeats and, with more than two classes, over every class's probability."""
    table = ScoreTable.concatenate([table for sketch in repeats for table in sketch.tables])
    event_count = min(table.counts @ table.is_positive, table.counts @ ~table.is_positive) / len(repeats)
    levels = np.linspace(0, 1, int(np.clip(event_count // 15, 4, 10)) + 1)[1:-1]
    # Each bin holds the same information, p (1 − p), so neither a rare class nor crowded ends use up the bins.
    information = table.weights * table.probabilities * (1 - table.probabilities) + 1e-300
    edges = compute_probability_quantiles(replace(table, weights=information), levels)
    bins = np.searchsorted(edges, table.probabilities)
    row_counts = np.bincount(bins, table.counts) / len(repeats)
    weights, expected, observed = (
        np.bincount(bins, table.weights * factors) for factors in (1, table.probabilities, table.is_positive)
    )
    points = []
    for index in np.flatnonzero(row_counts >= _MIN_BIN_ROWS):
        rate = build_wilson_estimate(observed[index] / weights[index], row_counts[index])
        points.append(
            CalibrationPoint(
                rows=round(row_counts[index]),
                expected=expected[index] / weights[index],
                observed=rate.value,
                low=rate.low,
                high=rate.high,
            )
        )
    return points


def _compute_decision_curve(table: ScoreTable) -> list[DecisionPoint]:
    prevalence = table.weights @ table.is_positive / table.weights.sum()
    top = max(2 * prevalence, compute_probability_quantiles(table, np.array([0.999]))[0])
    rates = compute_rates(table, np.linspace(0, min(1.0, top), 51)[1:-1])
    costs = (1 - prevalence) * rates.thresholds / (1 - rates.thresholds)
    benefits = prevalence * rates.true_positive - costs * rates.false_positive
    return [
        DecisionPoint(threshold=threshold, net_benefit=benefit, net_benefit_all=prevalence - cost)
        for threshold, benefit, cost in zip(rates.thresholds, benefits, costs, strict=True)
    ]
