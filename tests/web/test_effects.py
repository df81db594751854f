"""The effects view. The expected positions come from the service's numbers."""

import re

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

import logitserve
from tests.evaluation.pages import read_marks
from tests.support.commands import ROOT, run_cli, train
from tests.support.samples import LOAN_OPTIONS, make_loans
from tests.support.servers import serve
from tests.web.actions import fill_field, list_illegible_text, upload_file


@pytest.fixture(scope="module")
def effects_server(tmp_path_factory, draw_plots):
    directory, rng, row_count = tmp_path_factory.mktemp("effects") / "store", np.random.default_rng(0), 1500
    dose, age = rng.uniform(-2, 2, (2, row_count)).round(2)
    colour = np.array(rng.choice(["red", "blue"], row_count), dtype=object)
    colour[:12] = ["teal", "pink", "plum", "rose"] * 3
    logits = 2 * dose**2 - 2.5 + 1.5 * age * np.where(colour == "red", 1, -1)
    table = pd.DataFrame({"dose": dose, "age": age, "colour": colour, "y": (rng.logistic(size=row_count) < logits) * 1})
    train(directory, "curved", "--target", "y", "--interaction", "age:colour", data=table)
    (coefficients := directory.with_name("paper.csv")).write_text("term,estimate\nintercept,-4\nage,0.05\n")
    assert (
        run_cli("import", "paper", "--coefficients", coefficients, "--classes", "no,yes", "--models", directory)[0] == 0
    )
    logitserve.train(make_loans(), name="loans", target="y", notify=lambda note: None, **LOAN_OPTIONS).save(directory)
    with serve(models=directory) as server:
        yield server


def test_the_page_shows_the_same_plots_and_captions_as_the_card(open_page, effects_server):
    effects = {each["term"]: each for each in effects_server.client.get("/models/curved").json()["effects"]}
    page = open_page(effects_server.url, "/#curved/effects")
    terms = sorted(effects, key=lambda term: ":" in term)
    expect(page.locator("#effects-report h4")).to_have_text([term.replace(":", " × ") for term in terms])
    expect(page.locator("#effects-report")).to_contain_text("(other)")

    view, card = (effects_server.client.get(f"/models/curved/{path}").text for path in ("effects", "report"))
    assert view[view.index("<h2>") : view.index("</body>")].strip() in card
    dose = effects["dose"]
    (curve,), (band,) = (read_marks(view, 'data-term="dose"', role) for role in ("line", "band"))
    np.testing.assert_allclose(curve, [dose["values"][0], dose["log_odds"]], atol=0.01)
    np.testing.assert_allclose(band[1, : curve.shape[1]], dose["low"], atol=0.01)
    assert "matplotlib" not in "".join(each.path for each in psutil.Process(effects_server.process.pid).memory_maps())


@pytest.mark.parametrize("format_version", ["1", "2"])
def test_a_version_of_an_earlier_format_shows_its_effects(open_page, format_version):
    with serve(models=ROOT / "tests/model/formats" / format_version) as server:
        page = open_page(server.url, "/#churn/effects")
        expect(page.locator('[data-term="tenure_months"] g.line path')).to_be_visible()


def test_a_model_with_dates_codes_and_points_works_on_a_phone(open_page, effects_server):
    page = open_page(effects_server.url, "/#loans")
    page.set_viewport_size({"width": 390, "height": 800})
    row = {"applied": "2024-03-04", "due": "2024-05-20", "age": 22, "inquiry": 0, "income": 90_000}
    for index, value in enumerate(row.values()):
        page.fill(f"#field-{index}", str(value))
    expected = effects_server.client.post("/predict/loans?reasons=4", json=row).json()
    expect(page.locator("#points")).to_have_text(f"{expected['points']:.1f} points")
    expect(page.locator("#reasons li")).to_have_text([each["reason"] for each in expected["reasons"]])
    expect(page.locator("#form")).to_contain_text("or a code (-7)")
    upload_file(page, pd.DataFrame([row]).to_csv(index=False))
    expect(page.locator("#first-rows td").nth(4)).to_have_text(f"{expected['points']:.1f}")

    page.get_by_role("link", name="What it learnt").click()
    expect(page.locator('[data-term="inquiry"]')).to_contain_text("code -7")
    assert list_illegible_text(page, "#effects-report") == []


def test_an_imported_model_works_without_intervals_metrics_or_histograms(open_page, effects_server):
    page = open_page(effects_server.url, "/#paper")
    fill_field(page, "age", "100")
    expect(page.locator("#bars")).to_contain_text("73.1%")  # 1 / (1 + exp(4 − 0.05 × 100))
    expect(page.locator("#bars")).to_contain_text("no interval")
    expect(page.locator("#baseline-warning")).to_be_hidden()
    expect(page.locator("#contributions-guide")).not_to_contain_text("average")
    upload_file(page, "age\n100\n20\n")
    expect(page.locator("#counts li")).to_have_text(["1 no", "1 yes"])
    expect(page.locator("#first-rows")).to_contain_text("73.1%")
    page.get_by_role("link", name="What it learnt").click()
    expect(page.locator(".forest tbody tr")).to_have_text(re.compile(r"age per 1 more\s+1.05"))
    assert page.locator(".band, .histogram").count() == 0
