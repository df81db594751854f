"""Real processes on loopback: the service, and nginx in front of it."""

import atexit
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import LOGITSERVE, ROOT, build_environment


def wait_until(condition, timeout=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(httpx.TransportError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)


def find_free_port():
    """The port stays bound until this process exits, so that the kernel assigns it to no other test's server.

    It refuses connections, and a server that sets SO_REUSEADDR can listen on it.
    """
    reservation = socket.socket()
    atexit.register(reservation.close)
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation.getsockname()[1]


def sum_samples(exposition, name, **labels):
    """The total of the samples of `logitserve_<name>` that have these labels."""
    samples = (sample for family in text_string_to_metric_families(exposition) for sample in family.samples)
    return sum(s.value for s in samples if s.name == f"logitserve_{name}" and labels.items() <= s.labels.items())


@dataclass
class Server:
    process: subprocess.Popen
    log_file: Path
    port: int
    client: httpx.Client

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def read_log(self, message=None):
        lines = [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1]]
        return [line for line in lines if message in (None, line["message"])]

    def read_metric(self, name, **labels):
        return sum_samples(self.client.get("/metrics").text, name, **labels)

    def list_workers(self):
        return [child for child in psutil.Process(self.process.pid).children() if "spawn_main" in str(child.cmdline())]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    @contextmanager
    def connect_to_worker(self, worker):
        """A client that reaches this worker, because the others are paused while it connects."""
        others = [other for other in self.list_workers() if other != worker]
        with httpx.Client(base_url=self.url, timeout=20, limits=httpx.Limits(keepalive_expiry=60)) as client:
            for other in others:
                other.suspend()
            try:
                client.get("/health/live")
            finally:
                for other in others:
                    other.resume()
            yield client


@contextmanager
def spawn_process(command, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()  # Otherwise its ResourceWarning would fail whichever test is running at the next collection.


@contextmanager
def serve(command=(LOGITSERVE, "serve"), **settings):
    env = build_environment(**{"port": 0, "drain_seconds": 0} | settings)
    with TemporaryDirectory() as directory, (log := Path(directory, "log")).open("w") as file:  # noqa: SIM117
        with spawn_process(command, cwd=directory, env=env, stderr=file) as process:

            def find_address():
                assert process.poll() is None, log.read_text()
                return re.search(r"http://[\d.]+:(\d+)", log.read_text())

            address = wait_until(find_address)
            with httpx.Client(base_url=f"http://127.0.0.1:{address[1]}", timeout=30) as client:
                server = Server(process, log, int(address[1]), client)
                client.get("/health/ready").raise_for_status()
                if (workers := settings.get("workers", 1)) > 1:
                    wait_until(lambda: len(list(filter(_is_serving, server.list_workers()))) == workers)
                yield server


def _is_serving(worker):
    """The supervisor's copy of the listening socket is no sign, but an event loop is."""
    with suppress(OSError):
        return any("eventpoll" in str(link.readlink()) for link in Path(f"/proc/{worker.pid}/fd").iterdir())


@contextmanager
def run_nginx(*ports):
    """The configuration in `deploy/`, on free ports. It yields the service's address."""
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    if not program:
        pytest.skip("nginx is not installed")
    proxy_port, site = find_free_port(), (ROOT / "deploy/nginx.conf").read_text()
    for configured_port, port in {8080: proxy_port, 8001: ports[0], 8002: ports[-1]}.items():
        site = site.replace(f"127.0.0.1:{configured_port}", f"127.0.0.1:{port}")
    with TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        paths = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        Path(directory, "conf").write_text(
            f"daemon off; pid pid; events {{}} http {{ access_log off; {paths}\n{site} }}"
        )
        with spawn_process([program, "-p", directory, "-c", "conf", "-e", "errors"]):
            url = f"http://127.0.0.1:{proxy_port}/logitserve"
            wait_until(lambda: httpx.get(f"{url}/health/ready").is_success)
            yield url


@contextmanager
def generate_traffic(url, row, client_count=4):
    """Requests that go on until the block ends, for a minute at most. It yields the list of their responses."""
    responses, stop, deadline = [], threading.Event(), time.monotonic() + 60

    def send_requests():
        with httpx.Client(timeout=20) as client:
            while not stop.wait(0.002) and time.monotonic() < deadline:
                responses.append(client.post(url, json=row))

    with ThreadPoolExecutor(client_count) as pool:
        futures = [pool.submit(send_requests) for _ in range(client_count)]
        try:
            wait_until(lambda: responses)
            yield responses
        finally:
            stop.set()
        for future in futures:
            future.result()
