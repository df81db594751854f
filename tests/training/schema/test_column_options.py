"""The options count, weight, time and reference."""

import numpy as np
import pandas as pd
import pytest

from logitserve.exceptions import InputError
from tests.training.schema.tables import INDICES, cycle_values, list_names, read_columns, read_csv

FREQUENCIES = pd.DataFrame({"sex": list("FFMM"), "y": [0, 1, 0, 1], "Freq": [90, 10, 60, 40]})
DATES = pd.date_range("2023-12-01", periods=200, freq="25h")


def test_a_frequency_table_needs_count_and_is_counted_as_expanded():
    with pytest.raises(InputError, match="count='Freq'"):
        read_csv(FREQUENCIES)
    dataset = read_csv(FREQUENCIES, count="Freq")
    assert list_names(dataset) == ["sex"] and sorted(dataset.sample.counts) == [10, 40, 60, 90]
    assert dataset.class_counts.tolist() == [150, 50] and dataset.level_counts["sex"].tolist() == [100, 100]


def test_a_row_of_weight_zero_is_excluded():
    dataset = read_columns({"w": cycle_values(0.5, 2, 0, 1), "c": cycle_values("p", "q", "r", "p")}, weight="w")
    assert set(dataset.sample.weights) == {0.5, 1, 2} and dataset.features[-1].levels == ["p", "q"]


@pytest.mark.parametrize(
    "times",
    [
        DATES.strftime("%Y-%m-%d"),
        DATES.strftime("%Y-%m-%dT%H:%M:%S.250Z"),
        DATES.strftime("%d/%m/%Y %H:%M"),
        DATES.strftime("%m/%d/%Y %I:%M %p"),
        DATES.strftime("%d.%m.%Y"),
        DATES.strftime("%d %b %Y"),
        DATES.strftime("%B %d, %Y"),
        INDICES + 1900,
    ],
    ids=lambda times: str(times[0]),
)
def test_times_order_the_rows(times):
    dataset = read_columns({"a": INDICES / 10, "t": times}, time="t")
    assert list_names(dataset) == ["a", "b"]
    assert (np.diff(dataset.sample.times[np.argsort(dataset.sample.values[:, 0])]) > 0).all()


def test_the_reference_is_the_commonest_level_unless_named():
    columns = {"a=b": cycle_values("x", "x", "y=1")}
    assert read_columns(columns).features[-1].reference == "x"
    assert read_columns(columns, reference="a=b=Y=1").features[-1].reference == "y=1"
    assert read_columns({"c": cycle_values("<=20", ">20", ">20")}, reference="c=<=20").features[-1].reference == "<=20"


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ((1, 1.5), {"count": "c"}, 'line 3: c is "1.5", but must be a whole number'),
        ((1, -1), {"weight": "c"}, 'line 3: c is "-1", but must be a number from 0'),
        ((1, ""), {"weight": "c"}, "line 3: c is empty"),
        ((0,), {"weight": "c"}, "No column is left"),
        (("2024-01-31", "soon"), {"time": "c"}, 'line 3: c is "soon", but must be a date'),
        (("01/02/2024", "02/01/2024"), {"time": "c"}, "day and month"),
        ((1, 2), {"count": "c", "weight": "c"}, "disagree about c"),
        (("p", "q"), {"reference": "c=r"}, "The levels are: p, q"),
        (("p", "q"), {"reference": "c"}, "COLUMN=LEVEL"),
        ((1, 2), {"reference": "c=1"}, "category='c'"),
    ],
)
def test_an_invalid_option_or_cell_is_named(values, options, words):
    with pytest.raises(InputError, match=words):
        read_columns({"c": cycle_values(*values)}, **options)
