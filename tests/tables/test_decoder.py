"""Cells of any dtype, as numbers, levels and text."""

import math
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitserve.model.features import Category, Number
from logitserve.tables.cells import Percent, build_column, format_text
from logitserve.tables.decoder import Decoder
from logitserve.tables.options import ReadOptions
from logitserve.tables.sources import open_table
from tests.support.samples import parse_csv
from tests.tables.tables import make_workbook, read_rows, score_content

INVALID, MISSING = math.inf, math.nan


def decode_first_column(content, **options):
    table, rows = read_rows(content, ["a"], **options)
    return table.decoder.decode_numbers(rows.get_column(0))


def assert_decoded(feature, cells, expected):
    np.testing.assert_array_equal(Decoder().decode_feature(feature, build_column(cells)), expected)


@pytest.mark.parametrize(
    ("content", "number"),
    [
        ("a;b\n4,500;1\n", None),
        ("a;b\n4.500;1\n", None),
        ("a\tb\n4.500\t1\n", None),
        ('a,b\n"4,500","1,2"\n', None),
        ("a;b\n4.500;1.2\n", None),
        ("a\tb\n4.500\t03.2024\n", None),
        (make_workbook(s=[["a", "b"], ["4,500", 1.5]]), None),
        ("a,b\n4.500,1\n", 4.5),
        ('a,b\n"4,500",1.5\n', 4500),
        ("a;b\n4,500;1,5\n", 4.5),
        ("a;b\n4.500;1,5\n", 4500),
        ("a;b\n4.500;1\n0.25;1\n", 4.5),
        ('a,b\n"4,500",1\n"0,25",1\n', 4.5),
        ("a;b\n4.500 €;1\n12,50 €;1\n", 4500),
        (make_workbook(s=[["a", "b"], [4.125, 1], ["2,5", 1]]), 4.125),
    ],
    ids=lambda value: "workbook" if isinstance(value, bytes) else None,
)
def test_an_ambiguous_number_is_resolved_by_evidence_or_rejected(content, number):
    numbers = decode_first_column(content)
    assert (numbers.values[0], numbers.ambiguous_count) == ((INVALID, 1) if number is None else (number, 0))


@pytest.mark.parametrize("step", [1, -1])
def test_training_takes_the_decimal_mark_from_every_row(step, monkeypatch):
    monkeypatch.setattr("logitserve.tables.readers.delimited._HEAD_LENGTH", 2_000)
    content = "a,b\n" + "".join((["1.250,1\n"] * 600 + ['"1.250,5",1\n'])[::step])
    with open_table(content.encode(), ReadOptions(), ["a"], multipass=True) as table:
        values = [table.decoder.decode_numbers(batch.get_column(0)).values for batch in table.batches]
    assert len(values) > 1 and set(np.concatenate(values)) == {1250, 1250.5}


def test_its_rejection_names_the_option():
    [row] = parse_csv(score_content("mark1;mark2\n55,500;80\n").out)
    assert row["prediction"] == "" and "--decimal comma" in row["error"]


@pytest.mark.parametrize(
    ("cell", "value", "unit"),
    [
        ("14.0%", 14, "%"),
        ("$1,234.56", 1234.56, "$"),
        ("-$5", -5, "$"),
        ("($5.50)", -5.5, "$"),
        ("1 234,5 €", 1234.5, "€"),
        ("USD 12", 12, "USD"),
        ("75 kg", 75, "kg"),
        ("36.6°C", 36.6, "°C"),
        ("24.1 kg/m²", 24.1, "kg/m²"),
        ("₹12,34,567", 1234567, "₹"),
        ("−1e3", -1000, ""),
        ("1'000", 1000, ""),
    ],
)
def test_a_number_may_have_a_unit(cell, value, unit):
    numbers = Decoder().decode_numbers(pl.Series([cell]))
    assert (numbers.values[0], numbers.unit_counts) == (value, {unit: 1})


@pytest.mark.parametrize(
    "cell", ["5k", "1st", "9am", "<0.3", "1,2,3", "1 2", "2024-01-31", "$5 kg", "inf", "--5", "1e"]
)
def test_other_text_is_no_number(cell):
    assert Decoder().decode_numbers(pl.Series([cell])).values[0] == INVALID


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from(["", " kg", "%"]))
def test_a_formatted_number_reads_back(cents, marks, unit):
    cell = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks)) + unit
    assert Decoder().decode_numbers(pl.Series([cell])).values[0] == cents / 100


@given(st.text("0123456789.,-+eE $%(' k", max_size=7))
def test_no_text_breaks_the_parser(cell):
    value = Decoder().decode_numbers(pl.Series([cell])).values[0]
    assert math.isnan(value) == (not cell.strip())


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ('a,b\n"1,3",1\n2,1\n"1,2,4",1\n', 2),
        ("a,b\n01234,1\n0,1\n0.5,1\n", 1),
        ('a,b\n"1,3",1\n"36,6",1\n', 0),
        ("a;b\n1,3;1\n2;1\n", 0),
    ],
)
def test_cells_that_may_be_codes_are_counted(content, count):
    assert decode_first_column(content).code_count == count


def test_a_feature_keeps_its_unit_and_its_missing_values():
    weight = Number(name="a", label="a", unit="kg", missing=["not weighed"])
    assert_decoded(weight, ["75 KG", "75", "165 lb", "Not weighed", None], [75, 75, INVALID, MISSING, MISSING])
    assert_decoded(Number(name="a", label="a", unit="%"), [Percent(0.07), "7%", 7], [7, 7, 7])
    assert_decoded(Number(name="a", label="a", unit="", training_range=(0, 1)), [Percent(0.7)], [INVALID])


def test_a_field_of_format_1_reads_a_percentage_as_a_fraction_only_if_it_was_trained_on_fractions():
    assert_decoded(Number(name="a", label="a", training_range=(0.1, 0.9)), [Percent(0.7)], [0.7])
    assert_decoded(Number(name="a", label="a", training_range=(10, 90)), [Percent(0.7)], [INVALID])


def test_a_boolean_is_no_number_and_1_and_0_are_booleans():
    assert_decoded(Number(name="a", label="a"), [True, 1, date(2024, 1, 31)], [INVALID, 1, INVALID])
    flag = Category(type="boolean", name="a", label="a", levels=["false", "true"], reference="false")
    assert_decoded(flag, [True, "TRUE", "1.0", 0, 2, ""], [1, 1, 1, 0, INVALID, MISSING])


@pytest.mark.parametrize("repeat_count", [1, 100])
def test_levels_match_whatever_their_dtype(repeat_count):
    site = Category(name="a", label="a", levels=["3", "East"], reference="3", pooled=True, missing=["none"])
    cells, expected = (
        [3.0, "east ", "west", "None", "N/A", None, "#REF!"],
        [0, 1, 2, MISSING, MISSING, MISSING, INVALID],
    )
    assert_decoded(site, cells * repeat_count, expected * repeat_count)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pl.Series([3.0, 2.5, MISSING, None, 123456789012345.0]), ["3", "2.5", "", "", "123456789012345"]),
        (pl.Series([datetime(2024, 1, 31), datetime(2024, 1, 31, 9, 5)]), ["2024-01-31", "2024-01-31 09:05:00"]),
        (pl.Series([0, 2**31 - 1, None], dtype=pl.Date), ["1970-01-01", str(2**31 - 1), ""]),
        (pl.Series([Decimal("1.50")]), ["1.50"]),
        (pl.Series([[1, 2]]), ["[1,2]"]),
        (build_column([2**70, 1]), [str(2**70), "1"]),
        (build_column([2**60 + 1, 0.5]), [str(2**60 + 1), "0.5"]),
        (build_column(["007", True, Percent(0.07), date(2024, 1, 31)]), ["007", "true", "7%", "2024-01-31"]),
    ],
)
def test_any_dtype_reads_as_text(column, expected):
    assert format_text(column).to_list() == expected
