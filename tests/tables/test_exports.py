"""Tables as reports, spreadsheets and Spark write them."""

import csv
import io
from datetime import timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import logitserve
from tests.support.commands import run_cli
from tests.support.samples import parse_csv
from tests.tables.tables import CELLS, CLEAN, get_probabilities, make_workbook, read_rows, score_content

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.integers(20_000, 90_000, 60).tolist()
LABELS = [int(amount + RANDOM.normal(0, 20_000) > 55_000) for amount in AMOUNTS]


def train_text(cells, *options, footer=""):
    lines = (f'"{cell}",{label}\n' for cell, label in zip(cells, LABELS, strict=True))
    Path("train.csv").write_text("amount,y\n" + "".join(lines) + footer)
    return run_cli("train", "m", "--data", "train.csv", "--target", "y", "--terms", "linear", *options)


def test_a_comma_in_dollars_separates_thousands():
    assert f"number, {min(AMOUNTS)} to {max(AMOUNTS)} $" in train_text(f"${each:,}" for each in AMOUNTS).out


@pytest.mark.parametrize("template", ["{:,}", "€{:,}"])
def test_a_column_of_ambiguous_numbers_needs_the_decimal_mark(template):
    cells = list(map(template.format, AMOUNTS))
    outcome = train_text(cells)
    assert outcome.status == 2 and "--decimal point" in outcome.err
    assert f"number, {min(AMOUNTS)} to {max(AMOUNTS)}" in train_text(cells, "--decimal", "point").out


def test_fractions_for_a_field_of_percentages_need_their_scale():
    percentages = [amount // 1_000 for amount in AMOUNTS]
    assert train_text(f"{each}%" for each in percentages).status == 0
    expected = parse_csv(run_cli("score", "m", "train.csv").out)
    fractions = "amount\n" + "".join(f"{each / 100}\n" for each in percentages)
    outcome = score_content(fractions, model="m")
    assert outcome.status == 2 and "--percent amount=fraction" in outcome.err
    rows = parse_csv(score_content(fractions, "--percent", "amount=fraction", model="m").out)
    assert [row["probability_1"] for row in rows] == [row["probability_1"] for row in expected]
    mixed = parse_csv(score_content("amount\n0.5\n50%\n", "--percent", "amount=fraction", model="m").out)
    assert mixed[0]["probability_1"] == mixed[1]["probability_1"]
    assert score_content(fractions, "--percent", "amount=points", model="m").status == 0
    assert score_content("amount\n0.5\n", model="m").status == 0
    assert score_content(fractions, "--percent", "amount=100", model="m").status == 2


def test_a_code_with_a_point_does_not_change_a_file_of_decimal_commas():
    content = "class;mark1;mark2\n7.1;55,5;60,5\n7.10;70;70\n"
    assert score_content(content, "--dialect", "input").out.splitlines()[2].startswith("7.10;70;70;pass;0,08")
    score_content(content, "-o", "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["A3"].value == "7.10"


def test_a_total_row_is_named():
    outcome = train_text(AMOUNTS, footer=f"{sum(AMOUNTS)},{sum(LABELS)}\n")
    assert outcome.status == 2 and "line 62 is a total row" in outcome.err
    assert "total row" not in train_text(AMOUNTS, footer="50000,7\n").err


@pytest.mark.parametrize(
    "content",
    [CLEAN * 2, ("\ufeff" + CLEAN) * 2, CLEAN * 200, make_workbook(marks=CELLS * 2)],
    ids=["short", "BOM", "long", "workbook"],
)
def test_a_repeated_header_is_no_row(content):
    expected, probabilities = get_probabilities(score_content(CLEAN)), get_probabilities(score_content(content))
    copy_count = 200 if content == CLEAN * 200 else 2
    assert list(map(float, probabilities)) == pytest.approx(list(map(float, expected)) * copy_count)


@pytest.mark.parametrize("kind", ["workbook", "mixed workbook", "parquet", "pandas"])
def test_a_duration_is_a_number_of_seconds(kind):
    frame = pl.DataFrame({"mark1": [timedelta(seconds=70), timedelta(seconds=55.5)], "mark2": [70, 80]})
    model, source = logitserve.load_model("exam"), "in"
    if kind == "pandas":
        source = pd.DataFrame(frame.to_dict(as_series=False))
    elif kind == "parquet":
        frame.write_parquet(source)
    else:
        rows = frame.rows() if kind == "workbook" else [frame.row(0), (55.5, 80)]
        Path(source).write_bytes(make_workbook(marks=[frame.columns, *rows]))
    expected = model.predict(frame.with_columns(mark1=pl.Series([70.0, 55.5])))["probability_pass"]
    assert list(model.predict(source)["probability_pass"]) == expected.to_list()


@given(st.lists(st.text('a", ', min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_quotes_may_be_escaped_with_backslashes_as_spark_does(notes):
    lines = ('70,"' + note.replace('"', '\\"') + '",70\n' for note in notes)
    rows = read_rows("mark1,note,mark2\n" + "".join(lines), ["mark1", "mark2"])[1]
    assert rows.frame.rows() == [("70", note, "70") for note in notes]


def test_a_backslash_before_a_closing_quote_escapes_nothing():
    rows = [["C:\\a,b\\", "x"], ["\\\\server\\a,b\\\\", ""], ['{"a": "x\\"y"}', "\\"]]
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["path", "note"], *rows])
    assert read_rows(file.getvalue(), ["path"])[1].frame.rows() == [(path, note or None) for path, note in rows]
