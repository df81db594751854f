"""The same row gets the same outcome through JSON, /v2, a file, a DataFrame and the estimator."""

import csv
import io

import joblib
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import logitserve
from logitserve.store.versions import Store
from tests.support.samples import CUSTOMER, parse_csv

NUMBERS = st.integers(-5, 200) | st.floats(0, 200).map(lambda number: round(number, 2))
VALID = {
    "plan": st.sampled_from(["Monthly", " YEARLY ", "Two-year"]),
    "payment": st.sampled_from(["Card", "cheque", "", None]),
    "paperless": st.booleans(),
    "tenure_months": NUMBERS,
    "monthly_charge": NUMBERS | st.none(),
    "support_calls": NUMBERS,
}
INVALID = [
    ("plan", "Weekly"),
    ("plan", ""),
    ("plan", None),
    ("paperless", "maybe"),
    ("tenure_months", None),
    ("tenure_months", True),
    ("monthly_charge", "high"),
    ("support_calls", 1e300),
]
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
def model(store):
    return logitserve.load_model("churn", models_directory=store)


@pytest.fixture(scope="module")
def estimator(store):
    return joblib.load(Store.from_directory(store).load("churn").directory / "estimator.joblib")


@given(row=ROWS)
@example(row=CUSTOMER | {"payment": ""})
@example(row=CUSTOMER | {"tenure_months": True})
@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
def test_every_interface_gives_the_same_probability_or_rejects_the_row(server, model, estimator, row):
    expected = predict_json(server.client, row)
    assert (expected is None) == any(repr(row[name]) == repr(value) for name, value in INVALID)
    reordered = [dict(reversed(row.items()))]
    outcomes = {
        "v2": predict_tensors(server.client, row),
        "file": predict_file(server.client, row),
        "pandas": predict_frame(model, pd.DataFrame(reordered)),
        "polars": predict_frame(model, pl.DataFrame(reordered)),
        "estimator, pandas": predict_estimator(estimator, pd.DataFrame(reordered)),
        "estimator, polars": predict_estimator(estimator, pl.DataFrame(reordered)),
    }
    assert outcomes == dict.fromkeys(outcomes, expected)
