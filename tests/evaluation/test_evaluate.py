"""`logitserve evaluate`, from a table to its JSON, its text and its report."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from scipy.special import expit
from sklearn import metrics
from statsmodels.stats.proportion import confint_proportions_2indep

import logitserve
from logitserve.store.versions import Store
from tests.evaluation.pages import extract_text, read_marks, read_table
from tests.support.commands import run_cli
from tests.support.samples import MARKUP
from tests.tables.cluster import start_cluster


def make_table(row_count=1500, seed=0, intercept=-1):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, row_count)).round(4)
    y = np.where(rng.random(row_count) < expit(intercept + 1.5 * x + z), "yes", "no")
    return pd.DataFrame({"x": x, "z": z, "colour": rng.choice(["Red", "Blue", MARKUP], row_count), "y": y})


def train(table, **options):
    return logitserve.train(table, target="y", name="m", terms="linear", notify=lambda note: None, **options)


@pytest.fixture(scope="module")
def model():
    return train(make_table())


@pytest.fixture
def run_evaluate(model):
    model.save("store")

    def run(table, *options):
        table.to_csv("rows.csv", index=False)
        return run_cli("evaluate", "m", "rows.csv", "--models", "store", *options)

    return run


def test_a_model_that_predicts_twice_the_observed_rate_is_miscalibrated(model, run_evaluate):
    table = make_table(seed=1, intercept=-2.4)
    result = json.loads(run_evaluate(table, "--json").out)
    probabilities = model.predict(table)["probability_yes"]
    assert result["metrics"]["auc"]["value"] == pytest.approx(metrics.roc_auc_score(table["y"], probabilities))
    assert result["metrics"]["log_loss"]["value"] == pytest.approx(metrics.log_loss(table["y"], probabilities))
    assert result["calibration"]["observed"] == pytest.approx((table["y"] == "yes").mean())
    assert result["calibration"]["expected"] == pytest.approx(probabilities.mean())
    assert run_evaluate(table).out.splitlines()[2] == "Calibration: miscalibrated"
    assert {drift["verdict"] for drift in result["drift"].values()} == {"stable"}


def test_without_labels_it_gives_drift_and_the_option_in_each_syntax(model, run_evaluate):
    table = make_table(seed=1).rename(columns={"y": "outcome"}).assign(x=lambda table: table["x"] + 1)
    result = model.evaluate(table)
    assert (result["metrics"], result["calibration"], result["labelled"]) == (None, None, 0)
    assert [result["drift"][name]["verdict"] for name in "xz"] == ["major", "stable"]
    assert result["probability_drift"]["verdict"] == "major"
    assert "target='outcome'" in result["notes"][0]
    assert "--target outcome" in json.loads(run_evaluate(table, "--json").out)["notes"][0]
    assert "--target outcome" in run_evaluate(table).out
    assert model.evaluate(table, target="outcome")["labelled"] == 1500


def test_rows_that_fail_are_counted_and_an_unseen_level_is_drift(run_evaluate):
    table = make_table(seed=1)
    table.loc[500:999, "colour"], table.loc[:9, "y"] = "Green", None
    result = json.loads(run_evaluate(table, "--json").out)
    assert (result["rows"], result["failed"], result["labelled"]) == (1500, 500, 990)
    assert result["drift"]["colour"]["verdict"] == "major"
    assert "line 502" in result["notes"][0]


def test_bad_input_gets_an_error_with_its_cause(run_evaluate):
    table = make_table(100)
    for outcome, expected in [
        (run_evaluate(table.assign(y=["no"] * 40 + ["maybe"] * 60)), 'line 42: the label is "maybe"'),
        (run_evaluate(table.assign(x="none of it")), "no row that can be scored"),
        (run_evaluate(table, "--by", "x"), "--by has more than 50"),
        (run_evaluate(table, "--by", "absent"), "no column 'absent' for --by"),
        (run_evaluate(table, "--report", "rows.csv"), "is the input"),
    ]:
        assert outcome.status == 2
        assert expected in outcome.err


def test_subgroups_equal_evaluations_of_their_rows(model):
    table = make_table(seed=1)
    table.loc[:99, "colour"] = table["colour"].str.replace("Red", " RED")
    subgroups = model.evaluate(table, by="Colour")["subgroups"]
    assert set(subgroups) == {"Red", "Blue", MARKUP}
    expected = model.evaluate(table[table["colour"].isin(["Red", " RED"])])
    for name in ("rows", "labelled", "calibration", "metrics"):
        assert subgroups["Red"][name] == expected[name]


@pytest.mark.parametrize("adverse", ["yes", "no"])
def test_selection_rates_and_impact_ratios_equal_fairlearns(model, run_evaluate, adverse):
    table = make_table(seed=1).assign(group=lambda table: np.where(table["z"] > 0, "high", "low"))
    table.loc[table.index[table["z"].abs() < 0.03], "group"], table.loc[:99, "y"] = "rare", None
    options = ("--by", "group", "--threshold", 0.3, "--adverse", adverse.upper())
    result, is_selected = json.loads(run_evaluate(table, *options, "--json").out), model.predict(table, threshold=0.3)
    predicted, subgroups = is_selected["prediction"], result["subgroups"]
    rate = partial(fairlearn.selection_rate, pos_label="yes")
    rates = fairlearn.MetricFrame(
        metrics={"rate": rate}, y_true=predicted, y_pred=predicted, sensitive_features=table["group"]
    )
    assert {name: each["selection_rate"]["value"] for name, each in subgroups.items()} == pytest.approx(
        rates.by_group["rate"].to_dict()
    )
    is_spared = predicted != adverse
    expected = fairlearn.demographic_parity_ratio(is_spared, is_spared, sensitive_features=table["group"])
    lowest, *_, highest = sorted(subgroups, key=lambda name: subgroups[name]["impact_ratio"]["value"])
    counts = is_spared.groupby(table["group"]).agg(["sum", "size"])
    low, high = confint_proportions_2indep(*counts.loc[lowest], *counts.loc[highest], method="score", compare="ratio")
    assert subgroups[lowest]["impact_ratio"]["value"] == pytest.approx(expected)
    assert subgroups[lowest]["impact_ratio"] == pytest.approx({"value": expected, "low": low, "high": high}, rel=0.02)
    assert [name for name, each in subgroups.items() if each["small"]] == ["rare"]
    text = run_evaluate(table, *options).out
    assert result["adverse"] == adverse and f'"{adverse}", the adverse class' in text and "rare (small)" in text


def test_a_threshold_changes_the_decisions_and_hides_those_of_training(model):
    table = make_table(seed=1)
    result, predicted = model.evaluate(table, threshold=0.2), model.predict(table, threshold=0.2)["prediction"]
    expected = metrics.precision_score(table["y"], predicted, pos_label="yes")
    assert (result["threshold"], result["metrics"]["precision"]["value"]) == (0.2, pytest.approx(expected))
    assert "auc" in result["training_metrics"] and "sensitivity" not in result["training_metrics"]
    assert "precision" not in model.evaluate(table, threshold=1, report="r.html")["metrics"]


def test_a_column_of_probabilities_compares_as_its_model_does(model, run_evaluate):
    other, table = train(make_table(), drop="z"), make_table(seed=1)
    other.save("store", promote=False)
    table["old"] = other.predict(table)["probability_yes"]
    actual, expected = (
        json.loads(run_evaluate(table, *options, "--json").out)["comparison"]
        for options in (("--against-column", "old"), ("--against", other.version))
    )
    assert (actual["version"], actual["verdict"]) == ("old", "better")
    for name, difference in expected["differences"].items():
        assert actual["differences"][name] == pytest.approx(difference)
    table["old"] = table["old"].round(1).mask(table.index < 100)
    rounded = model.evaluate(table, against_column="old")["comparison"]
    loss = metrics.log_loss(table["y"][100:], table["old"][100:])
    assert (rounded["rows"], rounded["metrics"]["log_loss"]["value"]) == (1400, pytest.approx(loss))
    outcome = run_evaluate(table.assign(old=640), "--against-column", "old")
    assert 'line 2: old is "640", but must be the probability of "yes"' in outcome.err


def test_one_extreme_row_is_named_and_does_not_decide_the_slope(model, run_evaluate):
    table = make_table(3357, seed=1)
    expected = model.evaluate(table)
    table.loc[40, ["x", "y"]] = 9999, "no"
    actual = json.loads(run_evaluate(table, "--json").out)
    assert actual["calibration"]["slope"] == pytest.approx(expected["calibration"]["slope"], abs=0.03)
    assert (expected["notes"], actual["calibration"]["verdict"]) == ([], "calibrated")
    assert "line 42 is an extreme row" in actual["notes"][0]


def test_many_rejected_rows_lead_the_result_and_allow_no_good_verdict(run_evaluate):
    table = make_table(3000, seed=1)
    table.loc[:1599, "colour"] = "Green"
    title, _, verdict, *_ = run_evaluate(table).out.splitlines()
    assert title.endswith("3,000 rows, of which 1,600 could not be scored")
    assert verdict == "Calibration: too few rows"


def test_check_fails_on_a_bad_verdict_or_on_none(run_evaluate):
    table = make_table(seed=1)
    assert run_evaluate(table, "--check").status == 0
    for rows, expected in [
        (make_table(seed=1, intercept=-2.4), "miscalibrated"),
        (table[:30], "too few rows"),
        (table.drop(columns="y"), "no row has a label"),
        (table.assign(colour="Red"), "drift in colour"),
    ]:
        outcome = run_evaluate(rows, "--check")
        assert (outcome.status, run_evaluate(rows).status) == (1, 0)
        assert expected in outcome.err
    for old, expected in [(None, "too few rows can be compared"), ((table["y"] == "yes") * 1, "worse than old")]:
        outcome = run_evaluate(table.assign(old=old), "--check", "--against-column", "old")
        assert outcome.status == 1 and expected in outcome.err


def test_a_weighted_sample_has_not_drifted_from_its_population():
    def draw_sample(seed):
        table = make_table(12_000, seed).assign(w=lambda table: np.where(table["x"] < 0.8, 8.0, 1.0))
        return table[np.random.default_rng(seed + 10).random(len(table)) < 1 / table["w"]]

    model = train(draw_sample(0), weight="w")
    for table in (make_table(seed=1), draw_sample(2)):
        result = model.evaluate(table)
        assert (result["drift"]["x"]["verdict"], result["probability_drift"]["verdict"]) == ("stable", "stable")
    assert model.evaluate(draw_sample(2).drop(columns="w"))["drift"]["x"]["verdict"] == "major"
    assert model.evaluate(make_table(40, seed=3).assign(w=1e6))["drift"]["x"]["verdict"] in ("stable", "too few rows")


def test_a_comparison_is_paired_whatever_the_other_versions_fields_and_class_order(model, run_evaluate):
    other = train(make_table(), drop="z", positive="no")
    other.save("store", promote=False)
    table = make_table(seed=1)
    comparison = json.loads(run_evaluate(table, "--against", other.version, "--json").out)["comparison"]
    own_loss, other_loss = (metrics.log_loss(table["y"], m.predict(table)["probability_yes"]) for m in (model, other))
    assert comparison["differences"]["log_loss"]["value"] == pytest.approx(own_loss - other_loss)
    accuracy = (other.predict(table)["prediction"] == table["y"]).mean()
    assert comparison["metrics"]["accuracy"]["value"] == pytest.approx(accuracy)
    assert (comparison["version"], comparison["rows"], comparison["verdict"]) == (other.version, 1500, "better")
    assert "no clear difference" in run_evaluate(table, "--against", model.version).out


def test_the_id_column_of_training_clusters_the_intervals():
    table = make_table(300).assign(visitor=[f"v{index}" for index in range(300)])
    model = train(pd.concat([table] * 2), id="visitor")
    once, copied = (model.evaluate(pd.concat([table] * count))["metrics"]["auc"] for count in (1, 5))
    assert copied == pytest.approx(once)


def test_a_frequency_table_counts_as_its_rows():
    table = make_table(400).assign(frequency=np.arange(400) % 4)
    model = train(table, count="frequency")
    counted = model.evaluate(table)
    expanded = model.evaluate(table.loc[table.index.repeat(table["frequency"])].drop(columns="frequency"))
    for section, name in [("metrics", "auc"), ("estimated_metrics", "brier"), ("drift", "x")]:
        assert counted[section][name] == pytest.approx(expanded[section][name])
    for use_table in (model.evaluate, partial(train, count="frequency")):
        with pytest.raises(logitserve.InputError, match=r'frequency is "0\.5", but must be a whole number'):
            use_table(table.assign(frequency=0.5))


def test_labels_match_in_any_known_spelling():
    model, marks = logitserve.load_model("exam"), {"mark1": [30, 90, 95], "mark2": [35, 90, 80]}
    for labels in (["FAIL", "pass", "Pass "], ["0.0e+00", "1.0e+00", "1"], [0.0, 1.0, 1.0]):
        assert model.evaluate(pl.DataFrame(marks | {"class": labels}))["metrics"]["accuracy"]["value"] == 1


def test_a_label_that_two_spellings_share_is_decided_by_the_whole_table(model):
    artifact = model.artifact.model_copy(update={"spellings": [["1", "2"], ["0", "1"]]})
    table = make_table(seed=1)
    Path("parts").mkdir()
    for label, part in table.assign(y=(table["y"] == "yes") * 1).groupby("y"):
        part.to_csv(f"parts/{label}.csv", index=False)
    actual = logitserve.Model(artifact, "v", {}, Store.from_directory("store")).evaluate("parts")
    assert actual["metrics"]["auc"] == pytest.approx(model.evaluate(table)["metrics"]["auc"])


def test_published_coefficients_are_validated_without_training_metrics_or_drift():
    coefficients = pd.DataFrame({"term": ["intercept", "x", "z"], "estimate": [-1, 1.5, 1]})
    imported = logitserve.import_coefficients(coefficients, classes="no,yes", notify=lambda note: None)
    result = imported.evaluate(make_table(seed=1), target="y", report="report.html")
    assert (result["drift"], result["training_metrics"], result["calibration"]["verdict"]) == ({}, {}, "calibrated")
    assert "held out" not in extract_text(Path("report.html").read_text())


def test_the_report_plots_the_results(run_evaluate, draw_plots):
    outcome = run_evaluate(make_table(seed=1, intercept=-2.4), "--json", "--by", "colour", "--report", "report.html")
    result, page = json.loads(outcome.out), Path("report.html").read_text()
    ((expected, observed),) = read_marks(page, 'id="calibration-curve"', "points")
    assert (observed < expected).all()
    np.testing.assert_allclose(observed, [point["observed"] for point in result["curves"]["calibration"]], atol=0.002)
    (thresholds, benefits), _ = read_marks(page, 'id="decision-curve"', "line")
    decision = pd.DataFrame(result["curves"]["decision"])
    np.testing.assert_allclose(
        benefits, np.interp(thresholds, decision["threshold"], decision["net_benefit"]), atol=0.002
    )
    assert MARKUP in [row[0] for row in read_table(page, "stacked parts")]
    assert MARKUP not in page and "<script" not in page


def test_dask_gives_the_result_of_one_machine(model):
    table = pl.from_pandas(make_table(60_000, seed=1)).with_columns(customer_id=pl.int_range(pl.len()) % 9000)
    Path("parts").mkdir()
    for index, part in enumerate(table.sort("y").iter_slices(20_000)):
        part.write_parquet(f"parts/{index}.parquet")
    with start_cluster(worker_count=1) as cluster:
        actual = model.evaluate(Path("parts").resolve(), by="colour", scheduler=cluster.address)
    expected = model.evaluate(table, by="colour")
    assert (actual["rows"], actual["drift"]) == (60_000, expected["drift"])
    assert actual["calibration"]["slope_interval"] == pytest.approx(expected["calibration"]["slope_interval"])
    assert actual["metrics"]["auc"] == pytest.approx(expected["metrics"]["auc"])
    assert actual["subgroups"]["Red"]["metrics"]["auc"] == pytest.approx(expected["subgroups"]["Red"]["metrics"]["auc"])
