"""A user's table, from training to its card and its evaluation."""

import json

import pandas as pd
import pytest

from logitserve.store.versions import Store
from tests.support.commands import CHURN, ROOT, run_cli
from tests.support.samples import MARKUP, make_binary_table

NEXT_YEAR = ROOT / "docs/examples/churn-next-year.csv"


def test_separation_by_several_columns_trains_and_few_events_warn():
    make_binary_table(24).assign(y=lambda t: (t.a > t.b).astype(int)).to_csv("table.csv", index=False)
    outcome = run_cli("train", "m", "--data", "table.csv", "--target", "y")
    assert outcome.status == 0 and "Too few events" in outcome.err


def test_the_card_is_one_file_in_which_names_stay_text(store):
    card = (Store.from_directory(store).load("awkward").directory / "report.html").read_text()
    assert "&lt;img src=x" in card
    for markup in (MARKUP, "<i>cm</i>", '<b>"high"', "<script", 'src="http', 'href="http'):
        assert markup not in card


def test_evaluate_finds_the_drift_and_measures_the_labels(store):
    result = json.loads(run_cli("evaluate", "churn", NEXT_YEAR, "--json", "--models", store).out)
    verdicts = {name: drift["verdict"] for name, drift in result["drift"].items()}
    assert verdicts.pop("monthly_charge") == "major" and set(verdicts.values()) == {"stable"}
    run_cli("score", "churn", NEXT_YEAR, "-o", "scored.csv", "--models", store)
    scored = pd.read_csv("scored.csv")
    assert result["metrics"]["accuracy"]["value"] == pytest.approx((scored.prediction == scored.Churned).mean())


def test_evaluate_without_labels_gives_drift_alone(store):
    pd.read_csv(CHURN).drop(columns="Churned").to_csv("rows.csv", index=False)
    result = json.loads(run_cli("evaluate", "churn", "rows.csv", "--json", "--models", store).out)
    assert result["metrics"] is None and max(drift["psi"] for drift in result["drift"].values()) < 1e-12
    assert "only drift" in run_cli("evaluate", "churn", "rows.csv", "--models", store).out
