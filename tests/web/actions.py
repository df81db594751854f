"""What a user does on the page."""

import io
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect

_FIND_ILLEGIBLE_TEXT = Path(__file__).with_name("find_illegible_text.js").read_text()


def build_workbook(sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="xlsxwriter") as writer:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


def fill_field(page, label, text):
    page.locator("#form").get_by_label(label).fill(text)


def upload_file(page, content, name="class.csv", selector="#file"):
    expect(page.locator("#content")).to_be_visible()
    buffer = content.encode() if isinstance(content, str) else content
    page.set_input_files(selector, {"name": name, "mimeType": "application/octet-stream", "buffer": buffer})


def choose_columns(page, columns):
    """`columns` maps a field's label to the index of its column, or to "absent"."""
    for label, value in columns.items():
        page.locator("#mapping").get_by_label(label).select_option(value=str(value))
    page.get_by_role("button", name="Score with these columns").click()


def download_file(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    path = Path(download.value.suggested_filename)
    download.value.save_as(path)
    return path


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def list_illegible_text(page, selector="body"):
    return page.locator(selector).evaluate(f"element => ({_FIND_ILLEGIBLE_TEXT})(element.shadowRoot ?? element)")


def poll_service(page):
    """Return to the tab, which makes the page poll at once."""
    page.evaluate("dispatchEvent(new Event('visibilitychange'))")


def run_intervals(page):
    """Run each callback that the page has passed to `setInterval`, as if its interval had elapsed."""
    page.evaluate("intervalCallbacks.forEach((callback) => callback())")
