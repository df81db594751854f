import subprocess
import sys
from pathlib import Path

import pytest

from logitserve.protocol import (
    BatchPrediction,
    ErrorResponse,
    ModelDetails,
    ModelList,
    Prediction,
    RowError,
    RowPrediction,
    ValidationErrorResponse,
)
from tests.support.commands import ROOT


@pytest.mark.parametrize("name", ["exam", "tumor", "churn", "awkward"])
def test_each_model_has_typed_paths_whose_examples_work(client, name):
    document = client.get("/openapi.json").json()
    fields = [feature["name"] for feature in client.get(f"/models/{name}").json()["features"]]
    assert document["components"]["schemas"][f"{name}.Row"]["required"] == fields

    def get_example(path, media_type):
        return document["paths"][path]["post"]["requestBody"]["content"][media_type]["example"]

    single, batch = f"/predict/{name}", f"/predict/{name}/batch"
    assert client.post(single, json=get_example(single, "application/json")).json()["warnings"] == []
    assert client.post(batch, json=get_example(batch, "application/json")).json()["failed"] == 0
    as_file = client.post(batch, content=get_example(batch, "text/csv"), headers={"Content-Type": "text/csv"})
    assert as_file.headers["x-failed-rows"] == "0"


def test_the_service_conforms_to_its_document(server):
    command = [Path(sys.executable).with_name("schemathesis"), "--config-file", ROOT / "tests/app/schemathesis.toml"]
    result = subprocess.run([*command, "run", f"{server.url}/openapi.json"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["exam", "tumor", "churn", "awkward"])
@pytest.mark.parametrize("explain", [False, True])
def test_responses_match_the_declared_types_with_no_extra_field(client, name, explain):
    def parse(response_type, response):
        return response_type.model_validate_json(response.content, strict=True, extra="forbid")

    assert name in [model.name for model in parse(ModelList, client.get("/models")).models]
    model = parse(ModelDetails, client.get(f"/models/{name}"))
    row = model.example | {feature.name: None for feature in model.features if feature.nullable} | {"id": 7}
    query = {"explain": explain}

    single = parse(Prediction, client.post(f"/predict/{name}", json=row, params=query))
    assert (single.id, single.version, single.explanation is not None) == (7, model.version, explain)
    batch = parse(BatchPrediction, client.post(f"/predict/{name}/batch", json=[row, {"id": "a"}], params=query))
    assert [type(result) for result in batch.results] == [RowPrediction, RowError]
    assert parse(ValidationErrorResponse, client.post(f"/predict/{name}?threshold=2", json=row)).detail
    assert parse(ErrorResponse, client.post(f"/predict/{name}?version=0", json=row)).detail
