"""Held-out log-loss and CPU time beside CatBoost and boosting, and the coverage of prediction intervals."""

import time
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.training.coverage import SCENARIOS
from benchmarks.training.datasets import open_benchmark_dataset
from benchmarks.training.peers import evaluate_peer, write_table
from benchmarks.training.tables import TABLES, UNSEEN_TABLES, BenchmarkTable
from benchmarks.workspace import Table
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers.fitting import fit_model
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet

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


def compare_with_peer(
    terms: str, peer: str, title: str, tables: Sequence[BenchmarkTable], *, keeps_all: bool = False
) -> Table:
    rows, ratios, speedups = [], [], []
    for table in tables:
        # With `keeps_all`, no question about a leak stops the run.
        kept = list(table.load_frame().columns.drop(["y", "fold"])) if keeps_all else []
        own, other = evaluate_terms(terms, table, keep=kept), evaluate_peer(peer.lower(), table)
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
        yield compare_with_peer("auto", "CatBoost", "unseen tables", UNSEEN_TABLES, keeps_all=True)
        yield compare_with_peer("auto", "boosting", "tables used in tuning", TABLES)
        yield simulate_coverage()
