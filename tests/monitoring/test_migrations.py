"""Logs that earlier releases wrote open with every row and outcome."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from logitserve.monitoring.backends import create_backend
from logitserve.monitoring.database import Database
from logitserve.monitoring.monitor import monitor_model
from logitserve.monitoring.options import MonitorOptions
from logitserve.monitoring.schema import metadata
from logitserve.store.versions import Store, get_bundled_directory
from tests.monitoring.simulation import run_sql
from tests.support.samples import MARKS
from tests.support.servers import serve

SCHEMAS = Path(__file__).parent / "schemas"
SAMPLES = {1: ("1-sqlite.sql", "1-postgresql.sql"), 2: ("2.sql", "2-postgresql.sql")}
STORED_ROWS = "SELECT * FROM predictions ORDER BY key", "SELECT time, model, id, outcome FROM outcomes ORDER BY id"


def load_sample(location, sqlite_name, postgresql_name=None):
    """Return the rows of `STORED_ROWS`, as they are before any migration."""
    if "://" in location:
        with psycopg.connect(location) as connection:
            connection.execute((SCHEMAS / postgresql_name).read_text())
    else:
        with closing(sqlite3.connect(location)) as connection:
            connection.executescript((SCHEMAS / sqlite_name).read_text())
    with closing(create_backend(location)) as backend, backend.engine.connect() as connection:
        return [connection.exec_driver_sql(query).all() for query in STORED_ROWS]


def open_log(location):
    with closing(Database(location, create=True)) as database, database.begin() as connection:
        inspector = sa.inspect(connection)
        indexes = {index["name"]: index["column_names"] for index in inspector.get_indexes("predictions")}
        return set(inspector.get_table_names()), indexes


@pytest.mark.parametrize("version", SAMPLES)
def test_replicas_that_start_together_keep_every_row_and_give_each_outcome_its_case(any_log, version):
    expected_rows = load_sample(any_log, *SAMPLES[version])
    with ThreadPoolExecutor(3) as executor:
        (tables, indexes), *_ = executor.map(open_log, [any_log] * 3)
    assert tables == metadata.tables.keys() and ("predictions_by_id" in indexes) == ("://" in any_log)
    assert indexes["predictions_by_time"] == ["model", "time", "key", "id", "monitored"]
    assert [run_sql(any_log, query) for query in STORED_ROWS] == expected_rows and len(expected_rows[0]) == 8
    days = {id_: str(day) for id_, day in run_sql(any_log, "SELECT id, predicted_on FROM outcomes")}
    # The three ids that have cases were predicted on 5 January and 5 February.
    expected_days = {"early": "2026-01-05", "between": "2026-01-05", "after": "2026-02-05"}
    assert days == expected_days | {"unknown": "0001-01-01", "what-if": "0001-01-01"}


def test_the_service_migrates_a_log_and_goes_on_writing(any_log):
    load_sample(any_log, *SAMPLES[1])
    with serve(prediction_log=any_log) as server:
        server.client.post("/predict/exam", json=MARKS | {"id": "after"}).raise_for_status()
        outcomes = [{"id": "after", "outcome": "fail", "predicted_on": day} for day in ("2026-01-05", "latest")]
        receipt = server.client.post("/models/exam/outcomes", json=outcomes).json()
    assert (receipt["stored"], receipt["unmatched"]) == (2, 0)
    stored = run_sql(any_log, "SELECT outcome FROM outcomes WHERE id = 'after' ORDER BY predicted_on")
    assert stored == [("fail",), ("pass",), ("fail",)]


def test_the_monitor_migrates_a_log_of_schema_version_1(sqlite_log):
    load_sample(sqlite_log, "1.sql")
    store, version = Store.from_directory(get_bundled_directory()), "5beef6298b06"
    result = monitor_model(store, "exam", sqlite_log, MonitorOptions(version=version))
    assert (result.rows, result.labelled, result.calibration.observed) == (12, 12, 0.75)
