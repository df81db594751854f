import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# The page's periodic poll clears errors and rebuilds the form, so it runs only where a test calls `run_intervals`.
HOLD_INTERVALS = "window.intervalCallbacks = []; window.setInterval = (callback) => intervalCallbacks.push(callback);"

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def open_page(browser):
    """Afterwards it checks that no request left the page's origin, and that no script failed or was blocked."""
    context, request_urls, errors, origins = browser.new_context(reduced_motion="reduce"), [], [], []
    context.add_init_script(HOLD_INTERVALS)
    context.on("request", lambda request: request_urls.append(request.url))
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("dialog", lambda dialog: errors.append(dialog.message))
    context.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))

    def open_url(origin, path):
        origins.append(f"{origin}/")
        page = context.new_page()
        page.goto(origin + path)
        return page

    yield open_url
    context.close()
    assert errors == []
    assert [url for url in request_urls if not url.removeprefix("blob:").startswith((*origins, "data:"))] == []
