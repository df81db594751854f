"""A default `train` where the search for terms is slowest: many interactions, many classes or many columns."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.parts.accuracy import compare_with_peer
from benchmarks.training.processes import run_train
from benchmarks.training.tables import PublicTable
from benchmarks.workspace import Table, get_work_path

_ROW_COUNT = 10_000
_SHAPES = [(20, 20), (2, 1000), (100, 20)]  # classes, columns
_INTERACTING_TABLE = PublicTable(
    "modeldata",
    "hotel_rates",
    "market_segment",
    "online_travel_agent",
    ("arrival_date", "agent", "company", "country", "distribution_channel"),
)


def write_table(class_count: int, column_count: int) -> Path:
    """Normal features. The logits have a slope for each, two curves and an interaction."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(_ROW_COUNT, column_count)).round(4)
    logits = x @ rng.normal(scale=2.5 / np.sqrt(column_count), size=(column_count, class_count))
    logits += np.column_stack([x[:, 0] ** 2, x[:, 1] * x[:, 2], np.abs(x[:, 3])]) @ rng.normal(
        scale=0.6, size=(3, class_count)
    )
    labels = (logits - logits.mean(axis=0) + rng.gumbel(size=logits.shape)).argmax(axis=1)
    path = get_work_path(f"search-{class_count}-{column_count}.csv")
    frame = pl.DataFrame(x, [f"x{index}" for index in range(column_count)])
    frame.with_columns(y=pl.Series([f"class {label}" for label in labels])).write_csv(path)
    return path


def time_whole_trains() -> Table:
    table = [[f"`train`, {_ROW_COUNT:,} rows", "Seconds", "CPU seconds"]]
    for class_count, column_count in _SHAPES:
        path = write_table(class_count, column_count)
        result = run_train(path, *(["--positive", "class 1"] if class_count == 2 else []))
        title = f"{class_count} classes, {column_count:,} columns"
        table.append([title, f"{result.seconds:.0f}", f"{result.cpu_seconds:.0f}"])
    return table


def run_benchmark() -> Iterator[Table]:
    with threadpool_limits(1):
        yield compare_with_peer("auto", "LightGBM", "many interactions", [_INTERACTING_TABLE])
    yield time_whole_trains()
