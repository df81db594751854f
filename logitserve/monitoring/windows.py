"""From the sketches of a period to the figures that the monitor may show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitserve.evaluation.results import build_evaluation
from logitserve.evaluation.sketch import PredictionSketch
from logitserve.messages import MessageLike
from logitserve.monitoring.calibration import confirm_faults
from logitserve.monitoring.periods import MIN_ROW_COUNT, Period
from logitserve.monitoring.results import Window
from logitserve.store.versions import StoredModel

_METRICS_OF_ALL_ROWS = ("accuracy", "log_loss", "brier")


def build_window(
    stored: StoredModel, period: Period, against: str | None = None, notes: Sequence[MessageLike] = ()
) -> Window:
    """Evaluate `period`, without any aggregate of under `MIN_ROW_COUNT` rows."""
    sketch = period.sketch
    if period.since == period.until and period.due.input_row_count == period.row_count:
        sketch = replace(sketch, observed=_drop_clusters(sketch.observed))
    # Two neighbouring points of the decision curve may differ by one row.
    evaluation = build_evaluation(stored.model, stored.version, sketch, against, notes, include_decision_curve=False)
    fields = dict(evaluation) | {
        "metrics": _withhold_metrics(evaluation.metrics, sketch.observed),
        "estimated_metrics": _withhold_precision(evaluation.estimated_metrics, sketch.expected),
    }
    if not evaluation.rows:
        fields |= {"drift": {}, "probability_drift": None}
    if evaluation.calibration:
        fields["calibration"] = confirm_faults(evaluation.calibration, period, stored.model.classes)
    if (comparison := evaluation.comparison) and (paired := sketch.paired):
        update = {
            "metrics": _withhold_metrics(comparison.metrics, paired.second),
            "differences": _withhold_metrics(_withhold_metrics(comparison.differences, paired.first), paired.second),
        }
        fields["comparison"] = comparison.model_copy(update=update)
    return Window(**fields, since=period.since, until=period.until)


def _drop_clusters(sketch: PredictionSketch) -> PredictionSketch:
    """No id has two cases on one day. Without its clusters, a large sketch is a fraction of the size."""
    tables = (replace(table, clusters=np.zeros_like(table.clusters)) for table in sketch.tables)
    merged = tuple(table.limit_size(sketch.input_row_count, len(sketch.confusion)) for table in tables)
    return replace(sketch, tables=merged, is_clustered=False)


def _withhold_metrics[T](metrics: dict[str, T] | None, sketch: PredictionSketch) -> dict[str, T] | None:
    """Most metrics are averages over the rows of one class."""
    if metrics and any(0 < count < MIN_ROW_COUNT for count in sketch.class_counts):
        return {name: value for name, value in metrics.items() if name in _METRICS_OF_ALL_ROWS}
    return _withhold_precision(metrics, sketch)


def _withhold_precision[T](metrics: dict[str, T] | None, sketch: PredictionSketch) -> dict[str, T] | None:
    """Precision is an average over the rows that are predicted positive."""
    if metrics and round(sketch.confusion[:, -1].sum()) < MIN_ROW_COUNT:
        return {name: value for name, value in metrics.items() if name != "precision"}
    return metrics
