"""The monitor's aggregates, checked against scikit-learn on the same rows."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import logitserve
from logitserve.exceptions import OptionError
from logitserve.monitoring import monitor, outcome_reading
from logitserve.monitoring.monitor_summary import describe_monitoring
from logitserve.monitoring.options import MonitorOptions
from logitserve.options import parse_options
from logitserve.reports.monitor_page import render_monitoring_report
from tests.monitoring.simulation import (
    log_outcomes,
    log_predictions,
    predict_table,
    run_monitor,
    simulate_applicants,
    store_variant,
)

pytestmark = pytest.mark.usefixtures("simulated_clock")


def get_labels(table):
    return (table["result"] == "default").to_numpy()


def scale_weights(store, factor, **options):
    return store_variant(store, weights=(np.array(store.load("loans").model.weights) * factor).tolist(), **options)


def test_metrics_cover_every_batch_and_window(loans_store, any_log, monkeypatch):
    monkeypatch.setattr(monitor, "_CELLS_PER_BATCH", 6 * 70)
    monkeypatch.setattr(outcome_reading, "_OUTCOMES_PER_BATCH", 90)
    table, served = simulate_applicants(600, seed=1), loans_store.load("loans")
    probabilities = np.concatenate([log_predictions(any_log, served, table[200 * i :][:200], i) for i in range(3)])
    log_outcomes(any_log, table[:400])

    result = run_monitor(loans_store, any_log)
    labels = get_labels(table)
    assert (result.rows, result.labelled, result.versions) == (600, 400, {served.version: 600})
    assert result.metrics["auc"].value == pytest.approx(roc_auc_score(labels[:400], probabilities[:400]))
    assert result.metrics["log_loss"].value == pytest.approx(log_loss(labels[:400], probabilities[:400]))
    assert result.calibration.observed == pytest.approx(labels[:400].mean())
    assert result.estimated_metrics["accuracy"].value == pytest.approx(
        np.maximum(probabilities, 1 - probabilities).mean()
    )
    assert [(w.since.day, w.rows, w.labelled) for w in result.windows] == [(2, 200, 200), (3, 200, 200), (4, 200, 0)]
    assert result.windows[1].metrics["auc"].value == pytest.approx(
        roc_auc_score(labels[200:400], probabilities[200:400])
    )

    middle = run_monitor(loans_store, any_log, since="2026-03-03", until="2026-03-03")
    assert (middle.rows, middle.metrics) == (200, result.windows[1].metrics)


def test_drift_is_what_evaluate_gives(loans_store, sqlite_log):
    table = simulate_applicants(500, seed=2, max_age=50)
    log_predictions(sqlite_log, loans_store.load("loans"), table)
    model = logitserve.load_model("loans", models_directory=loans_store.directories[0])
    table.write_csv("applicants.csv")
    expected = model.evaluate("applicants.csv", notify=lambda note: None)
    result = run_monitor(loans_store, sqlite_log).model_dump(mode="json")
    assert (result["drift"], result["probability_drift"]) == (expected["drift"], expected["probability_drift"])
    assert result["probability_drift"] is not None


@pytest.mark.parametrize("seed", range(10, 20))
def test_an_unshifted_stream_raises_no_alarm(loans_store, sqlite_log, seed):
    table = simulate_applicants(523, seed)
    log_predictions(sqlite_log, loans_store.load("loans"), table)
    log_outcomes(sqlite_log, table)
    result = run_monitor(loans_store, sqlite_log)
    assert (result.verdict, result.drifted_fields) == ("stable", [])


def test_a_recent_shift_raises_the_verdict_after_a_long_stable_history(loans_store, sqlite_log):
    served = loans_store.load("loans")
    log_predictions(sqlite_log, served, simulate_applicants(12_000, seed=1))
    log_predictions(sqlite_log, served, simulate_applicants(523, seed=2, max_age=24), day=1)
    result = run_monitor(loans_store, sqlite_log)
    assert (result.verdict, result.drifted_fields) == ("drift", ["age"])
    assert [each.drift["age"].verdict for each in (result, result.windows[1])] == ["stable", "major"]
    assert result.recent_inputs == result.windows[1]
    assert run_monitor(loans_store, sqlite_log, until="2026-03-02").verdict == "stable"

    assert str(describe_monitoring(result)).startswith("Verdict: drift. The latest 523 rows differ")
    assert "The latest 523 rows differ" in render_monitoring_report(result)


@pytest.mark.parametrize("change", ["base rate", "ranking"])
def test_outcomes_show_a_change_that_the_inputs_do_not(loans_store, sqlite_log, change):
    table = simulate_applicants(800, seed=3, logit_shift=1.0 if change == "base rate" else 0.0)
    log_predictions(sqlite_log, loans_store.load("loans"), table)
    assert run_monitor(loans_store, sqlite_log).verdict == "stable"
    log_outcomes(sqlite_log, table if change == "base rate" else table.with_columns(pl.col("result").shuffle(0)))
    result = run_monitor(loans_store, sqlite_log)
    assert (result.verdict, result.drifted_fields) == ("degraded", [])


def test_a_case_is_the_latest_prediction_of_an_id_on_a_day(loans_store, any_log, monkeypatch):
    monkeypatch.setattr(monitor, "_CELLS_PER_BATCH", 6 * 70)
    served, first = loans_store.load("loans"), simulate_applicants(100, seed=1)
    second, third = (simulate_applicants(100, seed).with_columns(first["id"]) for seed in (2, 3))
    log_outcomes(any_log, first)  # before any prediction, so they join the first day's cases
    probabilities = [log_predictions(any_log, served, first)]
    probabilities.append(log_predictions(any_log, served, pl.concat([second, third]), day=1)[100:])
    log_predictions(any_log, served, second.with_columns(id=None), day=1)
    log_outcomes(any_log, third, day=1)
    result = run_monitor(loans_store, any_log)
    assert [(window.rows, window.labelled) for window in result.windows] == [(100, 100), (200, 100)]
    for window, table, expected in zip(result.windows, (first, third), probabilities, strict=True):
        assert window.metrics["log_loss"].value == pytest.approx(log_loss(get_labels(table), expected))

    log_outcomes(any_log, second, day=0)  # a correction
    corrected = run_monitor(loans_store, any_log).windows[0].metrics["log_loss"]
    assert corrected.value == pytest.approx(log_loss(get_labels(second), probabilities[0]))


def test_what_if_rows_and_unmatched_outcomes_are_left_out(loans_store, sqlite_log):
    served, tables = loans_store.load("loans"), [simulate_applicants(50, seed) for seed in (1, 2)]
    log_predictions(sqlite_log, served, tables[0])
    log_predictions(sqlite_log, served, tables[1], is_monitored=False)
    log_predictions(sqlite_log, served, tables[1], day=1, is_monitored=False)
    log_outcomes(sqlite_log, pl.concat(tables))
    result = run_monitor(loans_store, sqlite_log)
    assert (result.rows, result.labelled) == (50, 50)
    assert result.unmatched == 50 and "the id and the day of 50 of the outcomes" in str(describe_monitoring(result))


def test_after_a_promotion_each_version_is_judged_and_compared_under_its_own_name(loans_store, sqlite_log):
    table, old = simulate_applicants(1200, seed=4), loans_store.load("loans")
    old_probabilities = log_predictions(sqlite_log, old, table)
    log_outcomes(sqlite_log, table)
    new = scale_weights(loans_store, -1, promote=True)
    new_probabilities, labels = predict_table(new.model, table).probabilities[:, 1], get_labels(table)
    for own_count in (0, 3):
        result = run_monitor(loans_store, sqlite_log, against=old.version)
        assert (result.version, result.verdict, result.rows, result.metrics) == (new.version, "too few rows", 0, None)
        assert (result.comparison.verdict, result.comparison.rows) == ("worse", 1200 + own_count)
        log_predictions(sqlite_log, new, table[:3])
    log_predictions(sqlite_log, new, table[:600])  # on the same day, so each outcome belongs to a case of both

    result, old_result = run_monitor(loans_store, sqlite_log), run_monitor(loans_store, sqlite_log, version=old.version)
    assert result.versions == {old.version: 1200, new.version: 600}
    assert result.metrics["auc"].value == pytest.approx(roc_auc_score(labels[:600], new_probabilities[:600]))
    assert old_result.metrics["auc"].value == pytest.approx(roc_auc_score(labels, old_probabilities))
    assert (result.verdict, old_result.verdict) == ("degraded", "stable")


def test_rows_of_a_version_with_other_classes_are_left_out(loans_store, sqlite_log):
    renamed = store_variant(loans_store, classes=["good", "bad"], probability_histograms={})
    log_predictions(sqlite_log, renamed, simulate_applicants(30, seed=1))
    log_predictions(sqlite_log, loans_store.load("loans"), simulate_applicants(40, seed=2))
    result = run_monitor(loans_store, sqlite_log)
    assert (result.rows, result.versions[renamed.version]) == (40, 30)
    with pytest.raises(OptionError, match="has the classes good, bad"):
        run_monitor(loans_store, sqlite_log, against=renamed.version)


@pytest.mark.parametrize("swaps_classes", [False, True])
def test_a_challenger_is_compared_on_the_same_rows(loans_store, sqlite_log, swaps_classes):
    table, served = simulate_applicants(1000, seed=5), loans_store.load("loans")
    expected = predict_table(scale_weights(loans_store, 3).model, table).probabilities[:, 1]
    challenger = scale_weights(loans_store, 3)
    if swaps_classes:
        challenger = scale_weights(loans_store, -3, classes=served.model.classes[::-1])
    probabilities, labels = log_predictions(sqlite_log, served, table), get_labels(table)
    log_outcomes(sqlite_log, table)
    comparison = run_monitor(loans_store, sqlite_log, against=challenger.version).comparison
    difference = log_loss(labels, probabilities) - log_loss(labels, expected)
    assert comparison.differences["log_loss"].value == pytest.approx(difference)
    assert (comparison.rows, comparison.verdict) == (1000, "better")


def test_rows_that_a_challenger_rejects_are_omitted_and_reported(loans_store, sqlite_log):
    table, served = simulate_applicants(300, seed=6), loans_store.load("loans")
    features = [f.model_copy(update={"maximum": 60.0}) if f.name == "age" else f for f in served.model.features]
    challenger = store_variant(loans_store, features=features)
    log_predictions(sqlite_log, served, table)
    log_outcomes(sqlite_log, table)
    result, rejected_count = run_monitor(loans_store, sqlite_log, against=challenger.version), (table["age"] > 60).sum()
    assert result.comparison.rows == 300 - rejected_count
    assert any(f"omits {rejected_count} rows" in str(note) for note in result.notes)


def test_a_challenger_with_another_threshold_gets_a_note(loans_store, sqlite_log):
    log_predictions(sqlite_log, loans_store.load("loans"), table := simulate_applicants(100, seed=5))
    log_outcomes(sqlite_log, table)
    for threshold, is_noted in [(0.2, True), (0.5, False)]:
        notes = run_monitor(
            loans_store, sqlite_log, against=store_variant(loans_store, threshold=threshold).version
        ).notes
        assert any(f"has the threshold {threshold}, against 0.5" in str(note) for note in notes) == is_noted


def test_a_long_period_has_weekly_windows(loans_store, sqlite_log):
    for day in (0, 6, 7, 40):
        log_predictions(sqlite_log, loans_store.load("loans"), simulate_applicants(20, seed=day), day)
    windows = [(w.since, w.until, w.rows) for w in run_monitor(loans_store, sqlite_log).windows]
    assert windows[:2] == [(date(2026, 3, 2), date(2026, 3, 8), 40), (date(2026, 3, 9), date(2026, 3, 9), 20)]
    assert len(run_monitor(loans_store, sqlite_log, until="2026-03-20").windows) == 3


def test_under_ten_rows_give_no_aggregate(loans_store, sqlite_log):
    table = simulate_applicants(9, seed=1)
    log_predictions(sqlite_log, loans_store.load("loans"), table)
    log_outcomes(sqlite_log, table)
    result = run_monitor(loans_store, sqlite_log)
    assert (result.verdict, result.rows, result.drift, result.windows) == ("too few rows", 0, {}, [])
    assert result.metrics is result.estimated_metrics is result.calibration is result.probability_drift is None
    assert "fewer than 10" in str(describe_monitoring(result))


def test_a_class_of_under_ten_rows_gives_no_metric_of_its_own(loans_store, sqlite_log):
    table, served = simulate_applicants(200, seed=1), loans_store.load("loans")
    table = pl.concat([table.filter(result="default")[:3], table.filter(result="repaid")])
    log_predictions(sqlite_log, served, table)
    log_outcomes(sqlite_log, table)
    result = run_monitor(loans_store, sqlite_log, against=served.version)
    document = json.dumps(result.model_dump(mode="json", include={"metrics", "comparison", "curves"}))
    assert "log_loss" in document and "sensitivity" not in document and "net_benefit" not in document
    assert min(point.rows for point in result.curves.calibration) >= 10


@pytest.mark.parametrize("seed", range(2))
def test_no_two_ranges_differ_by_under_ten_rows_or_outcomes(loans_store, sqlite_log, seed):
    rng, served = np.random.default_rng(seed), loans_store.load("loans")
    days = [f"2026-03-{day:02}" for day in range(2, 8)]
    for day, row_count in enumerate(rng.permutation([1, 3, 8, 12, 25, 40])):
        table = simulate_applicants(int(row_count), seed=day)
        log_predictions(sqlite_log, served, table, day)
        log_outcomes(sqlite_log, table[: int(rng.integers(1, 15))])
    for option in ("since", "until"):
        results = [run_monitor(loans_store, sqlite_log, **{option: day}) for day in days]
        for name in ("rows", "labelled"):
            counts = sorted({0, *(getattr(result, name) for result in results)})
            assert len(counts) > 1 and min(np.diff(counts)) >= 10
            assert not any(0 < getattr(window, name) < 10 for result in results for window in result.windows)


def test_a_period_that_ends_before_it_starts_is_rejected():
    with pytest.raises(OptionError, match="since='2026-03-03' is after until='2026-03-02'"):
        parse_options({"since": "2026-03-03", "until": "2026-03-02"}, MonitorOptions)
