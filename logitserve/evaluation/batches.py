"""One batch of a table as a mergeable summary. A Dask worker may compute it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from logitserve.evaluation.comparison import ModelOutput, predict_valid_rows
from logitserve.evaluation.labelled_rows import LabelledRows, RowReader, TableModel
from logitserve.evaluation.results import EvaluationSketch, summarize_batch
from logitserve.evaluation.subgroups import SubgroupSketch, check_subgroup_count, merge_subgroups, summarize_subgroup
from logitserve.model.features import Booleans, Category
from logitserve.model.names import format_level
from logitserve.model.predictor import choose_classes
from logitserve.tables.cells import factorize_column
from logitserve.tables.table import RecordBatch
from logitserve.tables.weights import check_cells


@dataclass(frozen=True, order=True)
class LeastLikelyRow:
    """The row to whose label the model gave the lowest probability."""

    probability: float = 1.0
    location: str = field(default="", compare=False)
    label: str = field(default="", compare=False)


@dataclass(frozen=True)
class BatchSummary:
    sketch: EvaluationSketch
    label_counts: Counter[str]
    subgroups: dict[str, SubgroupSketch]
    first_error: str | None
    least_likely_row: LeastLikelyRow

    def __add__(self, other: Self) -> BatchSummary:
        return BatchSummary(
            self.sketch + other.sketch,
            self.label_counts + other.label_counts,
            merge_subgroups(self.subgroups, other.subgroups),
            self.first_error or other.first_error,
            min(self.least_likely_row, other.least_likely_row),
        )


@dataclass(frozen=True)
class BatchEvaluator:
    """A comparison is with the model `other`, or with the probabilities in `other_column`."""

    reader: RowReader
    other: TableModel | None
    other_column: int | None
    subgroup_column: int | None

    def __call__(self, batch: RecordBatch) -> BatchSummary:
        rows = self.reader.read_rows(batch)
        sketch = summarize_batch(
            self.reader.artifact,
            rows.values,
            rows.probabilities,
            rows.predicted,
            rows.labels,
            rows.groups,
            self._predict_other(rows.records),
            rows.counts,
            rows.weights,
        )
        members = self._split_subgroups(rows.records)
        return BatchSummary(
            sketch=sketch.add_failures(len(batch) - len(rows.records)),
            label_counts=rows.label_counts,
            subgroups={name: summarize_subgroup(rows, is_member) for name, is_member in members.items()},
            first_error=rows.first_error,
            least_likely_row=self._find_least_likely_row(rows),
        )

    def _predict_other(self, batch: RecordBatch) -> ModelOutput | None:
        if self.other_column is not None:
            return self._read_probabilities(batch, self.other_column)
        if self.other is None:
            return None
        values, errors = self.other.layout.read_values(batch)
        classes = self.reader.artifact.classes
        return predict_valid_rows(self.other.predictor, values, errors.is_null().to_numpy(), classes)

    def _read_probabilities(self, batch: RecordBatch, index: int) -> ModelOutput:
        layout, artifact = self.reader.model.layout, self.reader.artifact
        positive = layout.decoder.decode_numbers(batch.get_column(index)).values
        is_valid = np.isnan(positive) | ((positive >= 0) & (positive <= 1))
        check_cells(batch, index, layout.names[index], is_valid, f'the probability of "{artifact.positive}", 0 to 1')
        # A probability that was rounded to 0 or 1 has the finite log-loss that scikit-learn gives it.
        probabilities = np.column_stack([1 - positive, positive]).clip(np.finfo(float).eps)
        return probabilities, choose_classes(probabilities, artifact.threshold)

    def _find_least_likely_row(self, rows: LabelledRows) -> LeastLikelyRow:
        indices = np.flatnonzero(rows.labels >= 0)
        if not indices.size:
            return LeastLikelyRow()
        row = int(indices[rows.probabilities[indices, rows.labels[indices]].argmin()])
        label = rows.labels[row]
        return LeastLikelyRow(
            rows.probabilities[row, label], rows.records.locate(row), self.reader.artifact.classes[label]
        )

    def _split_subgroups(self, batch: RecordBatch) -> dict[str, Booleans]:
        if self.subgroup_column is None:
            return {}
        layout = self.reader.model.layout
        feature = dict(zip(layout.columns, layout.features, strict=True)).get(self.subgroup_column)
        cells, codes = factorize_column(batch.get_column(self.subgroup_column))
        names = [format_level(cell) or "(missing)" for cell in cells]
        if isinstance(feature, Category):  # Spellings of one level are one subgroup.
            indices = map(feature.get_index, cells)
            names = [
                feature.levels[int(i)] if i < len(feature.levels) else n for i, n in zip(indices, names, strict=True)
            ]
        check_subgroup_count(len(set(names)))
        return {name: np.array([each == name for each in names])[codes] for name in set(names)}
