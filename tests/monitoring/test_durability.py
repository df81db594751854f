"""The real service loses no row when its file is moved, or when PostgreSQL misbehaves."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from logitserve.app.observability.prediction_log import prepare_database
from logitserve.exceptions import StorageError
from logitserve.monitoring.backends import sqlite
from logitserve.monitoring.database import Database
from logitserve.monitoring.deletion import forget_ids
from tests.monitoring.simulation import run_sql
from tests.support.commands import LOGITSERVE, build_environment, run_cli
from tests.support.postgres import PASSWORD, USER
from tests.support.samples import MARKS
from tests.support.servers import find_free_port, serve, wait_until

WRITE_FAILED = "The prediction log cannot be written"


def predict_ids(server, ids, **values):
    server.client.post("/predict/exam/batch", json=[MARKS | values | {"id": id_} for id_ in ids]).raise_for_status()


def post_outcomes(server, ids):
    return server.client.post("/models/exam/outcomes", json=[{"id": id_, "outcome": "pass"} for id_ in ids])


def count_rows(location):
    return [run_sql(location, f"SELECT count(*) FROM {table}")[0][0] for table in ("predictions", "outcomes")]


def write_ids(database, ids):
    rows = [("2026-03-02 12:00:00.000000", "exam", "0" * 12, id_, "{}", "{}", "pass", 0.5, True) for id_ in ids]
    database.insert_predictions("writer", 1, rows)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_file_that_is_moved_while_serving_holds_every_row(sqlite_log, is_killed):
    with serve(prediction_log=sqlite_log) as server:
        predict_ids(server, range(3_000))
        post_outcomes(server, range(3_000)).raise_for_status()
        Path(sqlite_log).rename("archive.db")
        if is_killed:
            server.process.kill()
        else:
            assert "was moved" in wait_until(lambda: server.read_log(WRITE_FAILED))[0]["reason"]
            predict_ids(server, ["later"])
            assert post_outcomes(server, ["later"]).status_code == 503
            server.process.terminate()
        server.process.wait(20)
    assert count_rows("archive.db") == [3_000 if is_killed else 3_001, 3_000]
    if not is_killed:
        prepare_database(sqlite_log).close()
        assert count_rows(sqlite_log) == [0, 0]


def test_a_new_log_is_separate_from_a_moved_one_that_is_still_served(sqlite_log):
    with serve(prediction_log=sqlite_log) as server:
        Path(sqlite_log).rename("archive.db")
        predict_ids(server, ["old"])
        wait_until(lambda: server.read_log(WRITE_FAILED))
        old_inode = (wal_index := Path(f"{sqlite_log}-shm")).stat().st_ino
        with closing(prepare_database(sqlite_log)) as database:
            write_ids(database, ["new"])
            assert wal_index.stat().st_ino != old_inode
            server.process.terminate()
            server.process.wait(20)
    assert run_sql("archive.db", "SELECT id FROM predictions") == [("old",)]
    assert run_sql(sqlite_log, "SELECT id FROM predictions") == [("new",)]


def test_a_write_ahead_log_that_stayed_behind_is_not_discarded(sqlite_log, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_TIMEOUT_SECONDS", 0.1)
    database = prepare_database(sqlite_log)
    with closing(sqlite3.connect(sqlite_log)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM predictions")
        write_ids(database, ["a"])
        Path(sqlite_log).rename("archive.db")
        with pytest.raises(StorageError, match=r"Its last rows are in log\.db-wal"):
            database.close()
    with pytest.raises(StorageError, match="move that file to PATH-wal"):
        prepare_database(sqlite_log)
    Path(f"{sqlite_log}-wal").rename("archive.db-wal")
    assert count_rows("archive.db") == [1, 0]


def test_forgetting_takes_any_number_of_ids_and_fails_until_their_bytes_are_gone(tmp_path, sqlite_log, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_TIMEOUT_SECONDS", 0.1)
    ids = [f"person-{index}" for index in range(70_000)]
    command = ["--prediction-log", sqlite_log, "--forget", ids[0]]
    with closing(prepare_database(sqlite_log)) as database:
        write_ids(database, [each for id_ in ids[::20] for each in (id_, id_.replace("person", "keep"))])
        misspelt = run_cli("monitor", "exma", *command)
        assert misspelt.status == 2 and "The log has: exam" in misspelt.err
        with closing(sqlite3.connect(sqlite_log)) as reader:
            reader.executescript("BEGIN; SELECT count(*) FROM predictions")
            blocked = run_cli("monitor", "exam", *command)
        assert blocked.status == 2 and "another program is reading it" in blocked.err
        assert forget_ids(sqlite_log, "exam", ids) == (3_499, 0)
        content = b"".join(path.read_bytes() for path in tmp_path.glob("log.db*"))
    assert b"keep-20" in content and b"person-" not in content


def test_a_connection_that_became_read_only_is_replaced(postgres):
    """A failover also leaves the pooled connection on a server that rejects writes."""
    name = postgres.create_database().rpartition("/")[2]
    hosts = f"127.0.0.1:{find_free_port()},127.0.0.1:{postgres.port}"
    url = f"postgresql://{USER}:{PASSWORD}@{hosts}/{name}"
    with serve(prediction_log=url) as server, psycopg.connect(postgres.get_url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        predict_ids(server, range(100))
        wait_until(lambda: "ReadOnlySqlTransaction" in server.log_file.read_text())
        admin.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        wait_until(lambda: server.read_log("The prediction log is writable again"))
    assert count_rows(f"{url}?target_session_attrs=read-write") == [100, 0]


def test_a_trigger_that_raises_drops_its_row_alone_and_its_message_stays_private(postgres):
    url = postgres.create_database()
    with serve(prediction_log=url) as server:
        with psycopg.connect(url) as connection:
            connection.execute("""
                CREATE FUNCTION check_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                    IF NEW.id = '2' THEN RAISE 'invalid %', NEW; END IF;
                    IF NEW.id = '5' THEN RAISE 'invalid %', NEW USING ERRCODE = 'disk_full'; END IF;
                    RETURN NEW;
                END $$;
                CREATE TRIGGER check_row BEFORE INSERT ON predictions FOR EACH ROW EXECUTE FUNCTION check_row();
                CREATE TRIGGER check_row BEFORE INSERT ON outcomes FOR EACH ROW EXECUTE FUNCTION check_row()
            """)
        predict_ids(server, range(7), mark1=61.234567)
        assert post_outcomes(server, [2]).status_code == 422
        assert server.read_metric("log_rows_total", result="dropped") == 2
        assert "61.234567" not in server.log_file.read_text() and "invalid" not in server.log_file.read_text()
    assert [row.id for row in run_sql(url, "SELECT id FROM predictions ORDER BY key")] == list("01346")


def test_a_frozen_server_times_out_and_delays_no_shutdown(postgres):
    url = postgres.create_database()
    with serve(prediction_log=url) as server:
        post_outcomes(server, [1]).raise_for_status()
        with postgres.freeze():
            assert post_outcomes(server, [2]).status_code == 503
            server.process.terminate()
            assert server.process.wait(20) == 0
    assert count_rows(url) == [0, 1]


def test_every_write_succeeds_behind_pgbouncer(postgres):
    name = postgres.create_database().rpartition("/")[2]
    with postgres.run_pgbouncer(name) as url:
        with serve(prediction_log=url) as server:
            for id_ in range(20):
                predict_ids(server, [id_])
                assert post_outcomes(server, [id_]).json()["unmatched"] == 0
            assert server.read_log(WRITE_FAILED) == []
        assert count_rows(url) == [20, 20]


def test_a_configuration_that_cannot_work_stops_the_start_up(postgres):
    url = postgres.create_database()
    prepare_database(url).close()
    run_sql(url, f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON logitserve_schema TO reader")
    reasons = {"absent": "authentication failed", "reader": "InsufficientPrivilege"}
    for role, reason in reasons.items():
        with pytest.raises(StorageError, match=f"cannot be used: .*{reason}"):
            prepare_database(url.replace(f"//{USER}:", f"//{role}:"))
    environment = build_environment(port=0, prediction_log=postgres.get_url("absent"))
    result = subprocess.run([LOGITSERVE, "serve"], env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and 'database "absent" does not exist' in result.stderr


def test_every_form_of_connection_string_reaches_postgresql(postgres):
    url = postgres.create_database()
    name, password = url.rpartition("/")[2], "a/b+c?d"
    with closing(prepare_database(url)):
        run_sql(url, f"CREATE ROLE other LOGIN SUPERUSER PASSWORD '{password}'")
    for location in (
        f"host=127.0.0.1 port={postgres.port} dbname={name} user={USER} password={PASSWORD}",
        f"postgresql+psycopg://other:{password}@127.0.0.1:{postgres.port}/{name}",
    ):
        assert count_rows(location) == [0, 0]
    assert Database(f"host=127.0.0.1 dbname={name}").backend.engine.name == "postgresql"
