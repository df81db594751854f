"""A retrain is stored, but not promoted, where it is clearly worse, drops a setting or had a broken table."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from logitserve.store.versions import Store
from tests.support.commands import CHURN, run_cli, train
from tests.support.samples import make_binary_table

STORE = Path("store")


def retrain(table, *options):
    """Whether the new version is served, and what was printed to standard error."""
    table.to_csv("new.csv", index=False)
    outcome = run_cli("train", "m", "--data", "new.csv", "--target", "y", "--models", STORE, "--json", *options)
    report = json.loads(outcome.out)
    is_served = Store.from_directory(STORE).get_current_version("m") == report["version"]
    assert report["promoted"] == is_served == (not report["held_back"]) and outcome.status == (0 if is_served else 1)
    return is_served, " ".join([*report["held_back"], *outcome.err.splitlines()[-1:]])


def make_wide_table(row_count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 25))).add_prefix("x")
    return table.assign(y=(rng.logistic(size=row_count) < table.sum(axis=1) / 2).astype(int))


@pytest.mark.parametrize("table", [make_binary_table(), make_wide_table(400, 0)], ids=["narrow", "wide"])
def test_a_retrain_on_the_same_table_is_promoted(table):
    train(STORE, "m", "--target", "y", data=table)
    assert retrain(table)[0]


def test_a_much_lower_auc_is_held_back_with_both_values():
    served = train(STORE, "m", "--target", "y", data=make_binary_table(600))
    noisy = make_binary_table(600, seed=1)
    noisy.loc[::3, "y"] = noisy["y"].to_numpy()[::-1][::3]
    noisy.loc[1::3, "y"] = noisy["y"].to_numpy()[::-1][1::3]
    is_promoted, message = retrain(noisy)
    assert not is_promoted and "held-out AUC" in message and f"{served.model.metrics['auc'].value:.3f}" in message
    assert "logitserve promote m" in message


def test_a_worse_log_loss_on_the_same_rows_is_held_back():
    table = make_binary_table(1000)
    train(STORE, "m", "--target", "y", data=table)
    is_promoted, message = retrain(table, "--l2", "500")  # Shrinkage keeps the ranking, and so the AUC.
    assert not is_promoted and "held-out log-loss" in message and "AUC" not in message


def test_levels_are_compared_by_name():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice(["north", "south", "west"], 600)})
    table["y"] = (rng.logistic(size=600) < table["site"].map({"north": 2, "south": -2, "west": 0})).astype(int)
    train(STORE, "m", "--target", "y", data=table)
    extended = pd.concat([table, table[table["site"] == "west"].head(30).assign(site="east")])
    assert "held-out log-loss" in retrain(extended, "--l2", "300")[1]


@pytest.mark.parametrize("rule", [("--sensitivity", "0.9"), ("--threshold", "0.3")])
def test_a_threshold_rule_is_dropped_only_on_request(rule):
    table = make_binary_table()
    train(STORE, "m", "--target", "y", *rule, data=table)
    is_promoted, message = retrain(table)
    assert not is_promoted and " ".join(rule) in message and "--threshold 0.5" in message
    assert retrain(table, "--threshold", "0.5")[0]


def make_loans(row_count=5000, seed=0, shift=0.0):
    """About 5% default."""
    rng = np.random.default_rng(seed)
    debt, income = rng.normal(50, 10, size=(2, row_count)).round(1)
    logits = -3.9 + (debt + shift - 50) / 9 - (income - 50) / 11
    return pd.DataFrame({"debt": debt + shift, "income": income, "y": (rng.logistic(size=row_count) < logits) * 1})


def undersample(table):
    positives = table[table["y"] == 1]
    return pd.concat([positives, table[table["y"] == 0].head(len(positives))])


@pytest.mark.parametrize(
    ("break_table", "reason"),
    [
        (lambda table: table.assign(y=1 - table["y"]), "served version's AUC on this table is 0.1"),
        (lambda table: table.assign(debt=table["income"], income=table["debt"]), "two columns swapped"),
        (lambda table: table.assign(debt=table["debt"] * 100), "a typical debt is"),
        (lambda table: table.assign(income=table["income"] / 10), "a typical income is"),
        (lambda table: table.head(400), "it has 400 rows, against the served version's 5,000"),
        (undersample, "1 is 50.0% of its rows"),
    ],
)
def test_a_retrain_on_a_broken_table_is_held_back(break_table, reason):
    train(STORE, "m", "--target", "y", "--terms", "linear", data=make_loans())
    is_promoted, message = retrain(break_table(make_loans(6000, seed=1)), "--terms", "linear")
    assert not is_promoted and reason in message


@pytest.mark.parametrize("is_inverted", [False, True])
def test_an_inverted_flag_is_held_back_but_a_changed_effect_is_not(is_inverted):
    def make_table(seed, effect):
        rng = np.random.default_rng(seed)
        x, has_record = rng.normal(size=5000), rng.random(5000) < 0.2
        y = rng.logistic(size=5000) < 1.6 * x + effect * (has_record - 0.2)
        return pd.DataFrame({"x": x, "record": has_record, "y": y * 1})

    train(STORE, "m", "--target", "y", "--terms", "linear", data=make_table(0, 2))
    table = make_table(1, 2 if is_inverted else -2)
    is_promoted, message = retrain(table.assign(record=table["record"] ^ is_inverted), "--terms", "linear")
    assert is_promoted != is_inverted and ("major drift in record" in message) == is_inverted


@pytest.mark.parametrize("option", [("--increasing", "debt"), ("--terms", "scorecard")])
def test_a_dropped_direction_or_scorecard_is_held_back(option):
    table = make_loans(2000)
    train(STORE, "m", "--target", "y", *option, data=table)
    is_promoted, message = retrain(table)
    assert not is_promoted and " ".join(option) in message
    assert retrain(table, *option, "--seed", 1)[0]


def test_class_odds_are_compared_after_sampling_weights():
    train(STORE, "m", "--target", "y", "--terms", "linear", data=make_loans())
    table = make_loans(12_000, seed=1)
    sample = undersample(table)
    sample["w"] = np.where(sample["y"] == 1, 1, (table["y"] == 0).sum() / (sample["y"] == 0).sum())
    assert retrain(sample, "--terms", "linear", "--weight", "w")[0]
    is_promoted, message = retrain(sample, "--terms", "linear", "--drop", "w")
    assert not is_promoted and "1 is 50.0% of its rows" in message


def test_drift_alone_holds_nothing_back():
    train(STORE, "m", "--target", "y", "--terms", "linear", data=make_loans())
    assert retrain(make_loans(seed=1, shift=10), "--terms", "linear")[0]
    train(STORE, "churn", "--target", "Churned", "--data", CHURN)
    next_year = CHURN.with_name("churn-next-year.csv")
    assert run_cli("train", "churn", "--target", "Churned", "--data", next_year, "--models", STORE).status == 0


def test_a_table_from_another_course_replaces_the_bundled_exam():
    marks = pd.DataFrame(np.random.default_rng(0).integers(20, 100, (22, 2)), columns=["mark1", "mark2"])
    marks.assign(result=(marks.sum(axis=1) > 125) * 1).to_csv("marks.csv", index=False)
    assert run_cli("train", "exam", "--data", "marks.csv", "--target", "result").status == 0
