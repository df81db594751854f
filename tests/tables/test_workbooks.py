import io
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st

import logitserve
from logitserve.exceptions import InputError
from tests.support.commands import run_cli
from tests.support.samples import parse_csv
from tests.tables.tables import (
    CELLS,
    CLEAN,
    get_probabilities,
    make_formatted_workbook,
    make_workbook,
    read_rows,
    score_body,
    score_content,
)


def hide_first_sheet(book):
    book.worksheets[0].sheet_state = "hidden"
    book.active = 1


def make_xls(rows, number_format="General"):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet, style = book.add_sheet("marks"), xlwt.easyxf(num_format_str=number_format)
    for row, cells in enumerate(rows):
        for column, value in enumerate(cells):
            sheet.write(row, column, value, style)
    book.save(file)
    return file.getvalue()


def make_formula_workbook(result):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["mark1", "mark2"])
        sheet.write(1, 0, 70)
        sheet.write_formula(1, 1, "=35*2", None, result)
    return file.getvalue()


def test_an_xls_workbook_is_read():
    assert get_probabilities(score_content(make_xls(CELLS))) == get_probabilities(score_content(CLEAN))


@pytest.mark.parametrize(
    ("value", "number_format"),
    [
        (date(2024, 1, 31), "yyyy-mm-dd"),
        (datetime(2024, 1, 31, 9, 5), "yyyy-mm-dd hh:mm"),
        (time(9, 5), "hh:mm"),
        (1.5, "[h]:mm:ss"),
        (0.07, "0%"),
        (True, "General"),
        (7, "000"),
    ],
)
def test_a_cell_of_an_xls_workbook_reads_as_in_xlsx(value, number_format):
    rows = [["cell"], [value]]
    xls, xlsx = make_xls(rows, number_format), make_formatted_workbook(rows, A2=number_format)
    assert read_rows(xls)[1].frame.rows() == read_rows(xlsx)[1].frame.rows()


def test_an_xls_workbook_has_hidden_sheets_and_merged_ranges():
    book, file = xlwt.Workbook(), io.BytesIO()
    hidden, sheet = book.add_sheet("old"), book.add_sheet("new")
    hidden.visibility = 1
    hidden.write(0, 0, "site")
    sheet.write(0, 0, "site")
    sheet.write_merge(1, 2, 0, 0, "east")
    book.save(file)
    table, rows = read_rows(file.getvalue(), ["site"])
    assert (table.sheets, rows.frame.rows()) == (["new"], [("east",), ("east",)])


def test_a_hidden_sheet_is_read_only_by_name():
    content = make_workbook(hide_first_sheet, old=CELLS, new=[["Test 1", "Test 2"], [70, 70]])
    with pytest.raises(InputError) as caught:
        score_body(content)
    context = caught.value.problems[0].context
    assert (context["sheet"], context["sheets"], context["found"]) == ("new", ["new"], ["Test 1", "Test 2"])
    assert score_body(content, sheet="old").row_count == 4


def test_the_choice_of_a_sheet_is_noted_or_asked_for():
    upload = score_body(make_workbook(notes=[["Read me"]], marks=CELLS))
    assert list(map(str, upload.notes)) == ["Read the sheet 'marks', of 2 sheets."]
    for options, problem_type in (({}, "ambiguous_sheet"), ({"sheet": "summer"}, "unknown_sheet")):
        with pytest.raises(InputError) as caught:
            score_body(make_workbook(spring=CELLS, autumn=CELLS), **options)
        [problem] = caught.value.problems
        assert (problem.type, problem.context) == (problem_type, {"sheets": ["spring", "autumn"]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (make_formula_workbook(0), "no calculated value"),
        (make_workbook(marks=[["mark1", "mark2"], [70, "=35*2"]]), "no calculated value"),
        (make_workbook(marks=[["mark1", "mark2"], [70, "#DIV/0!"]]), "#DIV/0!"),
        (make_formatted_workbook([["mark1", "mark2"], [70, 0.7]], B2="0%"), "percent format"),
        (make_formatted_workbook([["mark1", "mark2"], [70, 0.7]], B2="0.0%;[Red]-0.0%"), "percent format"),
        (make_xls([["mark1", "mark2"], [0.7, 0.7]], "0.0%"), "percent format"),
        (make_workbook(marks=[["mark1", "mark2"], [70, True]]), '"true"'),
    ],
    ids=["placeholder", "formula", "error", "percent", "custom percent", "xls percent", "boolean"],
)
def test_a_cell_that_is_no_plain_number_is_its_rows_error(content, cause):
    [row] = parse_csv(score_content(content).out)
    assert row["prediction"] == "" and cause in row["error"]


@pytest.mark.parametrize(
    "content",
    [make_formula_workbook(70), make_formatted_workbook([["mark1", "mark2"], [70, 70]], A2='0"%"', B2="0\\%")],
    ids=["calculated formula", "literal percent sign"],
)
def test_a_cells_value_counts(content):
    assert get_probabilities(score_content(content)) == get_probabilities(score_content(CLEAN))[:1]


def test_a_merged_range_holds_its_value_in_every_cell_and_rows_keep_their_numbers():
    def merge_cells(book):
        book["s"].merge_cells("A1:C1")
        book["s"].merge_cells("A4:A6")

    cells = [["Title"], [], ["site", "age", "y"], ["east", 1, 0], [None, 2, 1], [None, 3, 0], [], [None, 4, 1]]
    table, rows = read_rows(make_workbook(merge_cells, s=cells), ["y"])
    assert table.header == cells[2] and rows.get_column(0).to_list() == ["east", "east", "east", None]
    assert rows.lines.to_list() == [4, 5, 6, 8] and rows.locate(3) == "The file, row 8"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (make_formatted_workbook([["mark1", "mark2", "when"], [70, 70, 1706700000000]], C2="[h]:mm"), "out of range"),
        (make_formatted_workbook([["mark1", "mark2", "when"], [70, 70, -1e15]], C2="yyyy-mm-dd"), "out of range"),
        (make_workbook(marks=CELLS)[:2000], "does not open"),
        (make_xls(CELLS)[:2000], "does not open"),
        (make_workbook(marks=[]), "is empty"),
    ],
    ids=["duration", "date", "truncated", "truncated xls", "empty"],
)
def test_an_unreadable_workbook_is_rejected_with_its_cause(content, cause):
    outcome = score_content(content)
    assert outcome.status == 2 and cause in outcome.err


def test_a_scored_workbook_keeps_each_cells_type():
    cells = [2.5, "2.5", "007", "=1+1", True, 0.07, datetime(2024, 1, 31), datetime(2024, 1, 31, 9, 5), time(9, 5)]

    def edit_cells(book):
        book["marks"]["C5"].data_type = "s"
        book["marks"]["C7"].number_format = "0%"

    rows = [["mark1", "mark2", "mixed", "day"], *([70, 70, cell, date(2024, 2, 1)] for cell in cells)]
    assert score_content(make_workbook(edit_cells, marks=rows), "-o", "out.xlsx").status == 0
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [cell.value for cell in sheet["C"][1:]] == [*cells[:-1], "09:05:00"]
    assert sheet["C5"].data_type == "s" and "%" in sheet["C7"].number_format
    assert (sheet["A2"].value, sheet["D2"].value) == (70, datetime(2024, 2, 1))
    assert score_content(Path("out.xlsx").read_bytes()).status == 0


def test_each_dtype_reaches_a_workbook_as_a_value_or_else_as_text():
    cases = [
        (10**15, "1000000000000000"),
        (Decimal("2.50"), 2.5),
        (1e-9, 1e-9),
        (math.inf, "inf"),
        (math.nan, None),
        (False, False),
        (date(1899, 1, 2), "1899-01-02"),
        (date(9999, 12, 31), datetime(9999, 12, 31)),
        (datetime(2024, 1, 31, 9, tzinfo=UTC), "2024-01-31 09:00:00+00:00"),
        (time(9, 5, 7), time(9, 5, 7)),
        (timedelta(hours=30), timedelta(hours=30)),
        ([1, 2], "[1,2]"),
        ("", None),
    ] * 3  # which takes it past the column Z
    pl.DataFrame({"mark1": 70, "mark2": 70} | {f"x{i}": [value] for i, (value, _) in enumerate(cases)}).write_parquet(
        "in"
    )
    assert run_cli("score", "exam", "in", "-o", "out.xlsx").status == 0
    [_, cells] = openpyxl.load_workbook("out.xlsx").active.values
    assert list(cells[2 : 3 + len(cases)]) == [*(expected for _, expected in cases), "pass"]


@given(st.lists(st.sampled_from([*"a<&\"' \t\r\n\x01é", "_x0041_", "]]>"]), min_size=1).map("".join))
def test_any_text_comes_back_from_a_scored_workbook(text):
    logitserve.load_model("exam").score(pl.DataFrame({"mark1": 70, "mark2": 70, "note": text}), "out.xlsx")
    assert read_rows(Path("out.xlsx").read_bytes(), ["mark1"])[1].get_column(2).to_list() == [text]


def test_a_table_too_long_for_a_workbook_is_rejected(monkeypatch):
    monkeypatch.setattr("logitserve.tables.writers.workbook._MAX_ROW_COUNT", 4)
    outcome = score_content(CLEAN, "-o", "out.xlsx")
    assert outcome.status == 2 and "Write CSV" in outcome.err and not Path("out.xlsx").exists()


def test_decimal_commas_become_numbers_in_a_workbook():
    score_content("mark1;mark2;code\n55,5;70;007\n", "-o", "out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2][:3]] == [55.5, 70, "007"]


def test_a_header_may_be_merged_over_two_rows_and_hidden_rows_are_noted():
    def merge_header(book):
        for cells in ("A1:A2", "B1:C1"):
            book["s"].merge_cells(cells)
        book["s"].row_dimensions[4].hidden = True

    content = make_workbook(merge_header, s=[["name", "Marks"], [None, "mark1", "mark2"], *CELLS[1:]])
    for expected in (["name"], ["mark1"]):
        table, rows = read_rows(content, expected)
        assert table.names == CELLS[0] and rows.lines.to_list() == [3, 4, 5, 6]
        assert "Hidden rows are read too, the first being row 4." in table.notes


def test_each_cell_of_an_uncalculated_array_formula_is_an_error():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["mark1", "mark2"])
        sheet.write_column(1, 0, [70, 55])
        sheet.write_array_formula("B2:B3", "{=A2:A3}")
    rows = parse_csv(score_content(file.getvalue()).out)
    assert ["no calculated value" in row["error"] for row in rows] == [True, True]


def test_the_inputs_dialect_gives_typed_numbers_its_decimal_mark():
    content = make_workbook(s=[["mark1", "mark2", "note"], [70.5, 70, "v1.2"], [70, 70, 1.5]])
    lines = score_body(content, dialect="input", decimal="comma").content.decode().splitlines()
    assert [line.split(";")[:3] for line in lines[1:]] == [["70,5", "70", "v1.2"], ["70", "70", "1,5"]]
