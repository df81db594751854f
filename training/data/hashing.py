"""The hash behind row keys, samples and folds. A library's hash may change between releases, and `--seed` with it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitserve.model.features import Floats, Integers


def hash_columns(columns: Iterable[NDArray[Any]], seed: int = 0) -> Integers:
    """Return a 64-bit key for each row of `columns`, which hold integers or floats. Equal numbers have equal keys."""
    state: Any = np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for column in columns:
        state = state + _read_bits(column)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # the constants of SplitMix64
            state ^= state >> np.uint64(31)
            state *= np.uint64(multiplier)
    keys: Integers = state.view(np.intp)
    return keys


def hash_to_uniform(keys: Integers, seed: int) -> Floats:
    """Return a number strictly between 0 and 1 for each key."""
    leading_bits = hash_columns([keys], seed).view(np.uint64) >> np.uint64(12)
    uniform: Floats = (leading_bits.astype(float) + 0.5) / 2**52
    return uniform


def _read_bits(column: NDArray[Any]) -> NDArray[np.uint64]:
    if column.dtype.kind != "f":
        return column.astype(np.uint64)
    # NaN has many bit patterns, and zero has two. Adding 0.0 turns −0.0 into 0.0.
    canonical: Floats = np.where(np.isnan(column), np.nan, column + 0.0)
    return canonical.view(np.uint64)
