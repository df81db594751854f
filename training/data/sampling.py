"""Row keys and the bounded sample. Both depend on the rows' content alone, never on their order or partitioning.

Identical rows have one hash. Numbering their occurrences gives each its own key; and since they are identical, it
does not matter which of them gets which number.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from logitserve.model.features import Integers
from logitserve.tables.partitions import Batches
from logitserve.training.data.dataset import Batch
from logitserve.training.data.hashing import hash_columns

MAX_SAMPLE_ROWS = 100_000
NO_GROUP = 0  # in `Batch.groups`, until `assign_keys`: the row has no id
# In a streamed table, a row that makes up at most 1 in this many shares its key with its repeats.
_MAX_FREQUENT_ROWS = 10_000


def assign_keys(batch: Batch, seed: int) -> Batch:
    """A row with no id becomes a group by itself. Its key is hashed again, since the sample favours small keys."""
    others = [array for array in vars(batch).values() if array is not None and array.ndim == 1]
    keys = hash_columns([*batch.values.T, *others], seed)
    return replace(batch, keys=keys, groups=np.where(batch.groups == NO_GROUP, hash_columns([keys]), batch.groups))


def collect_rows(batches: Batches[Batch]) -> Batch:
    """Every row, in canonical order."""
    batch = Batch.concatenate(list(batches))
    return _sort_rows(_renumber_keys(np.unique(_get_keys(batch)), batch, np.zeros(len(batch), np.intp)))


def separate_repeats(batches: Batches[Batch], row_count: int) -> Batches[Batch]:
    """`batches`, with a key of its own for each occurrence of a frequent row."""
    candidates, _ = batches.reduce(_find_frequent_keys, _merge_frequent_keys)
    if not len(candidates):
        return batches
    counts = np.array(list(batches.map(partial(_count_keys, candidates))))
    is_frequent = counts.sum(axis=0) * _MAX_FREQUENT_ROWS > max(row_count, _MAX_FREQUENT_ROWS)
    if not is_frequent.any():
        return batches
    counts = counts[:, is_frequent]
    return batches.cache(partial(_renumber_keys, candidates[is_frequent]), list(counts.cumsum(axis=0) - counts))


def draw_sample(batches: Batches[Batch], row_count: int) -> Batch:
    """The `MAX_SAMPLE_ROWS` rows with the smallest keys, in canonical order."""
    # Keys are uniform, so a few more than are needed lie under this limit, and only those leave their batch.
    limit = int((min(1.0, 1.05 * MAX_SAMPLE_ROWS / row_count) - 0.5) * (2**64 - 4096))
    return _sort_rows(Batch.concatenate(list(batches.map(partial(_take_keys_below, limit), uses_threads=True))))


def _get_keys(batch: Batch) -> Integers:
    if batch.keys is None:
        raise ValueError("batch.keys is None: call assign_keys first.")
    return batch.keys


def _sort_rows(batch: Batch) -> Batch:
    return replace(batch, keys=None).take(np.argsort(_get_keys(batch))[:MAX_SAMPLE_ROWS])


def _take_keys_below(limit: int, batch: Batch) -> Batch:
    return batch.take(np.flatnonzero(_get_keys(batch) < limit))


def _find_frequent_keys(batch: Batch) -> tuple[Integers, Integers]:
    return _prune_counts(*np.unique(_get_keys(batch), return_counts=True))


def _merge_frequent_keys(*summaries: tuple[Integers, Integers]) -> tuple[Integers, Integers]:
    keys, counts = map(np.concatenate, zip(*summaries, strict=True))
    distinct, indices = np.unique(keys, return_inverse=True)
    return _prune_counts(distinct, np.bincount(indices, counts).astype(np.intp))


def _prune_counts(keys: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """The Misra–Gries summary: bounded, and sure to keep each key with over 1 in `_MAX_FREQUENT_ROWS` of the rows."""
    if len(keys) > _MAX_FREQUENT_ROWS:
        counts = counts - np.sort(counts)[-_MAX_FREQUENT_ROWS - 1]
    return keys[counts > 0], counts[counts > 0]


def _locate_keys(candidates: Integers, keys: Integers) -> tuple[Integers, Integers]:
    """The rows whose key is among the sorted `candidates`, and the index of each one's candidate."""
    indices = np.searchsorted(candidates, keys).clip(max=len(candidates) - 1)
    rows = np.flatnonzero(candidates[indices] == keys)
    return rows, indices[rows]


def _count_keys(candidates: Integers, batch: Batch) -> Integers:
    return np.bincount(_locate_keys(candidates, _get_keys(batch))[1], minlength=len(candidates))


def _renumber_keys(frequent: Integers, batch: Batch, offsets: Integers) -> Batch:
    """`offsets` counts the occurrences of each `frequent` key in the earlier batches."""
    keys = _get_keys(batch).copy()
    has_id = batch.groups != hash_columns([keys])
    rows, indices = _locate_keys(frequent, keys)
    order = np.argsort(indices)
    rows, indices = rows[order], indices[order]
    occurrences = offsets[indices] + np.arange(len(rows)) - np.searchsorted(indices, indices)
    keys[rows] = hash_columns([keys[rows], occurrences])
    return replace(batch, keys=keys, groups=np.where(has_id, batch.groups, hash_columns([keys])))
