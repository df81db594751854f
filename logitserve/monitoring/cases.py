"""Which logged rows are cases, and what their outcomes are.

The predictions of one id by one version on one day are one case, and the latest counts. A row with no id is a case.
Ids are compared by a 64-bit hash: a join in the database takes several times as long.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from logitserve.model.features import Booleans, Integers
from logitserve.monitoring.decoding import decode_classes

_SENTINEL = np.array([np.iinfo(np.int64).max])  # ends each sorted array, so that every search finds an entry


class Cases(NamedTuple):
    """For each row of a batch."""

    is_case: Booleans
    labels: Integers  # the index of the true class; −1 without an outcome, or if the row is no case
    groups: Integers  # the same for all the rows of one id, on any day


class DayMatcher:
    """For one day, whose batches it must get newest first."""

    def __init__(self, outcomes: Iterable[tuple[pl.Series, pl.Series]], classes: Sequence[str], seed: int) -> None:
        """Of two `outcomes` with one id, the first counts. `seed` must differ from day to day."""
        pairs = [(_hash_texts(ids), decode_classes(names, classes).astype(np.int16)) for ids, names in outcomes]
        hashes, labels = map(np.concatenate, zip(*pairs, (_SENTINEL, np.array([-1], dtype=np.int16)), strict=True))
        self._outcome_hashes, first_indices = np.unique(hashes, return_index=True)
        self._labels = labels[first_indices]
        self._case_keys = _SENTINEL
        self._rng = np.random.default_rng(seed)

    def find_cases(self, ids: pl.Series, versions: pl.Series) -> Cases:
        groups, has_no_id = _hash_texts(ids).copy(), (ids == "").to_numpy()
        groups[has_no_id] = self._rng.integers(2**62, size=has_no_id.sum())
        keys, reversed_indices = np.unique((groups ^ _hash_texts(versions, seed=1))[::-1], return_index=True)
        positions = self._case_keys.searchsorted(keys)
        is_new = self._case_keys[positions] != keys
        self._case_keys = np.insert(self._case_keys, positions[is_new], keys[is_new])
        is_case = np.zeros(len(ids), dtype=bool)
        is_case[::-1][reversed_indices[is_new]] = True  # the last row of each new key

        indices = self._outcome_hashes.searchsorted(groups)
        labels = np.where(is_case & (self._outcome_hashes[indices] == groups), self._labels[indices], -1)
        return Cases(is_case, labels.astype(np.intp), groups)


def _hash_texts(texts: pl.Series, seed: int = 0) -> Integers:
    return texts.hash(seed).to_numpy().view(np.intp)
