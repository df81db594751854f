"""What a column holds: a bounded sample of its distinct values, each with its exact row count.

The sample is the values with the smallest hashes. So the sketches of two batches merge, and the result depends
neither on the order of the rows nor on their partitioning.
"""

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
from logitserve.training.schema import patterns

MAX_SKETCH_SIZE = 1000
FEW, SEVERAL, MANY = 5, 10, 20  # thresholds on the number of distinct values, and on the rows for each


class Sketch(NamedTuple):
    """Distinct values, by ascending hash."""

    values: pl.Series
    counts: Integers
    hashes: NDArray[np.uint64]


def sketch_batch(batch: RecordBatch) -> list[Sketch]:
    # The codes of a categorical differ between batches.
    frame = batch.frame.cast({pl.selectors.categorical() | pl.selectors.enum(): pl.String})
    hashes, counts = frame.select(pl.all().hash()).to_numpy().T, np.ones(len(frame), np.intp)
    return [_build_sketch(column, counts, each) for column, each in zip(frame, hashes, strict=True)]


def merge_sketches(first: Sequence[Sketch], second: Sequence[Sketch]) -> list[Sketch]:
    return [
        _build_sketch(pl.concat([a.values, b.values]), np.append(a.counts, b.counts), np.append(a.hashes, b.hashes))
        for a, b in zip(first, second, strict=True)
    ]


def _build_sketch(values: pl.Series, counts: Integers, hashes: NDArray[np.uint64]) -> Sketch:
    distinct = pl.Series(np.sort(hashes)).set_sorted().unique()[:MAX_SKETCH_SIZE].to_numpy().copy()
    rows = np.flatnonzero(hashes <= distinct.max(initial=0))
    indices = np.searchsorted(distinct, hashes[rows])
    representatives = np.empty(len(distinct), np.intp)
    representatives[indices] = rows
    # Unlike `gather`, indexing plans no query, which dominates the time on a wide table.
    return Sketch(values[representatives], np.bincount(indices, counts[rows]).astype(np.intp), distinct)


@dataclass(frozen=True)
class ColumnProfile:
    """`texts`, `counts` and `numbers` describe the sampled distinct values, without the missing ones."""

    label: str
    texts: pl.Series
    counts: Integers
    numbers: Numbers
    missing_count: int
    scale: float  # the estimated distinct values for each sampled one; 1 if the sample has them all
    empty_reason: str = "it is empty"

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
        return float(self.counts.sum() / max(1, len(self.counts)))

    @cached_property
    def finite_values(self) -> Floats:
        return self.numbers.values[np.isfinite(self.numbers.values)]

    @cached_property
    def is_integer(self) -> bool:
        """Whether the values are whole numbers with no unit, but for a few stray cells."""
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

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether these are numbers, perhaps with invalid cells, and not text with some numbers in it."""
        is_word = np.isinf(self.numbers.values)
        number_count, word_count = len(self.finite_values), int(is_word.sum()) - self.numbers.ambiguous_count
        if any(unit[0].isalpha() for unit in self.units) and (number_count <= FEW or len(self.units) > 3):
            return False  # "36 months" and "3B" may well be levels.
        if word_count <= (3 if number_count > SEVERAL else 0):
            return True
        # Beside a few numbers, a frequent word such as "3+" is one more level.
        is_level = is_word & (self.counts >= FEW) & ~self.texts.str.contains(patterns.PLACEHOLDER).to_numpy()
        has_most_rows = self.counts[~is_word].sum() > self.counts[is_word].sum() * (4 if word_count > SEVERAL else 1)
        return bool(has_most_rows and (number_count > SEVERAL or not is_level.any()))

    def compute_share(self, pattern: str) -> float:
        """The share of the distinct values that match the regular expression."""
        return float(self.texts.str.contains(pattern).to_numpy().mean())
