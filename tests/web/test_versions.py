"""An open page follows the store."""

import numpy as np
from playwright.sync_api import expect

from logitserve.store.publishing import promote_version
from logitserve.store.versions import Store
from tests.support.commands import train
from tests.support.samples import make_binary_table
from tests.support.servers import serve, wait_until
from tests.web.actions import fill_field, poll_service, run_intervals, upload_file


def test_the_page_follows_a_rollback_and_lists_a_new_model(open_page, directory):
    table, options = make_binary_table(), ("--target", "y", "--terms", "linear")
    old = train(directory, "risk", *options, data=table).version
    new = train(directory, "risk", *options, data=make_binary_table(seed=1)).version
    promote_version(Store.from_directory(directory), "risk", new)
    with serve(models=directory) as server:

        def roll_to(version):
            promote_version(Store.from_directory(directory), "risk", version)
            wait_until(lambda: server.client.get("/models/risk").json()["version"] == version)

        page = open_page(server.url, "/#risk")
        expect(page.locator("#performance")).to_contain_text(new)
        expect(page.locator("#baseline-warning")).to_be_hidden()
        upload_file(page, "a,b\n1,1\n")
        expect(page.locator("#scored")).to_be_visible()

        roll_to(old)
        fill_field(page, "a", "0.25")
        expect(page.locator("#model-notice")).to_contain_text(old)
        expect(page.locator("#field-0")).to_have_value("0.25")
        row = {"a": 0.25, "b": float(page.input_value("#field-1"))}
        probability = server.client.post("/predict/risk", json=row).json()["probabilities"]["1"]
        expect(page.locator("#bars")).to_contain_text(f"{probability:.1%}")
        expect(page.locator("#scored")).to_be_hidden()
        page.get_by_role("button", name="Score class.csv again").click()
        expect(page.locator("#scored")).to_be_visible()

        train(directory, "noise", *options, data=table.assign(y=np.random.default_rng(5).permutation(table["y"])))
        wait_until(lambda: server.client.get("/models/noise").is_success)
        run_intervals(page)
        page.locator("#model").select_option("noise")
        expect(page.locator("#baseline-warning")).to_be_visible()
        assert server.client.get("/models/noise").json()["beats_baseline"] is False


def test_after_a_failed_switch_the_previous_model_cannot_be_used(open_page, server):
    page = open_page(server.url, "/#exam")
    expect(page.locator("#prediction")).to_be_visible()
    page.route("**/models/tumor", lambda route: route.abort(), times=1)
    page.locator("#model").select_option("tumor")
    expect(page.locator("#page-error")).to_contain_text("cannot be reached")
    expect(page.locator("#content")).to_be_hidden()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#verdict")).to_contain_text("benign")


def test_typing_survives_a_switch_and_a_rollback_to_a_version_with_other_fields(open_page, directory):
    table, options = make_binary_table(), ("--target", "y", "--terms", "linear")
    wide = train(directory, "risk", *options, data=table).version
    narrow = train(directory, "risk", *options, data=table.drop(columns="b")).version
    with serve(models=directory) as server:

        def switch_to(version):
            promote_version(Store.from_directory(directory), "risk", version)
            wait_until(lambda: server.client.get("/models/risk").json()["version"] == version)
            poll_service(page)
            expect(page.locator("#performance")).to_contain_text(version)

        page = open_page(server.url, "/#risk")
        switch_to(wide)
        fill_field(page, "b", "1.75")
        fill_field(page, "a", "0.")
        switch_to(narrow)
        page.keyboard.type("25")
        switch_to(wide)
        expect(page.locator("#field-0")).to_have_value("0.25")
        expect(page.locator("#field-1")).to_have_value("1.75")
        expect(page.locator("#model-notice")).to_contain_text("Check the fields that it adds: b.")
