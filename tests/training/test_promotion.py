"""A retrain is stored, but not promoted, where it is clearly worse or would drop a threshold rule."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from logitserve.store.versions import Store
from tests.support.commands import run_cli, train
from tests.support.samples import make_binary_table

STORE = Path("store")


def retrain(table, *options):
    """Whether the new version is served, and what was printed to standard error."""
    table.to_csv("new.csv", index=False)
    outcome = run_cli("train", "m", "--data", "new.csv", "--target", "y", "--models", STORE, *options)
    assert outcome.status == 0, outcome.err
    store = Store.from_directory(STORE)
    versions = store.load_versions("m")
    return store.get_current_version("m") == versions[0].version, outcome.err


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
