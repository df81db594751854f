"""Points and reasons, by their definitions and through every interface."""

import io

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

import logitserve
from logitserve.model.predictor import Predictor
from tests.model.random_models import make_model, make_values
from tests.support.commands import run_cli
from tests.support.servers import serve

REASON_COLUMNS = ["reason_1", "reason_2", "reason_3", "reason_4"]


def make_table(row_count=1000):
    """Income depends on age, and a fifth of it is missing."""
    rng = np.random.default_rng(0)
    age, debt = rng.normal(40, 10, row_count).round(1), rng.normal(size=row_count).round(3)
    income = (age + rng.normal(0, 5, row_count)).round(1)
    table = pd.DataFrame({"age": age, "income": np.where(rng.random(row_count) < 0.2, np.nan, income), "debt": debt})
    return table.assign(y=np.where(rng.random(row_count) < expit(4 - income / 10 + debt), "bad", "good"))


@pytest.fixture(scope="module")
def model():
    config = {"column": {"debt": {"reason": 'Debts of 100% or "more"'}}}
    options = {"positive": "good", "adverse": "bad", "points": "600:50:20", "terms": "linear"}
    return logitserve.train(make_table(), target="y", name="m", config=config, notify=lambda note: None, **options)


def compute_contributions(artifact, values):
    """Return the contribution of every field, in the order of the fields."""
    predictor = Predictor(artifact)
    reasons = predictor.find_reasons(predictor.predict(values), len(artifact.features))
    assert (np.diff(reasons.contributions) <= 0).all()
    return np.take_along_axis(reasons.contributions, reasons.fields.argsort(), axis=1)


def test_points_follow_the_odds_against_the_adverse_class(model):
    scored = model.predict(make_table())
    odds = scored["probability_good"] / scored["probability_bad"]
    np.testing.assert_allclose(scored["points"], 600 + 20 * np.log2(odds / 50))
    assert set(scored["adverse"]) == {"bad"}


def test_what_a_field_adds_through_imputation_is_its_own(model):
    values = np.array([[20, np.nan, 0], [60, np.nan, 0], [20, 40, 0], [60, 40, 0]])
    contributions = compute_contributions(model.artifact, values)
    logits = logit(Predictor(model.artifact).predict(values).probabilities[:, 0])
    np.testing.assert_allclose(contributions[0] - contributions[1], [logits[0] - logits[1], 0, 0], atol=1e-12)
    assert logits[0] - logits[1] > 2 > abs(logits[2] - logits[3])
    average = make_table().drop(columns="y").mean().to_numpy() * [[1, np.nan, 1]]
    np.testing.assert_allclose(compute_contributions(model.artifact, average)[0, [0, 2]], 0, atol=1e-9)


@given(st.integers(0, 10_000), st.booleans())
@settings(max_examples=25)
def test_contributions_add_up_to_the_distance_from_the_average_row_in_any_batch(seed, is_positive_adverse):
    artifact = make_model(seed, class_count=2, is_extended=True)
    artifact = artifact.model_copy(update={"adverse": artifact.classes[is_positive_adverse]})
    values = make_values(artifact.features, 70, seed)
    predictor, contributions = Predictor(artifact), compute_contributions(artifact, values)
    explained = predictor.explain(predictor.predict(values)).contributions * (1 if is_positive_adverse else -1)
    np.testing.assert_allclose(contributions.sum(axis=1), explained.sum(axis=1), atol=1e-8)
    is_complete = ~np.isnan(values).any(axis=1)
    np.testing.assert_allclose(contributions[is_complete], explained[is_complete], atol=1e-12)
    np.testing.assert_array_equal(compute_contributions(artifact, values[:1]), contributions[:1])


def test_every_interface_gives_the_same_points_and_reasons(model, tmp_path):
    model.save("store")
    table = make_table()[:40].drop(columns="y")
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    expected = model.predict(table, reasons=4)
    table.to_csv("rows.csv", index=False)
    query = model.export(table="rows", reasons=4)
    frames = [duckdb.connect().register("rows", table).sql(query).df()]
    frames.append(pd.read_csv(io.StringIO(run_cli("score", "m", "rows.csv", "--models", "store", "--reasons", 4).out)))
    with serve(models=tmp_path / "store") as server, logitserve.Client(server.url) as client:
        frames.append(client.predict_batch("m", table, reasons=4))
        results = [client.predict("m", row, reasons=4, explain=True).model_dump() for row in rows]
        batch = server.client.post("/predict/m/batch?reasons=4", json=rows).json()["results"]
        inputs = [{"name": name, "shape": [1], "datatype": "FP64", "data": [x]} for name, x in rows[0].items()]
        tensors = server.client.post("/v2/models/m/infer", json={"inputs": inputs, "outputs": [{"name": "points"}]})
        details, plain = client.describe_model("m"), server.client.post("/predict/m", json=rows[0]).json()
    assert tensors.json()["outputs"][0]["data"] == [expected["points"][0]] == [plain["points"]]
    assert (details.adverse, details.points.doubling, "reasons" in plain) == ("bad", 20, False)
    assert [each["reasons"] for each in batch] == [each["reasons"] for each in results]
    assert all(reason["contribution"] > 0 for each in batch for reason in each["reasons"])
    texts = [dict(zip(REASON_COLUMNS, (r["reason"] for r in each["reasons"]), strict=False)) for each in batch]
    frames.append(pd.DataFrame(batch).join(pd.DataFrame(texts, columns=REASON_COLUMNS)))
    for frame in frames:
        np.testing.assert_allclose(frame["points"], expected["points"], atol=1e-9, rtol=0)
        for name in (*REASON_COLUMNS, "adverse"):
            assert frame[name].astype(object).fillna("").tolist() == expected[name].astype(object).fillna("").tolist()
    assert {"age", "income", 'Debts of 100% or "more"'} == set(expected["reason_1"].dropna())


def test_a_model_with_three_classes_or_no_average_row_rejects_reasons(client):
    response = client.post("/predict/awkward?reasons=2", json={})
    assert response.status_code == 422 and "is for two classes" in response.text
    coefficients = pd.DataFrame({"term": ["intercept", "debt"], "estimate": [0, 1]})
    imported = logitserve.import_coefficients(coefficients, classes="good,bad", notify=lambda note: None)
    with pytest.raises(logitserve.OptionError, match="needs an average training row"):
        imported.predict(make_table(), reasons=2)
