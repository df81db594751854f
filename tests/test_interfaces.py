"""The same row gets the same outcome through JSON, /v2, /invocations, a file, a DataFrame, SQL and both estimators."""

import csv
import io
import sqlite3
from contextlib import closing
from datetime import date, datetime

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import logitserve
from logitserve.model.names import to_snake_case
from logitserve.store.versions import Store
from tests.support.commands import CHURN
from tests.support.samples import CUSTOMER, parse_csv
from tests.support.servers import serve

NUMBERS = st.integers(-5, 200) | st.floats(0, 200).map(lambda number: round(number, 2))
MISSING = [None, "", " ", "?", "N/A", "n/a", "#N/A", "NA", "<NA>", "NaN", "null", " NULL ", "unknown", "Unknown."]
VALID = {
    "plan": st.sampled_from(["Monthly", " YEARLY ", "Two-year"]),
    "payment": st.sampled_from(["Card", "cheque", *MISSING]),
    "job": st.sampled_from(["nurse", "COOK", "astronaut", *MISSING]),
    "paperless": st.booleans(),
    "tenure_months": NUMBERS,
    "monthly_charge": NUMBERS | st.none(),
    "support_calls": NUMBERS,
    "usage": st.sampled_from([0.001, 3, 1e6, -7, -8, None]),
    "joined": st.datetimes(datetime(2019, 1, 1), datetime(2026, 1, 1)).map(datetime.isoformat),
    "renewal": st.dates(date(2019, 1, 1), date(2026, 1, 1)).map(str) | st.sampled_from(MISSING),
}
INVALID = [
    ("plan", "Weekly"),
    *(("plan", spelling) for spelling in MISSING),
    ("paperless", "maybe"),
    ("tenure_months", None),
    ("tenure_months", True),
    ("monthly_charge", "high"),
    ("support_calls", 1e300),
    ("usage", 0),
    ("joined", "2023-02-29"),
    ("joined", "?"),
]
EXAMPLE = CUSTOMER | {"job": "nurse", "usage": 2, "joined": "2021-03-04T05:06", "renewal": "2021-05-01"}
ROWS = st.builds(
    lambda row, changes: row | dict(changes),
    st.fixed_dictionaries(VALID),
    st.lists(st.sampled_from(INVALID), max_size=1),
)


def predict_json(client, row):
    return client.post("/predict/churn", json=row).json().get("probabilities", {}).get("yes")


def predict_tensors(client, row):
    datatypes = {str: "BYTES", bool: "BOOL"}
    inputs = [
        {"name": name, "shape": [1], "datatype": datatypes.get(type(value), "FP64"), "data": [value]}
        for name, value in row.items()
    ]
    response = client.post("/v2/models/churn/infer", json={"inputs": inputs, "outputs": [{"name": "predict_proba"}]})
    return response.json()["outputs"][0]["data"][1] if response.is_success else None


def invoke_model(client, row):
    response = client.post("/invocations", json={"instances": [row]})
    return response.json()["predictions"][0].get("probabilities", {}).get("yes") if response.is_success else None


def predict_sql(database, row):
    """SQLite has no boolean, so true is passed as other databases write it."""
    cells = [str(value).lower() if isinstance(value, bool) else value for value in map(row.get, VALID)]
    database.execute(f"REPLACE INTO input VALUES (1, {', '.join('?' * len(cells))})", cells)
    return database.execute("SELECT probability_yes FROM scored").fetchone()[0]


def predict_file(client, row):
    text = io.StringIO()
    csv.writer(text).writerows([row, row.values()])
    response = client.post("/predict/churn/batch", content=text.getvalue(), headers={"Content-Type": "text/csv"})
    [scored] = parse_csv(response.text)
    return None if scored["error"] else float(scored["probability_yes"])


def predict_frame(model, frame):
    probability = model.predict(frame)["probability_yes"][0]
    return None if pd.isna(probability) else probability


def predict_estimator(estimator, frame):
    try:
        return estimator.predict_proba(frame)[0, 1]
    except logitserve.InputError:
        return None


@pytest.fixture(scope="module")
def table():
    """`job` has rare levels, which are pooled, and its missing values predict the label."""
    table, rng = pd.read_csv(CHURN).drop(columns="Customer ID"), np.random.default_rng(0)
    table.columns = map(to_snake_case, table.columns)
    table["job"] = rng.choice(["nurse", "cook"], len(table))
    table.loc[:19, "job"] = [f"rare {letter}" for letter in "abcdefghij" * 2]
    table.loc[(table.churned == "yes") & (rng.random(len(table)) < 0.3), "job"] = None
    table["usage"] = rng.choice([*rng.lognormal(size=20), -7, -8, np.nan], len(table))
    table["joined"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 10**8, len(table)), "s")
    days = rng.integers(0, 300, len(table)) + 100 * (table.churned == "yes")
    table["renewal"] = (table.joined.dt.normalize() + pd.to_timedelta(days, "D")).mask(table.index < 30)
    return table[[*VALID, "churned"]]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("interfaces")


@pytest.fixture(scope="module")
def model(table, directory):
    columns = {"usage": {"transform": "log", "special": [-8, -7]}, "tenure_months": {"cuts": [12, 24]}}
    config = {
        "target": "churned",
        "missing": "unknown",
        "keep": "job",
        "date": ["joined", "renewal"],
        "column": columns,
    }
    model = logitserve.train(table, name="churn", config=config, notify=list)
    assert {"steps", "special"} < {
        term.type for term in model.artifact.encoding.terms
    } and model.artifact.encoding.derived
    model.save(directory)
    return model


@pytest.fixture(scope="module")
def client(model, directory):
    with serve(models=directory) as server:
        yield server.client


@pytest.fixture(scope="module")
def database(model):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE input (id PRIMARY KEY, {', '.join(VALID)})")
        connection.execute(f"CREATE VIEW scored AS {model.export(table='input', dialect='sqlite')}")
        yield connection


@pytest.fixture(scope="module")
def estimator(model, directory):
    return joblib.load(Store.from_directory(directory).load("churn").directory / "estimator.joblib")


@pytest.fixture(scope="module")
def additive(table):
    return logitserve.AdditiveLogisticClassifier().fit(table[list(VALID)], table.churned)


@given(row=st.fixed_dictionaries(VALID))
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
def test_the_additive_estimator_reads_each_spelling_as_the_service_does(model, additive, row):
    """It has no option `missing`, and its own weights, so each row is compared with its plainest spelling."""
    row = {name: None if "nknown" in str(row[name]) else row[name] for name in VALID}
    values = [(feature, feature.decode_json(row[feature.name])) for feature in model.artifact.features]
    plain = {f.name: None if np.isnan(value) else f.encode_json(value) for f, value in values}
    for make_frame in (pd.DataFrame, pl.DataFrame):
        assert additive.decision_function(make_frame([row])) == additive.decision_function(make_frame([plain]))


@given(row=ROWS)
@example(row=EXAMPLE | {"job": "?", "payment": ""})
@example(row=EXAMPLE | {"tenure_months": True})
@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
def test_every_interface_gives_the_same_probability_or_rejects_the_row(client, database, model, estimator, row):
    expected = predict_json(client, row)
    assert (expected is None) == any(repr(row[name]) == repr(value) for name, value in INVALID)
    reordered = [dict(reversed(row.items()))]
    outcomes = {
        "v2": predict_tensors(client, row),
        "invocations": invoke_model(client, row),
        "file": predict_file(client, row),
        "pandas": predict_frame(model, pd.DataFrame(reordered)),
        "polars": predict_frame(model, pl.DataFrame(reordered)),
        "estimator, pandas": predict_estimator(estimator, pd.DataFrame(reordered)),
        "estimator, polars": predict_estimator(estimator, pl.DataFrame(reordered)),
    }
    assert outcomes == dict.fromkeys(outcomes, expected)
    assert predict_sql(database, row) == pytest.approx(expected, abs=1e-12)
    if expected is not None and row["job"] in MISSING:
        assert expected == predict_json(client, row | {"job": None}) != predict_json(client, row | {"job": "pilot"})
