"""The columns that scoring adds to a record batch: one row out for each row in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
import polars as pl

from logitserve.messages import OptionFormatter
from logitserve.model.features import Booleans, Floats
from logitserve.model.names import normalize_name
from logitserve.model.predictor import Predictions, Predictor
from logitserve.model.reasons import MIN_CONTRIBUTION
from logitserve.options import PredictOptions
from logitserve.scoring.layout import Layout, match_columns
from logitserve.tables.cells import make_null_text
from logitserve.tables.ids import read_ids
from logitserve.tables.options import WriteOptions
from logitserve.tables.table import RecordBatch, Table, build_frame
from logitserve.tables.writers import Writer


@dataclass(frozen=True)
class ScoredBatch:
    batch: RecordBatch
    added: list[pl.Series]  # in the order of `Scorer.list_added_names`
    failed_count: int


@dataclass(frozen=True)
class Scorer:
    layout: Layout
    predictor: Predictor
    threshold: float | None
    explains: bool
    reason_count: int
    format_options: OptionFormatter

    @classmethod
    def for_table(
        cls,
        table: Table,
        predictor: Predictor,
        options: PredictOptions,
        format_options: OptionFormatter,
        writing: WriteOptions | None = None,
    ) -> Self:
        model = predictor.model
        threshold = model.resolve_threshold(options.threshold)
        reason_count = model.resolve_reason_count(options.reasons)
        layout = match_columns(table, model.features, model.target, model.spellings)
        if writing and writing.dialect == "input":
            layout = replace(layout, displays_header=True)
        return cls(layout, predictor, threshold, options.explain, reason_count, format_options)

    def list_added_names(self) -> list[str]:
        model = self.predictor.model
        names = ["prediction", *(f"probability_{name}" for name in model.classes)]
        names += [f"{side}_{name}" for name in self.predictor.interval_classes for side in ("low", "high")]
        names += ["points"] if model.points else []
        names += [f"reason_{number + 1}" for number in range(self.reason_count)]
        names += ["adverse"] if model.points or self.reason_count else []
        if self.explains:
            names += ["explained_class", "explained_versus", "baseline"]
            names += [f"contribution_{feature.name}" for feature in model.features]
        return [*names, "warnings", "error"]

    def list_output_names(self) -> list[str]:
        """The input's header, then the added names. One that the input has too gets a suffix: `prediction_2`."""
        taken = set(map(normalize_name, self.layout.header))
        return [*self.layout.header, *(_find_unused_name(name, taken) for name in self.list_added_names())]

    def read_ids(self, batch: RecordBatch) -> list[str | None] | None:
        """Return the id of each row, as text, or None if the table has no column of ids."""
        index = self.layout.find_id_index(self.predictor.model.id_columns)
        return None if index is None else read_ids(batch.get_column(index)).to_list()

    def score_batch(self, batch: RecordBatch) -> ScoredBatch:
        values = self.layout.decode_values(batch)
        return self.describe_batch(batch, values, *self.predictor.predict_valid_rows(values, self.threshold))

    def describe_batch(
        self, batch: RecordBatch, values: Floats, predictions: Predictions, is_rejected: Booleans | None
    ) -> ScoredBatch:
        """Build the added columns from the result of `Predictor.predict_valid_rows` for `values`."""
        added = self._build_columns(predictions)
        if is_rejected is None:
            return ScoredBatch(batch, [*added, batch.errors], 0)
        errors = self.layout.validate_values(batch, values, self.format_options)[1]
        return ScoredBatch(batch, [*insert_null_rows(added, is_rejected), errors], int(is_rejected.sum()))

    def encode_batch(self, scored: ScoredBatch, writer: Writer) -> Any:
        """Return the input's columns and the added ones, as a part for `writer.write_file`."""
        number_columns = () if scored.failed_count else self.layout.number_columns
        return writer.encode_frame(build_frame([*scored.batch.frame.get_columns(), *scored.added]), number_columns)

    @cached_property
    def _warning_messages(self) -> list[str]:
        """Each starts with its field's name, which the layout's display name replaces."""
        names = dict(zip((feature.name for feature in self.layout.features), self.layout.display_names, strict=True))
        return [names[each["field"]] + each["msg"].removeprefix(each["field"]) for each in self.predictor.warnings]

    def _build_columns(self, predictions: Predictions) -> list[pl.Series]:
        classes = pl.Series(self.predictor.model.classes)
        columns = [classes[predictions.predicted]]
        columns += map(pl.Series, [*predictions.probabilities.T, *predictions.intervals.T])
        columns += self._build_decision_columns(predictions)
        if self.explains:
            explanation = self.predictor.explain(predictions)
            columns += [classes[explanation.subject], classes[explanation.versus]]
            columns += map(pl.Series, [explanation.baseline, *explanation.contributions.T])
        return [*columns, self._format_warnings(predictions)]

    def _build_decision_columns(self, predictions: Predictions) -> list[pl.Series]:
        model, row_count = self.predictor.model, len(predictions.values)
        columns = [pl.Series(self.predictor.compute_points(predictions))] if model.points else []
        if self.reason_count:
            reasons = self.predictor.find_reasons(predictions, self.reason_count)
            indices = np.where(reasons.contributions > MIN_CONTRIBUTION, reasons.fields + 1, 0)
            columns += map(pl.Series([None, *model.reason_texts]).gather, indices.T)
            columns += [make_null_text(row_count)] * (self.reason_count - indices.shape[1])
        return [*columns, pl.repeat(model.adverse_class, row_count, eager=True)] if columns else []

    def _format_warnings(self, predictions: Predictions) -> pl.Series:
        """Each distinct combination of warnings is written once."""
        if (mask := predictions.warning_mask) is None:
            return make_null_text(len(predictions.values))
        rows = np.flatnonzero(mask.any(axis=1))
        bits = np.ascontiguousarray(np.packbits(np.hstack([mask[rows], np.isnan(predictions.values[rows])]), axis=1))
        _, first, inverse = np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        distinct = replace(predictions, values=predictions.values[rows[first]], warning_mask=mask[rows[first]])
        messages: list[list[str]] = [[] for _ in first]
        for row, index in zip(*(each.tolist() for each in distinct.find_warnings()), strict=True):
            messages[row].append(self._warning_messages[index])
        codes = np.zeros(len(mask), np.intp)
        codes[rows] = inverse + 1
        return pl.Series([None, *map(" ".join, messages)], dtype=pl.String)[codes]


def _find_unused_name(name: str, taken: set[str]) -> str:
    """`name`, or else `name_2`, `name_3`, ...; `taken` are normalised names."""
    candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(candidate for candidate in candidates if normalize_name(candidate) not in taken)


def insert_null_rows(columns: Iterable[pl.Series], is_rejected: Booleans) -> list[pl.Series]:
    """`columns` hold the valid rows alone. The result has every row, with null in each rejected one."""
    indices = pl.Series((~is_rejected).cumsum() - 1).scatter(np.flatnonzero(is_rejected), None)
    return [column.gather(indices) for column in columns]
