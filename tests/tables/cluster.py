"""A real Dask cluster on loopback, started with the commands that the manual gives."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.commands import ROOT
from tests.support.servers import wait_until

DASK = Path(sys.executable).with_name("dask")


@dataclass
class Cluster:
    address: str
    workers: list[subprocess.Popen]


@contextmanager
def start_cluster(worker_count=2):
    """Workers have no nanny, so one that a test kills stays dead. They can import the test modules."""
    from distributed import Client

    with TemporaryDirectory() as directory, ExitStack() as processes:

        def start_process(*arguments):
            command = [DASK, *arguments, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            environment = {**os.environ, "PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": directory}
            process = processes.enter_context(
                subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL)
            )
            processes.callback(process.kill)
            return process

        file = Path(directory, "scheduler.json")
        start_process("scheduler", "--port", "0", "--scheduler-file", file)
        arguments = ["worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny"]
        workers = [start_process(*arguments) for _ in range(worker_count)]
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"), 60)
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(worker_count, timeout=60)
        yield Cluster(address, workers)
