"""/docs, and API keys in a browser."""

import shutil

import pytest
from playwright.sync_api import expect

from logitserve.protocol import XLSX
from tests.support.servers import run_nginx, serve
from tests.web.actions import enter_key


@pytest.fixture(scope="module")
def small_store(store, tmp_path_factory):
    """A bundled model, and a user's."""
    directory = tmp_path_factory.mktemp("docs")
    for name in ("exam", "churn"):
        shutil.copytree(store / name, directory / name)
    return directory


@pytest.fixture(scope="module")
def protected_url(small_store, tmp_path_factory):
    """Behind nginx, under a path prefix, and with every optional route enabled."""
    log_path = tmp_path_factory.mktemp("log") / "predictions.db"
    settings = {"api_keys": "secret", "root_path": "/logitserve", "default_model": "churn", "prediction_log": log_path}
    with serve(models=small_store, **settings) as server, run_nginx(server.port) as url:
        yield url.removesuffix("/logitserve")


# Runs in the page, because a round trip for each click would take most of the test's time.
EXECUTE_EXAMPLES = """async () => {
  async function waitFor(block, selector) {
    const deadline = Date.now() + 30_000;
    while (!block.querySelector(selector)) {
      if (Date.now() > deadline) throw new Error(`${block.id} has no ${selector}`);
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
    return block.querySelector(selector);
  }
  async function executeExample(block) {
    (await waitFor(block, ".execute")).click();
    await waitFor(block, ".live-responses-table");
  }
  const operationIds = [];
  for (const block of document.querySelectorAll(".opblock")) {
    block.querySelector(".opblock-summary-control").click();
    (await waitFor(block, ".try-out__btn")).click();
    await executeExample(block);
    const bodyType = block.querySelector(".body-param-content-type select");
    if (bodyType?.querySelector("[value='text/csv']") && bodyType.value !== "text/csv") {
      block.querySelector(".btn-clear").click();
      bodyType.value = "text/csv";
      bodyType.dispatchEvent(new Event("change", { bubbles: true }));
      await waitFor(block, ".responses-wrapper:not(:has(.live-responses-table))");
      await executeExample(block);
    }
    block.querySelector(".opblock-summary-control").click();
    operationIds.push(block.id.split("-").at(-1));
  }
  return operationIds;
}"""


def execute_every_example(page):
    """Returns the ids of the operations."""
    expect(page.locator(".opblock").first).to_be_visible()
    responses = []
    page.on("response", lambda response: response.request.resource_type == "fetch" and responses.append(response))
    operation_ids = page.evaluate(EXECUTE_EXAMPLES)
    assert len(responses) > len(operation_ids)
    assert any(
        response.request.headers.get("content-type") == "text/csv" for response in responses if "/batch" in response.url
    )
    for response in responses:
        assert (response.status, response.headers.get("x-failed-rows", "0")) == (200, "0"), response.url
    return set(operation_ids)


def test_every_example_succeeds_without_keys(open_page, small_store):
    with serve(models=small_store) as server:
        assert {"predict_exam", "batch_churn", "pinned_infer_churn"} <= execute_every_example(
            open_page(server.url, "/docs")
        )


def test_every_example_succeeds_with_a_key_and_logout_survives_a_reload(open_page, protected_url):
    page = open_page(protected_url, "/logitserve/docs")
    enter_key(page, "secret")
    assert {"predict_churn", "outcomes_churn", "invoke"} <= execute_every_example(page)
    page.locator(".auth-wrapper .authorize").click()
    page.get_by_role("button", name="Remove authorization").click()
    page.reload()
    expect(page.locator("dialog")).to_contain_text("needs a key")


def test_a_failed_document_offers_a_retry_and_a_workbook_response_is_a_download(open_page, server):
    page = open_page(server.url, "/health/live")
    page.route("**/openapi.json", lambda route: route.fulfill(status=502, body="Bad Gateway"), times=1)
    page.goto(f"{server.url}/docs")
    expect(page.locator("#load-error")).to_contain_text("502")
    page.get_by_role("button", name="Try again").click()

    operation = page.locator("#operations-predict-batch_exam")
    operation.locator(".opblock-summary-control").click()
    expect(operation.locator(".responses-table")).to_contain_text('"probabilities"')  # through two references
    operation.locator(".try-out__btn").click()
    operation.get_by_label("Request content type").select_option("text/csv")
    operation.get_by_label("Media Type").first.select_option(XLSX)
    operation.locator(".execute").click()
    expect(operation.get_by_role("link", name="Download file")).to_be_visible()


def test_the_page_and_the_card_prompt_for_a_key(open_page, protected_url):
    page = open_page(protected_url, "/logitserve/#exam")
    expect(page.locator("dialog")).to_contain_text("Ask the person who runs")
    enter_key(page, "wrong")
    expect(page.locator("dialog")).to_contain_text("not accepted")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Try again").click()
    enter_key(page, "secret")
    expect(page.locator("#verdict b")).to_have_text("pass")
    command = page.inner_text("#curl")
    assert f"{protected_url}/logitserve/predict/exam" in command and "secret" not in command
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Model card").click()
    expect(popup.value.locator("body")).to_contain_text("Odds ratio")

    card = open_page(protected_url, "/logitserve/models/churn/report")
    enter_key(card, "secret")
    expect(card.locator("body")).to_contain_text("Support Calls")


def test_a_key_in_curly_quotes_works_and_an_invalid_one_does_not_lock_the_tab(open_page, protected_url):
    page = open_page(protected_url, "/logitserve/docs")
    enter_key(page, "sécret→")
    enter_key(page, "secret")
    page.locator(".auth-wrapper .authorize").click()
    page.get_by_role("button", name="Remove authorization").click()
    page.locator(".modal-ux input").first.fill("“secret”")
    page.get_by_role("button", name="Apply credentials").first.click()
    page.reload()
    expect(page.locator(".opblock").first).to_be_visible()
