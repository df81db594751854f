"""Training, evaluation and the prediction log agree on which rows have the same id."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from logitserve.model.ids import normalize_id
from logitserve.tables.ids import assign_groups, hash_ids, read_ids


@given(st.lists(st.text("07.v \t", min_size=1, max_size=4).filter(str.strip), min_size=1, max_size=20))
def test_rows_share_a_group_exactly_where_the_log_stores_one_id(cells):
    logged = list(map(normalize_id, cells))
    for keys in (assign_groups(pl.Series(cells)).tolist(), hash_ids(pl.Series(cells)).to_list()):
        assert list(map(keys.index, keys)) == list(map(logged.index, logged))


def test_a_missing_cell_is_no_id():
    column = pl.Series(["7.0", "v7.0", "N/A", "NA", " ", None])
    assert read_ids(column).to_list() == ["7", "v7.0", None, None, None, None]
    assert assign_groups(column).tolist() == [0, 1, 2, 3, 4, 5]


def test_the_hash_of_an_id_is_blake2b():
    expected = int.from_bytes(bytes.fromhex("1815cbe0cbaf29dc"), "little")  # printf 0:7 | b2sum -l 64
    assert hash_ids(pl.Series([7.0, None])).to_list() == [expected, None]
