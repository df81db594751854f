import json
import math
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.samples import CUSTOMER, MARKS, P_PASS, tumor


def test_the_exam_prediction(client):
    assert client.post("/predict/exam", json=MARKS).json() == {
        "prediction": "pass",
        "probabilities": pytest.approx({"fail": 1 - P_PASS, "pass": P_PASS}, abs=1e-7),
        "intervals": {"pass": pytest.approx([0.838037, 0.961849], abs=1e-6)},
        "threshold": 0.5,
        "warnings": [],
        "model": "exam",
        "version": client.get("/models/exam").json()["version"],
    }


@pytest.mark.parametrize(
    ("scores", "probability", "digits"),
    [
        ((5, 1, 1, 1, 2, 1, 3, 1, 1), 0.020729, 6),
        ((8, 10, 10, 8, 7, 10, 9, 7, 1), 0.999915, 6),
        ((4.0,) * 9, 0.7331, 4),
        ((4, 4, 4, 4, 4, None, 4, 4, 4), 0.7418, 4),
    ],
)
def test_the_tumor_predictions(client, scores, probability, digits):
    content = client.post("/predict/tumor", json=tumor(*scores)).json()
    assert round(content["probabilities"]["malignant"], digits) == probability
    assert content["prediction"] == ("malignant" if probability > 0.2 else "benign")
    assert [(w["field"], w["type"]) for w in content["warnings"]] == [("bare_nuclei", "imputed")] * (None in scores)


def test_a_value_beyond_the_training_range_is_predicted_with_a_warning(client):
    [warning] = client.post("/predict/exam", json={"mark1": 2, "mark2": 70}).json()["warnings"]
    assert (warning["field"], warning["type"]) == ("mark1", "out_of_range")


def test_the_threshold_is_reached_by_an_equal_probability(client):
    probability = client.post("/predict/exam", json=MARKS).json()["probabilities"]["pass"]
    for threshold, prediction in ((probability, "pass"), (math.nextafter(probability, 1), "fail"), (0, "pass")):
        content = client.post("/predict/exam", json=MARKS, params={"threshold": threshold}).json()
        assert (content["prediction"], content["threshold"]) == (prediction, threshold)


def test_contributions_sum_to_the_log_odds(client):
    explanation = client.post("/predict/exam?explain=true", json=MARKS).json()["explanation"]
    assert (explanation["class"], explanation["versus"], list(explanation["contributions"])) == (
        "pass",
        "fail",
        list(MARKS),
    )
    assert explanation["baseline"] + sum(explanation["contributions"].values()) == pytest.approx(
        math.log(P_PASS / (1 - P_PASS))
    )


@pytest.mark.parametrize("id_", ['a "b"', "007", 0, 7.0, 2**63 - 1])
def test_an_id_is_echoed(client, id_):
    assert client.post("/predict/exam", json=MARKS | {"id": id_}).json()["id"] == id_


def test_plain_curl_needs_no_content_type(client):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.post("/predict/exam", content=json.dumps(MARKS), headers=headers).json()["prediction"] == "pass"


def test_levels_take_any_case_and_codes_take_both_types(client):
    exact, upper_case = (
        client.post("/predict/churn", json=CUSTOMER | {"plan": p}).json() for p in ("Yearly", " YEARLY ")
    )
    assert exact == upper_case != client.post("/predict/churn", json=CUSTOMER).json()
    row = client.get("/models/awkward").json()["example"]
    number, text = (client.post("/predict/awkward", json=row | {"floor": floor}).json() for floor in (3, "3"))
    assert number == text and number["threshold"] is None and list(number["intervals"]) == list(number["probabilities"])
    assert client.post("/predict/awkward?threshold=0.5", json=row).status_code == 422


@pytest.mark.parametrize(
    ("model", "field", "value", "fragment"),
    [
        ("exam", "mark1", "NaN", "NaN"),
        ("exam", "mark1", "1e999", "Infinity"),
        ("exam", "mark1", "9" * 400, "999"),
        ("exam", "mark1", "true", "true"),
        ("exam", "mark1", '"5"', '"5"'),
        ("exam", "mark1", "null", "null"),
        ("exam", "mark1", "[5]", "an array"),
        ("exam", "mark1", "100.5", "from 0 to 100"),
        ("exam", "mrak1", "5", "Did you mean mark1?"),
        ("exam", "id", "1.5", "string or"),
        ("exam", "id", str(2**64), "64-bit"),
        ("tumor", "mitoses", "5.5", "whole number"),
        ("tumor", "bare_nuclei", "NaN", "NaN"),
        ("churn", "plan", '"Weekly"', "Monthly, Two-year, Yearly"),
        ("churn", "paperless", "1", "true or false"),
        ("churn", "support_calls", "1e300", "within"),
    ],
)
def test_an_invalid_value_is_rejected_by_name(client, model, field, value, fragment):
    row = client.get(f"/models/{model}").json()["example"] | {field: "@"}
    response = client.post(f"/predict/{model}", content=json.dumps(row).replace('"@"', value))
    [problem] = response.json()["detail"]
    assert response.status_code == 422 and problem["loc"] == ["body", field] and fragment in problem["msg"]


@pytest.mark.parametrize(
    ("query", "body", "fragment"),
    [
        ("", b'{"mark1": 70}', "mark2 is missing"),
        ("", b'{"mark1": 70,', "not valid JSON"),
        ("", b"", "empty"),
        ("", b"[" * 100_000 + b"]" * 100_000, "nested too deeply"),
        ("", b'{"mark1": "\xff"}', "not UTF-8"),
        ("", b'{"\\ud800": 1}', "not valid JSON"),
        ("", b"[{}]", "/batch"),
        ("", b"null", "JSON object"),
        ("treshold=0.2", b"{}", "not an option"),
        ("threshold=nan", b"{}", "threshold"),
        ("threshold=0.2&threshold=0.3", b"{}", "more than once"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_request_is_rejected_by_cause(client, query, body, fragment):
    response = client.post(f"/predict/exam?{query}", content=body)
    assert response.status_code == 422 and fragment in response.json()["detail"][0]["msg"]


def test_unknown_paths_and_methods(client):
    assert "churn, exam, tumor" in client.post("/predict/nothing", json=MARKS).json()["detail"]
    assert client.post("/predict/exam?version=../../tumor", json=MARKS).status_code == 404
    assert client.get("/predict/exam").headers["allow"] == "POST"


def test_requests_that_are_micro_batched_each_get_their_own_prediction(server):
    rows = [{"id": i, "mark1": 50 + i / 10, "mark2": 60} for i in range(400)]
    expected = server.client.post("/predict/exam/batch", json=rows).json()["results"]
    with httpx.Client(base_url=server.url, timeout=30) as client, ThreadPoolExecutor(16) as pool:
        predictions = list(pool.map(lambda row: client.post("/predict/exam", json=row).json(), rows))
    assert [{name: content[name] for name in expected[0]} for content in predictions] == expected


def test_a_model_describes_itself(client):
    assert [model["name"] for model in client.get("/models").json()["models"]] == ["awkward", "churn", "exam", "tumor"]
    exam = client.get("/models/exam").json()
    assert [term["estimate"] for term in exam["coefficients"]] == pytest.approx([-15.07117373, 0.09997676, 0.15011859])
    assert exam["coefficients"][1]["odds_ratio"]["value"] == pytest.approx(math.exp(0.09997676))
    assert (exam["classes"], exam["positive"], exam["versions"][0]) == (["fail", "pass"], "pass", exam["version"])
    assert "Odds ratio" in client.get("/models/exam/report").text


def test_a_blank_level_is_a_missing_value(client):
    blank, null = (client.post("/predict/churn", json=CUSTOMER | {"payment": value}) for value in ("", None))
    assert blank.status_code == 200 and blank.json() == null.json()
    assert client.post("/predict/churn", json=CUSTOMER | {"plan": ""}).status_code == 422


def test_a_field_is_suggested_only_if_it_alone_is_similar(client):
    names = ["Mark 1", "mark", "weight"]
    problems = client.post("/predict/exam", json=MARKS | dict.fromkeys(names, 1)).json()["detail"]
    advice = [problem["msg"].partition(". ")[2] for problem in problems]
    assert advice == ["Did you mean mark1?", "Its fields are: mark1, mark2.", "Its fields are: mark1, mark2."]
