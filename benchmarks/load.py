"""A server on one core and wrk on the other, over loopback."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from statistics import median, quantiles

import httpx
import psutil

from benchmarks.workspace import HERE, LOGITSERVE, get_work_path

SERVER_CORE, CLIENT_CORE = map(str, sorted(os.sched_getaffinity(0))[:2])
MEASUREMENT_HEADER = ["Requests/s", "p50 ms", "p99 ms", "CPU µs/request"]


@dataclass(frozen=True)
class Workload:
    """POST requests that send each of `bodies` in turn, and expect `status`."""

    path: str
    bodies: list[bytes]
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})
    status: int = 200


@dataclass(frozen=True)
class Measurement:
    rate: float
    p50: float  # milliseconds
    p99: float
    cpu_time: float  # microseconds of the server's processes, for one request

    def format_cells(self) -> list[str]:
        rate = f"{self.rate:,.0f}" if self.rate >= 20 else f"{self.rate:.1f}"
        return [rate, f"{self.p50:.2f}", f"{self.p99:.2f}", f"{self.cpu_time:,.0f}"]


@dataclass(frozen=True)
class RunningServer:
    url: str
    process: psutil.Process
    startup_seconds: float  # until the first response

    def list_processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def get_resident_megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self.list_processes()) / 1e6

    def get_cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.list_processes())

    def send_request(self, workload: Workload, index: int = 0) -> httpx.Response:
        url = self.url + workload.path
        response = httpx.post(url, content=workload.bodies[index], headers=workload.headers, timeout=120, verify=False)
        assert response.status_code == workload.status, response.text[:500]
        return response


type Contestant = tuple[RunningServer, Workload]


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def start_server(
    command: Sequence[str | Path], directory: Path, probe: Workload, env: Mapping[str, str] = {}, *, pin: bool = True
) -> Iterator[RunningServer]:
    """Run `command` with a free port in place of each `{port}`, and wait until it responds to `probe`."""
    port = str(find_free_port())
    arguments = [str(argument).replace("{port}", port) for argument in command]
    arguments = ["taskset", "-c", SERVER_CORE, *arguments] if pin else arguments
    variables = os.environ | {name: value.replace("{port}", port) for name, value in env.items()}
    with get_work_path("servers.log").open("w") as log, httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
        start_time = time.perf_counter()
        process = psutil.Popen(arguments, cwd=directory, env=variables, stdout=log, stderr=log, start_new_session=True)
        try:
            while not _is_responding(client, probe):
                if process.poll() is not None or time.perf_counter() > start_time + 120:
                    raise RuntimeError(f"{command[0]} did not start. See {log.name}")
                time.sleep(0.01)
            yield RunningServer(f"http://127.0.0.1:{port}", process, time.perf_counter() - start_time)
        finally:
            process.terminate()
            with suppress(psutil.TimeoutExpired):
                process.wait(5)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def start_logitserve(
    probe: Workload, *options: str | Path, env: Mapping[str, str] = {}, pin: bool = True
) -> AbstractContextManager[RunningServer]:
    return start_server([LOGITSERVE, "serve", "--port", "{port}", *options], get_work_path(""), probe, env, pin=pin)


def _is_responding(client: httpx.Client, probe: Workload) -> bool:
    try:
        return client.post(probe.path, content=probe.bodies[0], headers=probe.headers).status_code == probe.status
    except httpx.TransportError:
        return False


def measure_load(server: RunningServer, workload: Workload, connection_count: int, seconds: int = 1) -> Measurement:
    bodies = get_work_path("bodies")
    bodies.write_bytes(b"".join(b"%d\n%b" % (len(body), body) for body in workload.bodies))
    command = ["taskset", "-c", CLIENT_CORE, "wrk", "-t1", f"-c{connection_count}", f"-d{seconds}s", "--timeout=60s"]
    command += [f"-s{HERE / 'wrk.lua'}", *(f"-H{name}: {value}" for name, value in workload.headers.items())]
    cpu_start = server.get_cpu_seconds()
    output = subprocess.check_output([*command, server.url + workload.path, "--", bodies])
    cpu_seconds, result = server.get_cpu_seconds() - cpu_start, json.loads(output.splitlines()[-1])
    request_count = result["requests"]
    assert result["failed"] == 0 and result["rejected"] == (request_count if workload.status >= 400 else 0), result
    server.send_request(workload)  # This waits for the requests that wrk left in flight.
    rate, cpu_time = 1e6 * request_count / result["duration"], 1e6 * cpu_seconds / max(request_count, 1)
    return Measurement(rate, result["p50"] / 1000, result["p99"] / 1000, cpu_time)


def measure_in_turns(
    contestants: Mapping[str, Contestant], connection_count: int, turn_count: int
) -> dict[str, list[Measurement]]:
    """Turns of a second each, so that a machine whose speed varies treats all alike."""
    measurements: dict[str, list[Measurement]] = {name: [] for name in contestants}
    for _ in range(turn_count):
        for name, (server, workload) in contestants.items():
            measurements[name].append(measure_load(server, workload, connection_count))
    return measurements


def compute_median(measurements: Sequence[Measurement]) -> Measurement:
    return Measurement(*map(median, zip(*map(astuple, measurements), strict=True)))


def format_rate_ratio(first: Sequence[Measurement], second: Sequence[Measurement]) -> str:
    """The median of the turns' ratios, with their quartiles."""
    ratios = [a.rate / b.rate for a, b in zip(first, second, strict=True) if b.rate]
    return "{1:.2f}x ({0:.2f} to {2:.2f})".format(*quantiles(ratios, method="inclusive")) if ratios else ""
