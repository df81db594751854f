"""Rows of any model, from the encoder through the database and back."""

import json
from contextlib import closing
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitserve.model.ids import normalize_id
from logitserve.model.predictor import Predictor
from logitserve.monitoring.database import Database
from logitserve.monitoring.decoding import decode_output, decode_values
from logitserve.monitoring.monitor import monitor_model
from logitserve.monitoring.monitor_summary import describe_monitoring
from logitserve.monitoring.options import MonitorOptions
from logitserve.monitoring.outcome_storage import store_outcomes
from logitserve.monitoring.outcomes import Outcome
from logitserve.monitoring.reading import read_batches
from logitserve.monitoring.row_encoder import RowEncoder
from logitserve.reports.monitor_page import render_monitoring_report
from logitserve.store.publishing import publish_version
from logitserve.store.versions import Store
from tests.model.random_models import make_model, make_values
from tests.monitoring.simulation import FIRST_DAY

NAMES = ["größe", "100%s", 'a "b"', "^x.*$", "line\nend"]


def log_random_rows(database, model, version, seed):
    predictions = Predictor(model).predict(make_values(model.features, 300, seed))
    rows = list(RowEncoder(model, version).encode_rows(FIRST_DAY, predictions, range(300), (), model.threshold, True))
    database.insert_predictions("writer", seed + 1, rows)
    assert all(list(json.loads(row[4])) == [feature.name for feature in model.features] for row in rows)
    return predictions


def test_the_rows_of_random_models_are_read_back_exactly(any_log):
    with closing(Database(any_log, create=True)) as database:
        for seed in range(12):
            model = make_model(seed, names=NAMES[seed % 5 :]).model_copy(update={"name": f"model{seed}"})
            predictions = log_random_rows(database, model, "0" * 12, seed)
            [batch] = read_batches(database, model.name, date.min, 1_000)
            probabilities, predicted = decode_output(batch, model.classes)
            np.testing.assert_array_equal(decode_values(batch, model.features), predictions.values)
            np.testing.assert_array_equal(probabilities, predictions.probabilities)
            np.testing.assert_array_equal(predicted, predictions.predicted)


@pytest.mark.parametrize("class_count", [2, 4])
def test_a_model_without_training_data_is_judged_by_its_outcomes(sqlite_log, class_count):
    store, model = Store.from_directory("models"), make_model(3, class_count=class_count)
    version = publish_version(store, model, {}, promote=True).version
    with closing(Database(sqlite_log, create=True)) as database:
        probabilities = log_random_rows(database, model, version, seed=0).probabilities
        assert monitor_model(store, model.name, sqlite_log, MonitorOptions()).verdict == "too few rows"
        least_likely = [model.classes[index] for index in probabilities.argmin(axis=1)]
        store_outcomes(database, model.name, [Outcome(str(i), name, None) for i, name in enumerate(least_likely)])
    result = monitor_model(store, model.name, sqlite_log, MonitorOptions(against=version))
    assert (result.verdict, result.drift, result.labelled) == ("degraded", {}, 300)
    assert "Verdict: degraded" in str(describe_monitoring(result))
    assert "Verdict: degraded" in render_monitoring_report(result)


def test_the_spellings_of_a_numeric_id_are_one_id():
    assert {normalize_id(value) for value in (7, 7.0, "7", " 7 ", "7.0")} == {"7"}
    assert [normalize_id(value) for value in ("007", "v7.0", " ", None)] == ["007", "v7.0", None, None]


@given(
    st.lists(st.lists(st.sampled_from("a\0\n\ud800é"), max_size=5).map("".join), min_size=2, unique_by=str.strip),
    st.integers(1, 3_000),
)
def test_distinct_ids_stay_distinct_and_storable(suffixes, length):
    stored = [normalize_id("x" * length + suffix.strip()) for suffix in suffixes]
    assert len(set(stored)) == len(suffixes)
    assert all(len(text.encode()) < 2_100 and not {"\0", "\n"} & set(text) for text in stored)
