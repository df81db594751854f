"""The plots of effects. The expected positions come from the service's numbers."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.commands import run_cli, train
from tests.support.servers import serve
from tests.web.actions import fill_field, upload_file


@pytest.fixture(scope="module")
def effects_server(tmp_path_factory):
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
    with serve(models=directory) as server:
        yield server


def read_points(shape):
    return np.array([point.split(",") for point in shape.get_attribute("points").split()], dtype=float)


def test_curves_bands_and_interactions_show_the_models_effects(open_page, effects_server):
    effects = {each["term"]: each for each in effects_server.client.get("/models/curved").json()["effects"]}
    page = open_page(effects_server.url, "/#curved/effects")
    expect(page.locator("#field-effects figcaption")).to_have_text([term for term in effects if ":" not in term])
    expect(page.locator("#field-effects")).to_contain_text("(anything else)")

    card, dose = page.locator("#field-effects figure").first, effects["dose"]
    curve, band, zero = (read_points(card.locator(selector)) for selector in (".curve", ".band", ".reference"))
    slope, intercept = np.polyfit(dose["log_odds"], curve[:, 1], 1)
    assert slope < 0  # SVG's y grows downwards
    assert intercept == pytest.approx(zero[0, 1], abs=0.01)
    assert (curve[:, 1] - intercept) / slope == pytest.approx(dose["log_odds"], abs=0.01)
    assert (band[: len(curve), 1] - intercept) / slope == pytest.approx(dose["low"], abs=0.01)
    assert card.locator(".density").count() == 10

    # By construction, age raises the log-odds of red and lowers those of blue.
    cells = page.locator("#interaction-effects .cell")
    signs = dict(cells.evaluate_all("cells => cells.map((c) => [c.textContent.split(':')[0], c.classList[1]])"))
    assert [signs[key] for key in ("2, red", "-2, red", "2, blue")] == ["positive", "negative", "negative"]


def test_an_imported_model_works_without_intervals_metrics_or_histograms(open_page, effects_server):
    page = open_page(effects_server.url, "/#paper")
    fill_field(page, "age", "100")
    expect(page.locator("#bars")).to_contain_text("73.1%")  # 1 / (1 + exp(4 − 0.05 × 100))
    expect(page.locator("#bars")).to_contain_text("no interval")
    expect(page.locator("#baseline-warning")).to_be_hidden()
    upload_file(page, "age\n100\n20\n")
    expect(page.locator("#counts li")).to_have_text(["1 no", "1 yes"])
    expect(page.locator("#first-rows")).to_contain_text("73.1%")
    page.get_by_role("link", name="What it learnt").click()
    expect(page.locator("#field-effects")).to_contain_text("multiplies the odds by 1.05")
    assert page.locator(".band, .density").count() == 0
