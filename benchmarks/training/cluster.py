"""The passes of a cross-validated linear fit, on a Dask cluster of single-threaded workers on loopback."""

import logging
import os
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from distributed import LocalCluster
from threadpoolctl import threadpool_limits

from benchmarks.training.datasets import open_benchmark_dataset
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet
from logitserve.training.validation.cross_validation import cross_validate_stream

# As docs/scale.md advises. Under Dask's default, glibc returns each temporary array to the kernel.
_WORKER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": "268435456", "MALLOC_MMAP_THRESHOLD_": "33554432"}


@dataclass
class PassRecorder:
    """Wraps a dataset's batches. For each pass it records the seconds, and the bytes sent to and from a task."""

    batches: Any
    seconds: list[float] = field(default_factory=list)
    function_bytes: list[int] = field(default_factory=list)
    result_bytes: list[int] = field(default_factory=list)

    def reduce(self, function: Callable[..., Any], combine: Callable[..., Any], **options: Any) -> Any:
        start = time.perf_counter()
        result = self.batches.reduce(function, combine, **options)
        self.seconds.append(time.perf_counter() - start)
        self.function_bytes.append(len(pickle.dumps(function)))
        self.result_bytes.append(len(pickle.dumps(result)))
        return result


def measure_cluster(table: Path, warm_up_table: Path, worker_count: int) -> tuple[float, PassRecorder]:
    """The seconds to read the table and infer its schema, and the passes that follow.

    A first fit, on `warm_up_table`, has the workers import their libraries.
    """
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        patch.dict(os.environ, _WORKER_ENVIRONMENT),
        LocalCluster(n_workers=worker_count, threads_per_worker=1, **options) as cluster,
        threadpool_limits(1, "blas"),
    ):
        for source in (warm_up_table, table):
            start = time.perf_counter()
            with open_benchmark_dataset(source, cluster.scheduler_address) as dataset:
                reading_seconds, recorder = time.perf_counter() - start, PassRecorder(dataset.batches)
                specification = ModelSpecification.from_dataset(dataset, TrainingConfig(terms="linear"))
                rows = replace(TrainingSet.from_dataset(dataset), stream=recorder)
                cross_validate_stream(specification, rows, lambda stage: None)
    return reading_seconds, recorder
