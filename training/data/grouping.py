"""Rows that must share a fold although no single id links them: those linked by several ids, and copies."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import xor
from typing import Self

import numpy as np
import polars as pl

from logitserve.model.features import Floats, Integers
from logitserve.training.data.dataset import Batch
from logitserve.training.data.hashing import hash_columns
from logitserve.training.data.sampling import NO_GROUP

MIN_GROUP_COUNT = 10
_MAX_EXPECTED_REPEATS = 0.01  # for a row to be improbable
_MIN_COPY_SHARE = 0.03
_MIN_LABEL_AGREEMENT = 0.95
_MIN_NEAR_COPY_COLUMNS = 4


@dataclass(frozen=True)
class Components:
    """The connected components of the graph in which each row links its keys."""

    keys: Integers  # sorted
    groups: Integers  # for each key, the smallest key of its component

    @classmethod
    def from_links(cls, links: Integers) -> Self:
        """`links` has a row of keys for each distinct combination."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        first, is_given = _select_first_keys(links), links != NO_GROUP
        keys = np.unique(links[is_given])
        starts = np.searchsorted(keys, np.broadcast_to(first[:, None], links.shape)[is_given])
        graph = coo_array((np.ones(len(starts)), (starts, np.searchsorted(keys, links[is_given]))), (len(keys),) * 2)
        _, components = connected_components(graph, directed=False)
        return cls(keys, keys[np.unique(components, return_index=True)[1]][components])

    def find_groups(self, links: Integers) -> Integers:
        first = _select_first_keys(links)
        indices = np.searchsorted(self.keys, first).clip(max=len(self.keys) - 1)
        return np.where(first == NO_GROUP, NO_GROUP, self.groups[indices])


def deduplicate_links(*links: Integers) -> Integers:
    return pl.DataFrame(np.concatenate(links), orient="row").unique().to_numpy()


def can_split(groups: Integers) -> bool:
    """Whether there are enough groups for cross-validation, and none holds most of the rows."""
    sizes = np.unique(groups, return_counts=True)[1]
    return len(sizes) >= MIN_GROUP_COUNT and 2 * int(sizes.max()) <= len(groups)


def hash_values(values: Floats, seed: int) -> Integers:
    return hash_columns(list(values.T), seed)


def find_copied_columns(sample: Batch) -> Integers | None:
    """The columns in which copies of a row agree: all, or all but one such as a visit number. None without copies."""
    columns = np.arange(sample.values.shape[1])
    # Copies agree in the half that lacks the differing column, so this usually ends the search.
    halves = [half for half in np.array_split(sample.values, 2, axis=1) if half.size]
    if all(_count_distinct(hash_values(half, 0)) > len(sample) - 3 for half in halves):
        return None
    if _has_copies(sample):
        return columns
    if len(columns) < _MIN_NEAR_COPY_COLUMNS:
        return None
    # The XOR of the columns' hashes gives the hash of all but one column in one step.
    indices = range(len(columns))
    total = reduce(xor, (_hash_column(sample, index) for index in indices))
    differing = min(indices, key=lambda index: _count_distinct(np.bitwise_xor(total, _hash_column(sample, index))))
    others = np.delete(columns, differing)
    return others if _has_copies(replace(sample, values=sample.values[:, others])) else None


def _hash_column(sample: Batch, index: int) -> Integers:
    return hash_columns([sample.values[:, index]], index)


def _count_distinct(keys: Integers) -> int:
    return pl.Series(keys).n_unique()


def _has_copies(sample: Batch) -> bool:
    """Whether rows of different groups repeat far more often than the columns' distributions explain.

    A row is improbable if independent draws from its class's columns would hardly ever repeat it. Where improbable
    rows do repeat, and with their labels, they were copied.
    """
    keys = hash_values(sample.values, 0)
    if _count_distinct(keys) > len(keys) - 3:
        return False
    rows = pl.DataFrame({"key": keys, "group": sample.groups, "label": sample.labels}).with_row_index()
    distinct = rows.group_by("key").agg(
        pl.col("index").min(), pl.col("group").n_unique(), is_unanimous=pl.col("label").n_unique() == 1
    )
    originals = sample.take(distinct["index"].to_numpy().astype(np.intp))
    is_copied = (distinct["group"].to_numpy() > 1) & (_compute_expected_repeats(originals) < _MAX_EXPECTED_REPEATS)
    # Oversampling copies one class only, so each class is judged apart.
    copy_counts = np.bincount(originals.labels, is_copied)
    if not (copy_counts >= np.maximum(3, _MIN_COPY_SHARE * np.bincount(originals.labels))).any():
        return False
    return bool(distinct["is_unanimous"].to_numpy()[is_copied].mean() >= _MIN_LABEL_AGREEMENT)


def _compute_expected_repeats(rows: Batch) -> Floats:
    class_sizes = np.bincount(rows.labels)[rows.labels]
    expected = class_sizes.astype(float)
    for column in rows.values.T:
        _, indices, counts = np.unique(hash_columns([column, rows.labels], 0), return_inverse=True, return_counts=True)
        expected *= counts[indices] / class_sizes
    return expected


def _select_first_keys(links: Integers) -> Integers:
    return links[np.arange(len(links)), (links != NO_GROUP).argmax(axis=1)]
