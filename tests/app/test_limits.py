"""Limits on the size and the time of a request, a response and a connection."""

import asyncio
import gzip
import io
import json
import resource
import select
import socket
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from unittest.mock import Mock

import httpx
import openpyxl
import psutil
import pytest
import uvicorn
from uvicorn.server import ServerState

from logitserve.app.server.connections import MAX_CONNECTIONS, MAX_PIPELINED_REQUESTS, LimitedProtocol
from tests.support.commands import LOGITSERVE
from tests.support.samples import MARKS, XLSX
from tests.support.servers import serve, wait_until

BATCH, CSV = "/predict/exam/batch", {"Content-Type": "text/csv"}
EXPECT_CONTINUE, CONTINUE = "Expect: 100-continue\r\n", b"HTTP/1.1 100 Continue\r\n\r\n"


@pytest.fixture(scope="module")
def strict():
    with serve(max_rows=10, max_batch_bytes=1_000_000, max_waiting=1, default_model="exam") as server:
        yield server


@pytest.fixture(scope="module")
def timeout_server():
    """For tests that wait for a timeout. In any other test, a busy machine would reach one by accident."""
    with serve(max_waiting=1, body_seconds=1, header_seconds=0.5) as server:
        yield server


def start_request(server, path, length, body=b"[", headers=""):
    connection = server.connect()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def start_admitted_requests(server, stack, *requests):
    """Each of `requests` is a path and a length. The service has admitted them all, and waits for their bodies."""
    connections = [stack.enter_context(start_request(server, *each, b"", EXPECT_CONTINUE)) for each in requests]
    assert {connection.recv(len(CONTINUE)) for connection in connections} == {CONTINUE}
    return connections


def read_until_closed(connection):
    with suppress(ConnectionResetError), connection.makefile("rb") as stream:
        return stream.read()
    return b""


@pytest.mark.parametrize(("path", "size"), [("/predict/exam", 256 * 1024), (BATCH, 1_000_000)])
@pytest.mark.parametrize("framing", ["declared", "chunked", "gzip"])
def test_the_size_of_a_body(strict, path, size, framing):
    body = json.dumps([MARKS] if path == BATCH else MARKS).encode()
    for length, status in ((size, 200), (size + 1, 413)):
        content = body.ljust(length)
        arguments = {
            "declared": {"content": content},
            "chunked": {"content": iter([content])},
            "gzip": {"content": gzip.compress(content), "headers": {"Content-Encoding": "gzip"}},
        }
        assert strict.client.post(path, **arguments[framing]).status_code == status


@pytest.mark.parametrize(("row_count", "status"), [(10, 200), (11, 413)])
def test_the_number_of_rows(strict, row_count, status):
    tensor = {"name": "x", "datatype": "FP64", "shape": [row_count, 2], "data": [70] * 2 * row_count}
    for response in (
        strict.client.post(BATCH, json=[MARKS] * row_count),
        strict.client.post(BATCH, json=[[]] * row_count),
        strict.client.post("/invocations", json=[MARKS] * row_count),
        strict.client.post(BATCH, content="mark1,mark2\n" + "70,70\n" * row_count, headers=CSV),
        strict.client.post("/v2/models/exam/infer", json={"inputs": [tensor]}),
    ):
        assert response.status_code == status and ("logitserve score" in response.text) == (status == 413)


def test_a_spreadsheets_blank_lines_pass_but_not_millions(client):
    for line_count, status in ((1_000_000, 200), (2_000_000, 413)):
        content = "mark1,mark2\n70,70\n" + "\n" * line_count
        assert client.post(BATCH, content=content, headers=CSV).status_code == status


def test_a_small_workbook_that_is_large_once_read_is_rejected(strict):
    compressed, sparse, book = io.BytesIO(), io.BytesIO(), openpyxl.Workbook()
    with zipfile.ZipFile(compressed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 2_000_000)
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(sparse)
    for file in (compressed, sparse):
        assert strict.client.post(BATCH, content=file.getvalue(), headers={"Content-Type": XLSX}).status_code == 413


def test_only_so_many_large_bodies_wait(strict):
    large = json.dumps([MARKS]).ljust(600_000)
    with ExitStack() as stack:
        start_admitted_requests(strict, stack, (BATCH, 900_000), (BATCH, 900_000))
        assert strict.client.post(BATCH, content=large).headers["retry-after"] == "1"
        assert strict.client.post(BATCH, json=[MARKS]).status_code == 200
    wait_until(lambda: strict.client.post(BATCH, content=large).status_code == 200)


def test_slow_bodies_time_out_and_release_their_capacity(timeout_server):
    large_requests = [(BATCH, 900_000)] * 2
    with ExitStack() as stack:
        slow = start_admitted_requests(timeout_server, stack, *large_requests, ("/predict/exam", 100))
        assert [connection.recv(12) for connection in slow] == [b"HTTP/1.1 408"] * 3
        start_admitted_requests(timeout_server, stack, *large_requests)


def test_large_bodies_wait_for_memory_instead_of_failing():
    body = json.dumps([MARKS]).ljust(600_000).encode()
    with serve(max_batch_bytes=len(body)) as server, ExitStack() as stack, ThreadPoolExecutor(17) as pool:
        connections = start_admitted_requests(server, stack, *[(BATCH, len(body))] * 17)
        assert server.client.post(BATCH, content=body).status_code == 503
        for connection in connections:
            connection.sendall(body[:1000])
        statuses = pool.map(lambda connection: connection.sendall(body[1000:]) or connection.recv(12), connections)
        assert list(statuses) == [b"HTTP/1.1 200"] * 17


def test_small_bodies_that_wait_are_limited_in_total(strict):
    start = json.dumps([MARKS]).ljust(499_999).encode()
    with ExitStack() as stack:
        connections = [stack.enter_context(start_request(strict, BATCH, 500_000, start)) for _ in range(10)]
        poller = select.poll()
        for connection in connections:
            poller.register(connection, select.POLLIN)
        wait_until(lambda: len(poller.poll(0)) >= 2)  # The limit has room for eight.
        for connection in connections:
            connection.sendall(b" ")
        statuses = [connection.recv(12)[-3:] for connection in connections]
    assert set(statuses) == {b"200", b"503"} and statuses.count(b"200") <= 8


def test_headers_are_limited_in_size(strict):
    assert strict.client.get("/health/live", headers={"Cookie": "x" * 8000}).status_code == 200
    assert strict.client.get("/health/live", headers={"Cookie": "x" * 70_000}).status_code == 400
    assert strict.client.get("/health/live", headers={f"X-{n}": "x" * 700 for n in range(100)}).status_code == 400


@pytest.mark.parametrize(
    "start",
    [
        b"GET /health/live HTTP/1.1\r\nCookie: ",
        b"POST /predict/exam HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nTrailer: ",
    ],
)
def test_a_header_that_never_ends_is_not_buffered(server, start):
    with server.connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(start + b"x" * 20_000_000)


@pytest.mark.parametrize("is_separate", [False, True])
def test_an_empty_line_after_a_body_is_ignored(timeout_server, is_separate):
    body = json.dumps(MARKS).encode()
    request = b"POST /predict/exam HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    with timeout_server.connect() as connection:
        for delay in (0.7 * is_separate, 0):  # longer than the header timeout
            connection.sendall(request if is_separate else request + b"\r\n")
            (response := HTTPResponse(connection)).begin()
            assert json.load(response)["prediction"] == "pass"
            if is_separate:
                connection.sendall(b"\r\n")
                time.sleep(delay)


def test_too_many_pipelined_requests_close_the_connection_after_the_current_response(server):
    with server.connect() as connection:
        connection.sendall(b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n" * (MAX_PIPELINED_REQUESTS + 2))
        responses = read_until_closed(connection)
    assert responses.count(b"HTTP/1.1 200") == 1 and b"connection: close" in responses


@pytest.mark.parametrize("previous_request", [b"", b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_headers_are_limited_in_time(timeout_server, previous_request):
    with timeout_server.connect() as connection:
        if previous_request:
            connection.sendall(previous_request)
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        connection.sendall(b"GET /health/live HTTP/1.1\r\nCookie: ")
        with pytest.raises(ConnectionError):
            for _ in range(400):
                connection.sendall(b"x")
                time.sleep(0.05)


def test_idle_connections_are_closed():
    with (
        serve(header_seconds=0.5, keep_alive_seconds=2) as server,
        server.connect() as silent,
        start_request(server, "/predict/unknown", 100) as rejected,
    ):
        (response := HTTPResponse(rejected)).begin()
        assert response.status == 404 and response.read()
        rejected.sendall(b" " * 99)  # The rest of a body that the response did not wait for.
        assert read_until_closed(silent) == read_until_closed(rejected) == b""


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2 * MAX_CONNECTIONS, reason="ulimit -n is too low")
def test_past_the_connection_limit_the_oldest_idle_connection_is_closed():
    command = ("sh", "-c", 'ulimit -S -n 1024 && exec "$0" serve', LOGITSERVE)
    with serve(command) as server, ExitStack() as stack:
        busy = stack.enter_context(start_request(server, "/predict/exam/batch", 2))
        oldest = stack.enter_context(server.connect())
        assert server.client.get("/health/live").is_success  # Both connections are accepted by now.
        time.sleep(0.01)
        for _ in range(MAX_CONNECTIONS):
            stack.enter_context(server.connect())
        assert read_until_closed(oldest) == b"" and server.client.get("/health/live").is_success
        busy.sendall(b"]")
        assert busy.recv(12) == b"HTTP/1.1 200"


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2 * MAX_CONNECTIONS, reason="ulimit -n is too low")
def test_slow_bodies_past_the_connection_limit_do_not_exclude_a_probe():
    with serve() as server, ExitStack() as stack:
        for _ in range(2300):
            stack.enter_context(start_request(server, "/predict/exam", 100, b"{"))
        probe = stack.enter_context(server.connect())
        for _ in range(10):
            stack.enter_context(start_request(server, "/predict/exam", 100, b"{"))
        assert httpx.get(f"{server.url}/health/live", timeout=30).is_success  # All earlier ones are accepted by now.
        probe.sendall(b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert probe.recv(12) == b"HTTP/1.1 200"
        assert psutil.Process(server.process.pid).num_fds() < MAX_CONNECTIONS + 50


def test_a_connection_whose_responses_are_not_read_is_closed(timeout_server):
    def list_client_ports():
        connections = psutil.Process(timeout_server.process.pid).net_connections()
        return [each.raddr.port for each in connections if each.raddr]

    with timeout_server.connect() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sendall(b"GET /static/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)
        assert connection.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: connection.getsockname()[1] not in list_client_ports())
    assert not [line for line in timeout_server.read_log() if line["level"] == "ERROR"]


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_client_keeps_its_connection_only_if_it_resumes_reading(is_resumed):
    """With a real socket, the client would have to resume within the timeout, which no test can ensure."""
    transport, config = (
        Mock(**{"get_extra_info.return_value": None}),
        uvicorn.Config(Mock(), log_config=None, ws="none"),
    )

    async def pause_writing():
        arguments = {"config": config, "server_state": ServerState(), "app_state": {}}
        protocol = LimitedProtocol(header_timeout=10, write_timeout=0, **arguments)
        protocol.connection_made(transport)
        protocol.pause_writing()
        if is_resumed:
            protocol.resume_writing()
        await asyncio.sleep(0.01)  # The event loop runs timers in the order of their deadlines.

    asyncio.run(pause_writing())
    assert transport.abort.called != is_resumed


@pytest.mark.parametrize(
    "head", [b"CONNECT localhost:80 HTTP/1.1", b"GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade : h2c"]
)
def test_an_upgrade_that_cannot_be_ignored_is_rejected(server, head):
    with server.connect() as connection:
        connection.sendall(head + b"\r\nHost: localhost\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_the_work_of_a_client_that_disconnected_is_dropped(server):
    def read_metrics():
        return server.read_metric("requests_total", model="tumor", status="499"), server.read_metric(
            "rejected_rows_total", model="tumor"
        )

    body, (request_count, row_count) = json.dumps([{}] * 100_000).encode(), read_metrics()
    for _ in range(3):
        start_request(server, "/predict/tumor/batch", len(body), body).close()
    wait_until(lambda: read_metrics() == (request_count + 3, row_count))
