"""Opens a benchmark's table as `logitserve train` does."""

from contextlib import AbstractContextManager
from typing import Any

from logitserve.tables.options import SourceOptions
from logitserve.training.data.dataset import Dataset
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.loading import open_dataset
from logitserve.training.schema.options import ColumnOptions


def open_benchmark_dataset(table: Any, scheduler: str | None = None, **columns: Any) -> AbstractContextManager[Dataset]:
    options, reading = ColumnOptions(target="y", **columns), SourceOptions(scheduler=scheduler)
    return open_dataset("m", table, options, TrainingConfig(), reading, None, lambda note: None)
