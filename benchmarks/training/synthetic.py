"""Large simulated tables for the train benchmark, as directories of Parquet files."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.workspace import get_work_path

FEATURE_COUNT = 20
ROWS_PER_FILE = 250_000


def write_table(row_count: int, level_count: int = 0) -> Path:
    """With `level_count`, the last feature is a category whose levels' frequencies fall as 1 / √rank."""
    directory = get_work_path(f"train-{row_count}-{level_count}")
    directory.mkdir(exist_ok=True)
    for index in range(row_count // ROWS_PER_FILE):
        if not (path := directory / f"{index:04}.parquet").exists():
            path.hardlink_to(_write_partition(index, level_count))
    return directory


def _write_partition(index: int, level_count: int) -> Path:
    """Tables of different sizes share their files."""
    path = get_work_path("train-partitions") / f"{level_count}-{index:04}.parquet"
    if not path.exists():
        partial = path.with_suffix(".partial")
        _simulate_rows(index, level_count).write_parquet(partial, compression="snappy", mkdir=True)
        partial.rename(path)
    return path


def _simulate_rows(seed: int, level_count: int) -> pl.DataFrame:
    """Normal features with a correlation of 0.2. The log-odds have 20 slopes, three curves and two interactions."""
    parameters, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    x = np.sqrt(0.8) * rng.normal(size=(FEATURE_COUNT, ROWS_PER_FILE)) + np.sqrt(0.2) * rng.normal(size=ROWS_PER_FILE)
    slopes = parameters.normal(scale=0.3, size=FEATURE_COUNT)
    logits = slopes @ x - 1.5 + np.sin(2 * x[0]) / 2 + x[1] ** 2 / 4 + (x[2] > 1) + x[3] * x[4] / 2 - x[5] * (x[6] > 0)
    columns = {f"x{index}": pl.Series(column) for index, column in enumerate(x)}
    if level_count:
        shares = np.arange(1, level_count + 1) ** -0.5
        levels = rng.choice(level_count, ROWS_PER_FILE, p=shares / shares.sum())
        logits += parameters.normal(scale=0.5, size=level_count)[levels] - slopes[-1] * x[-1]
        columns.popitem()
        columns["shop"] = pl.Series([f"shop {index}" for index in range(level_count)]).gather(levels)
    return pl.DataFrame(columns | {"y": (rng.logistic(size=ROWS_PER_FILE) < logits).astype(np.int8)})
