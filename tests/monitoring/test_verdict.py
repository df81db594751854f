"""A correct model raises no alarm, and `stable` needs evidence."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

import logitserve
from logitserve.monitoring.monitor_summary import describe_monitoring
from logitserve.store.versions import Store
from tests.monitoring.simulation import get_date, log_outcomes, log_predictions, run_monitor, simulate_applicants

pytestmark = pytest.mark.usefixtures("simulated_clock")
ALARMS = ("drift", "degraded")
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def read_verdict(store, location, day):
    return run_monitor(store, location, since=get_date(day - 62), until=get_date(day)).verdict


def test_a_year_of_monthly_scoring_raises_no_false_alarm_and_detects_doubled_odds(loans_store, sqlite_log):
    """The same ids are scored each month. Defaults are reported first, and the other outcomes at the month's end."""
    served, verdicts = loans_store.load("loans"), Counter()
    for month in range(13):
        day, logit_shift = 30 * month, np.log(2) if month == 12 else 0.0
        table = simulate_applicants(1_000, 100 + month, logit_shift=logit_shift).with_columns(
            id=pl.int_range(pl.len()).cast(pl.String)
        )
        log_predictions(sqlite_log, served, table, day)
        log_outcomes(sqlite_log, table.filter(result="default"), day)
        if month < 12:
            verdicts[read_verdict(loans_store, sqlite_log, day)] += 1
        log_outcomes(sqlite_log, table.filter(result="repaid"), day)
        if month < 12:
            verdicts[read_verdict(loans_store, sqlite_log, day)] += 1
    assert verdicts == {"stable": 24}
    assert read_verdict(loans_store, sqlite_log, day) == "degraded"

    for outcome_count in (3, 600):  # The next month's first outcomes do not hide it.
        table = simulate_applicants(2_000, seed=200)
        log_predictions(sqlite_log, served, table, day + 30)
        log_outcomes(sqlite_log, table.filter(result="default")[:outcome_count], day + 30)
        result = run_monitor(loans_store, sqlite_log, since=get_date(day))
        assert (result.verdict, result.recent_outcomes.until) == ("degraded", get_date(day))
        assert result.recent_outcomes.calibration.verdict == "miscalibrated"


def test_a_file_that_is_scored_again_counts_once(loans_store, sqlite_log):
    table, served = simulate_applicants(60, seed=1), loans_store.load("loans")
    log_predictions(sqlite_log, served, table)
    expected = run_monitor(loans_store, sqlite_log)
    log_predictions(sqlite_log, served, pl.concat([table] * 9))
    assert run_monitor(loans_store, sqlite_log) == expected


@pytest.mark.parametrize("seed", range(3))
def test_sixty_customers_on_ten_days_raise_no_alarm(loans_store, sqlite_log, seed):
    table, served = simulate_applicants(60, seed + 1), loans_store.load("loans")
    for day in range(10):
        log_predictions(sqlite_log, served, table, day)
        log_outcomes(sqlite_log, table, day)
    result = run_monitor(loans_store, sqlite_log)
    assert result.verdict not in ALARMS and not any(drift.is_significant for drift in result.drift.values())


@pytest.mark.parametrize("change", ["none", "base rate", "ranking"])
def test_with_outcomes_missing_only_what_they_cannot_explain_is_degraded(loans_store, sqlite_log, change):
    table = simulate_applicants(2_000, seed=3, logit_shift=1.0 if change == "base rate" else 0.0)
    log_predictions(sqlite_log, loans_store.load("loans"), table)
    table = table.with_columns(pl.col("result").shuffle(0)) if change == "ranking" else table
    log_outcomes(sqlite_log, pl.concat([table.filter(result="default"), table.filter(result="repaid")[:200]]))
    result = run_monitor(loans_store, sqlite_log)
    assert (result.verdict == "degraded") == (change != "none") and "% of 2,000 cases)" in result.summary
    assert (result.recent_outcomes.calibration.verdict == "miscalibrated") == (change != "none")


def test_rare_outcomes_of_one_class_on_small_days_raise_no_alarm(loans_store, sqlite_log):
    served = loans_store.load("loans")
    for day in range(10):
        table = simulate_applicants(15, seed=day + 1)
        log_predictions(sqlite_log, served, table, day)
        log_outcomes(sqlite_log, table.filter(result="default"), day)
    result = run_monitor(loans_store, sqlite_log)
    assert result.verdict not in ALARMS and result.recent_outcomes.calibration.observed == 1


def test_a_weekday_field_drifts_only_over_a_whole_week(sqlite_log):
    table = simulate_applicants(2_100, seed=0).with_columns(shift=pl.Series(WEEKDAYS * 300))
    table.write_csv("applicants.csv")
    options = {"target": "result", "name": "loans", "terms": "linear", "keep": "region", "notify": lambda note: None}
    logitserve.train("applicants.csv", **options).save("models")
    store = Store.from_directory("models")
    for day, weekday in enumerate([*WEEKDAYS, *["Mon"] * 7]):
        table = simulate_applicants(520, seed=day + 1).with_columns(shift=pl.lit(weekday))
        log_predictions(sqlite_log, store.load("loans"), table, day)
    for day in (0, 3, 7):
        result = run_monitor(store, sqlite_log, until=get_date(day))
        assert result.verdict == "stable" and "the weekly cycle of" in result.summary
    assert run_monitor(store, sqlite_log).drifted_fields == ["shift"]


def test_a_deviation_that_recurs_each_week_is_no_drift_but_a_new_one_is(loans_store, sqlite_log):
    served = loans_store.load("loans")
    for day in range(9):
        max_age = 55 if day in (0, 7, 8) else 70
        log_predictions(sqlite_log, served, simulate_applicants(520, seed=day + 1, max_age=max_age), day)
    verdicts = [run_monitor(loans_store, sqlite_log, until=get_date(day)).verdict for day in (7, 8)]
    assert verdicts == ["stable", "drift"]


def test_old_rows_are_not_stable_and_one_new_row_does_not_change_that(loans_store, sqlite_log):
    table, served = simulate_applicants(1_000, seed=1), loans_store.load("loans")
    log_predictions(sqlite_log, served, table, day=-190)
    log_outcomes(sqlite_log, table)
    assert run_monitor(loans_store, sqlite_log, until=get_date(-160)).verdict == "stable"
    for _ in range(2):
        result = run_monitor(loans_store, sqlite_log)
        assert result.verdict == "too few rows" and f"on {get_date(-190)}, and are 200 days old" in result.summary
        log_predictions(sqlite_log, served, table[:1], day=10)


@pytest.mark.parametrize("earlier_day", [-290, -20, 9])
@pytest.mark.parametrize(
    ("change", "expected"), [({}, "stable"), ({"max_age": 35}, "drift"), ({"logit_shift": 1.0}, "degraded")]
)
def test_a_large_earlier_day_does_not_dilute_the_latest_rows(loans_store, sqlite_log, earlier_day, change, expected):
    for day, table in [(earlier_day, simulate_applicants(6_000, seed=1)), (10, simulate_applicants(450, 2, **change))]:
        log_predictions(sqlite_log, loans_store.load("loans"), table, day)
        log_outcomes(sqlite_log, table)
    result = run_monitor(loans_store, sqlite_log)
    assert result.verdict == expected
    assert result.recent_inputs.rows == (450 if expected == "drift" or earlier_day == -290 else 6_450)


def test_outcomes_whose_ids_no_longer_match_preclude_stable(loans_store, any_log):
    table = simulate_applicants(1_000, seed=1)
    log_predictions(any_log, loans_store.load("loans"), table)
    log_outcomes(any_log, table[:400])
    assert run_monitor(loans_store, any_log).verdict == "stable"
    log_outcomes(any_log, table[400:].with_columns(id="C" + pl.col("id")), day=0)
    result = run_monitor(loans_store, any_log)
    assert (result.verdict, result.unmatched) == ("too few rows", 600) and "600 match no" in result.summary
    log_predictions(any_log, loans_store.load("loans"), table[400:].with_columns(id="C" + pl.col("id")))
    result = run_monitor(loans_store, any_log)
    assert (result.verdict, result.unmatched, result.labelled) == ("stable", 0, 1_000)


def test_the_figures_under_the_verdict_are_those_of_its_rows(loans_store, sqlite_log):
    served = loans_store.load("loans")
    for day, table in enumerate([simulate_applicants(6_000, seed=1), simulate_applicants(600, 2, logit_shift=1.0)]):
        log_predictions(sqlite_log, served, table, day)
        log_outcomes(sqlite_log, table)
    latest, _, whole = str(describe_monitoring(run_monitor(loans_store, sqlite_log))).partition("== Whole period")
    assert latest.startswith("Verdict: degraded") and f"Latest outcomes, {get_date(1)} ==" in latest
    assert "Calibration: miscalibrated" in latest and "Calibration: calibrated" in whole
    assert whole.startswith(f", {get_date(0)} to {get_date(1)}")
