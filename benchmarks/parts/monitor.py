"""What the prediction log costs the service, and the monitor beside Evidently's drift report."""

import json
import os
import re
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import polars as pl

from benchmarks.load import (
    MEASUREMENT_HEADER,
    Measurement,
    compute_median,
    format_rate_ratio,
    measure_load,
    start_logitserve,
)
from benchmarks.workloads import make_row_workload, make_tumor_records
from benchmarks.workspace import FIELDS, LOGITSERVE, PEERS, Table, get_work_path, install_peer, make_tumor_rows
from logitserve.model.predictor import Predictor
from logitserve.monitoring.database import Database
from logitserve.monitoring.outcome_storage import store_outcomes
from logitserve.monitoring.outcomes import Outcome
from logitserve.monitoring.row_encoder import RowEncoder
from logitserve.store.versions import Store, get_bundled_directory

_ROW_COUNT, _DAY_COUNT, _REQUEST_ROW_COUNT = 1_000_000, 28, 1_000
_TURN_COUNT, _TURN_SECONDS = 3, 3


class ProcessRun(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: Any


def run_benchmark() -> Iterator[Table]:
    directory = get_work_path("monitor")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    try:
        yield _measure_logging(directory)
        yield _measure_monitor(directory)
        yield _measure_interference(directory / "large.db")
    finally:
        shutil.rmtree(directory)


def _make_records(row_count: int, seed: int) -> list[dict[str, Any]]:
    return [record | {"id": str(uuid.uuid4())} for record in make_tumor_records(row_count, seed)]


def _measure_logging(directory: Path) -> Table:
    workload = make_row_workload("/predict/tumor", _make_records)
    table = [["Connections", "Log", *MEASUREMENT_HEADER, "Share of the rate"]]
    with (
        start_logitserve(workload) as plain,
        start_logitserve(workload, "--prediction-log", directory / "a.db") as logged,
    ):
        for connection_count in (1, 32):
            off: list[Measurement] = []
            on: list[Measurement] = []
            for _ in range(_TURN_COUNT):
                off.append(measure_load(plain, workload, connection_count, _TURN_SECONDS))
                on.append(measure_load(logged, workload, connection_count, _TURN_SECONDS))
                time.sleep(0.5)  # The last rows are written on the core that the other server uses.
            table.append([str(connection_count), "off", *compute_median(off).format_cells(), ""])
            table.append(
                [str(connection_count), "SQLite", *compute_median(on).format_cells(), format_rate_ratio(on, off)]
            )
    return table


def _write_log(path: Path, row_count: int) -> dict[str, str]:
    """Returns an outcome for each id, drawn from the model's own probabilities."""
    stored, rng = Store.from_directory(get_bundled_directory()).load("tumor"), np.random.default_rng(0)
    model, outcomes = stored.model, dict[str, str]()
    predictor, encoder = Predictor(model), RowEncoder(model, stored.version)
    with closing(Database(str(path), create=True)) as database:
        for index, values in enumerate(np.split(make_tumor_rows(row_count), row_count // _REQUEST_ROW_COUNT)):
            predictions, ids = predictor.predict(values), [rng.bytes(16).hex() for _ in values]
            logged_time = datetime(2026, 3, 2) + timedelta(_DAY_COUNT * index * _REQUEST_ROW_COUNT / row_count)
            rows = encoder.encode_rows(logged_time, predictions, ids, (), model.threshold, is_monitored=True)
            database.insert_predictions("benchmark", index + 1, list(rows))
            labels = (rng.random(len(values)) < predictions.probabilities[:, 1]).tolist()
            outcomes.update(zip(ids, [model.classes[label] for label in labels], strict=True))
    return outcomes


def _measure_monitor(directory: Path) -> Table:
    small, large = directory / "small.db", directory / "large.db"
    _write_log(small, _ROW_COUNT // 10)
    outcomes = _write_log(large, _ROW_COUNT)
    reference, current = directory / "reference.csv", directory / "current.parquet"
    pl.DataFrame(make_tumor_rows(699, seed=1), FIELDS).write_csv(reference)
    pl.DataFrame(make_tumor_rows(_ROW_COUNT), FIELDS).write_parquet(current)
    evidently = [install_peer("monitor_evidently") / "bin/python", PEERS / "monitor_evidently.py", reference]
    monitor = [LOGITSERVE, "monitor", "tumor", "--models", get_bundled_directory(), "--json", "--prediction-log"]

    runs = {"logitserve, 100,000 rows": _run_process([*monitor, small])}
    runs["logitserve, 1 million rows"] = own = _run_process([*monitor, large])
    with closing(Database(str(large))) as database:
        for batch in batched(outcomes.items(), _ROW_COUNT // 10, strict=False):
            store_outcomes(database, "tumor", [Outcome(id_, label, None) for id_, label in batch])
    runs["logitserve, 1 million rows with outcomes"] = labelled = _run_process([*monitor, large])
    assert (own.output["rows"], own.output["labelled"], labelled.output["labelled"]) == (_ROW_COUNT, 0, _ROW_COUNT)
    assert labelled.output["calibration"]["verdict"] == "calibrated"
    runs["Evidently, 1 million rows from the same log"] = _run_process([*evidently, large])
    runs["Evidently, 1 million rows from Parquet"] = _run_process([*evidently, current])
    return [
        ["Whole process", "Seconds", "Peak MB", "Against logitserve, 1 million rows"],
        *(
            [name, f"{run.seconds:.1f}", f"{run.peak_megabytes:,.0f}", f"{run.seconds / own.seconds:.1f}x"]
            for name, run in runs.items()
        ),
    ]


def _run_process(command: Sequence[str | Path]) -> ProcessRun:
    """The faster of two runs. `getrusage` would count this process's memory, which a child inherits."""
    runs = []
    for _ in range(2):
        with get_work_path("monitor/output").open("w+") as output:
            start_time, peak_kilobytes = time.perf_counter(), 0
            process = subprocess.Popen(command, stdout=output, env=os.environ | {"DO_NOT_TRACK": "1"})
            while process.poll() is None:
                with suppress(OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak_kilobytes = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
                time.sleep(0.02)
            assert process.returncode == 0
            output.seek(0)
            runs.append(ProcessRun(time.perf_counter() - start_time, peak_kilobytes * 1024 / 1e6, json.load(output)))
    return min(runs, key=lambda run: run.seconds)


def _measure_interference(log: Path) -> Table:
    """The monitor's process inherits the one core of the server."""
    workload = make_row_workload("/predict/tumor", _make_records)
    with start_logitserve(workload, "--prediction-log", log) as server, ThreadPoolExecutor(1) as executor:
        idle = measure_load(server, workload, 1, _TURN_SECONDS)
        monitoring = executor.submit(httpx.get, f"{server.url}/models/tumor/monitor", timeout=120)
        busy = measure_load(server, workload, 1, _TURN_SECONDS)
        assert not monitoring.done() and monitoring.result().json()["labelled"] == _ROW_COUNT
    return [
        ["One connection, on one core", *MEASUREMENT_HEADER[:3]],
        ["Monitor idle", *idle.format_cells()[:3]],
        ["Monitor reading 1 million rows", *busy.format_cells()[:3]],
    ]
