"""Costs, prevalence and recalibration: from a model of one table to decisions in a population."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn import metrics

import logitserve
from tests.support.commands import ROOT, run_cli


def make_table(row_count, seed, intercept=-3.9, slope=1):
    """With the defaults, 5% of the rows are positive."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, row_count)).round(4)
    y = np.where(rng.random(row_count) < expit(intercept + slope * (1.3 * x + 0.8 * z)), "yes", "no")
    return pd.DataFrame({"x": x, "z": z, "y": y})


def train(table, **options):
    return logitserve.train(table, target="y", name="m", notify=lambda note: None, **{"terms": "linear"} | options)


def predict_logits(model, table):
    return logit(model.predict(table)["probability_yes"].to_numpy())


@pytest.fixture(scope="module")
def balanced_table():
    return make_table(30_000, seed=0).groupby("y").head(1000)


@pytest.fixture(scope="module")
def population():
    return make_table(15_000, seed=1)


@pytest.fixture(scope="module")
def parent(balanced_table):
    return train(balanced_table)


def run_recalibrate(table, *options):
    table.to_csv("new.csv", index=False)
    return run_cli("recalibrate", "m", "new.csv", *options)


def test_a_cost_ratio_sets_the_threshold_and_excludes_the_other_rules(balanced_table):
    assert train(balanced_table, config={"sensitivity": 0.9}, cost_ratio=4).threshold == 0.2
    with pytest.raises(logitserve.OptionError, match="sensitivity= or cost_ratio=, not both"):
        train(balanced_table, cost_ratio=4, sensitivity=0.9)


@pytest.mark.parametrize("options", [{"prevalence": 0.1}, {"points": "600:50:20"}, {"adverse": "a"}, {"cost_ratio": 2}])
def test_decisions_need_two_classes(options):
    with pytest.raises(logitserve.OptionError, match="is for two classes, but there are 3"):
        train(make_table(90, seed=0).assign(y=list("abc") * 30), **options)


@pytest.mark.parametrize("points", ["600", "600:0:20", "600:50:-20", "600:50:0.0", "a:b:c"])
def test_a_malformed_point_scale_is_rejected(balanced_table, points):
    with pytest.raises(logitserve.OptionError, match="such as 600:50:20"):
        train(balanced_table, points=points)


def test_train_prints_odds_ratios_with_the_intervals_of_statsmodels(balanced_table):
    table = balanced_table.assign(z=np.where(balanced_table["z"] > 0, "high", "low"))
    table.to_csv("rows.csv", index=False)
    printed = run_cli("train", "m", "--data", "rows.csv", "--target", "y", "--l2", 0, "--reference", "z=low").out
    fit = sm.Logit(table["y"] == "yes", sm.add_constant(table[["x"]].assign(z=(table["z"] == "high") * 1))).fit(disp=0)
    ratio, low, high = np.exp([fit.params["z"], *fit.conf_int().loc["z"]])
    assert re.search(rf"z +high, against low +{ratio:.2f} \({low:.2f} to {high:.2f}\) +<0.001", printed)


def test_a_prevalence_shifts_the_intercept_and_every_figure_to_the_population(balanced_table, population, parent):
    model = train(balanced_table, prevalence=0.05, cost_ratio=9)
    shifts = predict_logits(model, population) - predict_logits(parent, population)
    np.testing.assert_allclose(shifts, logit(0.05))
    result = model.evaluate(population)
    assert "not sampled by class" in result["notes"][0]
    assert (parent.evaluate(population)["calibration"]["verdict"], result["calibration"]["verdict"]) == (
        "miscalibrated",
        "calibrated",
    )
    assert max(each["psi"] for each in [*result["drift"].values(), result["probability_drift"]]) < 0.03
    labels, predictions = balanced_table["y"] == "yes", model.predict(balanced_table)
    for name, compute, column in [
        ("precision", metrics.precision_score, predictions["prediction"] == "yes"),
        ("log_loss", metrics.log_loss, predictions["probability_yes"]),
    ]:
        expected = compute(labels, column, sample_weight=np.where(labels, 0.05, 0.95))
        assert model.metrics[name]["value"] == pytest.approx(expected, rel=0.05)


def test_a_prevalence_accounts_for_sampling_weights(balanced_table):
    table = balanced_table.assign(w=np.where(balanced_table["y"] == "no", 3.0, 1.0))
    probabilities = train(table, weight="w", prevalence=0.05).predict(table)["probability_yes"]
    assert probabilities.groupby(table["y"]).mean() @ [0.95, 0.05] == pytest.approx(0.05, abs=0.003)


def test_a_retrain_that_drops_a_setting_is_held_back(balanced_table):
    balanced_table[::4].to_csv("rows.csv", index=False)
    command = ("train", "m", "--data", "rows.csv", "--target", "y", "--terms", "linear")
    settings = ["--prevalence 0.4", "--cost-ratio 4.0", "--points 600:50:20", "--adverse no"]
    flags = " ".join(settings).split()
    assert run_cli(*command, *flags).status == 0
    outcome = run_cli(*command)
    assert outcome.status == 1 and all(setting in outcome.err for setting in settings)
    assert run_cli(*command, *flags, "--seed", 1).status == 0


def test_a_retrain_on_the_original_rows_does_not_undo_a_recalibration(balanced_table):
    balanced_table[::4].to_csv("rows.csv", index=False)
    command = ("train", "m", "--data", "rows.csv", "--target", "y", "--terms", "linear", "--prevalence", 0.3)
    assert run_cli(*command).status == 0
    recalibration = run_recalibrate(balanced_table[1::5])
    assert "prevalence of 30.0%" in recalibration.err and "sampled by class" in recalibration.err
    versions = json.loads(run_cli("models", "--json").out)["models"]
    assert [each["rows"] for model in versions if model["name"] == "m" for each in model["versions"]] == [400, 500]
    assert "SHA-256 of the recalibration" in logitserve.load_model("m").card
    outcome = run_cli(*command)
    assert outcome.status == 1 and "the served version is recalibrated" in outcome.err
    balanced_table[::3].to_csv("rows.csv", index=False)
    assert "recalibrated" not in run_cli(*command).err


@pytest.mark.parametrize("method", ["intercept", "slope"])
def test_a_recalibration_and_its_intervals_equal_statsmodels(parent, method):
    table = make_table(600, seed=2, intercept=-1.5, slope=0.6)
    logits, labels, notes = predict_logits(parent, table), table["y"] == "yes", []
    model = parent.recalibrate(table, method=method, notify=notes.append)
    assert ["method='slope'" in str(note) for note in notes] == ([True] if method == "intercept" else [])
    design, offset = (sm.add_constant(logits), 0 * logits) if method == "slope" else (np.ones((600, 1)), logits)
    expected = sm.GLM(labels.to_numpy(), design, sm.families.Binomial(), offset=offset).fit(tol=1e-12)
    np.testing.assert_allclose(model.predict(table)["probability_yes"], expected.fittedvalues)
    intercept = model.artifact.recalibration.intercept
    assert (intercept.low, intercept.high) == pytest.approx(expected.conf_int()[0], rel=1e-5)

    def compute_variances(each):
        return np.square((logit(each.predict(table)["high_yes"]) - predict_logits(each, table)) / 1.959964)

    slope = expected.params[1] if method == "slope" else 1
    added = np.einsum("ij,jk,ik->i", design, expected.cov_params(), design)
    np.testing.assert_allclose(compute_variances(model), slope**2 * compute_variances(parent) + added, rtol=1e-5)
    assert model.provenance["parent"] == parent.version
    fitted_loss = metrics.log_loss(labels, expected.fittedvalues)
    assert fitted_loss < model.metrics["log_loss"]["value"] < fitted_loss + 0.01  # held out, so a little worse


def test_the_command_that_evaluate_gives_calibrates_the_model(parent, population):
    parent.save("my store")
    make_table(8000, seed=3).rename(columns={"y": "outcome", "x": "old x"}).to_csv("new rows.csv", index=False)
    options = ("--models", "my store", "--target", "outcome", "--map", "old x=x")
    command = run_cli("evaluate", "m", "new rows.csv", *options).out.splitlines()[-1].partition(": ")[2]
    assert shlex.split(command)[:2] == ["logitserve", "recalibrate"]
    assert run_cli(*shlex.split(command)[1:]).status == 0
    served = logitserve.load_model("m", models_directory="my store")
    result = served.evaluate(population)
    assert (served.provenance["parent"], result["calibration"]["verdict"]) == (parent.version, "calibrated")
    assert {each["verdict"] for each in [*result["drift"].values(), result["probability_drift"]]} == {"stable"}
    assert Path("my store/m", served.version, "config.toml").exists()
    assert served.estimator.predict_proba(population[["x", "z"]])[:, 1].mean() == pytest.approx(0.05, abs=0.01)
    notes = parent.evaluate(make_table(2000, seed=3, intercept=0, slope=0.4))["notes"]
    assert notes[-1].endswith("model.recalibrate(table, method='slope')")


def test_the_drift_baseline_is_the_new_table_even_beyond_the_training_range(parent):
    table = make_table(1000, seed=2, intercept=-1).assign(z=lambda table: table["z"] + 4)
    result = parent.recalibrate(table).evaluate(table)
    assert max(each["psi"] for each in [*result["drift"].values(), result["probability_drift"]]) < 1e-9


def test_a_recalibration_is_promoted_whatever_its_table_unless_asked_not_to(parent):
    parent.save("models")
    noise = make_table(30, seed=4, slope=0).assign(y=["yes"] * 2 + ["no"] * 28)
    assert not json.loads(run_recalibrate(noise, "--no-promote", "--json").out)["promoted"]
    outcome = run_recalibrate(noise, "--json")
    assert json.loads(outcome.out)["promoted"] and "only 2 rows" in outcome.err


def test_a_threshold_that_came_from_a_sensitivity_is_chosen_again(balanced_table, population):
    model = train(balanced_table, sensitivity=0.9).recalibrate(make_table(8000, seed=3))
    assert model.evaluate(population)["metrics"]["sensitivity"]["value"] == pytest.approx(0.9, abs=0.04)
    assert model.metrics["sensitivity"]["value"] == pytest.approx(0.9, abs=0.02)


def test_counts_recalibrate_as_their_rows_and_copies_of_an_id_add_no_precision(balanced_table):
    model = train(balanced_table.assign(n=1), count="n")
    table = make_table(300, seed=2, intercept=-1).assign(n=np.arange(300) % 4)
    expanded = table.loc[table.index.repeat(table["n"])].drop(columns="n")
    counted, expected = (model.recalibrate(each, method="slope").artifact.recalibration for each in (table, expanded))
    assert counted.slope.model_dump() == pytest.approx(expected.slope.model_dump())
    table = table.drop(columns="n").assign(patient_id=range(300))
    once, copied = (model.recalibrate(pd.concat([table] * count)).artifact.recalibration for count in (1, 4))
    assert copied.intercept.model_dump() == pytest.approx(once.intercept.model_dump())


def test_a_bundled_model_is_recalibrated_and_keeps_its_sensitivity():
    model = logitserve.load_model("tumor").recalibrate(pd.read_csv(ROOT / "training/data/tumor.csv"), method="slope")
    assert model.metrics["sensitivity"]["value"] == pytest.approx(0.98, abs=0.01)
    assert logitserve.load_model("tumor", model.save("store"), "store").threshold == model.threshold


def test_an_imported_model_is_recalibrated(population):
    coefficients = pd.DataFrame({"term": ["intercept", "x", "z"], "estimate": [0, 2.6, 1.6]})
    imported = logitserve.import_coefficients(coefficients, classes="no,yes", notify=lambda note: None)
    model = imported.recalibrate(make_table(8000, seed=3), target="y", method="slope")
    result = model.evaluate(population, target="y")
    assert (result["calibration"]["verdict"], result["drift"]["x"]["verdict"]) == ("calibrated", "stable")
    assert logitserve.load_model(model.name, model.save()).metrics == model.metrics


def test_the_training_file_cannot_recalibrate_but_that_of_a_recalibration_can_again(balanced_table):
    balanced_table[::4].to_csv("rows.csv", index=False)
    train("rows.csv").save("models")
    outcome = run_cli("recalibrate", "m", "rows.csv")
    assert outcome.status == 2 and "rows.csv is the table that m was trained on" in outcome.err
    assert [run_recalibrate(balanced_table[1::4], "--method", each).status for each in ("intercept", "slope")] == [0, 0]


def test_a_table_that_cannot_recalibrate_gets_an_error_with_its_cause(parent):
    parent.save("models")
    table = make_table(300, seed=2, intercept=0)
    separated = table.assign(y=np.where(predict_logits(parent, table) > 0, "yes", "no"))
    for outcome, expected in [
        (run_recalibrate(make_table(300, 2, intercept=0, slope=-1), "--method", "slope"), "must be positive"),
        (run_recalibrate(separated, "--method", "slope"), "--method intercept"),
        (run_recalibrate(table.assign(y="no")), 'no row of the class "yes"'),
        (run_recalibrate(table.rename(columns={"y": "outcome"})), "--target outcome"),
        (run_recalibrate(table.assign(x="none of it")), "no row that can be scored"),
    ]:
        assert outcome.status == 2 and expected in outcome.err
    assert logitserve.load_model("m").version == parent.version
