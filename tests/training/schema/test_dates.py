"""Dates as features: what is asked, what is derived, and what is never stored."""

import re

import numpy as np
import pandas as pd
import pytest

import logitserve
from logitserve.exceptions import InputError
from tests.training.schema.tables import (
    INDICES,
    cycle_values,
    join_notes,
    list_names,
    make_visits,
    read_columns,
    read_csv,
)

DATES = ["booked", "visit"]


def test_a_date_is_used_only_when_asked_for_and_the_hint_says_what_it_adds():
    dataset = read_csv(make_visits())
    assert list_names(dataset) == ["x"]
    hint = join_notes(dataset)
    before, after = map(float, re.search(r"log-loss falls from (\S+) to (\S+)", hint).groups())
    assert after < 0.85 * before and "Days from booked to visit" in hint and hint.count("would improve") == 1
    assert list_names(read_csv(make_visits(), date=DATES)) == [*DATES, "x"]
    assert 'set `role = "feature"` and `type = "date"`' in logitserve.inspect_table("table.csv", target="y").replace(
        "\n# ", " "
    )


def test_dates_that_are_noise_are_rarely_recommended():
    hints = [join_notes(read_csv(make_visits(400, seed, effect=0))) for seed in range(20)]
    assert sum("would improve" in hint for hint in hints) <= 1


def test_a_model_derives_the_days_and_stores_no_date(tmp_path):
    table = make_visits()
    table.assign(visit=table.visit.dt.strftime("%d %m %Y")).to_csv("visits.csv", index=False)
    model = logitserve.train("visits.csv", target="y", date=DATES, notify=list)
    assert [each.name for each in model.artifact.encoding.derived] == ["days(booked,visit)"]
    # The same rows a century of Gregorian weeks later, and as typed dates, get the same predictions.
    shifted = table.assign(**{name: table[name] + pd.Timedelta(weeks=5000) for name in DATES})
    assert model.predict(shifted).probability_1.tolist() == model.predict("visits.csv")["probability_1"].to_list()
    assert "0 to 59 days after booked" in model.predict(table.assign(visit=shifted.visit)).warnings[0]
    drift = model.evaluate(table.assign(visit=table.visit + pd.Timedelta(days=25)))["drift"]
    assert [name for name in drift if drift[name]["verdict"] != "stable"] == ["days(booked,visit)"]
    model.save(tmp_path / "store")
    for path in (tmp_path / "store").rglob("*.*"):
        assert not re.search(rb"202[1-4]-\d\d-\d\d|\d\d \d\d 202[1-4]|\b1[67]\d{8}\b", path.read_bytes()), path.name


def test_dates_may_be_the_only_features():
    model = logitserve.train(make_visits().drop(columns="x"), target="y", date=DATES, notify=list)
    assert model.metrics["auc"]["value"] > 0.7


def test_two_digit_years_that_would_lie_in_the_future_are_ambiguous():
    with pytest.raises(InputError, match="born has two-digit years that may be of either century"):
        read_columns({"born": cycle_values("14-Jun-61", "20-May-58", "25-Jan-67")}, date="born")
    assert read_columns({"born": cycle_values("14-Jun-61", "20-May-98", "25-Jan-77")}, date="born").features


def test_a_date_that_adds_nothing_gets_a_warning():
    notes = []
    model = logitserve.train(make_visits(300, effect=0), target="y", date="visit", notify=notes.append)
    assert not model.artifact.encoding.derived and "learnt nothing from visit" in str(list(map(str, notes)))


def test_the_estimator_derives_the_days_from_typed_dates():
    table = make_visits()
    estimator = logitserve.AdditiveLogisticClassifier().fit(table.drop(columns="y"), table.y)
    assert {term.name for term in estimator.terms_} == {"x", "days(booked,visit)"}
    assert estimator.score(table.drop(columns="y").astype({"visit": str}), table.y) > 0.7


@pytest.mark.parametrize("option", ["date", "time"])
def test_the_answer_to_the_question_of_day_or_month_is_a_format(option):
    columns = {"d": cycle_values("01/02/2024", "02/01/2024", "02/01/2024")}
    with pytest.raises(InputError, match=f"day and month .* {option}='d=%d/%m/%Y' or {option}='d=%m/%d/%Y'"):
        read_columns(columns, **{option: "d"})
    sample = read_columns(columns, **{option: "d=%d/%m/%Y"}).sample
    seconds = sample.values[:, -1] if option == "date" else sample.times
    assert pd.to_datetime(np.median(seconds), unit="s") == pd.Timestamp("2024-01-02")


def test_a_missing_date_is_no_reason_for_the_other_date_of_its_pair():
    table = make_visits(effect=0)
    is_missing = np.random.default_rng(1).random(len(table)) < np.where(table.y == 1, 0.6, 0.15)
    table["visit"] = table.visit.mask(is_missing)
    table["booked"] = table.booked.dt.normalize()
    model = logitserve.train(table, target="y", date=DATES, linear="x", notify=list)
    assert ("missing", ("days(booked,visit)",)) in [(term.type, term.fields) for term in model.artifact.encoding.terms]
    predictions = model.predict(table[is_missing], reasons=3, explain=True)
    assert (predictions.contribution_booked == 0).all() and (predictions.contribution_visit > 0.5).all()
    assert not (predictions.filter(like="reason_") == "booked").any(axis=None)


def test_a_dotted_month_is_no_decimal_number():
    months = pd.period_range("2022-03", periods=20, freq="M").repeat(10).strftime("%m.%Y")
    sample = read_columns({"a": INDICES / 10, "t": months}, time="t").sample
    assert (np.diff(sample.times[np.argsort(sample.values[:, 0])]) >= 0).all()
    for values in (months, months.astype(float)):
        dataset = read_columns({"a": INDICES / 10, "t": values})
        assert "t" not in list_names(dataset) and "holds dates" in join_notes(dataset)


def test_the_time_may_be_a_date_too():
    dataset = read_csv(make_visits(), time="booked", date=DATES)
    assert list_names(dataset) == [*DATES, "x"] and (dataset.sample.times == dataset.sample.values[:, 0]).all()


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda t: t.visit.astype(str).mask(t.index == 498, "2022-2-29"), {}, 'line 500: visit is "2022-2-29"'),
        (lambda t: t.visit.where(t.y == 1), {}, "visit by its values or its blanks gives the label"),
        (lambda t: t.visit + pd.to_timedelta(90 * t.y, "D"), {}, 'visit gives "Days from booked to visit", which'),
        (lambda t: t.x, {}, "visit holds no dates"),
        (lambda t: t.visit, {"date": "visit=%d/%m"}, "visit: format needs a year"),
        (lambda t: t.visit, {"date": "visit=%Y-%d-%m"}, "cannot reorder ISO"),
        (lambda t: t.visit, {"id": "visit"}, "disagree about visit"),
    ],
)
def test_an_invalid_or_leaking_date_is_named_and_never_recommended(change, options, words):
    table = make_visits(effect=0).assign(visit=change)
    with pytest.raises(InputError, match=words):
        read_csv(table, **{"date": DATES} | options)
    assert "would improve" not in join_notes(read_csv(table))
