"""A row of totals under a table. Its label is a class of one row, or its numbers are outliers, so training stops."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message
from logitserve.model.features import Floats, Integers
from logitserve.tables.decoder import Decoder
from logitserve.tables.table import RecordBatch, Table

_MIN_TERM_COUNT = 5  # Fewer numbers may add up by chance.
_TOLERANCE = 1e-3  # A total may be of numbers that were rounded afterwards.


@contextmanager
def detect_total_row(table: Table) -> Iterator[None]:
    """Replace an `InputError` with its cause, if most numbers of the last row are the sums of those above."""
    try:
        yield
    except InputError:
        sums = table.batches.reduce(partial(_sum_columns, table.decoder), uses_threads=True)
        is_sum = np.isclose(sums.totals, 2 * sums.last_row, _TOLERANCE, 0) & (sums.term_counts > _MIN_TERM_COUNT)
        if not is_sum.any() or 2 * is_sum.sum() < np.count_nonzero(sums.last_row):
            raise
        message = Message(f"{sums.last_location} is a total row: its numbers are the sums of those above. Delete it.")
        raise InputError(Problem(message, "total_row")) from None


@dataclass(frozen=True)
class _ColumnSums:
    """A cell that is no number counts as 0."""

    totals: Floats
    term_counts: Integers  # of the cells that are not 0
    last_row: Floats
    last_location: str  # empty if there are no rows

    def __add__(self, other: _ColumnSums) -> _ColumnSums:
        last = other if other.last_location else self
        totals, term_counts = self.totals + other.totals, self.term_counts + other.term_counts
        return _ColumnSums(totals, term_counts, last.last_row, last.last_location)


def _sum_columns(decoder: Decoder, batch: RecordBatch) -> _ColumnSums:
    values = np.column_stack([decoder.decode_numbers(column).values for column in batch.frame])
    values[~np.isfinite(values)] = 0
    location = batch.locate(-1) if len(batch) else ""
    return _ColumnSums(values.sum(axis=0), (values != 0).sum(axis=0), values[-1:].sum(axis=0), location)
