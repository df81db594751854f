"""What a column holds: a bounded sample of its distinct values, each with its exact row count.

The sample is the values with the smallest hashes. So the sketches of two batches merge, and the result depends
neither on the order of the rows nor on their partitioning.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logitserve.model.features import Floats, Integers
from logitserve.model.names import to_snake_case
from logitserve.tables.decoder import Decoder, Numbers, format_text
from logitserve.tables.table import RecordBatch

MAX_SKETCH_SIZE = 1000


class Sketch(NamedTuple):
    """Distinct values, by ascending hash."""

    values: pl.Series
    counts: Integers
    hashes: NDArray[np.uint64]


def sketch_batch(batch: RecordBatch) -> list[Sketch]:
    # The codes of a categorical differ between batches.
    frame = batch.frame.cast({pl.selectors.categorical() | pl.selectors.enum(): pl.String})
    return list(map(_sketch_column, frame.get_columns(), frame.select(pl.all().hash()).to_numpy().T, strict=True))


def merge_sketches(first: Sequence[Sketch], second: Sequence[Sketch]) -> list[Sketch]:
    return [
        _build_sketch(pl.concat([a.values, b.values]), np.append(a.counts, b.counts), np.append(a.hashes, b.hashes))
        for a, b in zip(first, second, strict=True)
    ]


def _sketch_column(column: pl.Series, hashes: NDArray[np.uint64]) -> Sketch:
    # Where most values are distinct, a small part of the range of hashes fills the sketch.
    rows = np.flatnonzero(hashes < 2**64 * 2 * MAX_SKETCH_SIZE // max(1, len(column)))
    if len(rows) <= 4 * MAX_SKETCH_SIZE:
        sketch = _build_sketch(column[rows], np.ones_like(rows), hashes[rows])
        if len(sketch.values) == MAX_SKETCH_SIZE or len(rows) == len(column):
            return sketch
    values, counts = column.value_counts().get_columns()
    return _build_sketch(values, counts.to_numpy(), values.hash().to_numpy())


def _build_sketch(values: pl.Series, counts: Integers, hashes: NDArray[np.uint64]) -> Sketch:
    distinct, indices = np.unique(hashes, return_inverse=True)
    rows = np.empty(len(distinct), np.intp)  # any one with each hash: `return_index` would need a stable sort
    rows[indices] = np.arange(len(indices))
    totals = np.bincount(indices, counts).astype(np.intp)
    # Unlike `gather`, indexing plans no query, which dominates the time on a wide table.
    return Sketch(values[rows[:MAX_SKETCH_SIZE]], totals[:MAX_SKETCH_SIZE], distinct[:MAX_SKETCH_SIZE].copy())


@dataclass(frozen=True)
class ColumnProfile:
    """`texts`, `counts` and `numbers` describe the sampled distinct values, without the missing ones."""

    label: str
    texts: pl.Series
    counts: Integers
    numbers: Numbers
    missing_count: int
    scale: float  # the estimated distinct values for each sampled one; 1 if the sample has them all
    unused_count: int = 0  # of the values on rows that training leaves out, if it has no others

    @classmethod
    def from_sketch(cls, label: str, sketch: Sketch, decoder: Decoder) -> ColumnProfile:
        values, counts = sketch.values, sketch.counts
        numbers = decoder.decode_numbers(values)
        is_given = ~np.isnan(numbers.values)
        if not is_given.all():
            numbers = decoder.decode_numbers(values := values.filter(is_given))
        return cls(
            label=label,
            texts=format_text(values).str.strip_chars(),
            counts=counts[is_given],
            numbers=numbers,
            missing_count=int(counts[~is_given].sum()),
            scale=2**64 / float(sketch.hashes[-1]) if len(counts) == MAX_SKETCH_SIZE else 1.0,
        )

    @cached_property
    def name(self) -> str:
        return to_snake_case(self.label)

    @property
    def distinct_count(self) -> int:
        return round(len(self.texts) * self.scale)

    @property
    def rows_per_value(self) -> float:
        return float(self.counts.mean())

    @property
    def repeats(self) -> bool:
        return bool((self.counts > 1).any())

    @cached_property
    def finite_values(self) -> Floats:
        return self.numbers.values[np.isfinite(self.numbers.values)]

    @cached_property
    def is_integer(self) -> bool:
        """Whether every value is a whole number with no unit."""
        values = self.numbers.values
        return bool(np.isfinite(values).all() and (values == np.rint(values)).all()) and not self.units

    @property
    def is_whole(self) -> bool:
        """As `is_integer`, but for a few stray cells."""
        return bool((self.finite_values % 1 == 0).sum() > 0.9 * len(self.texts)) and not self.unit

    @property
    def is_tapered(self) -> bool:
        """Whether the rows thin out towards the maximum, as those of a quantity do and those of an id do not."""
        values, counts = self.finite_values, self.counts[np.isfinite(self.numbers.values)]
        return bool(counts[values > values.max() - np.ptp(values) / 5].sum() < 0.05 * counts.sum())

    @property
    def is_padded(self) -> bool:
        return self.texts.str.len_chars().n_unique() == 1

    @property
    def is_skewed(self) -> bool:
        """Whether the commonest fifth of the values has most of the rows, as is usual for kinds and not for ids."""
        return bool(2 * np.sort(self.counts)[-(len(self.counts) // 5 or 1) :].sum() > self.counts.sum())

    @property
    def units(self) -> list[str]:
        return sorted(filter(None, self.numbers.unit_counts))

    @property
    def unit(self) -> str:
        """The unit of most values. A rare suffix, as in 12O, is a typo."""
        return max(self.numbers.unit_counts, key=self.numbers.unit_counts.__getitem__, default="")

    @property
    def is_text(self) -> bool:
        """Numbers with many different suffixes, as in 12A and 14C, are text too."""
        return 2 * (len(self.finite_values) + self.numbers.ambiguous_count) < len(self.texts) or len(self.units) > 3

    def describe_emptiness(self) -> str:
        if not self.unused_count:
            return "it is empty"
        return f"its {self.unused_count:,} values are all on unlabelled rows, or on rows of weight 0"

    def matches_all(self, pattern: str) -> bool:
        """Whether every distinct value matches. Unlike `compute_share`, it stops at the first that does not."""
        return all(re.search(pattern, text) for text in self.texts)

    def compute_share(self, pattern: str) -> float:
        """The share of the distinct values that match the regular expression."""
        return float(self.texts.str.contains(pattern).to_numpy().mean())
