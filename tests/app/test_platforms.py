"""The contracts of SageMaker, MLflow and Vertex AI. The expected values come from /predict."""

import asyncio
import io
import json
import shutil
import subprocess
import sys
from importlib.metadata import version

import httpx
import pandas as pd
import pytest

from logitserve.app.main import create_app
from logitserve.app.settings import Settings
from logitserve.model.encoding import Encoding
from logitserve.model.features import Category
from logitserve.model.terms import Levels
from tests.app.apps import open_client, store_model
from tests.support.commands import CHURN, build_environment
from tests.support.servers import serve

VERTEX_PATH = "/v1/endpoints/123/deployedModels/456"
ROWS = [{"mark1": 70, "mark2": 70}, {"mark1": 35.5, "mark2": 90}]


@pytest.fixture(scope="module")
def exam_client(store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIP_HEALTH_ROUTE", VERTEX_PATH)
        patch.setenv("AIP_PREDICT_ROUTE", f"{VERTEX_PATH}:predict")
        with serve(models=store, default_model="exam", api_keys="secret") as server:
            server.client.headers["X-API-Key"] = "secret"
            yield server.client


@pytest.fixture(scope="module")
def churn_server(store, tmp_path_factory):
    """Its store holds one model, and no setting names it."""
    directory = tmp_path_factory.mktemp("single")
    shutil.copytree(store / "churn", directory / "churn")
    with serve(models=directory) as server:
        yield server


def predict_each(client, name, rows, **query):
    return [client.post(f"/predict/{name}", json=row, params=query).json() for row in rows]


@pytest.mark.parametrize(
    "body",
    [
        ROWS,
        [[70, 70], [35.5, 90]],
        {"instances": ROWS},
        {"instances": [{"features": [70, 70]}, {"data": {"features": {"values": [35.5, 90]}}}]},
        {"instances": [[70, 70], [35.5, 90]]},
        {"inputs": {"mark2": [70, 90], "mark1": [70, 35.5]}},
        {"dataframe_records": [{"Second mark": row["mark2"], "MARK1": row["mark1"], "note": "x"} for row in ROWS]},
        {"dataframe_split": {"columns": ["mark2", "note", "mark1"], "data": [[70, "", 70], [90, "", 35.5]]}},
        {"dataframe_split": {"index": [5, 6], "columns": [0, 1], "data": [[70, 70], [35.5, 90]]}},
        {"dataframe_split": {"data": [[70, 70], [35.5, 90]]}},
    ],
)
@pytest.mark.parametrize("path", ["/invocations", f"{VERTEX_PATH}:predict"])
def test_every_json_layout_gives_the_predictions_of_the_predict_route(exam_client, path, body):
    assert exam_client.post(path, json=body).json() == {"predictions": predict_each(exam_client, "exam", ROWS)}


@pytest.mark.parametrize("key", ["params", "parameters"])
def test_options_and_ids_apply(exam_client, key):
    row, options = ROWS[0] | {"id": "a"}, {"threshold": 0.99, "explain": True}
    predictions = exam_client.post("/invocations", json={"instances": [row], key: options}).json()["predictions"]
    assert predictions == predict_each(exam_client, "exam", [row], **options)
    assert (predictions[0]["id"], predictions[0]["prediction"]) == ("a", "fail")


def test_a_large_body_gives_one_prediction_for_each_row(exam_client):
    predictions = exam_client.post("/invocations", json={"instances": ROWS * 1500}).json()["predictions"]
    assert predictions == predict_each(exam_client, "exam", ROWS) * 1500


@pytest.mark.parametrize(
    ("body", "location", "words"),
    [
        (ROWS[0], [], "exactly one of"),
        ([10017, 70, 70], [0], "has 3 values, expected 2"),
        ([{"data": {"features": {"keys": [1, 0], "values": [70, 60]}}}], [0, "mark1"], "is missing"),
        ({"instances": ROWS, "inputs": ROWS}, [], "exactly one of"),
        ({"instances": ROWS, "threshold": 0.2}, [], "exactly one of"),
        ({"instances": ROWS, "params": {"treshold": 0.2}}, ["treshold"], "not an option"),
        ({"instances": ROWS, "params": 1}, ["params"], "must be an object"),
        ({"instances": 5}, ["instances"], "array of rows"),
        ({"instances": [[70, 70], [70]]}, [1], "has 1 values, expected 2"),
        ({"instances": [70, 70]}, [0], "has 1 values, expected 2"),
        ({"instances": [[70, 70], [70, 170]]}, [1, "mark2"], "from 0 to 100"),
        ({"instances": [{"mark1": 70, "mrak2": 70}]}, [0, "mark2"], "is missing"),
        ({"instances": [{"mark1": 70, "mark2": 70, "Mark 2": 5}]}, [], "all name the field mark2"),
        ({"inputs": {"mark1": [70, 70], "mark2": [70]}}, ["inputs"], "equal length"),
        ({"dataframe_split": [[70, 70]]}, ["dataframe_split"], "must be an object"),
    ],
)
def test_an_invalid_body_fails_whole_and_names_its_cause(exam_client, body, location, words):
    response = exam_client.post("/invocations", json=body)
    problem = response.json()["detail"][0]
    assert (response.status_code, problem["loc"][1:]) == (422, location)
    assert words in problem["msg"]


def test_csv_gives_json_unless_csv_is_accepted(exam_client):
    def post_csv(text, accept="*/*"):
        return exam_client.post("/invocations", content=text, headers={"Content-Type": "text/csv", "Accept": accept})

    expected = predict_each(exam_client, "exam", ROWS)
    assert post_csv("mark2,mark1\n70,70\n90,35.5\n").json()["predictions"] == expected
    assert post_csv("70,70").json()["predictions"] == expected[:1]  # as SageMaker's CSVSerializer writes one row

    table = pd.read_csv(io.StringIO(post_csv("70,70\n35.5,90", "text/csv").text), header=None)
    assert table[0].tolist() == [each["prediction"] for each in expected]
    assert table[2].tolist() == pytest.approx([each["probabilities"]["pass"] for each in expected], abs=1e-12)
    assert "line 3: mark2" in post_csv("mark1,mark2\n70,70\n70,absent\n").json()["detail"][0]["msg"]
    assert post_csv("mark1,mark270,70").status_code == post_csv("mark1,mark2\n").status_code == 422


@pytest.mark.parametrize("text", ["10017,70,70", "a,70,70", "70,70,1\n60,50,0", "70"])
def test_a_table_with_no_header_must_have_exactly_the_fields(exam_client, text):
    response = exam_client.post("/invocations", content=text, headers={"Content-Type": "text/csv"})
    assert response.status_code == 422 and "expected exactly these 2: mark1, mark2" in response.text


@pytest.mark.parametrize("text", ["70,70\n,\n60,60\n", "Marks\n70,70\n60,60\n"])
def test_no_line_of_a_table_with_no_header_is_skipped(exam_client, text):
    response = exam_client.post("/invocations", content=text, headers={"Content-Type": "text/csv"})
    assert response.status_code == 422 and "an earlier line is blank or is not a row" in response.text


def test_a_first_row_of_only_text_is_not_taken_for_a_header(directory):
    plan = Category(name="plan", label="Plan", levels=["Monthly", "Yearly"], reference="Monthly")
    encoding, example = Encoding(terms=[Levels.from_feature(plan)]), {"plan": "Monthly"}
    weights = [[0.0] * encoding.column_count]
    store_model(
        directory,
        "plans",
        features=[plan],
        encoding=encoding,
        example=example,
        weights=weights,
        covariance=None,
        histograms={},
    )

    async def count_predictions(text):
        async with open_client(create_app(Settings(models=directory, default_model="plans"))) as client:
            return len((await client.post("/invocations", content=text)).json()["predictions"])

    assert [asyncio.run(count_predictions(header + "Monthly\nYearly\n")) for header in ("", "Plan\n")] == [2, 2]


def test_a_flat_array_is_one_row(exam_client):
    predictions = exam_client.post("/invocations", json=[35.5, 90]).json()["predictions"]
    assert predictions == predict_each(exam_client, "exam", ROWS[1:])


def test_json_lines_give_a_line_for_each_row(exam_client):
    def post_lines(text, accept="*/*", media_type="application/jsonlines"):
        return exam_client.post("/invocations", content=text, headers={"Content-Type": media_type, "Accept": accept})

    expected, text = predict_each(exam_client, "exam", ROWS), f'{json.dumps(ROWS[0])}\r\n\n{{"features": [35.5, 90]}}'
    for response in (post_lines(text), post_lines("70,70\n35.5,90", "application/jsonlines", "text/csv")):
        assert response.headers["content-type"] == "application/jsonlines" and response.text.endswith("}\n")
        assert list(map(json.loads, response.text.splitlines())) == expected
    assert post_lines(text, "application/json").json()["predictions"] == expected
    assert post_lines("[70, 70]\n").json() == expected[0]
    assert "Line 2 is not valid JSON" in post_lines("[70, 70]\n[70, 70], [70, 70]").text


def test_a_batch_transform_at_its_defaults():
    line = b"5,1,1,1,2,1,3,1,1\n"
    row_count = (6 << 20) // len(line)
    with serve(default_model="tumor") as server:
        parameters = server.client.get("/execution-parameters").json()
        headers = {"Content-Type": "text/csv", "Accept": "text/csv"}
        single = server.client.post("/invocations", content=line, headers=headers).raise_for_status()
        assert (
            server.client.post("/invocations", content=line * row_count, headers=headers).text
            == single.text * row_count
        )
    assert parameters == {"MaxConcurrentTransforms": 1, "BatchStrategy": "MULTI_RECORD", "MaxPayloadInMB": 6}


def test_a_payload_of_the_size_that_the_service_asks_for_fits_its_response(exam_client):
    payload_size = exam_client.get("/execution-parameters").json()["MaxPayloadInMB"] << 20
    one_row = exam_client.post("/invocations", content="7,7\n", headers={"Content-Type": "text/csv"}).json()
    result = one_row["predictions"][0] | {"warnings": []}
    assert 0 < payload_size // len("7,7\n") * len(json.dumps(result, separators=",:")) <= 128 << 20


def test_a_dataframe_with_its_own_headers_and_nan_gives_the_predictions_of_its_file(churn_server):
    client, frame = churn_server.client, pd.read_csv(CHURN)
    assert frame.isna().any(axis=None)
    scored = client.post("/predict/churn/batch", content=CHURN.read_bytes(), headers={"Content-Type": "text/csv"})
    expected = pd.read_csv(io.StringIO(scored.text)).filter(like="probability_").iloc[:, 1].tolist()

    bodies = {
        "application/json": json.dumps({"dataframe_split": frame.to_dict(orient="split")}),  # as MLflow writes it
        "application/vnd.apache.parquet": frame.to_parquet(),
    }
    for media_type, body in bodies.items():
        response = client.post("/invocations", content=body, headers={"Content-Type": media_type})
        actual = [list(each["probabilities"].values())[1] for each in response.json()["predictions"]]
        assert actual == pytest.approx(expected, abs=1e-12)


def test_health_routes_need_no_key_but_predictions_do(exam_client):
    with httpx.Client(base_url=exam_client.base_url) as anonymous:
        assert [anonymous.get(path).status_code for path in ("/ping", "/health", VERTEX_PATH)] == [200] * 3
        for path in ("/invocations", f"{VERTEX_PATH}:predict"):
            assert anonymous.post(path, json={"instances": ROWS}).status_code == 401


def test_with_several_models_none_is_chosen_unless_the_setting_names_it(client):
    assert client.get("/ping").status_code == 503
    response = client.post("/invocations", json={"instances": ROWS})
    assert response.status_code == 404
    assert "LOGITSERVE_DEFAULT_MODEL" in response.json()["detail"]


def test_the_client_of_mlflow_gets_a_dataframe_of_predictions(churn_server):
    # In a process of its own, because importing MLflow changes logging and emits warnings.
    script = f"""
import pandas as pd
from mlflow.pyfunc.scoring_server.client import ScoringServerClient

client = ScoringServerClient("127.0.0.1", {churn_server.port})
client.ping()
assert client.get_version() == {version("logitserve")!r}
predictions = client.invoke(pd.read_csv({str(CHURN)!r}), params={{"threshold": 0.3}}).get_predictions()
print(predictions["prediction"].to_json(orient="values"))
"""
    environment = build_environment() | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    output = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True).stdout
    scored = churn_server.client.post("/predict/churn/batch?threshold=0.3", content=CHURN.read_bytes())
    assert json.loads(output) == pd.read_csv(io.StringIO(scored.text))["prediction"].tolist()
