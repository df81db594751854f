import json
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from logitserve.store.versions import Store
from tests.support.commands import LOGITSERVE, ROOT, build_environment
from tests.support.samples import MARKS
from tests.support.servers import find_free_port, generate_traffic, run_nginx, serve, spawn_process, wait_until

# The service, which receives SIGTERM just before uvicorn installs its signal handlers.
EARLY_SIGTERM_SCRIPT = """
import signal, sys, uvicorn
from logitserve.cli.main import run_process

run = uvicorn.Server.run
uvicorn.Server.run = lambda *arguments: signal.raise_signal(signal.SIGTERM) or run(*arguments)
sys.argv[1:] = ["serve"]
run_process()
"""


def get_startup_error(**settings):
    env = build_environment(**{"port": 0} | settings)
    process = subprocess.run([LOGITSERVE, "serve"], env=env, capture_output=True, text=True, timeout=60)
    assert process.returncode == 2 and len(process.stderr.splitlines()) == 1, process.stderr
    return process.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_on_sigterm_readiness_falls_and_predictions_go_on(workers):
    with serve(workers=workers, drain_seconds=600) as server:
        server.process.terminate()
        wait_until(lambda: server.client.get("/health/ready").status_code == 503)
        assert httpx.post(f"{server.url}/predict/exam", json=MARKS, timeout=30).is_success
        server.process.kill()


@pytest.mark.parametrize("workers", [1, 2])
def test_on_sigterm_a_request_in_flight_finishes(workers):
    body = json.dumps(MARKS).encode()
    head = b"POST /predict/exam HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    with serve(workers=workers) as server, server.connect() as connection:
        connection.sendall(head % len(body))
        assert connection.recv(12) == b"HTTP/1.1 100"
        server.process.terminate()
        wait_until(lambda: is_refusing_connections(server))
        assert server.process.poll() is None
        connection.sendall(body)
        with connection.makefile("rb") as response:
            assert b'"prediction":"pass"' in response.read()
        assert server.process.wait(20) == 0


def test_a_sigterm_during_start_up_is_not_lost():
    port = find_free_port()
    environment = build_environment(port=port, drain_seconds=600)
    with spawn_process([sys.executable, "-c", EARLY_SIGTERM_SCRIPT], env=environment) as process:
        response = wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/health/ready"))
        process.kill()
    assert response.status_code == 503 and "shutting down" in response.text


@pytest.mark.parametrize("workers", [1, 2])
def test_a_port_in_use_or_a_corrupt_model_gives_one_message(directory, workers):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in get_startup_error(workers=workers, port=taken.getsockname()[1])
    path = Store.from_directory(directory).load("tumor").directory / "model.json"
    path.write_text("{")
    assert str(path) in get_startup_error(workers=workers, models=directory)


@pytest.mark.parametrize(
    ("settings", "fragment"),
    [
        ({"api_keys": ""}, "set but empty"),
        ({"api_key": "secret"}, "Did you mean LOGITSERVE_API_KEYS"),
        ({"max_rows": "many", "workers": 2}, "LOGITSERVE_MAX_ROWS"),
        ({"models": "nowhere"}, "holds no model"),
    ],
)
def test_an_invalid_setting_gives_one_message(settings, fragment):
    assert fragment in get_startup_error(**settings)


def test_plain_uvicorn_serves_json_without_the_heavy_libraries():
    with serve([sys.executable, "-m", "uvicorn", "app.main:app", "--app-dir", ROOT, "--port", "0"]) as server:
        assert server.client.post("/predict/exam", json=MARKS).json()["prediction"] == "pass"
        assert server.client.post("/predict/exam/batch", json=[MARKS]).json()["failed"] == 0
        loaded = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert [name for name in ("numpy", "sklearn", "pandas", "matplotlib", "polars") if f"/{name}" in loaded] == [
        "numpy"
    ]


def test_restarting_two_replicas_in_turn_behind_nginx_loses_no_request():
    ports = find_free_port(), find_free_port()
    with ExitStack() as stack:

        def start_replica(port):
            return stack.enter_context(serve(port=port, drain_seconds=1, log_requests=True))

        replicas, url = list(map(start_replica, ports)), stack.enter_context(run_nginx(*ports))
        with generate_traffic(f"{url}/predict/exam", MARKS) as responses:
            for old in replicas:
                old.process.terminate()
                assert old.process.wait(30) == 0
                new = start_replica(old.port)
                wait_until(lambda new=new: any(line["model"] == "exam" for line in new.read_log("Request")))
    assert len(responses) > 100 and {response.status_code for response in responses} == {200}


def test_workers_stop_when_their_supervisor_is_killed():
    with serve(workers=2) as server:
        workers = server.list_workers()
        server.process.kill()
        wait_until(lambda: not any(map(is_running, workers)))
        wait_until(lambda: is_refusing_connections(server))  # A worker's threads may outlive its main thread.


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def is_refusing_connections(server):
    try:
        server.connect().close()
    except ConnectionRefusedError:
        return True
    except ConnectionResetError:  # The listener closed while this connection was in its backlog.
        pass
    return False
