"""Exact statistics of every row. Those of two batches add up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitserve.model.features import Category, Feature, Floats, Integers
from logitserve.training.data.dataset import Batch


@dataclass(frozen=True)
class Totals:
    """The counts are frequency-weighted, except for `row_count`."""

    row_count: int
    class_counts: Integers
    missing_counts: Integers
    level_counts: dict[str, Integers]
    minima: Floats  # without special codes; NaN where every value is missing
    maxima: Floats

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            self.row_count + other.row_count,
            self.class_counts + other.class_counts,
            self.missing_counts + other.missing_counts,
            {name: counts + other.level_counts[name] for name, counts in self.level_counts.items()},
            np.fmin(self.minima, other.minima),
            np.fmax(self.maxima, other.maxima),
        )


def compute_totals(features: Sequence[Feature], class_count: int, batch: Batch) -> Totals:
    def count_indices(indices: Integers, length: int) -> Integers:
        return np.bincount(indices, batch.counts, length).astype(np.intp)

    is_missing = np.isnan(batch.values)
    columns = [feature.mask_special(column) for feature, column in zip(features, batch.values.T, strict=True)]
    return Totals(
        row_count=len(batch),
        class_counts=count_indices(batch.labels, class_count),
        missing_counts=(is_missing.sum(axis=0) if batch.counts is None else batch.counts @ is_missing).astype(np.intp),
        level_counts={
            feature.name: count_indices(np.nan_to_num(column, nan=-1).astype(np.intp) + 1, feature.level_count + 1)[1:]
            for feature, column in zip(features, batch.values.T, strict=True)
            if isinstance(feature, Category)
        },
        minima=np.array([np.fmin.reduce(column, initial=np.nan) for column in columns]),
        maxima=np.array([np.fmax.reduce(column, initial=np.nan) for column in columns]),
    )
