"""An imported scikit-learn pipeline: served beside MLflow and MLServer, and as SQL in DuckDB beside `score`."""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.load import (
    MEASUREMENT_HEADER,
    Workload,
    compute_median,
    format_rate_ratio,
    measure_in_turns,
    start_logitserve,
    start_server,
)
from benchmarks.peer_servers import MLSERVER_PYTHON, start_mlserver
from benchmarks.workloads import serialize_json
from benchmarks.workspace import LOGITSERVE, PEERS, Table, get_work_path, install_peer

_SQL_ROW_COUNT = 10_000_000
_LEVEL_COUNTS = {"region": 12, "plan": 4, "channel": 3}
_NUMBER_COUNT = 7
_RUN_QUERY = """
import duckdb, sys
duckdb.sql(f"CREATE VIEW rows AS FROM '{sys.argv[1]}'; COPY ({sys.stdin.read()}) TO '{sys.argv[2]}'")
"""


def run_benchmark() -> Iterator[Table]:
    data, store = get_work_path("interop.csv"), get_work_path("interop-store")
    _make_table(20_000).write_csv(data)
    shutil.rmtree(store, ignore_errors=True)
    pipeline = _fit_pipeline(Path(sys.executable), data, get_work_path("interop.joblib"))
    _run_logitserve(store, "import", "imported", "--sklearn", pipeline, "--data", data, "--target", "y")
    _run_logitserve(store, "train", "additive", "--data", data, "--target", "y")
    yield _compare_scoring(store)
    yield from _compare_servers(store, data)


def _make_table(row_count: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(_NUMBER_COUNT, row_count)).round(4)
    codes = {name: rng.integers(count, size=row_count) for name, count in _LEVEL_COUNTS.items()}
    logits = numbers[0] + np.sin(2 * numbers[1]) + numbers[2] ** 2 / 2 + numbers[3] * numbers[4] + codes["plan"] / 2 - 1
    return pl.DataFrame(
        {f"x{index}": column for index, column in enumerate(numbers)}
        | {name: pl.Series([f"{name} {i}" for i in range(count)])[codes[name]] for name, count in _LEVEL_COUNTS.items()}
        | {"y": (logits + rng.logistic(size=row_count) > 0).astype(np.int8)}
    )


def _fit_pipeline(python: Path, data: Path, output: Path) -> Path:
    shutil.rmtree(output, ignore_errors=True)
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([python, PEERS / "interop_pipeline.py", data, output], check=True, env=environment)
    return output


def _run_logitserve(store: Path, *arguments: str | Path) -> str:
    return subprocess.check_output([LOGITSERVE, *arguments, "--models", store], text=True)


def _compare_scoring(store: Path) -> Table:
    """Whole processes, from Parquet to Parquet, on every core."""
    source, outputs = get_work_path("interop.parquet"), [get_work_path(f"interop-{i}.parquet") for i in range(2)]
    if not source.exists():
        _make_table(_SQL_ROW_COUNT).drop("y").write_parquet(source)
    table = [[f"{_SQL_ROW_COUNT:,} rows", "`score`, s", "CPU s", "DuckDB, s", "CPU s", "DuckDB's speed"]]
    for name in ("imported", "additive"):
        query = _run_logitserve(store, "export", name, "--dialect", "duckdb", "--table", "rows")
        ours = _time_process([LOGITSERVE, "score", name, source, "-o", outputs[0], "--models", store])
        theirs = _time_process([sys.executable, "-c", _RUN_QUERY, source, outputs[1]], query)
        expected, actual = (pl.read_parquet(path, columns=["probability_1"]).to_numpy() for path in outputs)
        np.testing.assert_allclose(actual, expected, atol=1e-9, rtol=0)
        table.append([name, *(f"{seconds:.1f}" for seconds in (*ours, *theirs)), f"{ours[0] / theirs[0]:.2f}x"])
    for path in outputs:
        path.unlink()
    return table


def _time_process(command: list[Any], standard_input: str = "") -> tuple[float, float]:
    """Its wall time and its CPU time."""
    start, cpu_start = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, input=standard_input, text=True, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_start


def _compare_servers(store: Path, data: Path) -> Iterator[Table]:
    rows = pl.read_csv(data).drop("y").head(500).to_dicts()
    ours = Workload("/predict/imported", list(map(serialize_json, rows)))
    invocations = Workload("/invocations", [serialize_json({"dataframe_records": [row]}) for row in rows])
    tensors = Workload("/v2/models/imported/infer", [serialize_json(_make_tensor_request(row)) for row in rows])
    with ExitStack() as stack:
        contestants = {
            "logitserve": (stack.enter_context(start_logitserve(ours, "--models", store)), ours),
            "mlflow models serve": (stack.enter_context(_start_mlflow(data, invocations)), invocations),
            "MLServer": (stack.enter_context(_start_mlserver(data, tensors)), tensors),
        }
        responses = [server.send_request(workload).json() for server, workload in contestants.values()]
        others = [responses[1]["predictions"][0][1], responses[2]["outputs"][0]["data"][1]]
        np.testing.assert_allclose(others, responses[0]["probabilities"]["1"], atol=1e-6)
        for connection_count in (1, 32):
            measurements = measure_in_turns(contestants, connection_count, 5)
            table = [[f"One row, connections: {connection_count}", *MEASUREMENT_HEADER, "logitserve's rate"]]
            for name, turns in measurements.items():
                ratio = "" if name == "logitserve" else format_rate_ratio(measurements["logitserve"], turns)
                table.append([name, *compute_median(turns).format_cells(), ratio])
            yield table


def _make_tensor_request(row: dict[str, Any]) -> dict[str, Any]:
    """One tensor for each column, which MLServer decodes to a DataFrame."""
    text = {"datatype": "BYTES", "parameters": {"content_type": "str"}}
    inputs = [
        {"name": name, "shape": [1], "data": [value]} | (text if isinstance(value, str) else {"datatype": "FP64"})
        for name, value in row.items()
    ]
    return {"parameters": {"content_type": "pd"}, "inputs": inputs, "outputs": [{"name": "predict_proba"}]}


def _start_mlflow(data: Path, probe: Workload) -> Any:
    directory = install_peer("interop_mlflow")
    model = _fit_pipeline(directory / "bin/python", data, directory / "model")
    command = [directory / "bin/mlflow", "models", "serve", "-m", model, "--env-manager", "local", "--port", "{port}"]
    env = {"PATH": f"{directory / 'bin'}{os.pathsep}{os.environ['PATH']}", "MLFLOW_DISABLE_TELEMETRY": "true"}
    return start_server(command, directory, probe, env)


def _start_mlserver(data: Path, probe: Workload) -> Any:
    directory = install_peer("mlserver", MLSERVER_PYTHON)
    model = _fit_pipeline(directory / "bin/python", data, directory / "interop.joblib")
    return start_mlserver("imported", model, probe)
