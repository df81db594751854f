"""What the card says and plots, against the data that it was trained on."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import logitserve
from logitserve.evaluation.drift import compute_histogram
from logitserve.evaluation.sketch import PredictionSketch
from logitserve.model.features import Number
from logitserve.reports.card.page import render_card, render_effects
from logitserve.reports.plots.distribution import compute_density, get_bin_edges
from logitserve.reports.plots.effects import NumberAxis, plot_curves
from logitserve.reports.plots.intervals import plot_level_effects, plot_odds_ratios
from tests.evaluation.pages import (
    convert_pixels,
    extract_text,
    find_element,
    parse_number,
    parse_plot,
    read_marks,
    read_paths,
    read_svg,
    read_table,
    read_ticks,
)
from tests.evaluation.samples import make_output
from tests.support.commands import run_cli
from tests.support.samples import MARKUP, make_awkward_table

pytestmark = pytest.mark.usefixtures("draw_plots")


def train(table, **options):
    return logitserve.train(table, target="y", notify=lambda note: None, **options)


def plot_field(column):
    """Return the plot of no effect along `column`, which ranges from 0 to 1."""
    feature = Number(name="x", label="x", training_range=(0, 1))
    axis = NumberAxis(feature, compute_histogram(feature, column), np.array([0.0, 1]), is_straight=True)
    return parse_plot(plot_curves(axis, np.zeros((2, 1, 3)), ["blue"]).content)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    age, dose, sex = rng.uniform(20, 80, 900).round(), rng.normal(size=900).round(3), rng.choice(["f", "m"], 900)
    y = rng.random(900) < expit((age - 50) / 15 - dose / 2 + (sex == "m"))
    return pd.DataFrame({"age": age, "dose": dose, "sex": sex, "y": y * 1})


@pytest.fixture(scope="module")
def linear_model(table):
    return train(table, l2=0, reference="sex=f")


@pytest.fixture(scope="module")
def additive_model():
    rng = np.random.default_rng(0)
    curved, straight, noise = rng.uniform(-2, 2, (3, 1500)).round(3)
    plan, income = rng.choice(["a", "b"], 1500), rng.lognormal(7, 1.2, 1500).round()
    logits = 1.2 * curved**2 - 2 + straight * np.where(plan == "a", 1.2, -0.4) + 0.5 * np.log(income / 1000)
    columns = {"noise": noise, "straight": straight, "curved": curved, "plan": plan, "income": income}
    table = pd.DataFrame(columns | {"y": (rng.random(1500) < expit(logits)) * 1})
    return train(table, interaction=["straight:plan"], spline="income", keep="income")


def test_the_forest_plot_has_statsmodels_odds_ratios_at_their_positions(table, linear_model):
    fit = smf.logit("y ~ age + dose + sex", table).fit(disp=0)
    terms, steps = ["age", "dose", "sex[T.m]"], np.array([[10], [1], [1]])
    expected = np.exp(steps * np.c_[fit.params, fit.conf_int()][fit.params.index.get_indexer(terms)])
    rows = read_table(linear_model.card, "forest")[1:-1]
    assert [row[0] for row in rows] == ["age per 10 more", "dose per 1 more", "sex m, against f"]
    np.testing.assert_allclose(
        [list(map(float, row[2].replace("to", "").split())) for row in rows], expected, rtol=5e-3
    )

    forest = read_svg(linear_model.card, "forest", "table")
    ((estimates, _),), ((ends, _),) = read_paths(forest, "estimate"), read_paths(forest, "interval")
    plotted = np.exp(convert_pixels(forest, "x", np.c_[estimates[::2], ends.reshape(-1, 2)], np.log))
    np.testing.assert_allclose(plotted, expected, rtol=0.005)
    intercept_p_value = read_table(linear_model.card, "coefficients")[1][3]
    assert (intercept_p_value, fit.pvalues["Intercept"] < 0.001) == ("<0.001", True)


def test_a_straight_effect_has_its_band_its_distribution_and_its_odds_ratio(table, linear_model):
    fit = smf.logit("y ~ age + dose + sex", table).fit(disp=0)
    ((ages, log_odds),) = read_marks(linear_model.card, 'data-term="age"', "line")
    np.testing.assert_allclose(log_odds, fit.params["age"] * (ages - table["age"].mean()), atol=0.02)
    ((ages, bounds),) = read_marks(linear_model.card, 'data-term="age"', "band")
    offsets = ages - table["age"].mean()
    margins = np.abs(bounds - fit.params["age"] * offsets)
    np.testing.assert_allclose(margins, 1.96 * fit.bse["age"] * np.abs(offsets), atol=0.02)
    ((doses, heights),) = read_marks(linear_model.card, 'data-term="dose"', "histogram")
    assert abs(doses[heights.argmax()]) < 0.6
    caption = extract_text(find_element(linear_model.card, "figure", 'data-term="age"'))
    ratios = np.exp(10 * np.r_[fit.params["age"], fit.conf_int().loc["age"]])
    assert "Odds × {:.2f} ({:.2f} to {:.2f}) per 10 more.".format(*ratios) in caption


def test_the_formula_gives_the_models_probability(linear_model):
    formula = extract_text(find_element(linear_model.card, "div", 'class="formula"'))
    terms = re.findall(r"([+−]) ([\d.]+) × (\S+)", formula)
    row = {"age": 61, "dose": 0.4, "[sex=m]": 1}
    z = float(formula.split()[2]) + sum(parse_number(sign + weight) * row[name] for sign, weight, name in terms)
    predicted = linear_model.predict(pd.DataFrame({"age": [61], "dose": [0.4], "sex": ["m"]}))
    assert expit(z) == pytest.approx(predicted["probability_1"][0], abs=1e-6)


def test_the_curves_plot_the_held_out_predictions(linear_model):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, 20_000)
    labels = (rng.random(20_000) < expit(logits - 1)).astype(int)
    card = render_card(linear_model.artifact, [PredictionSketch.from_batch(labels, *make_output(logits))])

    ((predicted, observed),) = read_marks(card, 'id="calibration-curve"', "points")
    np.testing.assert_allclose(observed, expit(logit(predicted) - 1), atol=0.035)
    ((false_alarms, caught),) = read_marks(card, 'id="roc-curve"', "line")
    expected = [np.mean(logits[labels == 1] >= np.quantile(logits[labels == 0], 1 - rate)) for rate in (0.1, 0.5)]
    np.testing.assert_allclose(np.interp([0.1, 0.5], false_alarms[::-1], caught[::-1]), expected, atol=0.01)
    for threshold, misses, false_alarms in read_table(card, 'id="thresholds"')[1:]:
        is_flagged = expit(logits) >= parse_number(threshold)
        assert parse_number(misses.split()[0]) == np.sum(~is_flagged & (labels == 1))
        assert parse_number(false_alarms.split()[0]) == np.sum(is_flagged & (labels == 0))


def test_an_additive_card_has_curves_by_importance_interactions_and_the_linear_model(additive_model):
    card = additive_model.card
    terms = re.findall(r'data-term="(.*?)"', card)
    assert terms[0] == "curved" and terms.index("noise") > terms.index("income")
    ((xs, log_odds),) = read_marks(card, 'data-term="curved"', "line")
    assert np.abs(log_odds - 1.2 * (xs**2 - 4 / 3)).mean() < 0.3
    assert "Odds" not in extract_text(find_element(card, "figure", 'data-term="curved"'))
    assert "logarithmic scale" in find_element(card, "figure", 'data-term="income"')

    interaction = next(term for term in terms if set(term.split(":")) == {"straight", "plan"})
    slopes = [np.polyfit(*line, 1)[0] for line in read_marks(card, f'data-term="{interaction}"', "line")]
    assert slopes == pytest.approx([0.8, -0.8], abs=0.25)

    header, *rows = read_table(card, 'id="metrics"')
    log_losses = [float(cell.split()[0]) for cell in next(row for row in rows if row[0].startswith("Log-loss"))[1:]]
    assert header[1:] == ["This model", "Linear model", "Baseline"]
    assert log_losses[0] + 0.05 < log_losses[1] < log_losses[2]
    assert "selected on these same rows" in extract_text(card)


def test_a_surface_is_orange_where_the_interaction_is_positive():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-2, 2, (2, 600)).round(3)
    card = train(pd.DataFrame({"a": a, "b": b, "y": (rng.random(600) < expit(a * b)) * 1}), interaction="a:b").card
    *_, (xs, ys) = read_marks(card, 'data-term="a:b"', "region")
    last_region = read_svg(card, 'data-term="a:b"').findall(".//g[@class='region']/path[@d]")[-1]
    red, _, blue = bytes.fromhex(re.search(r"fill: #(\w+)", last_region.get("style"))[1])
    assert red > blue and (xs * ys > 0.5).all()


def test_published_coefficients_get_odds_ratios_but_no_plot_over_an_unknown_range():
    coefficients = pd.DataFrame({"term": ["intercept", "age", "age:dose"], "estimate": [-3, 0.05, 0.01]})
    card = logitserve.import_coefficients(coefficients, classes="no,yes", notify=lambda note: None).card
    assert read_table(card, "forest")[1] == ["age per 1 more, where dose is 0", "", "1.05", ""]
    assert "data-term" not in card


def test_the_decision_boundary_is_where_the_probability_is_the_threshold():
    card = render_effects(logitserve.load_model("exam").artifact)
    ((first, second),) = read_marks(card, 'id="boundary"', "line")
    np.testing.assert_allclose(-15.07117373 + 0.09997676 * first + 0.15011859 * second, 0, atol=0.02)


def test_the_cost_plot_has_each_iteration(linear_model):
    card = render_card(linear_model.artifact, cost_history=np.array([0.7, 0.3, 0.2]))
    np.testing.assert_allclose(read_marks(card, 'id="costs"', "line")[0], [[0, 1, 2], [0.7, 0.3, 0.2]], atol=0.002)


def test_the_tumor_card_gives_one_count_of_misses():
    card = logitserve.load_model("tumor").card
    missed = read_table(card, "confusion")[2][1].split()[0]
    assert re.search(r'class="chosen">.*?class="number">(\d+)', card, re.DOTALL)[1] == missed
    assert "each fold chose its threshold" in card


def test_a_rare_class_leads_with_its_sensitivity_and_gets_useful_thresholds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000).round(4)
    pd.DataFrame({"x": x, "y": (rng.random(6000) < expit(x - 5)) * 1}).to_csv("rare.csv", index=False)
    outcome = run_cli("train", "m", "--data", "rare.csv", "--target", "y", "--terms", "linear", "--models", "store")
    card = logitserve.load_model("m", models_directory="store").card
    header = extract_text(find_element(card, "header", ""))
    assert "0.0% of “1” cases are caught" in header and "right" not in header
    assert "0.0% of all cases are called “1”" in header and "flags almost no one" in header
    assert "--sensitivity 0.8" in header and "--sensitivity 0.8" in outcome.err
    miss_rates = [parse_number(row[1].split()[1].strip("()")) for row in read_table(card, 'id="thresholds"')[1:]]
    assert sum(0.05 < rate < 0.95 for rate in miss_rates) >= 4
    assert read_marks(card, 'id="calibration-curve"', "points")[0].shape[1] >= 4


def test_an_imported_model_claims_no_held_out_metric(table):
    pipeline = make_pipeline(SplineTransformer(), LogisticRegression()).fit(table[["age", "dose"]], table["y"])
    card = logitserve.import_sklearn(pipeline, table.drop(columns="sex"), target="y", notify=lambda note: None).card
    text = extract_text(card)
    assert "has not been measured" in text
    assert not re.search(r"held.out|AUC|caught", text)
    ((ages, log_odds),) = read_marks(card, 'data-term="age"', "line")
    expected = pipeline.decision_function(pd.DataFrame({"age": ages, "dose": 0}))
    assert np.ptp(log_odds - expected) < 0.05


def test_the_card_is_self_contained_and_holds_no_markup_id_or_rare_text():
    table = make_awkward_table().assign(patient_id=[f"P-{index // 2:05}" for index in range(300)])
    table.loc[0, "kind"] = "seen by Dr Unique"
    card = train(table, terms="linear").card
    assert MARKUP in extract_text(card)
    assert not re.search(r"<script|<img|<i>cm|<b>\"high|P-00|Unique|src=\"|url\((?!#)|href=\"(?!data:|#)", card)


@pytest.mark.parametrize("unit", [1, 0.37])
def test_a_dominant_value_inside_the_range_has_the_largest_bar(unit):
    column = unit * np.repeat([1.0, 2, 3, 4, 5], [10, 20, 5, 55, 10])
    feature = Number(name="x", label="x", training_range=(column.min(), column.max()))
    histogram = compute_histogram(feature, column)
    edges, heights = compute_density(get_bin_edges(feature, histogram), histogram)
    index = heights.argmax()
    assert edges[index] + unit / 20 < 4 * unit <= edges[index + 1]


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_a_field_of_0_and_1_has_bars_in_the_ratio_of_its_shares_and_no_tick_between(share):
    column = 1.0 * (np.arange(100) < 100 * share)
    plot = plot_field(column)
    ((_, ys),) = read_paths(plot, "histogram")
    zero_height, one_height, _ = ys.max() - np.unique(ys)
    assert one_height / zero_height == pytest.approx(share / (1 - share), abs=0.002)
    assert read_ticks(plot, "x")[1] == ["0", "1"]


def test_a_proportion_has_ticks_between_0_and_1():
    assert len(read_ticks(plot_field(np.linspace(0, 1, 100)), "x")[1]) > 2


def test_a_wide_interval_of_a_level_is_drawn_whole():
    grid = np.array([[[-1.39, -0.04, 1.3]], [[-0.1, 0.1, 0.3]]])
    plot = parse_plot(plot_level_effects(grid, ["blue"]).plot.content)
    ((ends, _),) = read_paths(plot, "interval")
    np.testing.assert_allclose(convert_pixels(plot, "x", ends), [-1.39, 1.3, -0.1, 0.3], atol=0.005)
    frame = plot.find(".//clipPath/rect")
    assert 0 < ends.min() - float(frame.get("x")) < ends.max() - float(frame.get("x")) < float(frame.get("width"))


@pytest.mark.parametrize("ratios", [(0.535, 0.854, 1.36), (0.3, 0.5, 0.9), (1.1, 1.2, 1.3), (0.002, 3, 900)])
def test_an_odds_ratio_axis_labels_1_and_another_value(ratios):
    _, labels = read_ticks(parse_plot(plot_odds_ratios(np.array([ratios])).plot.content), "x")
    assert "1" in labels and len(labels) > 1
