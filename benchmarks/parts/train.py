"""Training a small table, and large ones: beside scikit-learn and glum, as the rows grow, and on Dask."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.training.cluster import measure_cluster
from benchmarks.training.processes import ProcessResult, run_process, run_train
from benchmarks.training.synthetic import write_table
from benchmarks.workspace import HERE, PEERS, Table, install_peer

_MILLION = 1_000_000
_LINEAR_SOLVERS = ["lbfgs", "newton-cholesky"]
_REPEAT_COUNT = 2
_CLUSTER_ROWS = 8 * _MILLION


def run_peer(python: Path, task: str, solver: str, table: Path) -> ProcessResult:
    return run_process([python, PEERS / "train_peer.py", task, solver, table])


def get_log_loss(result: ProcessResult) -> str:
    if match := re.search(r"Log-loss +([\d.]+)", result.output):
        return match[1]
    return f"{json.loads(result.output)['log_loss']:.3f}"


def measure_small_table() -> Table:
    table = HERE.parent / "docs/examples/churn.csv"
    result = min((run_train(table, target="Churned") for _ in range(5)), key=lambda result: result.seconds)
    return [
        ["600 rows, default options", "Seconds", "CPU seconds", "Peak MB"],
        ["`logitserve train`", *format_resources(result)],
    ]


def compare_validation(python: Path) -> Table:
    table = write_table(_MILLION)
    rows = [["1,000,000 × 20: one fit and 5 folds", "Seconds", "CPU seconds", "Peak MB", "Log-loss", "logitserve is"]]
    for terms, solvers, repeat_count in (("linear", _LINEAR_SOLVERS, _REPEAT_COUNT), ("auto", ["boosting"], 1)):
        runs = [
            [run_train(table, "--terms", terms), *(run_peer(python, "validate", solver, table) for solver in solvers)]
            for _ in range(repeat_count)
        ]
        results = [min(repeats, key=lambda result: result.seconds) for repeats in zip(*runs, strict=True)]
        names = [f"`logitserve train --terms {terms}`", *(f"pandas and scikit-learn, {each}" for each in solvers)]
        for name, result in zip(names, results, strict=True):
            ratio = "" if result is results[0] else f"{result.seconds / results[0].seconds:.2f}x"
            rows.append([name, *format_resources(result), get_log_loss(result), ratio])
    return rows


def compare_fits(python: Path) -> Table:
    rows = [["1,000,000 × 20: one fit", "Solver", "Fit seconds", "logitserve is", "Process seconds", "logitserve is"]]
    for title, level_count in (("numbers", 0), ("19 numbers and 1,000 levels", 1000)):
        # With many levels, lbfgs is scikit-learn's slower solver by far.
        table, solvers = (
            write_table(_MILLION, level_count),
            ["glum", *(["newton-cholesky"] if level_count else _LINEAR_SOLVERS)],
        )
        ours = [sys.executable, "-m", "benchmarks.training.fit_once", table]
        runs = [
            [run_process(ours), *(run_peer(python, "fit", solver, table) for solver in solvers)]
            for _ in range(_REPEAT_COUNT)
        ]
        times = [
            (min(json.loads(each.output)["seconds"] for each in repeats), min(each.seconds for each in repeats))
            for repeats in zip(*runs, strict=True)
        ]
        rows.append([title, "logitserve", f"{times[0][0]:.2f}", "", f"{times[0][1]:.2f}", ""])
        for solver, pair in zip(solvers, times[1:], strict=True):
            cells = [(f"{own:.2f}", f"{own / first:.2f}x") for own, first in zip(pair, times[0], strict=True)]
            rows.append(["", solver, *cells[0], *cells[1]])
    return rows


def measure_growth() -> Table:
    rows = [["Rows × 20, `--terms linear`", "Seconds", "CPU seconds", "Peak MB", "Seconds a million rows"]]
    for millions in (3, 30):
        result = run_train(write_table(millions * _MILLION), "--terms", "linear")
        rows.append([f"{millions * _MILLION:,}", *format_resources(result), f"{result.seconds / millions:.2f}"])
    return rows


def compare_workers() -> Table:
    header = ["Reading seconds", "Passes", "Seconds a pass", "Speed-up", "Largest request, KB", "Largest result, KB"]
    rows, pass_seconds = [[f"Dask workers, {_CLUSTER_ROWS:,} × 20", *header]], []
    for worker_count in (1, 2):
        reading_seconds, passes = measure_cluster(write_table(_CLUSTER_ROWS), write_table(_MILLION), worker_count)
        pass_seconds.append(sum(passes.seconds) / len(passes.seconds))
        times = [f"{reading_seconds:.1f}", str(len(passes.seconds)), f"{pass_seconds[-1]:.2f}"]
        sizes = [f"{max(each) / 1000:.0f}" for each in (passes.function_bytes, passes.result_bytes)]
        rows.append([str(worker_count), *times, f"{pass_seconds[0] / pass_seconds[-1]:.2f}x", *sizes])
    return rows


def format_resources(result: ProcessResult) -> list[str]:
    return [f"{result.seconds:.1f}", f"{result.cpu_seconds:.1f}", f"{result.peak_megabytes:,.0f}"]


def run_benchmark() -> Iterator[Table]:
    python = install_peer("train_peer") / "bin/python"
    yield measure_small_table()
    yield compare_validation(python)
    yield compare_fits(python)
    yield measure_growth()
    yield compare_workers()
