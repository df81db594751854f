"""What the card shows of the held-out predictions. Repeats are pooled, and counts are for one repeat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitserve.evaluation.curves import Rates, compute_calibration_curve, compute_probability_quantiles, compute_rates
from logitserve.evaluation.sketch import PredictionSketch, ScoreTable
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Floats
from logitserve.model.predictor import sigmoid
from logitserve.reports.card.effect_panels import select_largest
from logitserve.reports.plots.canvas import PALETTE, Plot
from logitserve.reports.plots.performance import plot_calibration, plot_roc, plot_trade_off

_LOW_THRESHOLDS = np.append(np.outer([1e-4, 1e-3, 1e-2], [1, 1.5, 2, 3, 5, 7]), [0.1, 0.2, 0.3, 0.4])
_ROUND_THRESHOLDS = np.array([*_LOW_THRESHOLDS, 0.5, *(1 - _LOW_THRESHOLDS[::-1])]).round(6)
_MAX_THRESHOLD_COUNT = 9
_CURVE_POINT_COUNT = 81


@dataclass(frozen=True)
class ThresholdRow:
    threshold: float
    miss_rate: float
    false_alarm_rate: float


@dataclass(frozen=True)
class Performance:
    confusion: Floats  # rows of each true class × predicted class
    roc_plot: Plot
    calibration_plot: Plot | None
    trade_off_plot: Plot | None
    thresholds: list[ThresholdRow]

    @property
    def flagged_share(self) -> float:
        """The share of all rows that are predicted positive."""
        return float(self.confusion[:, 1].sum() / self.confusion.sum())


def summarize_performance(artifact: ModelArtifact, held_out: Sequence[PredictionSketch]) -> Performance:
    tables = [ScoreTable.concatenate(repeats) for repeats in zip(*(each.tables for each in held_out), strict=True)]
    confusion = np.mean([sketch.confusion for sketch in held_out], axis=0)
    confusion *= tables[0].counts.sum() / tables[0].weights.sum()  # Sampling weights have no scale of their own.
    trade_off_plot, operating_point, rows = None, None, []
    if artifact.threshold is not None and confusion.any(axis=1).all():
        # The model's own row comes from the confusion matrix, where each fold used a threshold that it chose itself.
        rates = confusion / confusion.sum(axis=1, keepdims=True)
        chosen = ThresholdRow(artifact.threshold, rates[1, 0], rates[0, 1])
        operating_point = chosen.false_alarm_rate, 1 - chosen.miss_rate
        thresholds = _choose_thresholds(tables[0])
        rows = _tabulate_thresholds(tables[0], thresholds, chosen)
        trade_off_plot = _plot_trade_off(tables[0], thresholds, artifact.threshold)
    roc_plot = plot_roc(_compute_roc_curves(tables, artifact.classes[-len(tables) :]), operating_point)
    calibration = compute_calibration_curve(held_out)
    return Performance(
        confusion, roc_plot, plot_calibration(calibration) if calibration else None, trade_off_plot, rows
    )


def _compute_roc_curves(tables: Sequence[ScoreTable], class_names: Sequence[str]) -> dict[str, Rates]:
    """Return a curve for each class, or for the largest ones if there are more classes than colors."""
    sizes = np.array([table.weights @ table.is_positive for table in tables])
    levels, curves = np.linspace(0, 1, _CURVE_POINT_COUNT), {}
    for index in select_largest(sizes, len(PALETTE)):
        table = tables[index]
        if table.is_positive.any() and not table.is_positive.all():
            quantiles = [compute_probability_quantiles(side, levels) for side in _split_by_label(table)]
            curves[class_names[index]] = compute_rates(table, np.unique(quantiles))
    return curves


def _split_by_label(table: ScoreTable) -> list[ScoreTable]:
    """The table with only its negative rows weighted, and with only its positive rows."""
    return [replace(table, weights=table.weights * mask) for mask in (~table.is_positive, table.is_positive)]


def _choose_thresholds(table: ScoreTable) -> Floats:
    """Round thresholds over the range in which the two classes overlap, however rare one of them is."""
    negatives, positives = _split_by_label(table)
    quantiles = np.r_[
        compute_probability_quantiles(negatives, np.array([0.8, 0.97])),
        compute_probability_quantiles(positives, np.array([0.03, 0.2])),
    ]
    start, stop = np.searchsorted(_ROUND_THRESHOLDS, [quantiles.min(), quantiles.max()])
    thresholds = _ROUND_THRESHOLDS[max(0, start - 1) : stop + 2]
    return thresholds[np.unique(np.linspace(0, len(thresholds) - 1, _MAX_THRESHOLD_COUNT).round().astype(int))]


def _tabulate_thresholds(table: ScoreTable, thresholds: Floats, chosen: ThresholdRow) -> list[ThresholdRow]:
    """Without any row that is so near to `chosen` that their rates are out of order."""
    rates = compute_rates(table, thresholds)
    rows = list(map(ThresholdRow, thresholds, 1 - rates.true_positive, rates.false_positive, strict=True))
    lower = [row for row in rows if row.threshold < chosen.threshold and row.miss_rate <= chosen.miss_rate + 1e-9]
    higher = [row for row in rows if row.threshold > chosen.threshold and row.miss_rate >= chosen.miss_rate - 1e-9]
    return [*lower, chosen, *higher]


def _plot_trade_off(table: ScoreTable, thresholds: Floats, model_threshold: float) -> Plot:
    marked = np.clip([*thresholds, model_threshold], 1e-5, 1 - 1e-5)
    logits = np.log(marked / (1 - marked))
    margin = 0.03 * np.ptp(logits) or 0.5
    grid = sigmoid(np.linspace(logits.min() - margin, logits.max() + margin, _CURVE_POINT_COUNT))
    return plot_trade_off(compute_rates(table, grid), thresholds, marked[-1])
