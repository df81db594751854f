"""Held-out log-loss and CPU time beside boosting, EBM and CatBoost, and the coverage of prediction intervals."""

import time
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.training.coverage import SCENARIOS
from benchmarks.training.datasets import open_benchmark_dataset
from benchmarks.training.peers import evaluate_peer, write_table
from benchmarks.training.processes import SINGLE_THREAD, run_train
from benchmarks.training.tables import FURTHER_TABLES, TABLES, BenchmarkTable
from benchmarks.workspace import Table
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers.fitting import fit_model
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet

_METHODS = ["auto", "linear", "boosting", "EBM"]
_SIMULATIONS = {500: 12, 5000: 6}  # by number of rows


def evaluate_terms(terms: str, table: BenchmarkTable, **columns: Any) -> dict[str, float]:
    """`log_loss` and `seconds`, as `evaluate_peer` gives them. The `time` role carries each row's fold."""
    with open_benchmark_dataset(write_table(table), time="fold", **columns) as dataset:
        specification = ModelSpecification.from_dataset(dataset, TrainingConfig(terms=terms))
        rows, losses, seconds = TrainingSet.from_dataset(dataset), [], []
    for fold in np.unique(rows.sample.times):
        training, test = (rows.sample.take((rows.sample.times == fold) == is_test) for is_test in (False, True))
        start = time.process_time()
        model = fit_model(specification, rows.with_batch(training)).model
        seconds.append(time.process_time() - start)
        losses += list(-np.log(model.compute_probabilities(test.values)[np.arange(len(test)), test.labels]))
    return {"log_loss": float(np.mean(losses)), "seconds": float(np.mean(seconds)), "rows": len(losses)}


def compare_accuracy() -> Iterator[Table]:
    results = {
        table: [
            *(evaluate_terms(m, table) for m in _METHODS[:2]),
            *(evaluate_peer(m.lower(), table) for m in _METHODS[2:]),
        ]
        for table in TABLES
    }
    losses = np.array([[result["log_loss"] for result in row] for row in results.values()])
    names = [[table.name, f"{row[0]['rows']:,}"] for table, row in results.items()]
    yield [
        ["Log-loss", "Rows", *_METHODS],
        *([*name, *(f"{loss:.4f}" for loss in row)] for name, row in zip(names, losses, strict=True)),
        ["auto ÷ this, geometric mean", "", *(f"{geometric_mean(losses[:, 0] / each):.3f}" for each in losses.T)],
        ["auto ÷ this, worst table", "", *(f"{(losses[:, 0] / each).max():.3f}" for each in losses.T)],
    ]
    seconds = np.array([[result["seconds"] for result in row] for row in results.values()])
    trains = [
        run_train(write_table(table), "--drop", "fold", environment=SINGLE_THREAD).cpu_seconds for table in TABLES
    ]
    seconds = np.column_stack([seconds, trains])
    yield [
        ["CPU seconds, one thread", "Rows", *(f"{method}, one fit" for method in _METHODS), "auto, whole `train`"],
        *([*name, *(f"{each:.2f}" for each in row)] for name, row in zip(names, seconds, strict=True)),
        ["Sum", "", *(f"{each:.1f}" for each in seconds.sum(axis=0))],
    ]


def compare_with_peer(terms: str, peer: str, title: str, tables: Sequence[BenchmarkTable]) -> Table:
    rows, ratios, speedups = [], [], []
    for table in tables:
        own, other = evaluate_terms(terms, table), evaluate_peer(peer.lower(), table)
        ratios.append(own["log_loss"] / other["log_loss"])
        speedups.append(other["seconds"] / own["seconds"])
        losses = (f"{each['log_loss']:.4f}" for each in (own, other))
        rows.append([table.name, f"{own['rows']:,}", *losses, f"{ratios[-1]:.3f}", f"{speedups[-1]:.1f}x"])
    return [
        [f"Log-loss, {title}", "Rows", terms, peer, "Ratio", "Speed of one fit"],
        *rows,
        ["Geometric mean", "", "", "", f"{geometric_mean(ratios):.3f}", f"{geometric_mean(speedups):.1f}x"],
    ]


def simulate_coverage() -> Table:
    table = [["True log-odds", "Rows", "Simulations", "Coverage of 95% intervals", "Mean width"]]
    for scenario in SCENARIOS:
        for row_count, count in _SIMULATIONS.items():
            coverage, width = np.mean([scenario.measure_coverage(row_count, seed) for seed in range(count)], axis=0)
            table.append([scenario.title, f"{row_count:,}", str(count), f"{coverage:.1%}", f"{width:.3f}"])
    return table


def run_benchmark() -> Iterator[Table]:
    with threadpool_limits(1):
        yield from compare_accuracy()
        yield compare_with_peer("auto", "CatBoost", "further tables", FURTHER_TABLES)
        yield simulate_coverage()
