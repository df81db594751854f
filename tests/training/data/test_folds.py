"""A seed gives the same folds in every release, of this package and of its libraries."""

import numpy as np
import pandas as pd

from logitserve.training.data.folds import FoldRule, assign_stratified_folds
from logitserve.training.data.hashing import hash_columns
from tests.training.solvers.tables import open_table_dataset

TABLE = pd.DataFrame({"x": np.arange(30.0), "kind": list("abc") * 10, "y": [0, 1] * 15})


def format_folds(table, **columns):
    """The fold of each row of `table` in memory, and in a stream."""
    with open_table_dataset(table, keep="x", **columns) as dataset:
        sample = dataset.sample
    in_memory = assign_stratified_folds(sample.labels, sample.groups, np.random.default_rng(0))
    _, streamed = FoldRule(0, splits_counts=False).assign_folds(sample)
    return ["".join(map(str, folds[np.argsort(sample.values[:, 0])])) for folds in (in_memory, streamed)]


def test_the_folds_of_rows_are_pinned_whatever_their_order():
    expected = ["213221041310104304420134324320", "421120223021133042032243324113"]
    assert format_folds(TABLE) == format_folds(TABLE[::-1]) == expected


def test_the_folds_of_ids_are_pinned():
    expected = ["224411330022110011003322444433", "440011221100222233001122113333"]
    assert format_folds(TABLE.assign(person=np.arange(30) // 2), id="person") == expected


def test_equal_numbers_have_equal_keys():
    keys = hash_columns([np.array([0.0, np.nan, -0.0, -np.nan])])
    assert keys[0] == keys[2] != keys[1] == keys[3]


def test_rows_of_small_whole_numbers_have_distinct_and_uniform_keys():
    keys = hash_columns(np.indices((10,) * 5, dtype=float).reshape(5, -1))
    assert len(np.unique(keys)) == 100_000
    for bits in (keys & 15, keys >> 60 & 15):
        np.testing.assert_allclose(np.bincount(bits), 100_000 / 16, rtol=0.05)
