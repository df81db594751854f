import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

from tests.support.samples import CUSTOMER, P_PASS


@pytest.fixture
def triton_client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def make_input(name, array, binary=True):
    tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return tensor.set_data_from_numpy(array, binary_data=binary)


def test_probes_and_metadata(triton_client):
    assert triton_client.is_server_live() and triton_client.is_server_ready() and triton_client.is_model_ready("exam")
    assert not triton_client.is_model_ready("nothing") and not triton_client.is_model_ready("exam", "1")
    assert triton_client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    exam = triton_client.get_model_metadata("exam")
    assert [each["name"] for each in exam["inputs"]] == ["mark1", "mark2"]
    assert [each["name"] for each in exam["outputs"]] == ["predict", "predict_proba", "interval_low", "interval_high"]
    assert triton_client.get_model_metadata("exam", exam["versions"][0]) == exam


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
def test_a_matrix(triton_client, binary, dtype):
    outputs = [triton.InferRequestedOutput(name, binary) for name in ("predict", "predict_proba")]
    rows = make_input("input-0", np.array([[70, 70], [2, 50]], dtype), binary)
    result = triton_client.infer("exam", [rows], outputs=outputs, request_id="r1")
    assert result.as_numpy("predict_proba")[0] == pytest.approx([1 - P_PASS, P_PASS], abs=1e-7)
    assert list(result.as_numpy("predict")) == ([b"pass", b"fail"] if binary else ["pass", "fail"])
    [warning] = json.loads(result.get_response()["parameters"]["warnings"])
    assert (warning["field"], warning["rows"], result.get_response()["id"]) == ("mark1", [1], "r1")


@pytest.mark.parametrize("binary", [True, False])
def test_a_tensor_for_each_feature_with_levels_and_missing_values(triton_client, client, binary):
    rows = [CUSTOMER, CUSTOMER | {"payment": None, "monthly_charge": None}]
    metadata, inputs = triton_client.get_model_metadata("churn"), []
    for each in reversed(metadata["inputs"]):
        missing = "" if each["datatype"] == "BYTES" else np.nan
        cells = [missing if row[each["name"]] is None else row[each["name"]] for row in rows]
        inputs.append(make_input(each["name"], np.array(cells, triton_to_np_dtype(each["datatype"])), binary))
    probabilities = triton_client.infer("churn", inputs, model_version=metadata["versions"][0]).as_numpy(
        "predict_proba"
    )
    expected = client.post("/predict/churn/batch", json=rows).json()["results"]
    assert probabilities.tolist() == [list(result["probabilities"].values()) for result in expected]


@pytest.mark.parametrize(
    ("model", "array", "pattern"),
    [
        ("exam", np.ones((2, 3)), r"must be \[rows, 2\]"),
        ("exam", np.array([[70, 70], [70, 101.0]]), "Row 1: mark2 is 101"),
        ("exam", np.array([[np.nan, 70]]), "mark1 is NaN"),
        ("exam", np.array([[True, False]]), "mark1 is true"),
        ("exam", np.array([["70", "70"]], object), 'mark1 is "70"'),
        ("tumor", np.full((1, 9), 5.5), "whole number"),
    ],
)
def test_the_same_rules_of_validation_hold(triton_client, model, array, pattern):
    with pytest.raises(InferenceServerException, match=pattern) as caught:
        triton_client.infer(model, [make_input("x", array)])
    assert caught.value.status() == "400"


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"data": [[70, 70]]}, 200),
        ({"shape": [0, 2], "data": []}, 200),
        ({"data": [70]}, 400),
        ({"data": [[70], [70]]}, 400),
        ({"data": [70, True]}, 400),
        ({"data": [70, False]}, 400),
        ({"data": [70, {}]}, 400),
        ({"data": [70, "70"]}, 400),
        ({"data": [70, 10**400]}, 400),
        ({"data": [70, 70.5], "datatype": "INT32"}, 400),
        ({"datatype": "FLOAT"}, 400),
        ({"shape": []}, 400),
        ({"parameters": {"binary_data_size": 16}}, 400),
    ],
)
def test_json_tensors(client, changes, status):
    rows = {"name": "x", "datatype": "FP64", "shape": [1, 2], "data": [70, 70]} | changes
    for indent in (None, 500):  # A long array of numbers has another parser.
        response = client.post("/v2/models/exam/infer", content=json.dumps({"inputs": [rows]}, indent=indent))
        assert response.status_code == status and ("error" if status == 400 else "outputs") in response.json()


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("row_count", [1, 3])
def test_intervals_are_optional_outputs(triton_client, binary, row_count):
    inputs = [make_input("x", np.full((row_count, 2), 70.0))]
    outputs = [triton.InferRequestedOutput(name, binary) for name in ("interval_low", "interval_high")]
    result = triton_client.infer("exam", inputs, outputs=outputs)
    assert result.as_numpy("interval_low") == pytest.approx(np.full((row_count, 1), 0.838037), abs=1e-6)
    assert result.as_numpy("interval_high") == pytest.approx(np.full((row_count, 1), 0.961849), abs=1e-6)
    assert triton_client.infer("exam", inputs).as_numpy("interval_low") is None


@pytest.mark.parametrize("layout", ["flat", "nested", "binary"])
def test_a_tensor_that_is_decoded_in_pieces(triton_client, client, layout):
    rows = np.random.default_rng(0).uniform(50, 90, (20_000, 2))
    rows[[5, 19_999], 0] = 2
    if layout == "nested":
        tensor = {"name": "x", "datatype": "FP64", "shape": rows.shape, "data": rows.tolist()}
        content = client.post("/v2/models/exam/infer", json={"inputs": [tensor]}).json()
        probabilities = content["outputs"][1]["data"][1::2]
    else:
        result = triton_client.infer("exam", [make_input("x", rows, layout == "binary")])
        content, probabilities = result.get_response(), result.as_numpy("predict_proba")[:, 1]
    np.testing.assert_allclose(probabilities, 1 / (1 + np.exp(15.07117373 - rows @ [0.09997676, 0.15011859])), 1e-5)
    assert [warning["rows"] for warning in json.loads(content["parameters"]["warnings"])] == [[5, 19_999]]
    rows[19_000, 1] = 101
    with pytest.raises(InferenceServerException, match="Row 19000: mark2 is 101,"):
        triton_client.infer("exam", [make_input("x", rows, layout == "binary")])
