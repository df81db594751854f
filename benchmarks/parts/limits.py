"""One worker under the costliest requests: its peak memory, and the longest wait for /health/live."""

import re
import shutil
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.extreme_models import write_model
from benchmarks.extreme_requests import BATCH, EMPTY_ROWS, iterate_file_requests, iterate_json_requests, make_instances
from benchmarks.load import RunningServer, Workload, measure_load, start_logitserve
from benchmarks.workloads import make_array_workload, make_csv_workload, make_row_workload
from benchmarks.workspace import Table, get_work_path
from logitserve.store.versions import get_bundled_directory

type Scenario = Callable[[RunningServer], Sequence[int]]  # It gives the statuses.

_HEADER = ["Requests", "Statuses", "Seconds", "Peak MB", "Slowest probe, ms"]
_ROW = make_row_workload("/predict/tumor")


def run_benchmark() -> Iterator[Table]:
    store = _create_store("extreme")
    write_model(store, "wide", 500, 2)
    write_model(store, "classes", 2, 100)
    yield _measure_latency()
    requests = [*iterate_json_requests(), *iterate_file_requests()]
    scenarios: list[tuple[str, Scenario]] = [(title, partial(_send_together, [each])) for title, each in requests]
    largest, explained, everything = requests[0][1], requests[1][1], [each for _, each in requests]
    nested_row = Workload(_ROW.path, [b'{"mitoses":[' + b"[]," * 85_000 + b"[]]}"])
    scenarios += [
        ("40 × 100,000 JSON rows at once", partial(_send_together, [largest] * 40)),
        ("40 × 25,000 rows to `/invocations` at once", partial(_send_together, [make_instances(25_000)] * 40)),
        ("200 × 256 KB of nested arrays as one row, at once", partial(_send_together, [nested_row] * 200)),
        ("10 × 100,000 × `{}`, responses never read", partial(_send_after_unread, [EMPTY_ROWS] * 10, [])),
        ("8 × 100,000 rows with `explain`, never read", partial(_send_after_unread, [explained] * 8, [])),
        (
            "one of those never read, then all the single requests at once",
            partial(_send_after_unread, [explained], everything),
        ),
    ]
    yield [_HEADER, *([title, *_run_scenario(store, scenario)] for title, scenario in scenarios)]
    yield [_HEADER, *_measure_large_stores()]


def _create_store(name: str) -> Path:
    shutil.rmtree(get_work_path(name), ignore_errors=True)
    return Path(shutil.copytree(get_bundled_directory(), get_work_path(name)))


def _measure_latency() -> Table:
    table = [["Single rows", "Result"]]
    with start_logitserve(_ROW) as server:
        request_count, megabytes = 0.0, []
        for _ in range(5):
            request_count += 2 * measure_load(server, _ROW, 32, seconds=2).rate
            megabytes.append(server.get_resident_megabytes())
        table.append(
            [f"{request_count:,.0f} requests", f"{megabytes[0]:.0f} MB after 2 s, {megabytes[-1]:.0f} MB after 10 s"]
        )
        for title, batch in (("JSON", make_array_workload(BATCH, 100_000)), ("CSV", make_csv_workload(BATCH, 100_000))):
            server.send_request(batch)
            with _probe_server(server, "POST", _ROW.path, _ROW.bodies[0]) as waits:
                measure_load(server, batch, 1, seconds=3)
            table.append(
                [f"during 100,000-row {title} batches", f"median {median(waits):.0f} ms, worst {max(waits):.0f} ms"]
            )
    return table


def _measure_large_stores() -> Iterator[list[str]]:
    store = _create_store("large")
    version = write_model(store, "large", 20, 100, promote=False)
    megabytes = (store / "large" / version / "model.json").stat().st_size / 1e6
    pinned = Workload(f"/predict/large/batch?version={version}", [b"[]"])
    title = f"10 × `?version=` of a {megabytes:.0f} MB model at once"
    yield [title, *_run_scenario(store, partial(_send_together, [pinned] * 10))]

    def fetch_documents(server: RunningServer) -> list[int]:
        paths = ["/openapi.json"] * 10 + ["/metrics", "/models"]
        with httpx.Client(base_url=server.url, timeout=120) as client:
            return [client.get(path).status_code for path in paths]

    for index in range(500):
        write_model(store, f"model_{index}", 10, 2)
    yield ["500 models: 10 × openapi.json, /metrics and /models", *_run_scenario(store, fetch_documents)]


def _run_scenario(store: Path, scenario: Scenario) -> list[str]:
    with start_logitserve(_ROW, "--models", store, env={"LOGITSERVE_DEFAULT_MODEL": "tumor"}) as server:
        with _probe_server(server, "GET", "/health/live") as waits, _sample_memory(server) as megabytes:
            start_time = time.perf_counter()
            statuses = Counter(scenario(server))
            seconds = time.perf_counter() - start_time
        peak_kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]
    peak_megabytes = max([int(peak_kilobytes) * 1024 / 1e6, *megabytes])
    counts = [
        f"{count} × {status}" if statuses.total() > 1 else str(status) for status, count in sorted(statuses.items())
    ]
    return [", ".join(counts), f"{seconds:.2f}", f"{peak_megabytes:.0f}", f"{max(waits):.0f}"]


@contextmanager
def _sample_memory(server: RunningServer) -> Iterator[list[float]]:
    """The worker's own peak leaves out its child processes, so their sum is sampled every 20 ms."""
    megabytes: list[float] = []
    is_done = threading.Event()

    def take_samples() -> None:
        while not is_done.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                megabytes.append(server.get_resident_megabytes())

    with ThreadPoolExecutor(1) as executor:
        executor.submit(take_samples)
        try:
            yield megabytes
        finally:
            is_done.set()


@contextmanager
def _probe_server(server: RunningServer, method: str, path: str, body: bytes | None = None) -> Iterator[list[float]]:
    """Send a request every 5 ms until the block ends. The list gets each one's milliseconds."""
    waits: list[float] = []
    stop, connection = threading.Event(), HTTPConnection(server.url.removeprefix("http://"), timeout=120)

    def send_requests() -> None:
        while not (waits and stop.wait(0.005)):
            start_time = time.perf_counter()
            connection.request(method, path, body)
            response = connection.getresponse()
            assert response.read() and response.status == 200
            waits.append(1000 * (time.perf_counter() - start_time))

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(send_requests)
        try:
            yield waits
        finally:
            stop.set()
        probing.result()
    connection.close()


def _send_together(workloads: Sequence[Workload], server: RunningServer) -> list[int]:
    def send(workload: Workload) -> int:
        with client.stream("POST", workload.path, content=workload.bodies[0], headers=workload.headers) as response:
            for _ in response.iter_raw():
                pass
            return response.status_code

    with (
        httpx.Client(base_url=server.url, timeout=300, limits=httpx.Limits()) as client,
        ThreadPoolExecutor(max(1, len(workloads))) as pool,
    ):
        return list(pool.map(send, workloads))


def _send_after_unread(unread: Sequence[Workload], others: Sequence[Workload], server: RunningServer) -> list[int]:
    """`unread` go one after another, on connections that stay open. Only their status lines are read."""
    statuses, address = [], ("127.0.0.1", httpx.URL(server.url).port or 80)
    with ExitStack() as stack:
        for workload in unread:
            connection, body = stack.enter_context(socket.create_connection(address, 120)), workload.bodies[0]
            head = f"POST {workload.path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
            connection.sendall(head.encode() + body)
            statuses.append(int(connection.recv(len(b"HTTP/1.1 200"), socket.MSG_WAITALL)[-3:]))
        return statuses + _send_together(others, server)
