"""What training makes of each kind of column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import logitserve
from tests.support.samples import make_binary_table
from tests.training.schema.tables import (
    INDICES,
    ROW_COUNT,
    cycle_values,
    format_values,
    join_notes,
    list_names,
    open_source,
    read_columns,
    read_csv,
    repeat_values,
)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", INDICES + 1, "counts the rows"),
        ("n", np.random.default_rng(0).permutation(220)[:ROW_COUNT], "counts the rows"),
        ("seen", cycle_values("2024-01-31", "2024-02-01"), "dates"),
        ("seen", cycle_values("31/01/2024", "1/2/2024"), "dates"),
        ("seen", cycle_values("31 Jan 2024", "1 Feb 2024"), "dates"),
        ("seen", cycle_values("Jan 31, 2024", "Feb 1, 2024"), "dates"),
        ("seen", cycle_values("17 10 2014", "25 01 2015"), "dates"),
        ("seen", format_values("02:{:02}:00:PM"), "dates or times"),
        ("seen", format_values("20{:02}년 1월 1일"), "dates"),
        ("Start Date", cycle_values(45322, 45400), "dates"),
        ("comment", ["very " * (index % 100) + "good" for index in INDICES], "too few rows"),
        ("site", "A", "constant"),
        ("dose", repeat_values({5: 1, "": 2}), "constant"),
        ("note", "", "empty"),
    ],
)
def test_a_useless_column_is_excluded_with_its_reason(name, values, reason):
    dataset = read_columns({name: values})
    assert list_names(dataset) == ["a", "b"]
    assert name in join_notes(dataset) and reason in join_notes(dataset)


@pytest.mark.parametrize(
    ("name", "values", "levels"),
    [
        ("c", cycle_values("Decile 3", "Decile 4"), ["Decile 3", "Decile 4"]),
        ("c", cycle_values("Market 1", "Junior 2"), ["Junior 2", "Market 1"]),
        ("c", cycle_values(1, ""), ["1"]),
        ("c", cycle_values(0, 1, 2, "3+"), ["0", "1", "2", "3+"]),
        ("c", cycle_values("36 months", "60 months"), ["36 months", "60 months"]),
        (
            "c",
            cycle_values(*(f"{age} years" for age in range(2, 8)), "new"),
            [*(f"{a} years" for a in range(2, 8)), "new"],
        ),
        ("c", cycle_values(1, 2, 3, "1,2", "1,3"), ["1", "1,2", "1,3", "2", "3"]),
        ("c", cycle_values(1, "2;5", "1;2;5"), ["1", "1;2;5", "2;5"]),
        ("c", cycle_values("02134", "10001", "94110"), ["02134", "10001", "94110"]),
        ("Zip Code", cycle_values(86461, 22751, 10001), ["10001", "22751", "86461"]),
        ("store_id", cycle_values(1, 2, 10), ["1", "2", "10"]),
        ("tumor_type", cycle_values(1, 2, 3), ["1", "2", "3"]),
        ("PolicyType", repeat_values({0: 1, 1: 60, 2: 50, 8: 5}), ["0", "1", "2", "8"]),
        ("zip", repeat_values({10001: 1, 22751: 60, "22751-1234": 5}), ["10001", "22751", "22751-1234"]),
        ("error_code", cycle_values(0, 404, 500), ["0", "404", "500"]),
        ("race", repeat_values({1: 1, 2: 50, 3: 22, 4: 12, 5: 6}), ["1", "2", "3", "4", "5"]),
        ("region", cycle_values(0, 1, 2), ["0", "1", "2"]),
        ("c", cycle_values("AA", "Aa", "aa"), ["AA", "Aa", "aa"]),
        ("c", cycle_values("Male", "Male", "male", "MALE.", " Female "), ["Female", "Male"]),
        ("c", cycle_values("M", "M", "m", "F"), ["F", "M"]),
        ("c", cycle_values("EU", "EU", " eu ", "NA", "None"), ["EU", "NA", "None"]),
        ("c", cycle_values("red", "NA", "None"), ["None", "red"]),
    ],
)
def test_the_levels_of_a_category(name, values, levels):
    feature = read_columns({name: values}).features[-1]
    assert (feature.type, feature.levels) == ("category", levels)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("days_in_hospital", INDICES % 9 + 1),
        ("campaign", np.random.default_rng(0).geometric(0.2, ROW_COUNT)),
        ("length_of_segment", np.random.default_rng(0).integers(101, 5000, ROW_COUNT)),
        ("students_per_class", INDICES % 33 + 8),
        ("km_to_store", INDICES % 50 + 1),
        ("hospital", cycle_values(*[0] * 30, 1, 1, 2)),
    ],
)
def test_a_count_beside_the_name_of_a_place_is_a_number(name, values):
    assert read_columns({name: values}).features[-1].type == "number"


def test_a_few_letters_do_not_turn_codes_into_numbers_with_units():
    codes = [str(75_000 + 37 * index) for index in range(60)] + ["2A004", "2A090", "2B033", "2B050"]
    dataset = read_columns({"Geo_Code": cycle_values(*codes)})
    assert "Left out Geo_Code: its levels mostly have too few rows" in join_notes(dataset)


def test_a_genotype_matches_only_in_its_own_letter_case():
    dataset = read_columns({"c": cycle_values(" AA", "AA", "aa ", "aa")})
    assert dataset.level_counts["c"].tolist() == [100, 100]
    assert [dataset.features[-1].get_index(text) for text in (" AA", "aa", "Aa")] == [0, 1, np.inf]


def test_letter_case_separates_short_codes_whose_labels_differ():
    codes = np.where(make_binary_table().y ^ (INDICES % 4 == 0), "mW", "MW")
    assert read_columns({"c": codes}).features[-1].levels == ["MW", "mW"]


@pytest.mark.parametrize(
    ("values", "unit", "training_range"),
    [
        (format_values("{}.5%"), "%", (0.5, 39.5)),
        (format_values("$1,{:03}.25"), "$", (1000.25, 1039.25)),
        (format_values("{} kg"), "kg", (0, 39)),
        (cycle_values("0,5", "1,5", "2", "2,5"), "", (0.5, 2.5)),
        (INDICES * 999 + 10**5, "", (100_000, 298_801)),
    ],
)
def test_the_unit_and_range_of_a_number(values, unit, training_range):
    feature = read_columns({"c": values}).features[-1]
    assert (feature.type, feature.unit, feature.training_range) == ("number", unit, training_range)


@pytest.mark.parametrize("values", [("TRUE", "false"), ("True", "1", "false", "0.0")])
def test_booleans(values):
    dataset = read_columns({"c": cycle_values(*values)})
    assert dataset.features[-1].type == "boolean" and dataset.level_counts["c"].tolist() == [100, 100]


@pytest.mark.parametrize(
    ("values", "special", "training_range"),
    [
        (cycle_values(1, 2, 3, 4, 5, 9), [9], (1, 5)),
        (cycle_values(0, 1, 99, 999), [99, 999], (0, 1)),
        (cycle_values(-8, -7, *range(30)), [-8, -7], (0, 29)),
        (cycle_values(-999, -1.5, 0.5, 2), [-999], (-1.5, 2)),
        (cycle_values(*range(80, 100)), [], (80, 99)),
        (cycle_values(-1, 0, 1, 2, 3), [], (-1, 3)),
        (repeat_values({1: 1, 2: 50, 3: 50, 4: 20, 9: 4}), [], (1, 9)),
    ],
)
@pytest.mark.parametrize("keep", [[], ["c"]])
def test_special_codes_are_frequent_and_cut_off(values, special, training_range, keep):
    dataset = read_columns({"c": values}, keep=keep)
    assert (dataset.features[-1].special, dataset.features[-1].training_range) == (special, training_range)
    assert ("as codes" in join_notes(dataset)) == bool(special)


def test_a_column_with_values_on_unlabelled_rows_only_is_not_called_empty():
    dataset = read_columns({"y": cycle_values(0, 1, "", ""), "lab": cycle_values("", "", 1.2, 0.9)})
    assert "lab: its 100 values are all on unlabelled rows" in join_notes(dataset)


def test_a_model_scores_its_own_training_rows():
    table = make_binary_table().assign(c=repeat_values({"no": 1, "partial": 80, "yes": 3}))
    config = {"column": {"a": {"name": "dose", "label": "Daily dose"}}}
    scored = logitserve.train(table, target="y", l2=1, config=config).predict(table, notify=lambda note: None)
    assert scored["probability_1"].notna().all()


def test_a_long_tail_is_no_outlier():
    claims = np.append(np.exp(np.random.default_rng(0).normal(0, 2.5, ROW_COUNT - 1)), 50_000)
    assert read_columns({"c": claims}).features[-1].training_range[1] == 50_000


def test_keep_and_category_overrule():
    dataset = read_columns({"n": INDICES, "floor": cycle_values(1, 2, 3)}, keep="n", category="floor", drop="b")
    assert [(f.name, f.type) for f in dataset.features] == [("a", "number"), ("n", "number"), ("floor", "category")]


def test_only_a_missing_label_excludes_a_row():
    table = make_binary_table().astype(object)
    table.loc[:9, "a"], table.loc[10, "b"], table.loc[50, "y"] = "?", "NA", ""
    dataset = read_csv(table)
    assert [feature.nullable for feature in dataset.features] == [True, True]
    assert dataset.row_count == ROW_COUNT - 1 and dataset.missing_counts == {"a": 10, "b": 1}
    assert join_notes(dataset) == "Left out 1 row with no label."


@pytest.mark.parametrize(
    ("rare", "pooled", "level_counts"),
    [({"eats": 1, "wset": 3}, False, [116, 80]), ({"eats": 2, "wset": 3}, True, [115, 80, 5])],
)
def test_rare_levels_are_missing_or_pooled(rare, pooled, level_counts):
    columns = {"c": repeat_values({"east": 1, "west": 80} | rare)}
    dataset = read_columns(columns)
    feature = dataset.features[-1]
    assert (feature.levels, feature.pooled, feature.nullable) == (["east", "west"], pooled, not pooled)
    assert dataset.level_counts["c"].tolist() == level_counts
    assert read_columns(columns, category="c").features[-1].levels == ["east", "eats", "west", "wset"]


def test_a_retrain_inherits_nullability_and_pooling():
    first = make_binary_table().assign(c=repeat_values({"east": 1, "west": 80, "p": 3, "q": 3}))
    first.loc[0, "a"] = np.nan
    served = logitserve.train(first, target="y", terms="linear").artifact
    a, b, c = read_columns({"c": cycle_values("east", "west")}, served=served).features
    assert (a.nullable, b.nullable, c.pooled) == (True, False, True)


def test_a_model_reads_missing_spellings_and_units_as_training_did():
    table = make_binary_table().assign(weight=format_values("{} kg"))
    table.loc[:19, "a"] = -999
    model = logitserve.train(table, target="y", terms="linear", missing=-999)
    rows = pd.DataFrame({"a": [-999, None], "b": 0, "weight": ["20 kg", "20"]})
    first, second = model.predict(rows, notify=lambda note: None)["probability_1"]
    assert first == second and 0.1 < first < 0.9


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda table: table.to_parquet("t.pq") or "t.pq"])
def test_typed_columns_are_read_like_the_same_table_as_csv(convert):
    table = make_binary_table().assign(
        y=lambda table: table.y == 1,
        plan=pd.Categorical(cycle_values("b", "a", None), categories=["unused", "b", "a"]),
        smoker=pd.array(cycle_values(True, False, None, True), dtype="boolean"),
        visits=pd.array(cycle_values(1, 2, None, 7), dtype="Int8"),
        seen=pd.date_range("2024-01-01", periods=ROW_COUNT),
        patient_id=(INDICES // 4).astype(float),
    )
    expected = read_csv(table)
    with open_source(convert(table)) as dataset:
        assert (dataset.features, dataset.notes) == (expected.features, expected.notes)
        np.testing.assert_equal(vars(dataset.sample), vars(expected.sample))
    assert list_names(expected) == ["a", "b", "plan", "smoker", "visits"]
