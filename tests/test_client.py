"""`Client`, against the real service."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pytest

import logitserve
from tests.support.commands import ROOT
from tests.support.samples import CUSTOMER, MARKS, P_PASS
from tests.support.servers import find_free_port, serve

NEXT_YEAR = ROOT / "docs/examples/churn-next-year.csv"


@pytest.fixture(scope="module")
def url(store, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "log.sqlite"
    with serve(models=store, max_rows=70, api_keys="secret", prediction_log=log) as server:
        yield server.url


@pytest.fixture
def api(url):
    with logitserve.Client(url, api_key="secret") as client:
        yield client


def test_one_row(api):
    response = api.predict("exam", {"mark1": np.int64(70), "mark2": 70.0}, explain=True)
    assert (response.prediction, response.model) == ("pass", "exam")
    assert response.probabilities["pass"] == pytest.approx(P_PASS)
    assert response.intervals["pass"] == pytest.approx([0.838037, 0.961849], abs=1e-6)
    assert list(response.explanation.contributions) == list(MARKS)


def test_a_table_over_the_row_limit_gets_the_same_columns_as_a_local_model(api, store):
    table = pd.read_csv(NEXT_YEAR).set_index(np.arange(300)[::-1]).astype({"Support Calls": object})
    table.iloc[3, table.columns.get_loc("Support Calls")] = "many"
    expected = logitserve.load_model("churn", models_directory=store).predict(table, explain=True, threshold=0.3)
    pd.testing.assert_frame_equal(api.predict_batch("churn", table, explain=True, threshold=0.3), expected)
    assert expected["error"].notna().sum() == 1


@pytest.mark.parametrize("marks", [[], [170.0]], ids=["empty", "invalid"])
def test_a_table_with_no_valid_row(api, marks):
    table = pl.DataFrame({"mark1": marks, "mark2": marks}, dict.fromkeys(MARKS, pl.Float64))
    assert api.predict_batch("exam", table).equals(logitserve.load_model("exam").predict(table))


def test_outcomes_join_the_logged_predictions(api):
    table = pl.read_csv(NEXT_YEAR)
    ids = pl.Series("id", range(300))
    receipt = api.send_outcomes("churn", pl.DataFrame({"id": ids, "outcome": table["Churned"].scatter(0, "maybe")}))
    assert (receipt.stored, receipt.failed, len(receipt.errors)) == (299, 1, 1)


def test_errors_are_the_librarys_own_and_name_keywords(api, url):
    with pytest.raises(logitserve.InputError, match="plan") as caught:
        api.predict("churn", CUSTOMER | {"plan": "Weekly"})
    assert caught.value.problems[0].location == ("plan",)
    with pytest.raises(logitserve.InputError, match="threshold='2' is invalid"):
        api.predict("exam", MARKS, threshold=2)
    with pytest.raises(logitserve.NotFoundError):
        api.predict("exam", MARKS, version="0" * 12)
    with logitserve.Client(url) as anonymous, pytest.raises(logitserve.AuthenticationError):
        anonymous.list_models()
    unused_url = f"http://127.0.0.1:{find_free_port()}"
    with logitserve.Client(unused_url) as unreachable, pytest.raises(logitserve.ServiceUnavailableError):
        unreachable.list_models()


def test_a_503_is_retried_up_to_the_limit():
    statuses = [503, 503, 200, 503, 503]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps({"models": [], "has_prediction_log": False, "detail": "overloaded"}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        try:
            with logitserve.Client(f"http://127.0.0.1:{mock.server_port}", retries=2) as client:
                assert client.list_models() == []
            error = pytest.raises(logitserve.ServiceUnavailableError, match="overloaded")
            with logitserve.Client(f"http://127.0.0.1:{mock.server_port}", retries=1) as client, error:
                client.list_models()
        finally:
            mock.shutdown()
    assert statuses == []
