"""Scoring a file. With marks of 70 and 70 a student passes, with 50 and 40 fails, and with 95 and 20 passes."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.samples import MARKUP, P_PASS, SCORES
from tests.web.actions import build_workbook, choose_columns, download_file, upload_file


def test_a_file_is_mapped_scored_and_downloaded_in_its_own_dialect(open_page, server):
    page = open_page(server.url, "/#exam")
    upload_file(page, f"who;Autumn;Spring\n007;70,0;70\n{MARKUP};50,5;40\nJürgen;absent;70\n")
    choose_columns(page, {"First mark": 1, "Second mark": 1})
    expect(page.locator("#scored")).to_be_hidden()
    choose_columns(page, {"Second mark": 2})
    expect(page.locator("#counts li")).to_have_text(["1 fail", "1 pass", "1 not scored"])
    expect(page.locator("#mapping-summary")).to_contain_text("First mark from “Autumn”, Second mark from “Spring”")
    expect(page.locator("#first-rows")).to_contain_text(MARKUP)
    expect(page.locator("#first-rows")).to_contain_text("91.9%")
    expect(page.locator("#failed-rows")).to_contain_text('Autumn is "absent"')

    path = download_file(page, "Download CSV")
    assert path.name == f"class-exam-{server.client.get('/models/exam').json()['version']}.csv"
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")  # without which Excel garbles Jürgen
    table = pd.read_csv(path, sep=";", decimal=",")
    assert table["prediction"].fillna("").tolist() == ["pass", "fail", ""]
    assert table["probability_pass"][0] == pytest.approx(P_PASS)
    sheet = openpyxl.load_workbook(download_file(page, "Download Excel")).active
    assert (sheet["A2"].value, sheet["D2"].value) == ("007", "pass")

    page.locator("#reading").get_by_text("Reading options").click()
    page.locator("#reading").get_by_label("Text that means").fill("absent")
    with page.expect_response("**/batch?*missing=absent*"):
        page.get_by_role("button", name="Read the file again").click()
    expect(page.locator("#mapping-summary")).to_contain_text("First mark from “Autumn”")


def test_columns_are_found_by_label_by_position_or_by_choice_among_duplicates(open_page, server):
    page = open_page(server.url, "/#exam")
    first_row = page.locator("#first-rows tr").nth(1)
    expected = server.client.post("/predict/exam", json={"mark1": 95, "mark2": 40}).json()["probabilities"]["pass"]
    expected_text = f"{expected:.1%}"

    upload_file(page, "Second mark,First mark\n40,95\n", "labels.csv")
    expect(page.locator("#file-status")).to_contain_text("labels.csv: scored 1 of 1 row")
    expect(first_row).to_contain_text(expected_text)

    upload_file(page, "mark1,mark2,mark1\n10,40,95\n", "duplicates.csv")
    expect(page.locator("#mapping")).to_contain_text("“mark1” (column 3): 95")
    choose_columns(page, {"First mark": 2})
    expect(page.locator("#file-status")).to_contain_text("duplicates.csv: scored")
    expect(first_row).to_contain_text(expected_text)

    upload_file(page, "40,95\n", "bare.csv")
    expect(page.locator("#file-notes")).to_contain_text("no header row")
    expect(page.locator("#mapping-summary")).to_contain_text("First mark from column 1")
    page.locator("#mapping-summary").click()
    choose_columns(page, {"First mark": 1, "Second mark": 0})
    expect(page.locator("#mapping-summary")).to_contain_text("First mark from column 2")
    expect(first_row).to_contain_text(expected_text)


def test_sheets_are_offered_as_a_list(open_page, server):
    page = open_page(server.url, "/#exam")
    sheets = {"2025": {"mark1": [70], "mark2": [70]}, "2026": {"mark1": [50], "mark2": [40]}}
    upload_file(page, build_workbook(sheets), "class.xlsx")
    expect(page.locator("#sheet option")).to_contain_text(["2025", "2026"])
    for sheet, counts in (("2026", ["1 fail", "0 pass"]), ("2025", ["0 fail", "1 pass"])):
        page.locator("#sheet").select_option(sheet)
        expect(page.locator("#counts li")).to_have_text(counts)


def test_a_nullable_field_may_be_not_known_in_a_parquet_file(open_page, server):
    page = open_page(server.url, "/#tumor")
    table = pd.DataFrame({name: [1, 10] for name in SCORES if name != "bare_nuclei"})
    upload_file(page, table.to_parquet(), "cases.parquet")
    choose_columns(page, {"Bare nuclei": "absent"})
    expect(page.locator("#counts li")).to_have_text(["1 benign", "1 malignant"])
    expect(page.locator("#file-status")).to_contain_text("2 with a warning")


def test_messages_name_the_controls_and_an_edited_file_is_reported(open_page, server):
    page, path = open_page(server.url, "/#exam"), Path("class.csv")
    path.write_text("Имя,mark1,mark2\nАлександра Иванова,70,70\nЕкатерина Смирнова,50,40\n", encoding="cp1251")
    expect(page.locator("#content")).to_be_visible()
    page.set_input_files("#file", path)
    button = page.locator("#file-status").get_by_role("button", name="Encoding: ")
    expect(button).to_be_visible()
    assert "encoding=" not in page.inner_text("#file-status")
    button.click()
    expect(page.locator("#first-rows")).to_contain_text("Александра")

    path.write_text("mark1,mark2\n1,1\n")
    assert "Александра" in download_file(page, "Download CSV").read_text()
    page.get_by_role("button", name="Read the file again").click()
    expect(page.locator("#file-status")).to_contain_text("class.csv was changed")


def test_a_wide_title_gets_a_hint_and_no_error_gives_a_curl_command(open_page, server):
    page = open_page(server.url, "/#exam")
    upload_file(page, "Class 4B,Results\nAutumn,Spring\n70,70\n")
    page.locator("#file-status").get_by_role("button", name="Lines to skip: 1").click()
    expect(page.locator("#mapping")).to_contain_text("“Autumn”: 70")
    for content, name in ((b"%PDF-1.7\n\x00\x01", "marks.pdf"), ("mark1,mark2", "header.csv")):
        with page.expect_response("**/layout?*"):
            upload_file(page, content, name)
        expect(page.locator("#file-status")).not_to_contain_text("Sending")
        assert "curl" not in page.inner_text("#file-status")
