"""From batches of predictions to an evaluation. `evaluate` and the monitor share this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, SerializationInfo

from logitserve.evaluation.calibration import Calibration, assess_calibration
from logitserve.evaluation.comparison import ModelOutput, PairedSketch, compare_metrics
from logitserve.evaluation.curves import Curves, Decile, compute_curves, compute_gains
from logitserve.evaluation.drift import (
    PROBABILITY,
    Drift,
    assess_drift,
    assign_buckets,
    count_bins,
    list_monitored_variables,
    round_probabilities,
)
from logitserve.evaluation.metrics import compute_baseline, estimate_metrics
from logitserve.evaluation.sketch import PredictionSketch, multiply_weights, sum_weights
from logitserve.messages import Message, MessageLike, format_keywords
from logitserve.model.artifact import Estimate, ModelArtifact
from logitserve.model.derived import Deriver
from logitserve.model.features import Booleans, Floats, FrozenModel, Integers

MIN_COMPARED_ROWS = 10
MIN_SUBGROUP_ROWS = 50


def _render_note(note: Message, info: SerializationInfo) -> str:
    return note.render((info.context or {}).get("format_options", format_keywords))


Note = Annotated[
    Message,
    PlainValidator(lambda note: Message(note), json_schema_input_type=str),
    PlainSerializer(_render_note, return_type=str),
]


class Comparison(FrozenModel):
    version: str = Field(description="The other version, or the column that holds its probabilities.")
    rows: int = Field(description="The labelled rows that both versions can score.")
    metrics: dict[str, Estimate] = Field(description="Of the other version.")
    differences: dict[str, Estimate] = Field(description="The evaluated version minus the other one.")
    verdict: Literal["better", "worse", "no clear difference"] = Field(
        description="Of the evaluated version, by the interval of the difference in log-loss."
    )


class Subgroup(FrozenModel):
    rows: int
    labelled: int
    small: bool = Field(description=f"Whether it has under {MIN_SUBGROUP_ROWS} scored rows, too few to rely on.")
    selection_rate: Estimate | None = Field(description="The share of scored rows that are predicted positive.")
    impact_ratio: Estimate | None = Field(
        description="Its share that is not predicted adverse, over that of the highest subgroup."
    )
    calibration: Calibration | None
    metrics: dict[str, Estimate] | None


class Evaluation(FrozenModel):
    model: str
    version: str
    positive: str | None = Field(description="The positive class. This and the next two need two classes.")
    adverse: str | None = Field(description="The class that counts against a person.")
    threshold: float | None
    rows: int
    failed: int
    labelled: int
    calibration: Calibration | None
    metrics: dict[str, Estimate] | None
    baseline: dict[str, float] | None
    training_metrics: dict[str, Estimate]
    estimated_metrics: dict[str, Estimate] | None = Field(
        description="From the probabilities alone. They hold only while the model is calibrated."
    )
    drift: dict[str, Drift]
    probability_drift: Drift | None = Field(description="With more than two classes, that of the largest index.")
    comparison: Comparison | None
    by: str | None = Field(default=None, description="The column whose values define `subgroups`.")
    subgroups: dict[str, Subgroup] | None = None
    curves: Curves | None
    gains: list[Decile] | None
    notes: list[Note]


@dataclass(frozen=True)
class EvaluationSketch:
    """Sketches of different rows merge with `+`."""

    failed_count: int
    feature_counts: dict[str, Floats]  # from `count_bins`
    probability_counts: dict[str, Floats]
    expected: PredictionSketch  # of every scored row
    observed: PredictionSketch  # of the labelled rows
    paired: PairedSketch | None
    weight_sums: Floats  # of the drift counts' sampling weights, and of their squares

    def __add__(self, other: EvaluationSketch) -> EvaluationSketch:
        return EvaluationSketch(
            self.failed_count + other.failed_count,
            {name: counts + other.feature_counts[name] for name, counts in self.feature_counts.items()},
            {name: counts + other.probability_counts[name] for name, counts in self.probability_counts.items()},
            self.expected + other.expected,
            self.observed + other.observed,
            self.paired + other.paired if self.paired and other.paired else self.paired or other.paired,
            self.weight_sums + other.weight_sums,
        )

    def add_failures(self, row_count: int) -> EvaluationSketch:
        """Count rows that have no values at all."""
        return replace(self, failed_count=self.failed_count + row_count)


def select_rows(mask: Booleans, *arrays: Any) -> list[Any]:
    """The rows of each array, where None stays None."""
    return [array if array is None or mask.all() else array[mask] for array in arrays]


def summarize_batch(
    artifact: ModelArtifact,
    values: Floats,
    probabilities: Floats,
    predicted: Integers,
    labels: Integers | None = None,
    groups: Integers | None = None,
    other: ModelOutput | None = None,
    counts: Floats | None = None,
    weights: Floats | None = None,
) -> EvaluationSketch:
    """An unknown label is −1. A row that a model could not score has NaN probabilities, and still counts as drift.

    `other` is the output of the version to compare with, in the class order of `artifact`. `counts` are frequency
    weights, and `weights` are sampling weights.
    """
    labels = np.full(len(predicted), -1) if labels is None else labels
    is_scored = ~np.isnan(probabilities[:, 0])
    is_labelled = is_scored & (labels >= 0)
    observed = PredictionSketch.from_batch(
        *select_rows(is_labelled, labels, probabilities, predicted, groups, counts, weights)
    )
    paired = None
    if other is not None:
        rows = is_labelled & ~np.isnan(other[0][:, 0])
        outputs = (probabilities[rows], predicted[rows]), (other[0][rows], other[1][rows])
        paired = PairedSketch.from_batch(labels[rows], *outputs, *select_rows(rows, groups, counts, weights))
    # The rows are weighted as the histograms were. Those of formats 1 and 2 ignore sampling weights.
    drift_weights = None if artifact.effective_rows is None else weights
    totals = multiply_weights(counts, drift_weights)
    weight_sums = np.zeros(2) if drift_weights is None else sum_weights(counts, drift_weights)
    probabilities, predicted, weights = select_rows(is_scored, probabilities, predicted, weights)
    buckets = None if groups is None else assign_buckets(groups)
    scored_counts, scored_totals, scored_buckets = select_rows(is_scored, counts, totals, buckets)
    rounded = round_probabilities(probabilities)
    variables = Deriver(artifact.features, artifact.encoding.derived).append_columns(values)
    return EvaluationSketch(
        failed_count=len(is_scored) - len(predicted),
        feature_counts={
            variable.name: count_bins(variable, histogram, variables[:, index], totals, buckets)
            for index, variable, histogram in list_monitored_variables(artifact)
        },
        probability_counts={
            name: count_bins(
                PROBABILITY, histogram, rounded[:, artifact.classes.index(name)], scored_totals, scored_buckets
            )
            for name, histogram in artifact.probability_histograms.items()
        },
        expected=PredictionSketch.from_probabilities(probabilities, predicted, scored_counts, weights),
        observed=observed,
        paired=paired,
        weight_sums=weight_sums,
    )


def build_evaluation(
    artifact: ModelArtifact,
    version: str,
    sketch: EvaluationSketch,
    against: str | None = None,
    notes: Sequence[MessageLike] = (),
    *,
    include_decision_curve: bool = True,
) -> Evaluation:
    """`against` is the version whose output was passed as `other`."""
    observed, notes = sketch.observed, list(notes)
    has_labels = observed.class_counts.any()
    metrics = estimate_metrics([observed])
    if "auc" in metrics and metrics["auc"].high < 0.5:
        notes.append("The AUC is below 0.5: the labels may be reversed.")
    if not artifact.histograms:
        notes.append("The model has no training histograms, so drift is not measured.")
    drift, probability_drift = _assess_all_drift(artifact, sketch)
    row_count = sketch.expected.input_row_count + sketch.failed_count
    failed_share = sketch.failed_count / max(1, row_count)
    return Evaluation(
        model=artifact.name,
        version=version,
        positive=artifact.positive,
        adverse=artifact.adverse_class,
        threshold=artifact.threshold,
        rows=row_count,
        failed=sketch.failed_count,
        labelled=observed.input_row_count,
        calibration=assess_calibration(observed, artifact.classes, failed_share) if has_labels else None,
        metrics=metrics or None,
        baseline=compute_baseline(observed.class_counts) if has_labels else None,
        training_metrics=artifact.metrics,
        estimated_metrics=estimate_metrics([sketch.expected]) or None,
        drift=drift,
        probability_drift=probability_drift,
        comparison=_build_comparison(sketch.paired, against) if sketch.paired and against else None,
        curves=compute_curves(observed, include_decision_curve=include_decision_curve) if has_labels else None,
        gains=compute_gains(observed),
        notes=[Message(note) for note in notes],
    )


def _assess_all_drift(artifact: ModelArtifact, sketch: EvaluationSketch) -> tuple[dict[str, Drift], Drift | None]:
    row_count = artifact.effective_rows or artifact.reference_row_count
    test_count = len(sketch.feature_counts) + len(sketch.probability_counts)
    summary = artifact.recalibration or artifact.training
    group_count = summary.group_count if summary else None
    assess = partial(assess_drift, test_count=test_count, training_group_count=group_count)
    # Weighted counts are scaled to add up to the effective number of rows, (Σw)² / Σw².
    scale = sketch.weight_sums[0] / sketch.weight_sums[1] if sketch.weight_sums.all() else 1.0
    by_feature = {
        feature.name: assess(feature, artifact.histograms[feature.name], row_count, scale * counts)
        for feature in artifact.variables.values()
        if (counts := sketch.feature_counts.get(feature.name)) is not None
    }
    by_class = [
        assess(PROBABILITY, artifact.probability_histograms[name], row_count, scale * counts)
        for name, counts in sketch.probability_counts.items()
    ]
    return by_feature, max(by_class, key=lambda drift: (drift.is_significant, drift.psi), default=None)


def _build_comparison(paired: PairedSketch, version: str) -> Comparison | None:
    if paired.first.input_row_count < MIN_COMPARED_ROWS:
        return None
    differences = compare_metrics(paired)
    log_loss = differences["log_loss"]
    return Comparison(
        version=version,
        rows=paired.second.input_row_count,
        metrics=estimate_metrics([paired.second]),
        differences=differences,
        verdict="better" if log_loss.high < 0 else "worse" if log_loss.low > 0 else "no clear difference",
    )
