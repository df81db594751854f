"""External validation of a stored model on a table, in one streamed pass."""

from typing import Any

from logitserve.evaluation.batches import BatchEvaluator, BatchSummary
from logitserve.evaluation.labelled_rows import RowReader, TableModel, open_labelled_table
from logitserve.evaluation.metrics import THRESHOLD_METRICS
from logitserve.evaluation.options import EvaluationOptions
from logitserve.evaluation.results import MIN_COMPARED_ROWS, Evaluation, build_evaluation
from logitserve.evaluation.subgroups import build_subgroups
from logitserve.exceptions import InputError
from logitserve.messages import MessageLike, Notifier, Option, OptionFormatter, format_keywords
from logitserve.model.artifact import ModelArtifact
from logitserve.model.decisions import match_class, require_two_classes
from logitserve.model.names import format_list, format_row_count
from logitserve.tables.options import SourceOptions
from logitserve.tables.table import Table

# A calibrated model gives so unlikely a label in at most this share of tables.
_OUTLIER_SIGNIFICANCE_LEVEL = 0.001


def evaluate_table(
    source: Any,
    artifact: ModelArtifact,
    version: str,
    options: EvaluationOptions,
    reading: SourceOptions,
    notify: Notifier,
    against: tuple[ModelArtifact, str] | None = None,
    format_options: OptionFormatter = format_keywords,
) -> Evaluation:
    """`against` is the artifact and the version that `options.against` names."""
    other, other_name = against or (None, options.against_column)
    artifact = _apply_options(artifact, options)
    with open_labelled_table(source, artifact, options.target, reading, format_options) as (table, reader):
        evaluator = _create_evaluator(table, reader, other, options)
        summary = table.batches.reduce(evaluator, description="Evaluating", uses_threads=True)
    for note in table.notes:
        notify(note)
    if not summary.sketch.expected.input_row_count:
        raise InputError(f"{table.source} has no row that can be scored. {summary.first_error or ''}".strip())
    reader.match_spelling(summary.label_counts, table.source)  # Batches must not differ in their spelling.

    evaluation = build_evaluation(artifact, version, summary.sketch, other_name, _list_notes(table, reader, summary))
    if options.by is None:
        return evaluation
    return evaluation.model_copy(update={"by": options.by, "subgroups": build_subgroups(artifact, summary.subgroups)})


def _apply_options(artifact: ModelArtifact, options: EvaluationOptions) -> ModelArtifact:
    """Return the model with the threshold and the adverse class of `options`."""
    for name in ("adverse", "against_column"):
        if getattr(options, name) is not None:
            require_two_classes(name, artifact.classes)
    if options.adverse is not None:
        adverse = match_class("adverse", options.adverse, artifact.classes, artifact.spellings)
        artifact = artifact.model_copy(update={"adverse": adverse})
    if (threshold := artifact.resolve_threshold(options.threshold)) != artifact.threshold:
        metrics = {name: each for name, each in artifact.metrics.items() if name not in THRESHOLD_METRICS}
        artifact = artifact.model_copy(update={"threshold": threshold, "metrics": metrics})
    return artifact


def _create_evaluator(
    table: Table, reader: RowReader, other: ModelArtifact | None, options: EvaluationOptions
) -> BatchEvaluator:
    def find_column(option: str) -> int | None:
        name = getattr(options, option)
        return None if name is None else table.require_column(name, option)

    artifact, other_model = reader.artifact, None
    if other is not None:
        if set(other.classes) != set(artifact.classes):
            raise InputError(
                t"{Option('against', options.against)} has the classes {format_list(other.classes)}, "
                t"so it cannot be compared with a model of {format_list(artifact.classes)}."
            )
        if options.threshold is not None:
            threshold = options.threshold if other.classes == artifact.classes else 1 - options.threshold
            other = other.model_copy(update={"threshold": threshold})
        other_model = TableModel.from_table(table, other, options.target or artifact.target, artifact.spellings)
    return BatchEvaluator(reader, other_model, find_column("against_column"), find_column("by"))


def _list_notes(table: Table, reader: RowReader, summary: BatchSummary) -> list[MessageLike]:
    sketch, row = summary.sketch, summary.least_likely_row
    notes: list[MessageLike] = []
    if sketch.failed_count:
        notes.append(f"{format_row_count(sketch.failed_count)} could not be scored. The first is {summary.first_error}")
    for index in (reader.count_column, reader.weight_column):
        if index is not None:
            notes.append(f"Rows are weighted by {reader.model.layout.names[index]}, as in training.")
    training = None if reader.artifact.recalibration else reader.artifact.training
    if training and training.prevalence is not None:
        notes.append(
            f'The model is for a population in which {training.prevalence * 100:g}% are "{reader.artifact.positive}". '
            "These figures hold only if this table was not sampled by class."
        )
    if not sketch.observed.input_row_count:
        notes.append(reader.describe_missing_labels(table, "only drift is measured"))
    elif row.probability * sketch.observed.tables[0].counts.sum() < _OUTLIER_SIGNIFICANCE_LEVEL and row.location:
        notes.append(
            f'{row.location} is an extreme row: its label is "{row.label}", to which the model gives a probability '
            f"of {row.probability:.1g}. Check its values, since one such row can dominate the log-loss."
        )
    if sketch.paired and sketch.paired.first.input_row_count < MIN_COMPARED_ROWS:
        notes.append(f"A comparison needs {MIN_COMPARED_ROWS} labelled rows that both models can score.")
    return notes
