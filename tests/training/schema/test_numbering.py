"""Under a name that says nothing, evidence tells a quantity from an id."""

import numpy as np
import pandas as pd
import pytest

from logitserve.exceptions import InputError
from tests.training.schema.tables import list_names, read_csv

ROW_COUNT = 800
SPARSE_NUMBERS = np.random.default_rng(1).choice(500_000, 200, replace=False)


def read_table(values, logits, **columns):
    rng = np.random.default_rng(0)
    labels = (rng.logistic(size=ROW_COUNT) < logits).astype(int)
    return read_csv(pd.DataFrame({"x": rng.normal(size=ROW_COUNT), "c": values, **columns, "y": labels}))


def standardize(values):
    return (values - values.mean()) / values.std()


def draw_per_group(group_count):
    return np.random.default_rng(2).normal(size=group_count).repeat(ROW_COUNT // group_count)


def test_long_numbers_that_predict_the_label_are_a_quantity():
    amounts = np.random.default_rng(1).integers(10**9, 10**10, ROW_COUNT)
    assert list_names(read_table(amounts, standardize(amounts))) == ["x", "c"]


def test_a_quantity_may_determine_another_column():
    distances = SPARSE_NUMBERS[:80].repeat(10) // 200
    assert list_names(read_table(distances, standardize(distances), toll=draw_per_group(80))) == ["x", "c", "toll"]


@pytest.mark.parametrize("numbers", [SPARSE_NUMBERS, np.arange(1, 41)], ids=["sparse", "dense"])
@pytest.mark.parametrize("alike", ["age", "label"])
def test_numbers_whose_rows_are_alike_are_the_group_id(numbers, alike):
    shared = draw_per_group(len(numbers))
    logits, columns = (0, {"age": shared}) if alike == "age" else (5 * shared, {})
    dataset = read_table(numbers.repeat(ROW_COUNT // len(numbers)), logits, **columns)
    assert dataset.id_columns == ["c"] and len(set(dataset.sample.groups)) == len(numbers)
    assert list_names(dataset) == ["x", *columns] and 'role = "id"' in dataset.config_text


def test_numbers_that_look_like_both_raise_a_question():
    numbers = SPARSE_NUMBERS.repeat(4)
    for values, logits in [(numbers, 3 * standardize(numbers) + 6 * draw_per_group(200)), (np.arange(ROW_COUNT),) * 2]:
        with pytest.raises(InputError, match="c holds values that may be ids"):
            read_table(values, logits if values is numbers else standardize(logits))


@pytest.mark.parametrize("codes", [np.arange(1, 13), np.array([1, 2, 7, 15, 17, 18, 39, 42, 43, 44, 51, 53])])
def test_numbers_whose_row_counts_have_no_order_raise_a_question(codes):
    row_counts = np.array([150, 3, 90, 5, 2, 200, 10, 120, 4, 6, 170, 40])[::-1]
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=r"c holds values that may be ids or codes.*category='c'"):
        read_table(rng.permutation(codes.repeat(row_counts)), 0)
    assert list_names(read_table(rng.permutation(codes.repeat(np.sort(row_counts))), 0)) == ["x", "c"]


@pytest.mark.parametrize(
    ("numbers", "row_counts"),
    [
        ([3, 6, 7, 12, 13, 17, 24, 25, 36], [20, 150, 3, 300, 4, 3, 200, 5, 115]),
        ([3, 4, 5, 6, 8], [8, 410, 6, 170, 206]),
    ],
)
def test_peaks_at_round_numbers_are_no_codes(numbers, row_counts):
    values = np.random.default_rng(0).permutation(np.repeat(numbers, row_counts))
    assert list_names(read_table(values, 0)) == ["x", "c"]


@pytest.mark.parametrize("cell", ["abc", "1e308"])
def test_an_invalid_cell_is_named_before_any_question_about_ids(cell):
    numbers = np.random.default_rng(0).integers(10**6, 10**7, ROW_COUNT).astype(object)
    numbers[5] = cell
    with pytest.raises(InputError, match=f'line 7: c is "{cell}"'):
        read_table(numbers, 0)


def test_amounts_that_a_few_similar_rows_share_are_a_quantity():
    rng = np.random.default_rng(3)
    rows = np.arange(ROW_COUNT) % 500
    amounts, terms = rng.lognormal(11, 0.7, 500).round()[rows], rng.normal(size=500)[rows]
    assert list_names(read_table(amounts, 0, term=terms)) == ["x", "c", "term"]


def test_a_quantity_that_is_constant_for_each_id_is_a_feature():
    columns = {"patient_id": np.arange(200).repeat(4), "age": draw_per_group(200)}
    assert list_names(read_table(SPARSE_NUMBERS.repeat(4), 0, **columns)) == ["x", "c", "age"]
