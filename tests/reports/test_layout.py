"""Cards and reports with awkward names and numbers, in a real browser, on a phone and on A4."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import logitserve
from logitserve.monitoring.results import MonitorResult, Window
from logitserve.reports.evaluation_page import render_report
from logitserve.reports.monitor_page import render_monitoring_report
from tests.evaluation.pages import extract_text, find_element, read_paths, read_svg, read_table, read_ticks
from tests.support.samples import LOAN_OPTIONS, make_loans
from tests.web.actions import list_illegible_text
from tests.web.conftest import browser  # noqa: F401

CLASSES = [f"Department of very long administrative names, division {index}" for index in range(10)]
LONG_NAME = "average_monthly_expenditure_on_household_groceries_over_the_preceding_twelve_months"
REGIONS = [f"Metropolitan district {index}" for index in range(30)]
PHONE_WIDTH = 390
A4_WIDTH, A4_HEIGHT = 718, 1047  # within margins of 1 cm

pytestmark = pytest.mark.usefixtures("draw_plots")


def train(table, **options):
    return logitserve.train(table, target="y", notify=lambda note: None, **options)


def render_long_names(rng):
    table = pd.DataFrame(rng.normal(1e8, 1e7, (200, 60)).round(), columns=[f"{LONG_NAME}_{i}" for i in range(60)])
    labels = (table.iloc[:, 0] - 1e8) / 1e7 > rng.logistic(size=200)
    return train(table.assign(y=labels * 1), terms="linear", keep=list(table)).card


def render_interactions(rng):
    """Three classes, millions, years, and 30 levels, of which the rarest has the strongest effect."""
    price, year = rng.uniform(5e5, 2.5e6, 1500).round(), rng.integers(2005, 2011, 1500)
    region, plan = rng.choice(30, 1500, p=np.r_[0.02, [0.98 / 29] * 29]), rng.choice(["Monthly", "Annual"], 1500)
    scores = (price / 1e6 - 1.5) * (year - 2007.5) + 5 * (region == 0) * np.where(plan == "Annual", 1, -1)
    classes = np.array(["Declined", "Referred to underwriter", "Approved"])
    labels = classes[np.digitize(scores + rng.logistic(size=1500), [-1, 1])]
    table = pd.DataFrame({"price": price, "year": year, "region": np.take(REGIONS, region), "plan": plan, "y": labels})
    return train(table, terms="linear", keep="price", interaction=["price:year", "region:plan", "price:region"]).card


def render_ten_classes(rng):
    labels = rng.integers(10, size=500)
    columns = {"العمر": labels + rng.normal(size=500), LONG_NAME: rng.normal(size=500), "y": np.take(CLASSES, labels)}
    return train(pd.DataFrame(columns), terms="linear").card


def render_dates(rng):
    return train(make_loans(), **LOAN_OPTIONS).card


def render_scorecard(rng):
    return train(make_loans(), **LOAN_OPTIONS | {"terms": "scorecard"}).card


def evaluate_table(rng, **options):
    levels = ["MelbourneAirport", *REGIONS[:2]]
    table = pd.DataFrame({LONG_NAME: rng.normal(size=400).round(3), "Seniority": rng.choice(levels, 400)})
    table["y"] = np.where(table[LONG_NAME] > rng.logistic(size=400), "Defaulted", "Repaid")
    return train(table, terms="linear").compute_evaluation(table, **options)


def render_evaluation(rng):
    return render_report(evaluate_table(rng, by="Seniority"))


def render_monitor(rng):
    """Sixty weeks, in which one peak of the index is within chance and a lower one is not."""
    fields = dict(evaluate_table(rng)) | {"rows": 129_339_291, "labelled": 129_339_291}
    drift = fields["drift"][LONG_NAME]
    peaks = {10: {"psi": 0.9, "verdict": "too few rows"}, 40: {"psi": 0.3, "verdict": "major"}}
    days = [date(2025, 11, 3) + timedelta(weeks=week) for week in range(60)]
    windows = [
        Window(**fields | {"drift": {LONG_NAME: drift.model_copy(update=peaks.get(week))}}, since=day, until=day)
        for week, day in enumerate(days)
    ]
    verdict = {"verdict": "stable", "summary": "", "drifted_fields": [], "versions": {}, "unmatched": 0, "rejected": {}}
    recent = {"recent_inputs": windows[-1], "recent_outcomes": windows[-1], "recent_rejected": {LONG_NAME: 1_234_567}}
    result = MonitorResult(**fields, **verdict, **recent, since=days[0], until=days[-1], windows=windows)
    return render_monitoring_report(result)


RENDERERS = [
    render_long_names,
    render_interactions,
    render_ten_classes,
    render_dates,
    render_scorecard,
    render_evaluation,
    render_monitor,
]


@pytest.fixture(scope="module")
def documents():
    return {render: render(np.random.default_rng(0)) for render in RENDERERS}


@pytest.fixture(scope="module")
def page(browser):  # noqa: F811
    return browser.new_page()


def show_document(page, document, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content(document)


@pytest.mark.parametrize("render", RENDERERS)
@pytest.mark.parametrize(("media", "width"), [("screen", PHONE_WIDTH), ("print", A4_WIDTH)])
def test_no_label_is_clipped_overlapping_or_broken(page, documents, render, media, width):
    show_document(page, documents[render], media, width)
    assert list_illegible_text(page) == []
    if media == "print" and render is render_long_names:
        assert max(table.bounding_box()["height"] for table in page.locator("table").all()) < 3 * A4_HEIGHT


def test_the_check_finds_each_kind_of_fault(page):
    faults = """<p style="width: 3em; overflow-wrap: anywhere">129,339,291</p>
        <svg width="90" height="40"><text x="-9" y="15">500,000</text><text x="30" y="15">1M</text></svg>"""
    show_document(page, faults, "screen", PHONE_WIDTH)
    expected = ["broken: 129,339,291", "clipped: 500,000", "overlap: 500,000, 1M"]
    assert list_illegible_text(page) == expected


def test_a_large_category_shows_its_strongest_levels_and_says_so(documents):
    card = documents[render_interactions]
    assert len(read_table(find_element(card, "figure", 'data-term="region"'), "intervals")) == len(REGIONS) + 1
    curves = extract_text(find_element(card, "figure", 'data-term="price:region"'))
    assert "Only the 6 strongest of the 30 levels of region are shown." in curves
    rows = read_table(find_element(card, "figure", 'data-term="region:plan"'), "intervals")
    assert REGIONS[0] in (rows[0][0].rpartition(" ")[0], rows[-2][0].rpartition(" ")[0])
    surface = read_svg(card, 'data-term="price:year"')
    assert read_ticks(surface, "y")[1] == [str(year) for year in range(2005, 2011)]
    assert read_ticks(surface, "x")[1] == ["1M", "1.5M", "2M"]


def test_a_peak_within_chance_is_not_drawn_as_drift_and_dates_have_years(documents):
    plot = read_svg(documents[render_monitor], 'id="drift-history"')
    ((_, (drift_y,)),), ((_, other_ys),) = read_paths(plot, "significant"), read_paths(plot, "insignificant")
    assert other_ys.min() < drift_y  # SVG's y grows downwards
    days = [date.fromisoformat(label) for label in read_ticks(plot, "x")[1]]
    assert days[0] == date(2025, 11, 3) and len(days) >= 3


def test_every_class_has_its_whole_name_and_its_own_color_in_the_legend(page, documents):
    show_document(page, documents[render_ten_classes], "screen", 1200)
    entries = page.locator("#roc-curve .legend li")
    assert entries.all_inner_texts() == CLASSES
    assert len(set(entries.locator("i").evaluate_all("all => all.map(each => each.style.color)"))) == 10


def test_an_arabic_name_does_not_reorder_the_formula(page, documents):
    show_document(page, documents[render_ten_classes], "screen", 1200)
    name = page.locator(".formula span bdi", has_text="العمر").first
    weight_right = name.evaluate(
        """name => {
            const range = document.createRange();
            range.selectNode(name.previousSibling);
            return range.getBoundingClientRect().right;
        }"""
    )
    assert weight_right <= name.bounding_box()["x"] + 1


def test_print_does_not_split_the_confusion_matrix(page, documents):
    show_document(page, documents[render_ten_classes], "print", A4_WIDTH)
    assert page.locator(".confusion").evaluate("table => getComputedStyle(table).breakInside") == "avoid"


def test_print_wraps_a_camel_case_level_between_its_words_and_keeps_a_date_whole(page, documents):
    show_document(page, documents[render_evaluation], "print", A4_WIDTH)
    assert page.locator(".parts .long-word").first.inner_html() == "Melbourne<wbr>Airport"

    show_document(page, documents[render_monitor], "print", A4_WIDTH)
    assert page.locator("#periods tbody bdi").first.evaluate("day => day.getClientRects().length") == 1
