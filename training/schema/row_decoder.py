"""From a record batch to a `Batch` of values, labels, groups and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logitserve.model.features import Category, Date, Feature, Floats, Integers
from logitserve.model.names import normalize_level
from logitserve.tables.decoder import Decoder, format_text
from logitserve.tables.ids import hash_ids
from logitserve.tables.labels import decode_labels
from logitserve.tables.table import RecordBatch
from logitserve.tables.weights import check_cells, decode_weights
from logitserve.training.data.dataset import Batch
from logitserve.training.data.grouping import Components
from logitserve.training.data.sampling import NO_GROUP
from logitserve.training.schema.roles import Roles


@dataclass(frozen=True)
class RowDecoder:
    """Inference fills in the fields as it learns them. It is picklable, so a worker can decode its own batches."""

    decoder: Decoder
    names: Sequence[str]
    roles: Roles
    spelling: Sequence[str]
    seed: int
    uses_every_row: bool = False
    time_date: Date | None = None  # how the column of times writes them, unless it holds numbers
    id_indices: Sequence[int] = ()
    components: Components | None = None  # given several id columns
    features: Mapping[int, Feature] = field(default_factory=dict)  # by column index

    def get_decoder(self, index: int) -> Decoder:
        """The table's decoder, with the column's own spellings of a missing value."""
        missing = map(normalize_level, self.roles.columns[index].missing)
        return replace(self.decoder, missing=(*self.decoder.missing, *missing))

    def select_records(self, records: RecordBatch) -> RecordBatch:
        """The rows that count: those with a label, and with no weight of 0."""
        if self.uses_every_row:
            return records
        records = records.filter(self._decode_labels(records) >= 0)
        for index in (self.roles.count, self.roles.weight):
            if (weights := self._decode_weights(records, index)) is not None:
                records = records.filter(weights > 0)
        return records

    def decode(self, selected: RecordBatch) -> Batch:
        """`selected` comes from `select_records`. An invalid number is infinite."""
        values = np.empty((len(self.features), len(selected)))
        for column, (index, feature) in zip(values, self.features.items(), strict=True):
            column[:] = self.get_decoder(index).decode_feature(feature, selected.get_column(index))
            if isinstance(feature, Category):
                column[column >= feature.level_count] = np.nan  # a rare level that is not pooled
        return Batch(
            values=values.T,
            labels=self._decode_labels(selected),
            groups=self._decode_groups(selected),
            counts=self._decode_weights(selected, self.roles.count),
            weights=self._decode_weights(selected, self.roles.weight),
            times=self._decode_times(selected),
        )

    def hash_id_columns(self, records: RecordBatch) -> Integers:
        """Rows × id columns. Each column has its own seed, since patient 1 is not doctor 1."""
        ids = [format_text(records.get_column(index)) for index in self.id_indices]
        keys = [hash_ids(column, self.seed + i).fill_null(NO_GROUP).to_numpy() for i, column in enumerate(ids)]
        return np.column_stack(keys).view(np.intp)

    def _decode_labels(self, records: RecordBatch) -> Integers:
        return decode_labels(records.get_column(self.roles.target), self.spelling)

    def _decode_groups(self, records: RecordBatch) -> Integers:
        if not self.id_indices:
            return np.full(len(records), NO_GROUP)
        links = self.hash_id_columns(records)
        return links[:, 0] if self.components is None else self.components.find_groups(links)

    def _decode_weights(self, records: RecordBatch, index: int | None) -> Floats | None:
        if index is None:
            return None
        return decode_weights(records, index, self.names[index], self.decoder, is_count=index == self.roles.count)

    def _decode_times(self, records: RecordBatch) -> Floats | None:
        if self.roles.time is None:
            return None
        column, date = records.get_column(self.roles.time), self.time_date
        times = self.decoder.decode_feature(date, column) if date else self.decoder.decode_numbers(column).values
        expectation = date.expectation if date else "a date such as 2024-01-31, or a number"
        check_cells(records, self.roles.time, self.names[self.roles.time], np.isfinite(times), expectation)
        return times
