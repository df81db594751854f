"""`logitserve score` beside scripts that score the same file: whole processes, on every core."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import polars as pl

import logitserve
from benchmarks.workspace import (
    FIELDS,
    LOGITSERVE,
    PEERS,
    Table,
    compute_malignancy,
    get_tumor_weights,
    get_work_path,
    install_peer,
    make_tumor_rows,
    write_tumor_file,
)

_MILLION = 1_000_000


class _Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def run_benchmark() -> Iterator[Table]:
    peer = install_peer("score_peer")
    yield _compare_scripts(peer, _MILLION, turn_count=3)
    yield _compare_scripts(peer, 100, turn_count=7)
    yield _measure_formats()
    yield _compare_workbooks(peer)


def _compare_scripts(peer: Path, row_count: int, turn_count: int) -> Table:
    source, output = write_tumor_file(row_count), get_work_path("scored.csv")
    model = {"fields": FIELDS, "weights": get_tumor_weights(), "threshold": logitserve.load_model("tumor").threshold}
    # Only the interval's cost matters here, and any dense covariance matrix has the same.
    covariance = (0.001 * np.eye(len(FIELDS) + 1) + 0.0001).tolist()

    def build_command(script: str, **settings: object) -> list[str | Path]:
        return [peer / "bin/python", PEERS / script, source, output, json.dumps(model | settings)]

    commands = {
        "logitserve": [LOGITSERVE, "score", "tumor", source, "-o", output],
        "pandas and scikit-learn, no intervals": build_command("score_pandas.py"),
        "polars, no intervals": build_command("score_polars.py"),
        "polars, with intervals": build_command("score_polars.py", covariance=covariance),
    }
    expected = compute_malignancy(make_tumor_rows(row_count))
    runs: dict[str, list[_Run]] = {name: [] for name in commands}
    for _ in range(turn_count):
        for name, command in commands.items():
            output.unlink(missing_ok=True)
            runs[name].append(run_process(*command, directory=peer))
            probabilities = pl.read_csv(output, columns=["probability_malignant"]).to_series()
            np.testing.assert_allclose(probabilities, expected, rtol=1e-9, err_msg=name)
    table = [[f"{row_count:,} rows of CSV", "Seconds", "CPU seconds", "Peak MB", "Time relative to logitserve"]]
    for name, own in runs.items():
        ratio = median(run.seconds / ours.seconds for run, ours in zip(own, runs["logitserve"], strict=True))
        table.append([name, *format_run(_Run(*map(median, zip(*own, strict=True)))), f"{ratio:.2f}x"])
    return table


def _measure_formats() -> Table:
    source, invalid, parquet = write_tumor_file(_MILLION), get_work_path("invalid.csv"), get_work_path("tumor.parquet")
    rows, json_lines = pl.read_csv(source), get_work_path("tumor.jsonl")
    rows.with_columns(pl.exclude("id") + 10).write_csv(invalid)
    rows.write_parquet(parquet)
    rows.write_ndjson(json_lines)
    outputs = {suffix: get_work_path(f"scored.{suffix}") for suffix in ("csv", "parquet")}

    def score_file(path: Path, suffix: str = "csv", *options: str, status: int = 0) -> list[str]:
        return format_run(
            run_process(LOGITSERVE, "score", "tumor", path, "-o", outputs[suffix], *options, status=status)
        )

    table = [
        ["logitserve alone", "Seconds", "CPU seconds", "Peak MB"],
        ["10,000,000 rows of CSV", *score_file(write_tumor_file(10 * _MILLION))],
        ["1,000,000 rows, `--explain`", *score_file(source, "csv", "--explain")],
        ["1,000,000 rows, every cell invalid", *score_file(invalid, status=1)],
        ["1,000,000 rows, Parquet to Parquet", *score_file(parquet, "parquet")],
        ["1,000,000 rows of CSV", *score_file(source)],
        ["1,000,000 rows of JSON Lines", *score_file(json_lines)],
    ]
    for path in (invalid, parquet, json_lines, *outputs.values()):
        path.unlink()
    return table


def _compare_workbooks(peer: Path) -> Table:
    """pandas writes with xlsxwriter, and reads with calamine. Both read the workbook that pandas wrote."""
    workbook, output = get_work_path("scored.xlsx"), get_work_path("scored.csv")
    settings = json.dumps({"fields": FIELDS, "threshold": logitserve.load_model("tumor").threshold})
    table = [["100,000 rows", "logitserve, s", "pandas, s", "pandas' time / logitserve's"]]
    for title, paths in (("to a workbook", (write_tumor_file(100_000), workbook)), ("from one", (workbook, output))):
        ours = run_process(LOGITSERVE, "score", "tumor", paths[0], "-o", paths[1]).seconds
        theirs = run_process(peer / "bin/python", PEERS / "score_pandas.py", *paths, settings, directory=peer).seconds
        table.append([title, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x"])
    return table


def run_process(*command: str | Path, directory: Path | None = None, status: int = 0) -> _Run:
    """GNU time measures the peak memory, since a child of this process would inherit its peak."""
    started, report = time.perf_counter(), get_work_path("usage")
    timed = ["time", "-f%U %S %M", "-o", report, *command]
    done = subprocess.run(timed, cwd=directory or get_work_path(""), capture_output=True)
    seconds = time.perf_counter() - started
    assert done.returncode == status, done.stderr
    user, system, kilobytes = map(float, report.read_text().split()[-3:])
    return _Run(seconds, user + system, kilobytes * 1024 / 1e6)


def format_run(run: _Run) -> list[str]:
    return [f"{run.seconds:.2f}", f"{run.cpu_seconds:.2f}", f"{run.megabytes:,.0f}"]
