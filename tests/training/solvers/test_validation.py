"""Folds, held-out metrics and the summary."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitserve.exceptions import InputError
from logitserve.training.data.dataset import Batch
from logitserve.training.data.folds import FOLD_COUNT, FoldRule, assign_stratified_folds
from logitserve.training.training_summary import describe_results
from tests.support.commands import run_cli
from tests.training.solvers.tables import simulate_table, train_model


@given(st.integers(0, 1000), st.integers(60, 300))
def test_folds_keep_an_id_together_and_balance_each_class(seed, id_count):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(id_count), rng.integers(1, 4, id_count))
    labels = (groups % 6 == 0).astype(int)
    frame = pd.DataFrame({"id": groups, "label": labels, "fold": assign_stratified_folds(labels, groups, rng)})
    assert frame.groupby("id")["fold"].nunique().max() == 1
    counts = frame.groupby(["label", "fold"])["id"].nunique().unstack()
    assert counts.shape == (2, FOLD_COUNT) and np.ptp(counts.to_numpy(), axis=1).max() <= 1


def test_ids_that_mix_the_classes_leave_the_folds_with_equal_class_shares():
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(20)
    labels = (rng.random(1200) < rng.beta(0.5, 0.5, 60)[groups]).astype(int)
    frame = pd.DataFrame({"id": groups, "label": labels, "fold": assign_stratified_folds(labels, groups, rng)})
    assert frame.groupby("id")["fold"].nunique().max() == 1
    assert np.ptp(frame.groupby("fold")["label"].mean()) < 0.05


def test_counts_are_split_across_the_folds_like_independent_rows():
    keys = np.arange(4000)
    batch = Batch(keys[:, None].astype(float), keys % 2, keys, counts=np.full(4000, 10.0))
    parts, folds = FoldRule(0, splits_counts=True).assign_folds(batch)
    counts = np.zeros((4000, FOLD_COUNT))
    counts[parts.groups, folds] = parts.counts
    assert (counts.sum(axis=1) == 10).all()
    np.testing.assert_allclose([counts.mean(axis=0), counts.var(axis=0)], [[2] * 5, [1.6] * 5], rtol=0.07)


def test_held_out_metrics_are_not_inflated_by_repeated_rows():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(40, 30))).add_prefix("x").assign(y=[0, 1] * 20, person=range(100, 140))
    assert train_model(pd.concat([noise] * 5), id="person", terms="linear").metrics["accuracy"]["value"] < 0.7


def test_ids_that_each_hold_both_classes_can_be_validated():
    table = pd.DataFrame({"patient_id": np.arange(200) // 4, "y": np.arange(200) % 2})
    model = train_model(table.assign(dose=table.y + np.random.default_rng(0).normal(size=200)), terms="linear")
    assert model.artifact.training.group_count == 50 and model.metrics["auc"]["low"] > 0.6


def test_a_class_that_few_ids_hold_is_too_small():
    table = simulate_table(200, lambda x: 0).assign(patient_id=np.arange(200) // 10)
    with pytest.raises(InputError, match="it has 3 ids"):
        train_model(table.assign(y=(table.patient_id < 3).astype(int)), id="patient_id")


def test_with_a_time_only_earlier_rows_predict_later_ones():
    table = simulate_table(1000, lambda x: 3 * x.a * np.where(x.index < 700, 1, -1), number_count=1)
    table["day"] = table.index
    assert train_model(table, terms="linear", drop="day").metrics["auc"]["low"] > 0.55
    model = train_model(table, terms="linear", time="day")
    assert model.metrics["auc"]["value"] < 0.55 and model.artifact.training.time_column == "day"


def test_a_time_that_leaves_a_class_untested_is_rejected():
    table = simulate_table(200, lambda x: np.where(x.index < 80, 0, -50)).assign(day=range(200))
    with pytest.raises(InputError, match="later half"):
        train_model(table, time="day")


@pytest.mark.parametrize("terms", ["auto", "linear"])
def test_the_threshold_reaches_the_sensitivity_on_new_rows(terms):
    table, new_rows = (simulate_table(6000, lambda x: 2 * x.a - 3, seed, number_count=1) for seed in (0, 1))
    model = train_model(table, sensitivity=0.9, terms=terms)
    assert model.metrics["sensitivity"]["value"] == pytest.approx(0.9, abs=0.01)
    predicted = model.predict(new_rows[new_rows.y == 1], notify=list).prediction.astype(int)
    assert predicted.mean() == pytest.approx(0.9, abs=0.04)


def test_a_category_of_many_levels_does_not_displace_other_fields_from_the_summary():
    table = simulate_table(600, lambda x: x.a, number_count=1)
    table.insert(0, "region", [f"region {index % 50}" for index in range(600)])
    summary = describe_results(train_model(table, terms="linear", category="region").artifact)
    assert "z, against x" in summary and "and 12 more" in summary


def test_with_rare_positives_the_summary_leads_with_sensitivity():
    simulate_table(3000, lambda x: x.a / 2 - 4.6, number_count=1).to_csv("rare.csv", index=False)
    outcome = run_cli("train", "m", "--data", "rare.csv", "--target", "y")
    assert "detects 0.0% of them" in outcome.out and outcome.out.index("Sensitivity") < outcome.out.index("Accuracy")
    assert "--sensitivity" in outcome.err
