"""Replicas that share PostgreSQL, while the database and a replica restart under load."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.monitoring.simulation import run_sql
from tests.support.postgres import PASSWORD
from tests.support.samples import MARKS
from tests.support.servers import serve, wait_until

WRITE_FAILED = "The prediction log cannot be written"


@contextmanager
def send_rows(replicas):
    """Single rows and batches, each row with its own id. It yields the ids that each replica has predicted."""
    predicted, numbers, stop = [[] for _ in replicas], itertools.count(), threading.Event()

    def send_requests(index):
        with httpx.Client(timeout=20) as client:
            while not stop.wait(0.01):
                rows = [MARKS | {"id": str(next(numbers))} for _ in range(20)]
                for path, body, sent in [("exam", rows[0], rows[:1]), ("exam/batch", rows[1:], rows[1:])]:
                    with suppress(httpx.TransportError):  # while the replica is down
                        client.post(f"{replicas[index].url}/predict/{path}", json=body).raise_for_status()
                        predicted[index] += [row["id"] for row in sent]

    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(send_requests, index) for index in range(len(replicas))]
        try:
            yield predicted
        finally:
            stop.set()
        for future in futures:
            future.result()


def wait_for_more(predicted):
    expected_counts = [len(ids) + 200 for ids in predicted]
    wait_until(lambda: all(len(ids) >= count for ids, count in zip(predicted, expected_counts, strict=True)))


def test_each_predicted_row_is_logged_exactly_once(postgres):
    url, outcome = postgres.create_database(), [{"id": "0", "outcome": "pass"}]
    with ExitStack() as stack:
        replicas = [stack.enter_context(serve(prediction_log=url)) for _ in range(2)]
        stopped = replicas[1]
        with send_rows(replicas) as predicted:
            wait_until(lambda: run_sql(url, "SELECT count(*) FROM predictions")[0][0] > 400)
            postgres.stop()
            try:
                wait_until(lambda: all(replica.read_log(WRITE_FAILED) for replica in replicas))
                wait_for_more(predicted)
                failures = [
                    replicas[0].client.post("/models/exam/outcomes", json=outcome),
                    replicas[0].client.get("/models/exam/monitor"),
                ]
                # One replica stops, and its replacement starts, while the database is still down.
                stopped.process.terminate()
                replicas[1] = stack.enter_context(serve(prediction_log=url))
                wait_for_more(predicted)
            finally:
                postgres.start()
            assert stopped.process.wait(20) == 0
            wait_for_more(predicted)
        # Until a replica's writer has recovered, outcomes wait only a second for it.
        wait_until(lambda: not any(replica.read_metric("log_backlog_rows") for replica in replicas))
        assert replicas[1].client.post("/models/exam/outcomes", json=outcome).json()["stored"] == 1
        # Neither database stores a NUL, nor does PostgreSQL index so long an id.
        awkward_ids = ["a\0b", "x" * 5_000]
        replicas[0].client.post("/predict/exam/batch", json=[MARKS | {"id": each} for each in awkward_ids])
        awkward_outcomes = [{"id": each, "outcome": "fail"} for each in awkward_ids]
        assert replicas[1].client.post("/models/exam/outcomes", json=awkward_outcomes).json()["stored"] == 2
        output = "".join([server.log_file.read_text() for server in (*replicas, stopped)])

    assert [response.status_code for response in failures] == [503, 503]
    assert PASSWORD not in output + "".join(response.text for response in failures)
    logged = Counter(row.id for row in run_sql(url, "SELECT id FROM predictions WHERE id NOT LIKE 'sha256:%'"))
    assert logged == Counter(itertools.chain(*predicted))
    assert run_sql(url, "SELECT count(*) FROM predictions JOIN outcomes USING (id) WHERE outcome = 'fail'") == [(2,)]
