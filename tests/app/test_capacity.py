"""What a worker holds in memory, and how long it keeps the event loop. Turns are counted, so no test is timed."""

import asyncio
import json
import time

import pytest

from logitserve.app.limits import time_slice
from logitserve.app.main import create_app
from logitserve.app.registry import version_loader
from logitserve.app.settings import Settings
from logitserve.model.encoding import Encoding
from logitserve.model.features import Number
from logitserve.model.terms import Linear
from tests.app.apps import open_client, store_model
from tests.support.samples import MARKS


@pytest.fixture
def read_directories(monkeypatch):
    """Each version that is read from the store."""
    directories, read = [], version_loader.read_version_without_stalling
    monkeypatch.setattr(version_loader, "read_version_without_stalling", lambda d: directories.append(d) or read(d))
    return directories


def store_wide_model(directory, field_count, class_count):
    features = [Number(name=f"x{index}", label="x") for index in range(field_count)]
    changes = {
        "features": features,
        "example": {feature.name: 0 for feature in features},
        "encoding": Encoding(terms=[Linear(field=feature.name) for feature in features]),
        "classes": [f"c{index}" for index in range(class_count)],
        "threshold": 0.5 if class_count == 2 else None,
        "weights": [[0.1] * (field_count + 1)] * (class_count - 1),
    }
    store_model(directory, "wide", covariance=None, histograms={}, **changes)


def post_and_count_turns(app, path, body):
    async def send():
        async with open_client(app) as client:
            request, turn_count = asyncio.create_task(client.post(path, json=body)), 0
            while not request.done():
                turn_count += 1
                await asyncio.sleep(0)
            return request.result(), turn_count

    return asyncio.run(send())


@pytest.mark.parametrize(
    ("field_count", "class_count", "rows"),
    [(500, 2, [{f"y{row}_{index}": 1 for index in range(10)} for row in range(40)]), (1, 100, [{"x0": 1}] * 1200)],
    ids=["unknown names", "many classes"],
)
def test_a_small_body_that_needs_much_work_is_divided_into_steps(
    directory, monkeypatch, field_count, class_count, rows
):
    monkeypatch.setattr(time_slice, "SLICE_SECONDS", 0)  # Each step takes a turn, however fast the machine.
    store_wide_model(directory, field_count, class_count)
    app = create_app(Settings(models=directory))
    response, turn_count = post_and_count_turns(app, "/predict/wide/batch", rows)
    assert len(response.json()["results"]) == len(rows) and turn_count > 15
    assert post_and_count_turns(app, "/predict/exam/batch", [MARKS] * len(rows))[1] < 10


def test_single_rows_are_served_during_a_batch(monkeypatch):
    monkeypatch.setattr(time_slice, "SLICE_SECONDS", 0)
    app, rows, observed = create_app(Settings()), [MARKS | {"mark1": -1}] * 20_000, []
    app.state.service.observers.append(observed.extend)

    async def check_responses():
        async with open_client(app) as client:
            batch = asyncio.create_task(client.post("/predict/exam/batch", json=rows))
            for _ in range(10):
                assert (await client.post("/predict/exam", json=MARKS)).is_success
                for _ in range(2):  # With no time in a slice, a single row would take every turn from the batch.
                    await asyncio.sleep(0)
            assert len(observed) == 10  # The batch's rows are observed once they are all processed.
            assert (await batch).headers["x-failed-rows"] == "20000"

    asyncio.run(check_responses())


def test_a_model_without_a_covariance_has_no_intervals(directory):
    store_wide_model(directory, 1, 2)
    app, tensor = (
        create_app(Settings(models=directory)),
        {"name": "x", "datatype": "FP64", "shape": [1, 1], "data": [1]},
    )
    content = post_and_count_turns(app, "/predict/wide?explain=true", {"x0": 1})[0].json()
    assert content["intervals"] == {} and content["explanation"]["contributions"] == {"x0": pytest.approx(0.1)}
    response, _ = post_and_count_turns(
        app, "/v2/models/wide/infer", {"inputs": [tensor], "outputs": [{"name": "interval_low"}]}
    )
    assert response.status_code == 400 and "no covariance" in response.json()["error"]


def test_a_response_is_limited_in_size():
    app = create_app(Settings())
    app.state.service.capacity.max_response_bytes = 10_000
    tensor = {"name": "x", "datatype": "FP64", "shape": [1000, 2], "data": [70] * 2000}
    for path, body in (("/predict/exam/batch", [MARKS] * 1000), ("/v2/models/exam/infer", {"inputs": [tensor]})):
        response, _ = post_and_count_turns(app, path, body)
        assert response.status_code == 413 and "The response would be over 10,000 bytes" in response.text


def test_unread_responses_stop_batches_until_they_time_out():
    app = create_app(Settings(body_seconds=3600))
    app.state.service.capacity.max_response_bytes = 1_000_000
    is_blocked = asyncio.Semaphore(0)

    async def serve_without_reading(scope, receive, send):
        async def block(message):
            if message["type"] == "http.response.body":
                is_blocked.release()
                await asyncio.Event().wait()

        await app(scope, receive, block)
        await send({"type": "http.response.start", "status": 499})
        await send({"type": "http.response.body"})

    async def check_responses():
        async with open_client(app) as client, open_client(serve_without_reading) as stalled:
            unread = asyncio.gather(*(stalled.post("/predict/exam/batch", json=[MARKS] * 4000) for _ in range(2)))
            for _ in range(2):
                await asyncio.wait_for(is_blocked.acquire(), 30)
            assert (await client.post("/predict/exam/batch", json=[MARKS])).headers["retry-after"] == "1"
            assert (await client.post("/predict/exam", json=MARKS)).is_success
            assert (await client.get("/health/live")).is_success
            asyncio.get_running_loop().time = lambda: time.monotonic() + 3600
            await asyncio.wait_for(unread, 30)
            assert (await client.post("/predict/exam/batch", json=[MARKS])).is_success

    asyncio.run(check_responses())


def test_more_single_rows_than_one_step_holds_each_get_their_own_prediction():
    app, rows = create_app(Settings()), [{"id": index, "mark1": 50 + index, "mark2": 60} for index in range(60)]
    app.state.service.registry.served["exam"].rows_per_step = 7

    async def check_responses():
        async with open_client(app) as client:
            expected = (await client.post("/predict/exam/batch", json=rows)).json()["results"]
            responses = await asyncio.gather(*(client.post("/predict/exam", json=row) for row in rows))
        assert [response.json().get("probabilities") for response in responses] == [
            result.get("probabilities") for result in expected
        ]
        assert [response.status_code for response in responses] == [200] * 51 + [422] * 9

    asyncio.run(check_responses())


def test_single_rows_that_share_a_batch_each_get_their_own_result_on_every_route(monkeypatch):
    monkeypatch.setattr(time_slice, "SLICE_SECONDS", 60)  # Every body is read in one turn, however slow the machine.
    app, marks = create_app(Settings(default_model="exam")), [[70, 70], [70, 101], [2, 50], [-1, 60], [55, 55]]
    bodies = {
        "/predict/exam": [dict(zip(MARKS, row, strict=True)) for row in marks],
        "/invocations": marks,
        "/v2/models/exam/infer": [
            {"inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 2], "data": row}]} for row in marks
        ],
    }
    requests, observed = [(path, body) for path in bodies for body in bodies[path]], []

    async def check_responses():
        async with open_client(app) as client:
            alone = [await client.post(path, json=body) for path, body in requests]
            app.state.service.observers.append(observed.extend)
            together = await asyncio.gather(*(client.post(path, json=body) for path, body in requests))
        assert [(each.status_code, each.text) for each in together] == [(each.status_code, each.text) for each in alone]

    asyncio.run(check_responses())
    assert [len(inference.predictions.values) for inference in observed] == [3, 3, 3]


def test_concurrent_requests_for_a_version_load_it_once(directory, read_directories):
    version, app = store_model(directory, "exam", promote=False, threshold=0.99), create_app(Settings(models=directory))

    async def check_responses():
        async with open_client(app) as client:
            requests = [client.post(f"/predict/exam?version={version}", json=MARKS) for _ in range(10)]
            assert {response.json()["prediction"] for response in await asyncio.gather(*requests)} == {"fail"}

    asyncio.run(check_responses())
    assert read_directories.count(directory / "exam" / version) == 1


def test_a_corrupt_version_is_read_again_only_after_it_changes(directory, read_directories):
    registry = create_app(Settings(models=directory)).state.service.registry
    path = directory / "exam" / store_model(directory, "exam", threshold=0.99) / "model.json"
    complete = path.read_bytes()
    path.write_bytes(complete[:100])
    for _ in range(3):
        registry.refresh()
    assert list(registry.failures) == ["exam"] and read_directories.count(path.parent) == 1
    path.write_bytes(complete)
    registry.refresh()
    assert registry.served["exam"].model.threshold == 0.99 and not registry.failures


def test_a_large_version_is_checked_and_loaded_like_a_small_one(directory, monkeypatch):
    registry = create_app(Settings(models=directory)).state.service.registry
    expected = registry.served["exam"].model.model_copy(update={"description": "x" * 5_000_000})
    path = directory / "exam" / store_model(directory, "exam", model=expected) / "model.json"
    monkeypatch.setattr(
        "logitserve.app.registry.version_reader.read_version", None
    )  # Only a child process can read it.
    complete = path.read_text()
    path.write_text(json.dumps(json.loads(complete) | {"threshold": 0.1}))
    registry.refresh()
    assert "do not match its version" in registry.failures["exam"]
    path.write_text(complete)
    registry.refresh()
    assert registry.served["exam"].model == expected


def test_renaming_the_default_store_keeps_its_models_served(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    versions = {name: store_model(tmp_path / "models", name, threshold=0.99) for name in ("exam", "own")}
    registry = create_app(Settings()).state.service.registry
    (tmp_path / "models").rename(tmp_path / "renamed")
    registry.refresh()
    assert {name: registry.served[name].version for name in registry.failures} == versions

    (tmp_path / "renamed").rename(tmp_path / "models")
    (tmp_path / "models/own/current").unlink()
    registry.refresh()
    assert list(registry.served) == ["exam", "tumor"] and not registry.failures
