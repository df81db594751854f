"""Long names, Arabic names and ten classes, in a real browser."""

import numpy as np
import pandas as pd
import pytest

import logitserve
from tests.web.conftest import browser  # noqa: F401

CLASSES = [f"Department of very long administrative names, division {index}" for index in range(10)]
LONG_NAME = "average_monthly_expenditure_on_household_groceries_over_the_preceding_twelve_months"
PHONE_WIDTH, A4_WIDTH = 360, 700


@pytest.fixture(scope="module")
def page(browser, draw_plots):  # noqa: F811
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=500)
    columns = {"العمر": labels + rng.normal(size=500), LONG_NAME: rng.normal(size=500), "y": np.take(CLASSES, labels)}
    model = logitserve.train(pd.DataFrame(columns), target="y", terms="linear", notify=lambda note: None)
    page = browser.new_page()
    page.set_content(model.card)
    return page


@pytest.mark.parametrize(("media", "width"), [("screen", PHONE_WIDTH), ("print", A4_WIDTH)])
def test_values_and_axis_titles_stay_on_the_page(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    selector = ".forest td, #metrics td, .x-title, .y-title" + (", .confusion td" if media == "print" else "")
    right_edges = page.locator(selector).evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
    assert len(right_edges) > 20 and max(right_edges) <= width


def test_every_class_has_its_whole_name_and_its_own_color_in_the_legend(page):
    entries = page.locator("#roc-curve .legend li")
    assert entries.all_inner_texts() == CLASSES
    assert len(set(entries.locator("i").evaluate_all("all => all.map(each => each.style.color)"))) == 10


def test_an_arabic_name_does_not_reorder_the_formula(page):
    page.set_viewport_size({"width": 1200, "height": 800})
    name = page.locator(".formula span bdi", has_text="العمر").first
    weight_right = name.evaluate(
        """name => {
            const range = document.createRange();
            range.selectNode(name.previousSibling);
            return range.getBoundingClientRect().right;
        }"""
    )
    assert weight_right <= name.bounding_box()["x"] + 1


def test_print_does_not_split_the_confusion_matrix(page):
    assert page.locator(".confusion").evaluate("table => getComputedStyle(table).breakInside") == "avoid"
