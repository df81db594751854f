"""A model with dates, from the real service through its log to the monitor."""

import json

import pandas as pd

import logitserve
from tests.monitoring.simulation import run_sql
from tests.support.servers import serve, wait_until
from tests.training.schema.tables import make_visits


def test_dates_are_logged_and_the_days_between_them_are_monitored(tmp_path, sqlite_log):
    logitserve.train(make_visits(), target="y", name="visits", date=["booked", "visit"], notify=list).save("store")
    table = make_visits(seed=1).drop(columns="y")
    delayed = table.assign(visit=table.visit + pd.Timedelta(days=25))
    drifted_names = []
    with serve(models=tmp_path / "store", prediction_log=sqlite_log) as server:
        for each in (table, delayed):
            rows = each.astype({"booked": str, "visit": str}).to_dict("records")
            server.client.post("/predict/visits/batch", json=rows).raise_for_status()
            wait_until(lambda: server.read_metric("log_backlog_rows") == 0)
            drift = server.client.get("/models/visits/monitor").json()["drift"]
            drifted_names.append([name for name in drift if drift[name]["verdict"] != "stable"])
    assert drifted_names == [[], ["days(booked,visit)"]]
    logged = json.loads(run_sql(sqlite_log, "SELECT features FROM predictions ORDER BY key")[0].features)
    assert [pd.Timestamp(logged[name]) for name in ("booked", "visit")] == [table.booked[0], table.visit[0]]
