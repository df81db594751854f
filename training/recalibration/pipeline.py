"""A new version of a model of two classes, with its log-odds shifted, or shifted and scaled, to fit a new table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import numpy as np

from logitserve.evaluation.baseline import add_drift_baseline
from logitserve.evaluation.calibration import assess_calibration
from logitserve.evaluation.labelled_rows import RowReader, open_labelled_table
from logitserve.evaluation.metrics import compute_baseline, estimate_metrics
from logitserve.evaluation.sketch import PredictionSketch, compute_logits
from logitserve.exceptions import InputError
from logitserve.interop.estimator import dump_estimator
from logitserve.messages import MessageLike, Option, OptionFormatter
from logitserve.model.artifact import FORMAT_VERSION, Covariance, ModelArtifact, Recalibration
from logitserve.model.names import format_row_count
from logitserve.model.predictor import Predictor
from logitserve.reports.card.page import render_card
from logitserve.store.provenance import create_provenance
from logitserve.tables.options import SourceOptions
from logitserve.tables.table import RecordBatch
from logitserve.training.data.dataset import Batch
from logitserve.training.data.folds import FOLD_COUNT
from logitserve.training.data.hashing import hash_to_uniform
from logitserve.training.data.sampling import MAX_SAMPLE_ROWS
from logitserve.training.options import RecalibrationOptions
from logitserve.training.recalibration.correction import Correction, CorrectionProblem

_FEW_EVENTS = 20


@dataclass(frozen=True)
class RecalibrationResult:
    artifact: ModelArtifact
    files: dict[str, bytes]
    warnings: Sequence[MessageLike]


@dataclass(frozen=True)
class _ScoredTable:
    """The results of several batches add up."""

    labelled: list[Batch]  # The one column of values is the parent's log-odds.
    sample: Batch  # of the rows that can be scored: those with the smallest keys
    row_count: float  # of the rows that can be scored, by their frequency weights
    failed_count: int
    first_error: str | None
    label_counts: Counter[str]

    def __add__(self, other: Self) -> _ScoredTable:
        sample = Batch.concatenate([self.sample, other.sample])
        return _ScoredTable(
            self.labelled + other.labelled,
            sample.take(np.argsort(np.asarray(sample.keys), kind="stable")[:MAX_SAMPLE_ROWS]),
            self.row_count + other.row_count,
            self.failed_count + other.failed_count,
            self.first_error or other.first_error,
            self.label_counts + other.label_counts,
        )


def recalibrate_model(
    source: Any,
    parent: ModelArtifact,
    parent_version: str,
    options: RecalibrationOptions,
    reading: SourceOptions,
    format_options: OptionFormatter,
) -> RecalibrationResult:
    if parent.positive is None:
        raise InputError(f"Recalibration is for two classes, but {parent.name} has {len(parent.classes)}. Retrain it.")
    with open_labelled_table(source, parent, options.target, reading, format_options) as (table, reader):
        scored = table.batches.reduce(partial(_score_batch, reader), description="Reading", uses_threads=True)
    provenance = create_provenance(source, parent_version)
    training_digest = parent.provenance.data_sha256 if parent.training and not parent.recalibration else None
    if training_digest and provenance.data_sha256 == training_digest:
        raise InputError(
            f"{table.source} is the table that {parent.name} was trained on, so none of its rows can be held out. "
            "Recalibrate on other rows, from the population that the model will meet."
        )
    if not scored.row_count:
        raise InputError(f"{table.source} has no row that can be scored. {scored.first_error or ''}".strip())
    if reader.match_spelling(scored.label_counts, table.source) is None:
        raise InputError(reader.describe_missing_labels(table, "the model cannot be recalibrated"))
    rows, is_clustered = Batch.concatenate(scored.labelled), reader.id_column is not None
    if not is_clustered:
        rows = replace(rows, groups=np.arange(len(rows)))
    class_counts = dict(zip(parent.classes, np.bincount(rows.labels, rows.counts, 2).astype(int).tolist(), strict=True))
    if absent := [name for name, count in class_counts.items() if not count]:
        raise InputError(f'{table.source} has no row of the class "{absent[0]}". Recalibration needs both classes.')

    problem = CorrectionProblem(
        has_slope=options.method == "slope",
        is_clustered=is_clustered,
        threshold=parent.threshold or 0.0,
        sensitivity=parent.training.sensitivity if parent.training else None,
    )
    correction = _fit_correction(problem, rows, table.source)
    held_out = problem.cross_validate(rows)
    intercept, *slope = correction.list_estimates()
    summary = Recalibration(
        method=options.method,
        intercept=intercept,
        slope=slope[0] if slope else None,
        rows=sum(class_counts.values()),
        class_counts=class_counts,
        class_shares=(held_out.class_counts / held_out.class_counts.sum()).tolist(),
        group_count=len(np.unique(rows.groups)) if is_clustered else None,
        folds=FOLD_COUNT,
    )
    artifact = _apply_correction(parent, correction, held_out, scored).model_copy(
        update={"trained_at": datetime.now(UTC), "provenance": provenance, "recalibration": summary}
    )
    warnings = [*table.notes, *_list_warnings(artifact, summary, held_out, scored)]
    if parent.training and parent.training.prevalence is not None and not parent.recalibration:
        warnings.append(
            f"The original model is for a prevalence of {parent.training.prevalence:.1%}, "
            f"and this version for {summary.class_shares[1]:.1%}. That is wrong if this table was sampled by class."
        )
    card = render_card(artifact, [held_out], warnings=warnings)
    files = {"estimator.joblib": dump_estimator(artifact), "report.html": card.encode()}
    return RecalibrationResult(artifact, files, warnings)


def _score_batch(reader: RowReader, records: RecordBatch) -> _ScoredTable:
    rows = reader.read_rows(records)
    lines = rows.records.lines.to_numpy().astype(np.intp)
    keys = (hash_to_uniform(lines, seed=0) * 2**52).astype(np.intp)
    groups = lines if rows.groups is None else rows.groups
    batch = Batch(rows.values, rows.labels, groups, rows.counts, rows.weights, keys=keys)
    is_scored = ~np.isnan(rows.probabilities[:, 0])
    is_used = is_scored & np.all([each > 0 for each in (rows.counts, rows.weights) if each is not None], axis=0)
    logits = replace(batch, values=compute_logits(rows.probabilities, 1)[:, None], keys=None)
    return _ScoredTable(
        labelled=[logits.take(is_used & (rows.labels >= 0))],
        sample=batch.take(is_used),
        row_count=float(is_used.sum() if rows.counts is None else rows.counts @ is_used),
        failed_count=len(records) - int(is_scored.sum()),
        first_error=rows.first_error,
        label_counts=rows.label_counts,
    )


def _fit_correction(problem: CorrectionProblem, rows: Batch, source: str) -> Correction:
    if (correction := problem.fit(rows)) is None:
        raise InputError(
            t"The log-odds of the two classes do not overlap in {source}, so the slope has no finite estimate. "
            t"Add rows, or pass {Option('method', 'intercept')}."
        )
    if correction.slope <= 0:
        raise InputError(
            f"The slope on {source} is {correction.slope:.2f}, but must be positive: the model does not rank these "
            "rows in the right order. Check that the labels are not reversed, or retrain the model."
        )
    return correction


def _apply_correction(
    parent: ModelArtifact, correction: Correction, held_out: PredictionSketch, scored: _ScoredTable
) -> ModelArtifact:
    weights = np.array(parent.weights[0])
    # The derivatives of the new weights with respect to the intercept and the slope
    jacobian = np.column_stack([np.eye(1, len(weights))[0], weights])
    covariance = None
    if parent.covariance is not None:
        # The two tables are independent. The parent's whole error is kept, although the correction removes a part.
        estimated = jacobian[:, : len(correction.covariance)]
        added = estimated @ correction.covariance @ estimated.T
        covariance = Covariance.from_matrix(correction.slope**2 * parent.covariance.to_matrix() + added)
    artifact = parent.model_copy(
        update={
            "format_version": FORMAT_VERSION,
            "weights": [(jacobian @ [correction.intercept, correction.slope]).tolist()],
            "covariance": covariance,
            "threshold": correction.threshold,
            "metrics": estimate_metrics([held_out]),
            "baseline": compute_baseline(held_out.class_counts),
            "training": parent.training and parent.training.model_copy(update={"linear_metrics": {}}),
        }
    )
    sample = scored.sample
    probabilities = Predictor(artifact).predict(sample.values, intervals=False).probabilities
    return add_drift_baseline(artifact, sample.values, probabilities, sample.counts, sample.weights, scored.row_count)


def _list_warnings(
    artifact: ModelArtifact, summary: Recalibration, held_out: PredictionSketch, scored: _ScoredTable
) -> list[MessageLike]:
    warnings: list[MessageLike] = []
    if scored.failed_count:
        warnings.append(
            f"{format_row_count(scored.failed_count)} could not be scored. The first is {scored.first_error}"
        )
    rarest, event_count = min(summary.class_counts.items(), key=lambda item: item[1])
    if event_count < _FEW_EVENTS:
        warnings.append(
            f'The table has only {format_row_count(event_count)} of "{rarest}", so the correction is imprecise.'
        )
    calibration = assess_calibration(held_out, artifact.classes)
    if artifact.metrics["auc"].high < 0.5:
        warnings.append("The AUC is below 0.5: the labels may be reversed.")
    elif summary.slope is None and "slope" in calibration.faults:
        warnings.append(t"{calibration.summary} To correct that too, pass {Option('method', 'slope')}.")
    return warnings
