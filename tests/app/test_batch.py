import io
import json
import math
from datetime import date

import openpyxl
import orjson
import pandas as pd
import polars as pl
import pytest

from logitserve.protocol import PARQUET
from tests.support.commands import CHURN, run_cli
from tests.support.samples import MARKS, P_PASS, XLSX, parse_csv

BATCH, CSV = "/predict/exam/batch", {"Content-Type": "text/csv"}


def test_a_row_gets_the_same_prediction_alone_in_a_batch_and_in_a_file(client, store):
    table = pd.read_csv(CHURN).iloc[:, 2:-1].rename(columns=lambda name: name.lower().replace(" ", "_"))
    rows = json.loads(table.to_json(orient="records"))
    batch = client.post("/predict/churn/batch", json=rows * 5).json()["results"][-len(rows) :]
    file = client.post("/predict/churn/batch", content=CHURN.read_bytes(), headers=CSV).text
    assert file == run_cli("score", "churn", CHURN, "--models", store).out
    for row, in_batch, in_file in list(zip(rows, batch, parse_csv(file), strict=True))[:100]:
        alone = client.post("/predict/churn", json=row).json()
        assert in_batch.items() <= alone.items()
        numbers = [float(in_file[name]) for name in ("probability_yes", "low_yes", "high_yes")]
        assert numbers == [alone["probabilities"]["yes"], *alone["intervals"]["yes"]]
        assert in_file["warnings"] == " ".join(warning["msg"] for warning in alone["warnings"])


def test_an_invalid_row_fails_alone(client):
    rows = [MARKS] * 1500 + [{"id": "x", "mark1": "70", "mark2": 70}, 5, MARKS | {"id": 7}, MARKS | {"extra": 1}]
    content = client.post(BATCH, json=rows).json()
    *_, invalid, not_a_row, valid, extra = content["results"]
    assert content["failed"] == 3 and len(content["results"]) == len(rows)
    assert (
        invalid["id"] == "x"
        and invalid["error"][0]["loc"] == ["body", 1500, "mark1"]
        and '"70"' in invalid["error"][0]["msg"]
    )
    assert list(not_a_row) == list(extra) == ["error"] and valid == content["results"][0] | {"id": 7}


@pytest.mark.parametrize("rows", [[], [{}], [None, [], "mark1"]])
@pytest.mark.parametrize("explain", [True, False])
def test_a_batch_with_no_valid_row(client, rows, explain):
    for model in ("exam", "churn", "awkward"):
        content = client.post(f"/predict/{model}/batch", json=rows, params={"explain": explain}).json()
        assert content["failed"] == len(content["results"]) == len(rows)


def test_a_workbook_in_and_out_with_options(client):
    file = io.BytesIO()
    pd.DataFrame({"Test 1": [70, "absent"], "mark2": [70, 70]}).to_excel(file, index=False)
    headers = {"Content-Type": XLSX, "Accept": XLSX}
    response = client.post(BATCH, content=file.getvalue(), headers=headers, params={"map": "Test 1=mark1"})
    header, valid, invalid = openpyxl.load_workbook(io.BytesIO(response.content)).active.values
    assert response.headers["x-failed-rows"] == "1"
    assert (header[0], valid[2], invalid[2]) == ("Test 1", "pass", None) and "absent" in invalid[-1]


@pytest.mark.parametrize(
    "request_",
    [
        {"files": {"file": ("marks.csv", b"mark1,mark2\n70,70\n")}},
        {"content": b"mark1,mark270,70", "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"content": b"%PDF-1.7\n%\xe2\xe3\n", "headers": {"Content-Type": "application/pdf"}},
        {"content": b"%PDF-1.7\n%\xe2\xe3\n", "headers": CSV},
    ],
    ids=["curl -F", "curl -d", "a PDF", "a PDF called CSV"],
)
def test_an_unsupported_upload_gets_an_example_request(client, request_):
    response = client.post(BATCH, **request_)
    assert response.status_code == 415 and "curl --data-binary @file.csv" in response.json()["detail"]


def test_options_for_files_are_accepted_with_json_only_at_their_defaults(client):
    assert client.post(BATCH, json=[MARKS], params={"skip_rows": 0, "dialect": "standard"}).json()["failed"] == 0
    [problem] = client.post(BATCH, json=[MARKS], params={"skip_rows": 1}).json()["detail"]
    assert (problem["loc"], problem["msg"]) == (["query", "skip_rows"], "?skip_rows is for files, not JSON.")
    assert problem["ctx"]["parts"] == [[{"name": "skip_rows", "value": None}], " is for files, not JSON."]


def test_ids_may_hold_any_punctuation_in_a_batch_near_the_row_limit(client):
    ids = [f'{index},,,,,,,,,,"}},[{{\\' for index in range(99_000)]
    content = orjson.loads(client.post(BATCH, content=orjson.dumps([MARKS | {"id": id_} for id_ in ids])).content)
    assert content["failed"] == 0 and [result["id"] for result in content["results"]] == ids


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("id_format", ["{:0>200}", "{}" + "}},{{" * 70], ids=["plain", "like the end of a row"])
def test_a_batch_of_several_windows_keeps_its_rows_in_order(client, indent, id_format):
    rows = [MARKS | {"id": id_format.format(index)} for index in range(4000)]
    rows[3500]["mark1"] = "70"
    results = client.post("/predict/exam/batch", content=json.dumps(rows, indent=indent)).json()["results"]
    assert [result["id"] for result in results] == [row["id"] for row in rows]
    assert [result["error"][0]["loc"] for result in results if "error" in result] == [["body", 3500, "mark1"]]
    response = client.post("/predict/exam/batch", content=json.dumps(rows, indent=indent).replace('"70"', "7x"))
    assert response.status_code == 422 and "The row at index 3500 is not valid JSON" in response.text


def test_a_nan_literal_fails_only_its_row(client):
    first, second = client.post(BATCH, content=json.dumps([MARKS | {"mark1": math.nan}, MARKS])).json()["results"]
    assert first["error"][0]["msg"].startswith("mark1 is NaN") and second["prediction"] == "pass"


@pytest.mark.parametrize("padding", [0, 300_000])
@pytest.mark.parametrize(
    "template", ["[ROW,]", "[,ROW]", "[ROW ROW]", "[ROW", "[ROW]]", "[ROW],[ROW]", '[ROW,"]', "[ROW}"]
)
def test_invalid_json_fails_the_batch(client, template, padding):
    response = client.post(BATCH, content=template.replace("ROW", json.dumps(MARKS) + " " * padding))
    assert response.status_code == 422 and response.json()["detail"][0]["type"] == "json_invalid"


def test_after_many_rejected_rows_each_gets_only_its_first_problem(client):
    results = client.post(BATCH, json=[{}] * 1500).json()["results"]
    assert [len(results[index]["error"]) for index in (0, 999, 1499)] == [2, 2, 1]
    assert results[-1]["error"][0]["loc"] == ["body", 1499, "mark1"]


def test_parquet_in_and_out(client):
    table = pl.DataFrame({"visit": [date(2026, 1, 2)] * 2, "mark1": [70, 101], "mark2": 70})
    table.write_parquet(file := io.BytesIO())
    response = client.post(BATCH, content=file.getvalue(), headers={"Content-Type": PARQUET})
    scored = pl.read_parquet(response.content)
    assert (response.headers["content-type"], response.headers["x-failed-rows"]) == (PARQUET, "1")
    assert scored[:, :3].equals(table) and scored["probability_pass"].to_list() == [pytest.approx(P_PASS), None]
    assert response.headers["content-disposition"].endswith(f'exam-{response.headers["x-model-version"]}.parquet"')


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("*/*", "text/csv"),
        ("application/json", "text/csv"),
        (f"{XLSX};q=0", "text/csv"),
        (f"{XLSX}; q=0.0, */*", "text/csv"),
        (f"{XLSX};q=0.5, text/*", "text/csv"),
        (f"*/*, {PARQUET}", PARQUET),
        (f"text/csv;q=0.1, {PARQUET};q=0.2, {XLSX};q=high", PARQUET),
    ],
)
def test_the_accept_header_chooses_the_output(client, accept, expected):
    response = client.post(BATCH, content="mark1,mark2\n70,70\n", headers=CSV | {"Accept": accept})
    assert response.headers["content-type"].partition(";")[0] == expected


@pytest.mark.parametrize(("charset", "name"), [("windows-1251", "Юлия"), ('"ISO-8859-9"', "Çağrı"), ("utf-8", "Zoë")])
def test_the_charset_of_a_request_is_its_encoding(client, charset, name):
    body = f"name,mark1,mark2\n{name},70,70\n".encode(charset.strip('"'))
    response = client.post(BATCH, content=body, headers={"Content-Type": f"text/csv; charset={charset}"})
    assert parse_csv(response.text)[0]["name"] == name


@pytest.mark.parametrize("encoding", ["utf-7", "unicode_escape", "idna", "rot13", "hex", "undefined", "\x00"])
def test_no_encoding_gives_a_server_error(client, encoding):
    body = b"name,mark1,mark2\n+2AA-\\ud800,70,70\n"
    assert client.post(BATCH, content=body, headers=CSV, params={"encoding": encoding}).status_code in (200, 415, 422)


def test_what_was_inferred_from_a_file_is_stated(client):
    assert "x-notes" not in client.post(BATCH, content="mark1,mark2\n70,70\n", headers=CSV).headers
    [note] = json.loads(client.post(BATCH, content="70,70\n60,80\n", headers=CSV).headers["x-notes"])
    assert "mark1, mark2" in note["msg"]
