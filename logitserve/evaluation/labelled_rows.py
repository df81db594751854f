"""Reading a table's rows with their labels and weights, and scoring them. Evaluation and recalibration share this."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from logitserve.evaluation.comparison import predict_valid_rows
from logitserve.exceptions import InputError
from logitserve.messages import Message, Option, OptionFormatter
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Booleans, Floats, Integers
from logitserve.model.ids import find_id_column
from logitserve.model.names import normalize_level
from logitserve.model.predictor import Predictor
from logitserve.scoring.layout import Layout, holds_labels, list_expected_names, match_columns
from logitserve.tables.cells import format_text
from logitserve.tables.ids import hash_ids
from logitserve.tables.labels import count_labels, decode_labels, match_spelling
from logitserve.tables.options import SourceOptions
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch, Table
from logitserve.tables.weights import decode_weights


@dataclass(frozen=True)
class TableModel:
    """A model, with the columns of its features in one table."""

    predictor: Predictor
    layout: Layout

    @classmethod
    def from_table(cls, table: Table, artifact: ModelArtifact, target: str, spellings: Sequence[list[str]]) -> Self:
        return cls(Predictor(artifact), match_columns(table, artifact.features, target, spellings))


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a batch that parsed. The cells of the others may be in the wrong columns."""

    records: RecordBatch
    values: Floats
    probabilities: Floats  # NaN for a row that cannot be scored
    predicted: Integers
    labels: Integers  # −1 for a row that has no label, or that cannot be scored
    groups: Integers | None
    counts: Floats | None
    weights: Floats | None
    label_counts: Counter[str]
    first_error: str | None


@dataclass(frozen=True)
class RowReader:
    """Each column is an index into the table, or None if it has no such column. A Dask worker may run this."""

    model: TableModel
    spellings: Sequence[Sequence[str]]
    label_column: int | None
    id_column: int | None
    count_column: int | None
    weight_column: int | None
    format_options: OptionFormatter

    @property
    def artifact(self) -> ModelArtifact:
        return self.model.predictor.model

    def read_rows(self, batch: RecordBatch) -> LabelledRows:
        values, errors = self.model.layout.read_values(batch, self.format_options)
        is_valid, is_parsed = errors.is_null().to_numpy(), batch.errors.is_null().to_numpy()
        first_error = None if is_valid.all() else f"{batch.locate(index := int(is_valid.argmin()))}: {errors[index]}"
        if not is_parsed.all():
            batch, values, is_valid = batch.filter(is_parsed), values[is_parsed], is_valid[is_parsed]
        probabilities, predicted = predict_valid_rows(self.model.predictor, values, is_valid, self.artifact.classes)
        labels, label_counts = self._read_labels(batch, is_valid)
        return LabelledRows(
            records=batch,
            values=values,
            probabilities=probabilities,
            predicted=predicted,
            labels=labels,
            groups=self._read_groups(batch),
            counts=self._read_weights(batch, self.count_column, is_count=True),
            weights=self._read_weights(batch, self.weight_column, is_count=False),
            label_counts=label_counts,
            first_error=first_error,
        )

    def match_spelling(self, label_counts: Counter[str], source: str) -> list[str] | None:
        """Return how the table writes the classes, or None if every label is missing."""
        missing = {*self.model.layout.decoder.missing, *(each for f in self.artifact.features for each in f.missing)}
        try:
            return match_spelling(label_counts, self.spellings, source, missing)
        except InputError as error:
            if error.problems[0].type == "unknown_label":
                raise
            return None

    def describe_missing_labels(self, table: Table, consequence: str) -> Message:
        layout = self.model.layout
        candidates = [
            layout.names[index]
            for index in range(table.column_count)
            if index not in layout.columns and holds_labels(table.head.get_column(index), self.spellings)
        ]
        target = self.artifact.target if self.label_column is None else layout.names[self.label_column]
        remedy = t"Name their column with {Option('target')}."
        if candidates:
            remedy = t"If {candidates[-1]} holds them, pass {Option('target', candidates[-1])}."
        return Message(t"No labels under {target}, so {consequence}. {remedy}")

    def _read_labels(self, batch: RecordBatch, is_valid: Booleans) -> tuple[Integers, Counter[str]]:
        if self.label_column is None:
            return np.full(len(batch), -1), Counter()
        column = format_text(batch.get_column(self.label_column))
        label_counts = count_labels(column.filter(is_valid))
        try:
            spelling = self.match_spelling(label_counts, batch.source)
        except InputError as error:  # Raise it again, with the location of the label.
            is_unknown = decode_labels(column, [error.problems[0].context["label"]]) == 0
            spelling = self.match_spelling(label_counts, batch.locate(int(is_unknown.argmax())))
        return np.where(is_valid, decode_labels(column, spelling or []), -1), label_counts

    def _read_groups(self, batch: RecordBatch) -> Integers | None:
        """A row with no id is a group by itself."""
        if self.id_column is None:
            return None
        keys = hash_ids(batch.get_column(self.id_column)).fill_null(batch.lines.cast(pl.UInt64))
        return keys.to_numpy().astype(np.intp)

    def _read_weights(self, batch: RecordBatch, index: int | None, *, is_count: bool) -> Floats | None:
        layout = self.model.layout
        if index is None:
            return None
        return decode_weights(batch, index, layout.names[index], layout.decoder, is_count=is_count)


@contextmanager
def open_labelled_table(
    source: Any, artifact: ModelArtifact, target: str | None, reading: SourceOptions, format_options: OptionFormatter
) -> Iterator[tuple[Table, RowReader]]:
    """`target` names the column of labels; by default it is that of training, which the table may lack."""
    is_ambiguous = _has_ambiguous_labels(artifact)
    with open_table(source, reading, list_expected_names(artifact.features), multipass=is_ambiguous) as table:
        reader = _create_reader(table, artifact, target, format_options)
        if is_ambiguous and (index := reader.label_column) is not None:
            label_counts = table.batches.reduce(lambda batch: count_labels(format_text(batch.get_column(index))))
            spelling = reader.match_spelling(label_counts, table.source)
            reader = replace(reader, spellings=[spelling] if spelling else artifact.spellings)
        yield table, reader


def _has_ambiguous_labels(artifact: ModelArtifact) -> bool:
    """Whether one label names two classes, as 1 does in 0/1 and 1/2. One batch cannot then show the spelling."""
    pairs = {(normalize_level(label), i) for spelling in artifact.spellings for i, label in enumerate(spelling)}
    return len(pairs) > len(dict(pairs))


def _create_reader(
    table: Table, artifact: ModelArtifact, target: str | None, format_options: OptionFormatter
) -> RowReader:
    def find_column(name: str | None) -> int | None:
        return None if name is None else table.find_column(name)

    model = TableModel.from_table(table, artifact, target or artifact.target, artifact.spellings)
    label_column = table.require_column(target, "target") if target else find_column(artifact.target)
    unused = [index for index in range(table.column_count) if index not in (*model.layout.columns, label_column)]
    training = artifact.training
    return RowReader(
        model=model,
        spellings=artifact.spellings,
        label_column=label_column,
        id_column=find_id_column(model.layout.names, unused, artifact.id_columns),
        count_column=find_column(training.count_column if training else None),
        weight_column=find_column(training.weight_column if training else None),
        format_options=format_options,
    )
