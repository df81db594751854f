"""One batch of a table as a mergeable summary. A Dask worker may compute it."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from logitserve.evaluation.comparison import ModelOutput, predict_valid_rows
from logitserve.evaluation.results import EvaluationSketch, select_rows, summarize_batch
from logitserve.evaluation.sketch import PredictionSketch
from logitserve.exceptions import InputError
from logitserve.messages import Option, OptionFormatter
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Booleans, Category, Floats, Integers
from logitserve.model.predictor import Predictor
from logitserve.scoring.layout import Layout
from logitserve.tables.cells import factorize_column, format_text
from logitserve.tables.ids import hash_ids
from logitserve.tables.labels import count_labels, decode_labels, match_spelling
from logitserve.tables.table import RecordBatch

_MAX_SUBGROUP_COUNT = 50


@dataclass(frozen=True)
class SubgroupSketch:
    row_count: int
    observed: PredictionSketch

    def __add__(self, other: Self) -> SubgroupSketch:
        return SubgroupSketch(self.row_count + other.row_count, self.observed + other.observed)


@dataclass(frozen=True)
class BatchSummary:
    sketch: EvaluationSketch
    label_counts: Counter[str]
    subgroups: dict[str, SubgroupSketch]
    first_error: str | None

    def __add__(self, other: Self) -> BatchSummary:
        subgroups = self.subgroups | other.subgroups
        _check_subgroup_count(len(subgroups))
        for name in self.subgroups.keys() & other.subgroups.keys():
            subgroups[name] = self.subgroups[name] + other.subgroups[name]
        first_error = self.first_error or other.first_error
        return BatchSummary(self.sketch + other.sketch, self.label_counts + other.label_counts, subgroups, first_error)


@dataclass(frozen=True)
class TableModel:
    """A model, with the columns of its features in one table."""

    predictor: Predictor
    layout: Layout


@dataclass(frozen=True)
class BatchEvaluator:
    """Each column is an index into the table, or None if it has no such column."""

    model: TableModel
    other: TableModel | None
    spellings: Sequence[Sequence[str]]
    label_column: int | None
    id_column: int | None
    subgroup_column: int | None
    count_column: int | None
    weight_column: int | None
    format_options: OptionFormatter

    @property
    def artifact(self) -> ModelArtifact:
        return self.model.predictor.model

    def __call__(self, batch: RecordBatch) -> BatchSummary:
        values, errors = self.model.layout.read_values(batch, self.format_options)
        is_valid, is_parsed = errors.is_null().to_numpy(), batch.errors.is_null().to_numpy()
        first_error = None if is_valid.all() else f"{batch.locate(index := int(is_valid.argmin()))}: {errors[index]}"
        unparsed_count = int((~is_parsed).sum())
        if unparsed_count:  # Their cells may be in the wrong columns, so they are no evidence of drift.
            batch, values, is_valid = batch.filter(is_parsed), values[is_parsed], is_valid[is_parsed]

        probabilities, predicted = predict_valid_rows(self.model.predictor, values, is_valid, self.artifact.classes)
        labels, label_counts = self._read_labels(batch, is_valid)
        groups = self._read_groups(batch)
        counts, weights = self._read_weights(batch, self.count_column), self._read_weights(batch, self.weight_column)
        other = self._predict_other(batch)
        sketch = summarize_batch(
            self.artifact, values, probabilities, predicted, labels, groups, other, counts, weights
        )
        subgroups = {}
        for name, is_member in self._split_subgroups(batch).items():
            columns = select_rows(is_member & (labels >= 0), labels, probabilities, predicted, groups, counts, weights)
            observed = PredictionSketch.from_batch(*columns)
            subgroups[name] = SubgroupSketch(int(is_member.sum()), observed)
        return BatchSummary(sketch.add_failures(unparsed_count), label_counts, subgroups, first_error)

    def match_spelling(self, label_counts: Counter[str], source: str) -> list[str] | None:
        """How the table writes the classes; None if every label is missing."""
        missing = {*self.model.layout.decoder.missing, *(each for f in self.artifact.features for each in f.missing)}
        try:
            return match_spelling(label_counts, self.spellings, source, missing)
        except InputError as error:
            if error.problems[0].type == "unknown_label":
                raise
            return None

    def _read_labels(self, batch: RecordBatch, is_valid: Booleans) -> tuple[Integers, Counter[str]]:
        """−1 for a row that has no label, or that cannot be scored."""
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
        keys = hash_ids(format_text(batch.get_column(self.id_column))).fill_null(batch.lines.cast(pl.UInt64))
        return keys.to_numpy().astype(np.intp)

    def _read_weights(self, batch: RecordBatch, index: int | None) -> Floats | None:
        if index is None:
            return None
        weights = self.model.layout.decoder.decode_numbers(batch.get_column(index)).values
        if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
            name, row = self.model.layout.names[index], int(is_valid.argmin())
            cell = format_text(batch.get_column(index))[row]
            raise InputError(f'{batch.locate(row)}: {name} is "{cell}", but a weight must be a number of 0 or more.')
        return weights

    def _predict_other(self, batch: RecordBatch) -> ModelOutput | None:
        if self.other is None:
            return None
        values, errors = self.other.layout.read_values(batch)
        return predict_valid_rows(self.other.predictor, values, errors.is_null().to_numpy(), self.artifact.classes)

    def _split_subgroups(self, batch: RecordBatch) -> dict[str, Booleans]:
        if self.subgroup_column is None:
            return {}
        layout = self.model.layout
        feature = dict(zip(layout.columns, layout.features, strict=True)).get(self.subgroup_column)
        cells, codes = factorize_column(batch.get_column(self.subgroup_column))
        names = [" ".join(unicodedata.normalize("NFC", cell).split()) or "(missing)" for cell in cells]
        if isinstance(feature, Category):  # Spellings of one level are one subgroup.
            indices = map(feature.get_index, cells)
            names = [
                feature.levels[int(i)] if i < len(feature.levels) else n for i, n in zip(indices, names, strict=True)
            ]
        _check_subgroup_count(len(set(names)))
        return {name: np.array([each == name for each in names])[codes] for name in set(names)}


def _check_subgroup_count(count: int) -> None:
    if count > _MAX_SUBGROUP_COUNT:
        raise InputError(
            t"The column for {Option('by')} has more than {_MAX_SUBGROUP_COUNT} distinct values. "
            t"Name a column of categories, or cut this one into bands."
        )
