"""The app inside another program. These tests run it in this process, so that they can add faults and observers."""

import asyncio
import json
import logging
import subprocess
import sys

import pytest
from fastapi import FastAPI

from logitserve.app.main import create_app
from logitserve.app.settings import Settings
from logitserve.exceptions import ServiceUnavailableError, StorageError
from tests.app.apps import open_client, store_model
from tests.support.samples import MARKS

GLOBAL_STATE_SCRIPT = """
import asyncio, csv, gc, logging, os, signal, sys

def get_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]
    return gc.get_threshold(), gc.get_freeze_count(), handlers, sys.getswitchinterval(), csv.field_size_limit(), dict(
        os.environ
    ), logging.getLogger().handlers[:], logging.getLogger("logitserve").handlers[:]

async def main():
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    before = get_state()
    import logitserve.app.server.runner
    from logitserve.app.main import create_app

    app = create_app()
    async with app.router.lifespan_context(app):
        assert get_state() == before

asyncio.run(main())
"""
IMPORT_SCRIPT = """
import asyncio, sys, threading
import httpx
from logitserve.app.main import create_app
from logitserve.app.settings import Settings

def print_thread(event, arguments):
    if event == "import" and arguments[0] == "polars":
        print(threading.current_thread() is threading.main_thread())

sys.addaudithook(print_thread)
client = httpx.AsyncClient(transport=httpx.ASGITransport(create_app(Settings(default_model="exam"))))
asyncio.run(client.post("http://localhost" + sys.argv[1], content="70,70\\n")).raise_for_status()
"""
LOGGING_SCRIPT = """
import logging.config, sys
from logitserve.app.observability.logs import build_log_config

logging.config.dictConfig(build_log_config("info"))
for name in ("logitserve", "uvicorn.error", "asyncio"):
    try:
        float(sys.argv[1])
    except ValueError as error:
        logging.getLogger(name).exception("Failed\\nfuture: %r", error)
"""
TENSOR = {"name": "x", "datatype": "FP64", "shape": [2, 2], "data": [70, 70, 60, 60]}
REQUESTS = [
    ("/predict/exam", {"json": MARKS | {"id": "a"}}, ["a"]),
    ("/predict/exam/batch", {"json": [MARKS | {"id": 1}, {"id": 2}, MARKS]}, [1, None]),
    ("/predict/exam/batch", {"content": "id,mark1,mark2\na,70,70\nb,x,70\n"}, ["a"]),
    ("/v2/models/exam/infer", {"json": {"inputs": [TENSOR]}}, None),
    ("/v2/models/exam/infer", {"json": {"inputs": [TENSOR | {"shape": [1, 2], "data": [70, 70]}]}}, None),
]


def post(app, path, **arguments):
    async def send():
        async with open_client(app) as client:
            return await client.post(path, **arguments)

    return asyncio.run(send())


def test_importing_and_starting_the_app_changes_no_global_state():
    subprocess.run([sys.executable, "-c", GLOBAL_STATE_SCRIPT], check=True)


@pytest.mark.parametrize("path", ["/predict/exam/batch", "/invocations"])
def test_the_first_file_imports_polars_off_the_event_loop(path):
    assert subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT, path], text=True) == "False\n"


def test_a_mounted_app_follows_the_store(directory, monkeypatch):
    monkeypatch.setenv("LOGITSERVE_MODELS", str(directory))
    outer = FastAPI()
    outer.mount("/ml", create_app())

    async def check_responses():
        async with open_client(outer) as client, asyncio.timeout(20):
            assert (await client.post("/ml/predict/exam", json=MARKS)).json()["prediction"] == "pass"
            version = store_model(directory, "exam", threshold=0.99)
            while (content := (await client.post("/ml/predict/exam", json=MARKS)).json())["version"] != version:
                await asyncio.sleep(0.05)
            assert content["prediction"] == "fail"

    asyncio.run(check_responses())


@pytest.mark.parametrize(("path", "arguments", "ids"), REQUESTS)
def test_an_observer_sees_each_predicted_row_and_can_reject_the_request(path, arguments, ids):
    def reject(inferences):
        raise ServiceUnavailableError("The observer is full.")

    app, observed = create_app(Settings()), []
    service = app.state.service
    service.observers = [reject]
    assert post(app, path, **arguments).status_code == 503
    assert b'logitserve_probability_count{model="exam"} 0.0' in asyncio.run(service.metrics.scrape())

    service.observers = [observed.extend]
    assert post(app, path, **arguments).status_code == 200
    [inference] = observed
    assert (inference.ids, inference.threshold, inference.predictions.values[0].tolist()) == (ids, 0.5, [70, 70])


@pytest.mark.parametrize(
    ("path", "arguments", "expected"),
    [
        ("/predict/exam", {"json": {"mark1": 70}}, {"mark2": 1}),
        ("/predict/exam/batch", {"json": [5, MARKS | {"extra": 1}, MARKS | {"mark1": "x"}]}, {"": 2, "mark1": 1}),
        ("/predict/exam/batch", {"content": "mark1,mark2\n70,x\n70,101\n"}, {"mark2": 2}),
        ("/v2/models/exam/infer", {"json": {"inputs": [TENSOR | {"data": [70, 70, -1, 60]}]}}, {"mark1": 1}),
        ("/invocations", {"json": [[70, 70], [70, -1]]}, {"mark2": 1}),
        ("/invocations", {"content": "70,70\n70,-1\n"}, {"mark2": 1}),
    ],
)
def test_an_observer_sees_rejected_rows_by_field_and_no_row_of_a_failed_request(path, arguments, expected):
    app, observed = create_app(Settings(default_model="exam")), []
    app.state.service.observers = [observed.extend]
    post(app, path, **arguments)
    [inference] = observed
    assert inference.rejected_counts == expected and len(inference.predictions.values) == 0


@pytest.mark.parametrize("error_type", [RuntimeError, StorageError])
def test_the_message_of_an_exception_reaches_no_log_and_no_response(caplog, error_type):
    def fail(inferences):
        raise error_type(f"mark1 is {inferences[0].predictions.values[0, 0]}")

    app = create_app(Settings())
    app.state.service.observers.append(fail)
    response = post(app, "/predict/exam", json=MARKS | {"mark1": 61.2345})
    [record] = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert response.status_code == 500 and record.exception == error_type.__name__ and "in fail" in record.stack
    assert "61.2345" not in response.text + caplog.text + repr(vars(record))


def test_the_log_configuration_removes_the_messages_of_a_librarys_exceptions():
    log = subprocess.run([sys.executable, "-c", LOGGING_SCRIPT, "mark61"], capture_output=True, text=True).stderr
    assert [json.loads(line)["exception"] for line in log.splitlines()] == ["ValueError"] * 3 and "mark61" not in log
