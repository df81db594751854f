"""A column of ids, as text, as hashes or as group numbers. `logitserve.model.ids` has the rule for one id."""

from hashlib import blake2b

import numpy as np
import polars as pl

from logitserve.model.features import Integers
from logitserve.model.ids import normalize_id
from logitserve.tables.cells import factorize_column
from logitserve.tables.decoder import MISSING_NUMBERS


def read_ids(column: pl.Series) -> pl.Series:
    """Return the normalised id of each row, and null for a missing cell. `column` may have any dtype."""
    ids, codes = _factorize_ids(column)
    return ids.gather(codes)


def hash_ids(column: pl.Series, seed: int = 0) -> pl.Series:
    """Return a 64-bit key for each id, and null for a missing one. It is stable across releases of polars."""
    ids, codes = _factorize_ids(column)
    seeded = (f"{seed}:" + ids.fill_null("")).cast(pl.Binary)
    digests = [blake2b(text, digest_size=8).digest() for text in seeded.to_list()]
    return pl.Series(np.frombuffer(b"".join(digests), "<u8")).set(ids.is_null(), None).gather(codes)


def assign_groups(column: pl.Series) -> Integers:
    """Number the ids from 0. A row with no id is a group by itself."""
    groups: Integers = read_ids(column).rank("dense").fill_null(0).to_numpy().astype(np.intp) - 1
    missing = groups < 0
    groups[missing] = groups.max(initial=-1) + 1 + np.arange(missing.sum())
    return groups


def _factorize_ids(column: pl.Series) -> tuple[pl.Series, Integers]:
    """Return the id of each distinct cell, and each row's index among them."""
    cells, codes = factorize_column(column)
    ids = pl.Series(column.name, list(map(normalize_id, cells)), pl.String)
    return ids.set(ids.str.to_lowercase().is_in(MISSING_NUMBERS), None), codes
