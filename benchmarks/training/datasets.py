"""Opens a benchmark's table as `logitserve train` does."""

from contextlib import AbstractContextManager
from typing import Any

from logitserve.training.data.dataset import Dataset
from logitserve.training.loading import open_dataset
from logitserve.training.schema.config import load_config


def open_benchmark_dataset(table: Any, scheduler: str | None = None, **columns: Any) -> AbstractContextManager[Dataset]:
    config = load_config(None, table, {"target": "y", "scheduler": scheduler, **columns})
    return open_dataset("m", config, None, lambda note: None)
