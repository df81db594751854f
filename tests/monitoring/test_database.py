"""The log's storage: its schema, exactly-once batches, deletion, permissions and secrets."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from logitserve.exceptions import OptionError, StorageError
from logitserve.monitoring.database import Database
from logitserve.monitoring.deletion import delete_expired_rows, forget_ids
from tests.monitoring.simulation import FIRST_DAY, log_outcomes, log_predictions, run_sql, simulate_applicants
from tests.support.postgres import PASSWORD


def make_row(row_id, model="loans"):
    return ("2026-03-02 12:00:00.000000", model, "0" * 12, row_id, "{}", "{}", "repaid", 0.5, True)


def create_log(location):
    with closing(Database(location, create=True)) as database, database.begin():
        pass


def test_a_row_holds_what_was_sent_and_what_was_predicted(loans_store, any_log):
    table = simulate_applicants(2, seed=1).with_columns(
        income=pl.Series([None, 61.5]), region=pl.Series(["north", "atlantis"]), owner=pl.Series([True, False])
    )
    served = loans_store.load("loans")
    probabilities = log_predictions(any_log, served, table)
    rows = run_sql(any_log, "SELECT * FROM predictions ORDER BY key")
    assert [json.loads(row.features) for row in rows] == table.drop("id", "result").to_dicts()
    assert [json.loads(row.probabilities)["default"] for row in rows] == probabilities.tolist()
    assert (rows[0].model, rows[0].version, rows[0].id, rows[0].threshold) == ("loans", served.version, "1-0", 0.5)
    assert str(rows[0].time).startswith("2026-03-02 12:00:00")


def test_a_batch_that_is_retried_after_its_commit_is_stored_once(any_log):
    with closing(Database(any_log, create=True)) as database:
        for writer, batch_number, row_id in [("a", 1, "x"), ("a", 1, "x"), ("b", 1, "y"), ("a", 2, "z"), ("a", 2, "z")]:
            database.insert_predictions(writer, batch_number, [make_row(row_id)])
    assert run_sql(any_log, "SELECT id FROM predictions ORDER BY key") == [("x",), ("y",), ("z",)]


def test_replicas_that_start_together_create_one_schema(any_log):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(create_log, [any_log] * 4))
    assert run_sql(any_log, "SELECT version FROM logitserve_schema") == [(2,)]


def test_switching_to_a_write_ahead_log_waits_for_another_writer(sqlite_log):
    create_log(sqlite_log)
    with closing(sqlite3.connect(sqlite_log, check_same_thread=False)) as writer:
        writer.executescript("PRAGMA journal_mode = DELETE; BEGIN IMMEDIATE")
        timer = threading.Timer(0.3, writer.rollback)
        timer.start()
        try:
            create_log(sqlite_log)
        finally:
            timer.join()
    assert run_sql(sqlite_log, "PRAGMA journal_mode") == [("wal",)]


def test_the_replica_that_creates_the_file_keeps_the_write_ahead_log_of_a_faster_one(sqlite_log, monkeypatch):
    touch, inodes = Path.touch, {}
    with closing(Database(sqlite_log, create=True)) as faster, closing(Database(sqlite_log, create=True)) as creator:

        def touch_then_write(*arguments, **keywords):
            touch(*arguments, **keywords)
            faster.insert_predictions("faster", 1, [make_row("x")])
            inodes.update({path: path.stat().st_ino for path in Path().glob("log.db-*")})

        monkeypatch.setattr(Path, "touch", touch_then_write)
        creator.insert_predictions("creator", 1, [make_row("y")])
        assert len(inodes) == 2 and {path: path.stat().st_ino for path in inodes} == inodes
    assert run_sql(sqlite_log, "SELECT id FROM predictions ORDER BY key") == [("x",), ("y",)]


def test_a_newer_schema_is_rejected(any_log):
    create_log(any_log)
    run_sql(any_log, "UPDATE logitserve_schema SET version = 3")
    with pytest.raises(StorageError, match=r"schema version 3, which is newer .* Upgrade logitserve"):
        create_log(any_log)


def test_another_programs_file_is_left_unchanged():
    Path("table.csv").write_text("id,outcome\n" * 50)
    with closing(sqlite3.connect("other.db")) as connection:
        connection.execute("CREATE TABLE predictions (x)")
    for name, reason in [("table.csv", "not a database"), ("other.db", "not part of a prediction log")]:
        before = Path(name).read_bytes(), Path(name).stat().st_mode
        with pytest.raises(StorageError, match=reason):
            create_log(name)
        assert (Path(name).read_bytes(), Path(name).stat().st_mode) == before


def test_a_write_fails_while_the_sqlite_file_is_moved_away(sqlite_log):
    with closing(Database(sqlite_log, create=True)) as database:
        database.insert_predictions("writer", 1, [make_row("x")])
        moved = Path(sqlite_log).rename("moved.db")
        with pytest.raises(StorageError, match="was moved"):
            database.insert_predictions("writer", 2, [make_row("y")])
        Path(sqlite_log).touch()
        with pytest.raises(StorageError, match="or replaced"):
            database.insert_predictions("writer", 2, [make_row("y")])
        moved.replace(sqlite_log)
        database.insert_predictions("writer", 2, [make_row("y")])
    assert run_sql(sqlite_log, "SELECT id FROM predictions ORDER BY key") == [("x",), ("y",)]


def test_reading_a_log_that_does_not_exist_creates_no_file(sqlite_log):
    with pytest.raises(StorageError, match="No such file"):
        forget_ids(sqlite_log, "loans", ["1"])
    assert not Path(sqlite_log).exists()


@pytest.mark.parametrize("exists", [False, True])
def test_only_the_owner_can_read_the_sqlite_files(tmp_path, exists):
    path = tmp_path / "a log? 100%.db"
    if exists:
        path.touch(0o644)
    with closing(Database(str(path), create=True)) as database:
        database.insert_predictions("writer", 1, [make_row("x")])
        assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("a log*")] == [0o600] * 3


@pytest.mark.parametrize(
    "location",
    [
        f"postgresql://user:one@{PASSWORD}@127.0.0.1/db",
        f"postgresql://user:{PASSWORD}/db",
        f"postgresql:/user:{PASSWORD}@127.0.0.1/db",
        f"mysql://user:{PASSWORD}@127.0.0.1/db",
        f"host=127.0.0.1 password={PASSWORD} {PASSWORD}",
    ],
)
def test_a_malformed_url_is_rejected_without_its_password(location):
    with pytest.raises(OptionError, match="must be the path of a SQLite file") as error:
        Database(location)
    assert PASSWORD not in str(error.value)


def test_a_connection_error_gives_the_reason_but_not_the_password(postgres):
    address = f"127.0.0.1:{postgres.port}/absent"
    for url in (postgres.get_url("absent"), f"postgres://logitserve@{address}?password={PASSWORD}"):
        with pytest.raises(StorageError, match=r'cannot be used: .*database "absent" does not exist') as error:
            create_log(url)
        assert f"port={postgres.port} dbname=absent" in str(error.value) and PASSWORD not in str(error.value)


def test_forgetting_an_id_deletes_its_rows_of_that_model_only(loans_store, any_log):
    table = simulate_applicants(3, seed=1).with_columns(id=pl.Series(["forget-me", "keep", "forget-me"]))
    log_predictions(any_log, loans_store.load("loans"), table)
    log_outcomes(any_log, table)
    with closing(Database(any_log, create=True)) as database:
        database.insert_predictions("writer", 1, [make_row("forget-me", "other")])
    log_outcomes(any_log, table[:1], name="other")
    assert forget_ids(any_log, "loans", ["forget-me", "unknown"]) == (2, 1)
    for name in ("predictions", "outcomes"):
        assert run_sql(any_log, f"SELECT model, id FROM {name} ORDER BY model") == [
            ("loans", "keep"),
            ("other", "forget-me"),
        ]


def test_a_forgotten_id_is_gone_from_the_sqlite_files_while_the_service_runs(tmp_path, sqlite_log):
    with closing(Database(sqlite_log, create=True)) as database:
        database.insert_predictions("writer", 1, [make_row("forget-me"), make_row("keep-me")])
        forget_ids(sqlite_log, "loans", ["forget-me"])
        content = b"".join(path.read_bytes() for path in tmp_path.glob("log.db*"))
    assert b"keep-me" in content and b"forget-me" not in content


def test_retention_deletes_only_what_is_older(loans_store, any_log):
    for day in (0, 2):
        log_predictions(any_log, loans_store.load("loans"), simulate_applicants(5, seed=day), day)
    log_outcomes(any_log, simulate_applicants(5, seed=0))
    run_sql(any_log, "UPDATE outcomes SET time = '2026-03-01 00:00:00' WHERE id = '0-0'")
    with closing(Database(any_log)) as database:
        database.insert_predictions("writer", 1, [make_row("x", "other")])
        assert delete_expired_rows(database, FIRST_DAY + timedelta(1)) == 7
    assert run_sql(any_log, "SELECT id FROM predictions ORDER BY id") == [(f"2-{index}",) for index in range(5)]
    assert run_sql(any_log, "SELECT count(*) FROM outcomes") == [(4,)]
