"""The monitoring view, from an empty log to a drift verdict and outcomes."""

import sqlite3
from contextlib import closing

import numpy as np
from playwright.sync_api import expect

from tests.support.commands import train
from tests.support.samples import make_binary_table
from tests.support.servers import serve, wait_until
from tests.web.actions import build_workbook, fill_field, list_illegible_text, poll_service, upload_file


def test_drift_and_outcomes_are_shown_and_the_forms_rows_are_not_counted(open_page, tmp_path):
    marks = np.random.default_rng(0).uniform([85, 35], [99, 95], (300, 2)).round()
    rows = [{"id": index, "mark1": first, "mark2": second} for index, (first, second) in enumerate(marks.tolist())]
    with serve(prediction_log=tmp_path / "log.db") as server:
        page = open_page(server.url, "/#exam")
        fill_field(page, "First mark", "10")
        expect(page.locator("#verdict b")).to_have_text("fail")
        server.client.post("/predict/exam/batch", json=rows).raise_for_status()
        with closing(sqlite3.connect(tmp_path / "log.db")) as log:
            wait_until(lambda: log.execute("SELECT count(*) FROM predictions").fetchone()[0] > len(rows))

        page.get_by_role("link", name="Monitoring").click()
        expect(page.locator("#monitor-report .verdict h2")).to_have_text("The cases have changed")
        expect(page.locator("#monitor-report .verdict")).to_contain_text("300 cases")
        expect(page.locator("#drift tr", has_text="First mark")).to_contain_text("major")

        upload_file(
            page, "id,outcome\n" + "".join(f"{i},fail\n" for i in range(100)) + "100,maybe\n", selector="#outcomes-file"
        )
        expect(page.locator("#outcomes-file-status")).to_contain_text("stored 100 outcomes")
        expect(page.locator("#outcomes-file-status")).to_contain_text("1 row failed")
        expect(page.locator("#monitor-report .verdict h2")).to_have_text("The model has got worse")
        expect(page.locator("#monitor-report .verdict")).to_contain_text("100 with a known outcome")
        expect(page.locator("#monitor-report")).to_contain_text("it happened in 0.0%")
        page.set_viewport_size({"width": 390, "height": 800})
        assert list_illegible_text(page, "#monitor-report") == []
        bars = (page.locator(f"#drift tr{selector} .bar").first for selector in (".alert", ":not(.alert)"))
        assert len({bar.evaluate("bar => getComputedStyle(bar).backgroundColor") for bar in bars}) == 2


def test_outcomes_take_a_sheet_columns_and_a_day_and_the_report_compares_versions(open_page, directory, tmp_path):
    table, options = make_binary_table(), ("--target", "y", "--terms", "linear")
    served = train(directory, "risk", *options, data=table).version
    rows = table.drop(columns="y").assign(id=range(len(table))).to_dict("records")
    with serve(models=directory, prediction_log=tmp_path / "log.db") as server:
        server.client.post("/predict/risk/batch", json=rows).raise_for_status()
        with closing(sqlite3.connect(tmp_path / "log.db")) as log:
            wait_until(lambda: log.execute("SELECT count(*) FROM predictions").fetchone()[0] == len(rows))
            [day] = log.execute("SELECT date(time) FROM predictions").fetchone()
        page = open_page(server.url, "/#risk/monitor")
        page.set_viewport_size({"width": 390, "height": 800})
        status, upload = page.locator("#outcomes-file-status"), page.locator("#outcomes-upload")

        outcomes = {"Customer": [*range(197), 900, 901, 902], "Result": table["y"]}
        page.get_by_label("Day of the predictions").fill(day)
        upload_file(page, build_workbook({"Old": outcomes, "New": outcomes}), "results.xlsx", "#outcomes-file")
        upload.get_by_label("Sheet").select_option("New")
        upload.locator("select[name=id]").select_option("0")
        upload.locator("select[name=outcome]").select_option("1")
        with page.expect_request("**/outcomes?*predicted_on=2*"):
            page.get_by_role("button", name="Store with these columns").click()
        expect(status).to_contain_text("stored 200 outcomes")
        expect(status).to_contain_text("3 outcomes matched no logged prediction")

        challenger = train(directory, "risk", *options, "--no-promote", data=table.head(100))
        poll_service(page)
        label = f"{challenger.model.trained_at:%Y-%m-%d %H:%M} UTC · {challenger.version}"
        page.get_by_label("Compare with").select_option(label=label)
        expect(page.locator("#comparison")).to_be_visible()
        result = server.client.get("/models/risk/monitor", params={"against": challenger.version}).json()
        own_auc = page.locator("#comparison tr", has_text="AUC").locator(f'[data-heading="{served}"]')
        expect(own_auc).to_have_text(f"{result['metrics']['auc']['value']:.3f}")
        expect(page.locator("#monitor-report .warning", has_text="favours it")).to_contain_text("“From”")
        assert page.locator("#monitor-report .warning").count() == len(result["notes"])
        assert list_illegible_text(page, "#monitor-report") == []

        page.emulate_media(media="print")
        page.set_viewport_size({"width": 718, "height": 1047})  # A4, within margins of 1 cm
        assert list_illegible_text(page, "#monitor-report") == []
        expect(upload).to_be_hidden()
        # Chromium miscalculates the height of a grid that spans pages.
        ancestors = page.locator(":has(#monitor-report)")
        assert set(ancestors.evaluate_all("all => all.map(each => getComputedStyle(each).display)")) == {"block"}
