"""Runs a command as a process of its own, and measures it."""

import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from benchmarks.workspace import HERE, LOGITSERVE

_POLL_SECONDS = 0.01
SINGLE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


@dataclass(frozen=True)
class ProcessResult:
    output: str
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def run_process(command: Sequence[object], environment: Mapping[str, str] = {}) -> ProcessResult:
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        start = time.perf_counter()
        arguments = list(map(str, command))
        process = subprocess.Popen(
            arguments, stdout=output, stderr=errors, env=os.environ | environment, cwd=HERE.parent
        )
        peak_kilobytes = 0
        while not (waited := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_kilobytes = max(peak_kilobytes, _read_peak_memory(process.pid))
            time.sleep(_POLL_SECONDS)
        _, status, usage = waited
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{arguments} exited with status {process.returncode}: {errors.read()}")
        return ProcessResult(output.read(), seconds, usage.ru_utime + usage.ru_stime, peak_kilobytes * 1024 / 1e6)


def run_train(table: object, *options: object, target: str = "y", environment: Mapping[str, str] = {}) -> ProcessResult:
    """`logitserve train` into a temporary store."""
    with TemporaryDirectory() as store:
        command = [LOGITSERVE, "train", "m", "--data", table, "--target", target, "--models", store, *options]
        return run_process(command, environment)


def _read_peak_memory(pid: int) -> int:
    """In KiB. `ru_maxrss` would start at this process's own peak, which a child inherits."""
    match = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) if match else 0
