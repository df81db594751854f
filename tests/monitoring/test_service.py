"""The real service with a SQLite log: what it logs, the outcomes route and the monitor route."""

import io
import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import polars as pl
import pytest

import logitserve
from tests.monitoring.simulation import FIELDS, log_predictions, run_sql, simulate_applicants
from tests.support.commands import LOGITSERVE, build_environment, run_cli
from tests.support.servers import serve, wait_until

APPLICANT = {"age": 30, "income": None, "region": "atlantis", "owner": True}
CSV = {"Content-Type": "text/csv"}


@pytest.fixture(scope="module")
def shared_log(tmp_path_factory):
    return str(tmp_path_factory.mktemp("log") / "log.db")


@pytest.fixture(scope="module")
def shared_server(trained_directory, shared_log):
    with serve(models=trained_directory, prediction_log=shared_log, cors_origins="*") as server:
        yield server


@pytest.fixture
def client(shared_server, shared_log):
    """With an empty log."""
    wait_until(lambda: "logitserve_log_backlog_rows 0.0" in shared_server.client.get("/metrics").text)
    for table in ("predictions", "outcomes", "logitserve_rejections"):
        run_sql(shared_log, f"DELETE FROM {table}")
    return shared_server.client


def wait_for_rows(location, row_count):
    wait_until(lambda: run_sql(location, "SELECT count(*) FROM predictions")[0][0] >= row_count)
    return run_sql(location, "SELECT * FROM predictions ORDER BY key")


def read_outcomes(location):
    return dict(run_sql(location, "SELECT id, outcome FROM outcomes"))


@contextmanager
def lock_database(location):
    with closing(sqlite3.connect(location)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_every_route_that_predicts_logs_the_rows_that_it_answers(client, shared_log):
    single = client.post("/predict/loans?threshold=0.1", json=APPLICANT | {"id": 7}).json()
    client.post("/predict/loans", json=APPLICANT | {"id": "invalid", "age": "x"})
    client.post("/predict/loans/batch", json=[{"id": "invalid"}, APPLICANT | {"id": "array"}])
    lines = "id,age,income,region,owner\ninvalid,x,,east,true\nfile,30,,atlantis,true\n"
    client.post("/predict/loans/batch", content=lines, headers=CSV)
    datatypes = {"age": "FP64", "income": "FP64", "region": "BYTES", "owner": "BOOL"}
    inputs = [{"name": name, "datatype": datatypes[name], "shape": [1], "data": [APPLICANT[name]]} for name in FIELDS]
    client.post("/v2/models/loans/infer", json={"inputs": inputs}).raise_for_status()
    client.post("/invocations", json={"instances": [APPLICANT]}).raise_for_status()
    client.post("/predict/loans?monitored=false", json=APPLICANT | {"id": "what-if"})

    rows = wait_for_rows(shared_log, 6)
    assert [row.id for row in rows] == ["7", "array", "file", None, None, "what-if"]
    assert [json.loads(row.features) for row in rows] == [APPLICANT] * 6
    assert [json.loads(row.probabilities) for row in rows] == [single["probabilities"]] * 6
    assert (rows[0].prediction, rows[0].version) == (single["prediction"], single["version"])
    assert [(row.threshold, row.monitored) for row in rows] == [(0.1, 1), *[(0.5, 1)] * 4, (0.5, 0)]


def test_a_row_that_the_database_rejects_is_dropped_alone_and_counted(client, shared_server, shared_log):
    abort = "BEFORE INSERT ON predictions WHEN NEW.id = 'bad' BEGIN SELECT RAISE(ABORT, 'no'); END"
    run_sql(shared_log, f"CREATE TRIGGER reject_row {abort}")
    client.post("/predict/loans/batch", json=[APPLICANT | {"id": name} for name in ("a", "b", "bad", "c", "d")])
    assert [row.id for row in wait_for_rows(shared_log, 4)] == ["a", "b", "c", "d"]
    assert 'logitserve_log_rows_total{result="dropped"} 1.0' in client.get("/metrics").text
    assert [line["rows"] for line in shared_server.read_log("Rows were dropped from the prediction log")] == [1]


def test_outcomes_are_idempotent_and_an_invalid_row_fails_alone(client, shared_log):
    rows = [
        {"id": 1, "outcome": "default"},
        {"id": "2", "outcome": " REPAID "},
        {"id": 3, "outcome": "maybe"},
        {"id": 4, "outcome": None},
        {"id": True, "outcome": "repaid"},
        {"id": " ", "outcome": "repaid"},
        "5",
    ]
    for _ in range(2):
        receipt = client.post("/models/loans/outcomes", json=rows).json()
        assert (receipt["stored"], receipt["failed"]) == (2, 5)
        assert read_outcomes(shared_log) == {"1": "default", "2": "repaid"}
    assert receipt["errors"][0] == "Index 2: the outcome is 'maybe', but must be one of: repaid, default."
    client.post("/models/loans/outcomes", json=[{"id": "1", "outcome": "repaid"}])
    assert read_outcomes(shared_log) == {"1": "repaid", "2": "repaid"}
    assert client.post("/models/loans/outcomes", json=rows[0]).status_code == 422


def test_outcomes_come_as_a_file_or_through_the_client(client, shared_server, shared_log):
    text = "Note;Result;ID\nx;default;007\ny;;008\n"
    receipt = client.post("/models/loans/outcomes", content=text, headers=CSV).json()
    assert receipt["errors"] == ["The file, line 3: the outcome is missing, but must be one of: repaid, default."]
    pl.DataFrame({"id": [9], "outcome": ["repaid"]}).write_excel(workbook := io.BytesIO())
    client.post("/models/loans/outcomes", content=workbook.getvalue()).raise_for_status()
    with logitserve.Client(shared_server.url) as python_client:
        python_client.send_outcomes("loans", pl.DataFrame({"id": [10.0], "result": ["default"]}))
    assert read_outcomes(shared_log) == {"007": "default", "9": "repaid", "10": "default"}

    response = client.post("/models/loans/outcomes", content="id,label\n1,default\n", headers=CSV)
    assert response.status_code == 422 and "?map=COLUMN%3Doutcome" in response.text


def test_scoring_the_same_customers_again_leaves_earlier_outcomes_in_place(
    client, shared_server, shared_log, trained_directory
):
    january = simulate_applicants(1_000, seed=5)
    february = simulate_applicants(600, seed=6).with_columns(id=january.filter(result="repaid")["id"][:600])
    client.post("/predict/loans/batch", content=january.write_csv(), headers=CSV)
    receipt = client.post("/models/loans/outcomes", content=january.write_csv(), headers=CSV).json()
    assert receipt == {"stored": 1_000, "unmatched": 0, "failed": 0, "errors": []}
    run_sql(shared_log, "UPDATE predictions SET time = '2026-01-05 09:00:00.000000'")
    run_sql(shared_log, "UPDATE outcomes SET predicted_on = '2026-01-05'")
    client.post("/predict/loans/batch", content=february.write_csv(), headers=CSV)

    first_id, last_id = february["id"][0], january.filter(result="default")["id"][0]
    rows = [
        {"id": first_id, "outcome": "default"},
        {"id": first_id, "outcome": "default", "predicted_on": "05/01/2026"},
        {"id": first_id, "outcome": "default", "predicted_on": "2026-01-06"},
        {"id": first_id, "outcome": "repaid", "predicted_on": "2026-01-04T23:00:00-05:00"},
        {"id": last_id, "outcome": "default"},
    ]
    receipt = client.post("/models/loans/outcomes", json=rows).json()
    assert (receipt["stored"], receipt["unmatched"], receipt["failed"]) == (3, 1, 2)
    assert "Index 0: the id was predicted on several days" in receipt["errors"][0]
    assert receipt["errors"][1].startswith("Index 1: predicted_on is '05/01/2026'")
    assert client.post("/models/loans/outcomes?predicted_on=monday", json=[]).status_code == 422
    with logitserve.Client(shared_server.url) as python_client:
        assert python_client.send_outcomes("loans", february).failed == 600
        assert python_client.send_outcomes("loans", february, predicted_on="latest").stored == 600
        dated = january.with_columns(predicted_on=pl.date(2026, 1, 5))
        assert python_client.send_outcomes("loans", dated, predicted_on="latest").unmatched == 0

    check = run_cli(
        "monitor", "loans", "--models", trained_directory, "--prediction-log", shared_log, "--check", "--json"
    )
    result = json.loads(check.out)
    assert (check.status, result["verdict"], result["unmatched"]) == (0, "stable", 1)
    for window, table in zip(result["windows"], (january, february), strict=True):
        assert window["labelled"] == len(table)
        assert window["calibration"]["observed"] == pytest.approx((table["result"] == "default").mean())


def test_many_rejected_rows_are_drift(client, shared_log, trained_directory):
    table = simulate_applicants(1_200, seed=8).drop("result").cast({"owner": pl.String})
    rejected = table[600:].with_columns(owner=pl.lit("shared"))
    client.post("/predict/loans/batch?monitored=false", content=rejected.write_csv(), headers=CSV)
    client.post("/predict/loans/batch", content=pl.concat([table[:600], rejected]).write_csv(), headers=CSV)
    client.post("/predict/loans", json=APPLICANT | {"age": "old"})
    wait_until(lambda: len(run_sql(shared_log, "SELECT * FROM logitserve_rejections")) == 2)
    check = run_cli(
        "monitor", "loans", "--models", trained_directory, "--prediction-log", shared_log, "--check", "--json"
    )
    result = json.loads(check.out)
    assert (check.status, result["verdict"], result["rejected"]) == (1, "drift", {"age": 1, "owner": 600})
    assert "Of the latest 1,201 rows sent, 601 were rejected" in result["summary"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "{url}", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "{url}"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_a_page_from_another_origin_cannot_post_outcomes(client, shared_server, shared_log, headers, status):
    headers = {name: value.format(url=shared_server.url) for name, value in headers.items()}
    response = client.post("/models/loans/outcomes", content="id,outcome\n1,default\n", headers=headers)
    assert (response.status_code, len(read_outcomes(shared_log))) == (status, status == 200)


def test_the_monitor_route_reports_a_shift_and_returns_no_row(client, shared_log):
    table = simulate_applicants(523, seed=77, max_age=24)
    client.post("/predict/loans/batch", content=table.drop("result").write_csv(), headers=CSV).raise_for_status()
    client.post("/models/loans/outcomes", content=table[:100].write_csv(), headers=CSV).raise_for_status()
    version = wait_for_rows(shared_log, 523)[0].version
    response = client.get("/models/loans/monitor", params={"against": version, "since": "2026-01-01"})
    result = response.json()
    assert (result["verdict"], result["drifted_fields"]) == ("drift", ["age"])
    assert (result["rows"], result["labelled"], result["comparison"]["rows"]) == (523, 100, 100)
    assert "?since" in " ".join(result["notes"]) and '"77-' not in response.text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("loans/monitor?since=yesterday", 422),
        ("loans/monitor?since=2026-03-02T10:00:00", 422),
        ("loans/monitor?sinse=2026-03-02", 422),
        ("loans/monitor?against=000000000000", 404),
        ("absent/monitor", 404),
    ],
)
def test_the_monitor_route_rejects_invalid_options(client, path, status):
    assert client.get(f"/models/{path}").status_code == status


@pytest.mark.parametrize("overflow", ["reject", "drop"])
def test_a_full_buffer_rejects_requests_or_drops_rows_and_shutdown_writes_the_rest(loans_store, sqlite_log, overflow):
    settings = {"prediction_log": sqlite_log, "prediction_log_buffer_bytes": 20_000}
    with serve(models=loans_store.directories[0], prediction_log_overflow=overflow, **settings) as server:
        with lock_database(sqlite_log):
            responses = [server.client.post("/predict/loans", json=APPLICANT | {"id": i}) for i in range(80)]
            time.sleep(0.6)  # The writer takes the rows meanwhile, but cannot commit them.
            metrics, readiness = server.client.get("/metrics").text, server.client.get("/health/ready")
            server.process.terminate()
        assert server.process.wait(20) == 0
    logged = [int(row.id) for row in run_sql(sqlite_log, "SELECT id FROM predictions ORDER BY key")]
    predicted = [index for index, response in enumerate(responses) if response.is_success]
    assert readiness.status_code == {"reject": 503, "drop": 200}[overflow]
    assert 10 <= len(logged) < 20 and f"logitserve_log_backlog_rows {len(logged)}.0" in metrics
    if overflow == "reject":
        assert logged == predicted and (responses[-1].status_code, responses[-1].headers["retry-after"]) == (503, "1")
    else:
        assert len(predicted) == 80 and f'logitserve_log_rows_total{{result="dropped"}} {80 - len(logged)}.0' in metrics


def test_a_mounted_app_applies_retention_and_writes_its_rows_at_exit(loans_store, sqlite_log):
    log_predictions(sqlite_log, loans_store.load("loans"), simulate_applicants(5, seed=1), day=-400)
    script = f"""
from fastapi import FastAPI
from fastapi.testclient import TestClient
from logitserve.app.main import create_app
outer = FastAPI()
outer.mount("/inner", create_app())
TestClient(outer, "http://localhost").post("/inner/predict/loans", json={APPLICANT | {"id": "new"}})
"""
    settings = {"prediction_log": sqlite_log, "prediction_log_retention_days": 30}
    env = build_environment(models=loans_store.directories[0], **settings)
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
    assert run_sql(sqlite_log, "SELECT id FROM predictions") == [("new",)]


def test_a_log_that_cannot_work_stops_the_service_at_start_up():
    command = [LOGITSERVE, "serve", "--port", "0", "--prediction-log", "absent/log.db"]
    result = subprocess.run(command, env=build_environment(), capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "absent/log.db cannot be used: No such file or directory" in result.stderr


def test_a_service_without_a_log_says_how_to_set_one_and_imports_no_database_library():
    script = """
import sys
import time
from fastapi.testclient import TestClient
from logitserve.app.main import create_app
with TestClient(create_app(), "http://localhost") as client:
    client.post("/predict/exam", json={"mark1": 70, "mark2": 70}).raise_for_status()
    assert "logitserve_input_values_total" in client.get("/metrics").text
    for response in client.get("/models/exam/monitor"), client.post("/models/exam/outcomes", json=[]):
        assert response.status_code == 404 and "--prediction-log" in response.text
assert not {"sqlalchemy", "polars", "scipy", "opentelemetry.sdk"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], env=build_environment(), check=True)
