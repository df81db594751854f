"""A mergeable summary of labelled predictions, from which every metric and curve is computed.

Each class is scored against the rest, in a table of weighted logits. Up to `MAX_EXACT_ROWS` rows (fewer with many
classes), it has an entry for each row. Beyond that, logits are binned and groups are hashed into buckets.
Neither step depends on the order of the rows or on how they were split into batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from logitserve.model.features import Booleans, Floats, Integers
from logitserve.model.predictor import sigmoid

MAX_EXACT_ROWS = 20_000
_MIN_PROBABILITY = 1e-300
# A bin is 1/64 wide at a logit of 0 and widens in the tails, so that every logit has an index within ±1,500.
_BIN_SCALE, _BINS_PER_UNIT, _BIN_COUNT = 4.0, 256, 4096


@dataclass(frozen=True)
class ScoreTable:
    """One class against the rest. An entry stands for one row or more; the arrays are parallel."""

    clusters: Integers
    is_positive: Booleans
    is_predicted: Booleans
    logits: Floats  # the weighted mean of the entry's rows
    counts: Floats  # the sum of the frequency weights
    weights: Floats  # the sum of frequency weight × sampling weight
    variance_weights: Floats  # `weights` if clustered, else the sum of frequency weight × sampling weight²
    is_binned: bool = False

    @cached_property
    def probabilities(self) -> Floats:
        return sigmoid(self.logits)

    @cached_property
    def ranks(self) -> Integers:
        """Dense ranks of the logits. Entries of one bin tie."""
        return np.unique(_assign_bins(self.logits) if self.is_binned else self.logits, return_inverse=True)[1]

    @cached_property
    def cluster_indices(self) -> Integers:
        """The clusters, numbered from 0 without gaps."""
        return np.unique(self.clusters, return_inverse=True)[1]

    def sum_by_rank(self, mask: Booleans) -> Floats:
        return np.bincount(self.ranks, self.weights * mask).astype(float)

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls) if field.name != "is_binned"]
        return cls(
            **{name: np.concatenate([getattr(table, name) for table in tables]) for name in names}, is_binned=False
        )

    def limit_size(self, row_count: int, class_count: int) -> ScoreTable:
        """If it has too many rows, merge the entries that share a bucket, a bin, a label and a prediction."""
        if row_count * max(4, class_count) <= 4 * MAX_EXACT_ROWS:
            return self
        buckets = self.clusters % max(32, 256 // class_count)
        bins = _assign_bins(self.logits)
        bins -= bins.min(initial=_BIN_COUNT)  # The range of the keys, and so the time, follows that of the bins in use.
        bin_count = bins.max(initial=0) + 1
        keys = ((buckets * bin_count + bins) * 2 + self.is_positive) * 2 + self.is_predicted
        unique, indices = _index_keys(keys)
        logit_sums, counts, weights, variance_weights = (
            np.bincount(indices, column).astype(float)
            for column in (self.logits * self.weights, self.counts, self.weights, self.variance_weights)
        )
        return ScoreTable(
            clusters=unique // (4 * bin_count),
            is_positive=unique & 2 > 0,
            is_predicted=unique & 1 > 0,
            logits=logit_sums / weights,
            counts=counts,
            weights=weights,
            variance_weights=variance_weights,
            is_binned=True,
        )


@dataclass(frozen=True)
class PredictionSketch:
    """Sketches of different rows merge with `+`."""

    tables: tuple[ScoreTable, ...]  # of the positive class, or of each of more than two classes
    confusion: Floats  # weights of true class × predicted class
    input_row_count: int  # not weighted
    is_clustered: bool

    @classmethod
    def from_batch(
        cls,
        labels: Integers,
        probabilities: Floats,
        predicted: Integers,
        groups: Integers | None = None,
        counts: Floats | None = None,
        weights: Floats | None = None,
        variance_factors: Floats | None = None,
    ) -> Self:
        """`groups` are cluster keys, `counts` are frequency weights, and `weights` are sampling weights.

        `variance_factors` multiply each row's weight in the variance only.
        """
        row_count, class_count = probabilities.shape
        counts = np.ones(row_count) if counts is None else counts
        totals = counts if weights is None else counts * weights
        variance_factors = weights if groups is None else variance_factors
        variance_weights = totals if variance_factors is None else totals * variance_factors
        clusters = np.zeros(row_count, dtype=np.intp) if groups is None else hash_keys(groups)
        rows = slice(None) if totals.all() else totals > 0
        tables = tuple(
            ScoreTable(
                clusters[rows],
                labels[rows] == index,
                predicted[rows] == index,
                compute_logits(probabilities[rows], index),
                counts[rows],
                totals[rows],
                variance_weights[rows],
            ).limit_size(row_count, class_count)
            for index in list_scored_classes(class_count)
        )
        confusion = np.bincount(labels * class_count + predicted, totals, class_count**2).astype(float)
        return cls(tables, confusion.reshape(class_count, -1), row_count, groups is not None)

    @classmethod
    def from_probabilities(
        cls, probabilities: Floats, predicted: Integers, counts: Floats | None = None, weights: Floats | None = None
    ) -> Self:
        """The expected sketch of a calibrated model: each row belongs to each class with its probability."""
        row_count, class_count = probabilities.shape
        counts = np.ones(row_count) if counts is None else counts
        weights = np.ones(row_count) if weights is None else weights
        tables = []
        for index in list_scored_classes(class_count):
            shares = np.stack([probabilities[:, index], 1 - probabilities[:, index]])
            sums = ((shares * counts * weights**power).ravel().clip(_MIN_PROBABILITY) for power in range(3))
            is_predicted, logits = np.tile(predicted == index, 2), np.tile(compute_logits(probabilities, index), 2)
            clusters, is_positive = np.zeros(2 * row_count, dtype=np.intp), np.repeat([True, False], row_count)
            tables.append(
                ScoreTable(clusters, is_positive, is_predicted, logits, *sums).limit_size(row_count, class_count)
            )
        confusion = [np.bincount(predicted, column * counts * weights, class_count) for column in probabilities.T]
        return cls(tuple(tables), np.array(confusion, dtype=float), row_count, is_clustered=False)

    def __add__(self, other: Self) -> Self:
        if not self.input_row_count or not other.input_row_count:
            return self if self.input_row_count else other
        row_count = self.input_row_count + other.input_row_count
        pairs = zip(self.tables, other.tables, strict=True)
        tables = tuple(ScoreTable.concatenate(pair).limit_size(row_count, len(self.confusion)) for pair in pairs)
        return replace(self, tables=tables, confusion=self.confusion + other.confusion, input_row_count=row_count)

    @property
    def class_counts(self) -> Floats:
        """The total weight of each class."""
        class_counts: Floats = self.confusion.sum(axis=1)
        return class_counts

    @property
    def is_binary(self) -> bool:
        return len(self.tables) == 1

    def find_threshold(self, sensitivity: float) -> float:
        """The `1 - sensitivity` quantile of the positive rows' probabilities, interpolated as in `np.quantile`."""
        table = self.tables[0]
        rows = np.flatnonzero(table.is_positive)
        rows = rows[np.argsort(table.logits[rows])]
        sizes = table.weights[rows] * (table.counts[rows].sum() / table.weights[rows].sum())
        ends = np.cumsum(sizes)
        # An entry of several rows holds its value from the position of its first row to that of its last.
        positions = np.column_stack([ends - sizes, ends - np.minimum(sizes, 1)]).ravel()
        return float(np.interp((1 - sensitivity) * positions[-1], positions, table.probabilities[rows].repeat(2)))


def multiply_weights(counts: Floats | None, weights: Floats | None) -> Floats | None:
    """Return frequency weight × sampling weight for each row, or None if there are neither."""
    if counts is None or weights is None:
        return weights if counts is None else counts
    return counts * weights


def sum_weights(counts: Floats | None, weights: Floats) -> Floats:
    """Return Σw and Σw² of the sampling weights, where each row counts as often as `counts` says."""
    powers: Floats = np.stack([weights, np.square(weights)])
    return powers.sum(axis=1) if counts is None else powers @ counts


def list_scored_classes(class_count: int) -> range:
    """The positive class, or each of more than two classes."""
    return range(1 if class_count == 2 else 0, class_count)


def compute_logits(probabilities: Floats, index: int) -> Floats:
    own = probabilities[:, index]
    rest = probabilities[:, 0] if probabilities.shape[1] == 2 else 1 - own
    logits: Floats = np.log(np.maximum(own, _MIN_PROBABILITY) / np.maximum(rest, _MIN_PROBABILITY))
    return logits


def _index_keys(keys: Integers) -> tuple[Integers, Integers]:
    """Return `np.unique(keys, return_inverse=True)` for small non-negative `keys`, without sorting them."""
    is_used = np.zeros(keys.max(initial=0) + 1, dtype=bool)
    is_used[keys] = True
    unique, index_by_key = np.flatnonzero(is_used), np.empty(len(is_used), dtype=np.int32)
    index_by_key[unique] = np.arange(len(unique))
    return unique, index_by_key[keys].astype(np.intp)


def _assign_bins(logits: Floats) -> Integers:
    bins: Integers = np.floor(np.arcsinh(logits / _BIN_SCALE) * _BINS_PER_UNIT).astype(np.intp) + _BIN_COUNT // 2
    return bins


def hash_keys(keys: Integers) -> Integers:
    """A bijection that spreads keys with a regular stride over the buckets."""
    product = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return product.byteswap().astype(np.intp)
