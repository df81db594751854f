"""The monitoring view, from an empty log to a drift verdict and outcomes."""

import sqlite3
from contextlib import closing

import numpy as np
from playwright.sync_api import expect

from tests.support.servers import serve, wait_until
from tests.web.actions import fill_field, upload_file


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
