"""Two workers, while the models change."""

import shutil
import time
from contextlib import ExitStack

import pytest

from logitserve.store.versions import Store, get_bundled_directory
from tests.support.commands import run_cli, train
from tests.support.samples import MARKS, tumor
from tests.support.servers import generate_traffic, serve, sum_samples, wait_until


@pytest.fixture(scope="module")
def mutable_store(tmp_path_factory):
    return shutil.copytree(get_bundled_directory(), tmp_path_factory.mktemp("mutable") / "store")


@pytest.fixture(scope="module")
def cluster(mutable_store):
    with serve(models=mutable_store, workers=2) as server:
        yield server


@pytest.fixture
def workers(cluster):
    """A client for each."""
    with ExitStack() as stack:
        yield [stack.enter_context(cluster.connect_to_worker(worker)) for worker in cluster.list_workers()]


def read_metric(client, name, **labels):
    return sum_samples(client.get("/metrics").text, name, **labels)


def get_versions(workers):
    return {client.post("/predict/exam", json=MARKS).json()["version"] for client in workers}


def test_metrics_add_up_across_workers_and_hold_nothing_that_a_client_chose(workers):
    for client in workers:
        client.post("/predict/tumor", json=tumor(4, 4, 4, 4, 4, None, 4, 4, 4))
        client.post("/predict/tumor/batch", json=[tumor(*[1] * 9)] * 3)
        client.post("/predict/tumor", json={"invented": 1})
        client.post("/predict/invented")
        client.get("/invented")
    for client in workers:
        client.get("/metrics")  # A worker publishes its counts when it is scraped, or else within half a second.
    for client in workers:
        assert read_metric(client, "requests_total", route="/predict/{name}", model="tumor", status="200") == 2
        assert read_metric(client, "requests_total", model="tumor", status="422") == 2
        assert read_metric(client, "request_duration_seconds_count", model="tumor") == 6
        assert read_metric(client, "predictions_total", **{"class": "benign"}) == 6
        assert [read_metric(client, "probability_bucket", model="tumor", le=le) for le in ("0.7", "0.8")] == [6, 8]
        assert read_metric(client, "warnings_total", field="bare_nuclei", type="imputed") == 2
        assert "invented" not in client.get("/metrics").text


def test_versions_change_under_load_and_each_prediction_is_wholly_from_one(cluster, mutable_store, workers):
    old = Store.from_directory(mutable_store).get_current_version("exam")
    new = train(mutable_store, "exam", "--l2", 50, "--threshold", 0.95, "--no-promote").version
    expected = {v: cluster.client.post(f"/predict/exam?version={v}", json=MARKS).json() for v in (old, new)}
    assert get_versions(workers) == {old} and expected[old]["prediction"] != expected[new]["prediction"]
    with generate_traffic(f"{cluster.url}/predict/exam", MARKS) as responses:
        for version in (new, old):
            run_cli("promote", "exam", version, "--models", mutable_store)
            wait_until(lambda version=version: get_versions(workers) == {version})
            assert read_metric(cluster.client, "model_info", model="exam", version=version) == 1
            seen = len(responses)
            wait_until(lambda seen=seen: len(responses) > seen + 50)
    predictions = [response.raise_for_status().json() for response in responses]
    assert {prediction["version"] for prediction in predictions} == {old, new}
    assert all(prediction == expected[prediction["version"]] for prediction in predictions)


def test_a_new_model_appears_in_every_workers_document(mutable_store, workers, store):
    shutil.copytree(store / "churn", mutable_store / "churn")
    wait_until(lambda: all(client.get("/models/churn").is_success for client in workers))
    assert all("/predict/churn" in client.get("/openapi.json").json()["paths"] for client in workers)


def test_a_half_copied_version_leaves_the_old_one_serving_even_in_a_replaced_worker(cluster, mutable_store, workers):
    old, new = (
        Store.from_directory(mutable_store).get_current_version("exam"),
        train(mutable_store, "exam", "--l2", 1, "--no-promote"),
    )
    complete = (new.directory / "model.json").read_bytes()
    (new.directory / "model.json").write_bytes(complete[:1000])
    (mutable_store / "exam/current").write_text(new.version)

    def count_failing_workers():
        """A worker may also log a `current` file or another model that a test has only partly written."""
        lines = cluster.read_log("A model does not load")
        return len({line["process"] for line in lines if new.version in line["reason"]})

    wait_until(lambda: count_failing_workers() == 2)
    wait_until(lambda: all(read_metric(client, "model_load_failed", model="exam") for client in workers))
    assert get_versions(workers) == {old}

    killed, survivor = cluster.list_workers()
    killed.kill()
    wait_until(lambda: count_failing_workers() == 3)
    assert wait_until(lambda: cluster.read_log("A worker was replaced"))[0]["exit_code"] == -9
    [replacement] = set(cluster.list_workers()) - {survivor}
    with cluster.connect_to_worker(replacement) as client:
        assert get_versions([client]) == {old}
        (new.directory / "model.json").write_bytes(complete)
        wait_until(lambda: get_versions([client]) == {new.version})
        assert read_metric(client, "model_load_failed") == 0


def test_a_worker_that_dies_during_a_health_check_is_replaced(cluster):
    killed = cluster.list_workers()[0]
    killed.suspend()
    time.sleep(1)  # The supervisor sends a health check meanwhile, whose timeout exceeds that of `wait_until`.
    killed.kill()
    wait_until(lambda: killed.pid in [line["worker"] for line in cluster.read_log("A worker was replaced")])
    wait_until(lambda: len(cluster.list_workers()) == 2)


def test_numeric_libraries_get_one_thread_in_each_worker(cluster):
    assert [worker.environ()["POLARS_MAX_THREADS"] for worker in cluster.list_workers()] == ["1", "1"]
