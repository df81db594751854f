"""The form and its prediction."""

import json
import subprocess

from playwright.sync_api import expect

from tests.support.samples import MARKUP
from tests.web.actions import fill_field, list_illegible_text, poll_service, upload_file


def test_the_prediction_follows_the_keyboard_and_an_error_replaces_it(open_page, server):
    page = open_page(server.url, "/#exam")
    fill_field(page, "First mark", "70")
    fill_field(page, "Second mark", "70")
    expect(page.locator("#bars")).to_contain_text("91.9%")
    expect(page.locator("#bars")).to_contain_text("83.8% to 96.2%")
    page.locator("#form").get_by_label("First mark").focus()
    page.keyboard.press("Tab")
    page.keyboard.type("5")
    expect(page.locator("#verdict b")).to_have_text("fail")
    expect(page.locator("#warnings")).to_contain_text("Second mark is outside the range")

    fill_field(page, "Second mark", "170")
    expect(page.locator("#field-1-error")).to_contain_text("from 0 to 100")
    expect(page.locator("#prediction")).to_be_hidden()
    expect(page.locator("#verdict")).to_be_empty()


def test_a_stale_prediction_is_marked_and_a_failure_offers_a_retry(open_page, server):
    page, pending_routes = open_page(server.url, "/#exam"), []
    expect(page.locator("#prediction")).to_be_visible()
    page.route("**/predict/**", lambda route: pending_routes.append(route), times=1)
    with page.expect_request("**/predict/**"):
        fill_field(page, "First mark", "10")
    expect(page.locator("#result")).to_have_attribute("aria-busy", "true")
    pending_routes[0].abort()
    expect(page.locator("#prediction-error")).to_contain_text("cannot be reached")
    expect(page.locator("#prediction")).to_be_hidden()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#verdict b")).to_have_text("fail")


def test_an_imputed_value_is_marked_among_the_contributions(open_page, server):
    page = open_page(server.url, "/#tumor")
    fill_field(page, "Bare nuclei", "")
    expect(page.locator("#contributions .imputed")).to_have_count(1)
    expect(page.locator("#contributions .imputed")).to_contain_text("Bare nuclei (not known)")


def test_names_stay_text_on_the_page_in_the_curl_command_and_in_the_card(open_page, server):
    page = open_page(server.url, "/#awkward")
    expect(page.locator("#form").get_by_label("Größe <i>cm</i>")).to_be_visible()
    for level in (MARKUP, "it's $(so)"):
        with page.expect_response(lambda response, level=level: level in (response.request.post_data or "")) as sent:
            page.locator("#form").get_by_label("kind").select_option(level)
        curl = subprocess.run(["sh", "-c", page.locator("#curl").inner_text()], capture_output=True)
        assert json.loads(curl.stdout)["probabilities"] == sent.value.json()["probabilities"]
    page.get_by_role("link", name="What it learnt").click()
    expect(page.locator("#effects-report")).to_contain_text(MARKUP)
    assert page.locator("main img, main bdi i").count() == 0
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Model card").click()
    expect(popup.value.locator("body")).to_contain_text(MARKUP)


def test_every_view_fits_a_phone_and_follows_the_dark_setting(open_page, server):
    page = open_page(server.url, "/#tumor")
    page.set_viewport_size({"width": 360, "height": 700})
    upload_file(page, "4,4,4,4,4,4,4,4,4\n")
    views = {"Predict": "#counts", "What it learnt": "#effects-report", "Monitoring": "#monitor-disabled"}
    for tab, selector in views.items():
        page.get_by_role("link", name=tab).click()
        expect(page.locator(selector)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("#monitor-disabled")).to_contain_text("--prediction-log")
    light_color = page.evaluate("getComputedStyle(document.body).color")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).color") != light_color


def test_a_probability_just_under_the_threshold_does_not_read_as_equal(open_page, server):
    page = open_page(server.url, "/#exam")
    fill_field(page, "First mark", "60")
    fill_field(page, "Second mark", "60.433")  # −15.07117373 + 0.09997676 × 60 + 0.15011859 × 60.433 = −0.00045
    expect(page.locator("#reason")).to_contain_text("is 49.99%, which is below the threshold of 50%.")


def test_the_pinned_result_hides_a_stale_verdict_and_clears_the_focused_input(open_page, server):
    page, pending_routes = open_page(server.url, "/#tumor"), []
    page.set_viewport_size({"width": 390, "height": 500})
    verdict = page.locator("#brief-result b")
    expect(verdict).to_be_visible()
    for control in page.locator("#form [data-field]").all():
        control.focus()
        box = control.bounding_box()
        assert box["y"] + box["height"] <= page.locator("#brief-result").bounding_box()["y"]
    page.route("**/predict/**", lambda route: pending_routes.append(route), times=1)
    with page.expect_request("**/predict/**"):
        fill_field(page, "Mitoses", "10")
    expect(verdict).to_be_hidden()
    pending_routes[0].continue_()
    expect(verdict).to_be_visible()


def test_an_error_clears_when_the_service_answers_again(open_page, server):
    page = open_page(server.url, "/#exam")
    expect(page.locator("#prediction")).to_be_visible()
    page.route("**/predict/**", lambda route: route.abort(), times=1)
    fill_field(page, "First mark", "10")
    expect(page.locator("#prediction-error")).to_contain_text("cannot be reached")
    poll_service(page)
    expect(page.locator("#verdict b")).to_have_text("fail")

    page.get_by_role("link", name="Monitoring").click()
    expect(page.locator("#monitor-disabled")).to_be_visible()
    page.route("**/models", lambda route: route.fulfill(json=route.fetch().json() | {"has_prediction_log": True}))
    poll_service(page)
    expect(page.locator("#monitor-disabled")).to_be_hidden()


def test_a_long_number_shows_all_its_digits(open_page, server):
    page = open_page(server.url, "/#exam")
    fill_field(page, "First mark", "123456789012.25")
    for width in (1100, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("#field-0").evaluate("input => input.scrollWidth - input.clientWidth") <= 1


def test_the_point_is_thinner_than_its_interval_and_a_long_name_wraps_between_its_words(open_page, server):
    model = server.client.get("/models/exam").json()
    model["features"][0]["label"] = "DisbursementGrossAmount"
    page = open_page(server.url, "/#tumor")
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#prediction")).to_be_visible()
    point, interval = (page.locator(f"#bars .{name}").bounding_box() for name in ("point", "interval"))
    assert point["height"] < interval["height"]

    page.route("**/models/exam*", lambda route: route.fulfill(json=model))
    page.goto(f"{server.url}/#exam")
    expect(page.locator("#contributions")).to_contain_text("DisbursementGrossAmount")
    assert list_illegible_text(page, "#contributions") == []
    assert "Disbursement<wbr>Gross<wbr>Amount" in page.locator("#contributions").inner_html()
