"""External validation of a stored model on a table, in one streamed pass."""

from dataclasses import replace
from typing import Any

from logitserve.evaluation.batches import BatchEvaluator, BatchSummary, TableModel
from logitserve.evaluation.calibration import assess_calibration
from logitserve.evaluation.metrics import estimate_metrics
from logitserve.evaluation.options import EvaluationOptions
from logitserve.evaluation.results import MIN_COMPARED_ROWS, Evaluation, Subgroup, build_evaluation
from logitserve.exceptions import InputError
from logitserve.messages import MessageLike, Notifier, Option, OptionFormatter, format_keywords
from logitserve.model.artifact import ModelArtifact
from logitserve.model.ids import find_id_column
from logitserve.model.names import format_list, format_row_count, normalize_level
from logitserve.model.predictor import Predictor
from logitserve.scoring.layout import holds_labels, list_expected_names, match_columns
from logitserve.tables.cells import format_text
from logitserve.tables.labels import count_labels, sort_levels
from logitserve.tables.options import SourceOptions
from logitserve.tables.output import open_output
from logitserve.tables.sources import open_table
from logitserve.tables.table import Table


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
    other, other_version = against or (None, None)
    is_ambiguous = _has_ambiguous_labels(artifact)
    with open_table(source, reading, list_expected_names(artifact.features), multipass=is_ambiguous) as table:
        evaluator = _create_evaluator(table, artifact, other, options, format_options)
        if is_ambiguous and (index := evaluator.label_column) is not None:
            label_counts = table.batches.reduce(lambda batch: count_labels(format_text(batch.get_column(index))))
            spelling = evaluator.match_spelling(label_counts, table.source)
            evaluator = replace(evaluator, spellings=[spelling] if spelling else artifact.spellings)
        summary = table.batches.reduce(evaluator, description="Evaluating", uses_threads=True)
    for note in table.notes:
        notify(note)
    if not summary.sketch.expected.input_row_count:
        raise InputError(f"{table.source} has no row that can be scored. {summary.first_error or ''}".strip())
    evaluator.match_spelling(summary.label_counts, table.source)  # Batches must not differ in their spelling.

    evaluation = build_evaluation(
        artifact, version, summary.sketch, other_version, _list_notes(table, evaluator, summary)
    )
    if options.by is not None:
        evaluation = evaluation.model_copy(update={"by": options.by, "subgroups": _build_subgroups(artifact, summary)})
    if options.report is not None:
        from logitserve.reports.evaluation_page import render_report

        with open_output(str(options.report), source) as file:
            file.write(render_report(evaluation, format_options).encode())
    return evaluation


def _has_ambiguous_labels(artifact: ModelArtifact) -> bool:
    """Whether one label names two classes, as 1 does in 0/1 and 1/2. One batch cannot then show the spelling."""
    pairs = {(normalize_level(label), i) for spelling in artifact.spellings for i, label in enumerate(spelling)}
    return len(pairs) > len(dict(pairs))


def _create_evaluator(
    table: Table,
    artifact: ModelArtifact,
    other: ModelArtifact | None,
    options: EvaluationOptions,
    format_options: OptionFormatter,
) -> BatchEvaluator:
    if other is not None and set(other.classes) != set(artifact.classes):
        raise InputError(
            t"{Option('against', options.against)} has the classes {format_list(other.classes)}, "
            t"so it cannot be compared with a model of {format_list(artifact.classes)}."
        )

    def match_model(model: ModelArtifact) -> TableModel:
        layout = match_columns(table, model.features, options.target or artifact.target, artifact.spellings)
        return TableModel(Predictor(model), layout)

    def find_column(name: str | None) -> int | None:
        return None if name is None else table.find_column(name)

    model, training = match_model(artifact), artifact.training
    label_column = table.require_column(options.target, "target") if options.target else find_column(artifact.target)
    unused = [index for index in range(table.column_count) if index not in (*model.layout.columns, label_column)]
    return BatchEvaluator(
        model=model,
        other=None if other is None else match_model(other),
        spellings=artifact.spellings,
        label_column=label_column,
        id_column=find_id_column(model.layout.names, unused, artifact.id_columns),
        subgroup_column=None if options.by is None else table.require_column(options.by, "by"),
        count_column=find_column(training.count_column if training else None),
        weight_column=find_column(training.weight_column if training else None),
        format_options=format_options,
    )


def _list_notes(table: Table, evaluator: BatchEvaluator, summary: BatchSummary) -> list[MessageLike]:
    sketch, layout = summary.sketch, evaluator.model.layout
    notes: list[MessageLike] = []
    if sketch.failed_count:
        notes.append(f"{format_row_count(sketch.failed_count)} could not be scored. The first is {summary.first_error}")
    for index in (evaluator.count_column, evaluator.weight_column):
        if index is not None:
            notes.append(f"Rows are weighted by {layout.names[index]}, as in training.")
    if not sketch.observed.input_row_count:
        candidates = [
            layout.names[index]
            for index in range(table.column_count)
            if index not in layout.columns and holds_labels(table.head.get_column(index), evaluator.spellings)
        ]
        target = evaluator.artifact.target if evaluator.label_column is None else layout.names[evaluator.label_column]
        remedy = t"Name their column with {Option('target')}."
        if candidates:
            remedy = t"If {candidates[-1]} holds them, pass {Option('target', candidates[-1])}."
        notes.append(t"No labels under {target}, so only drift is measured. {remedy}")
    if sketch.paired and sketch.paired.first.input_row_count < MIN_COMPARED_ROWS:
        notes.append(f"A comparison needs {MIN_COMPARED_ROWS} labelled rows that both versions can score.")
    return notes


def _build_subgroups(artifact: ModelArtifact, summary: BatchSummary) -> dict[str, Subgroup]:
    subgroups = {}
    for name in sort_levels(summary.subgroups):
        observed = summary.subgroups[name].observed
        metrics = estimate_metrics([observed])
        subgroups[name] = Subgroup(
            rows=summary.subgroups[name].row_count,
            labelled=observed.input_row_count,
            calibration=assess_calibration(observed, artifact.classes) if metrics else None,
            metrics=metrics or None,
        )
    return subgroups
