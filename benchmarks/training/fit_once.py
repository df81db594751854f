"""Usage: python -m benchmarks.training.fit_once TABLE. Prints the seconds of one linear fit, as JSON."""

import json
import sys
import time

from threadpoolctl import threadpool_limits

from benchmarks.training.datasets import open_benchmark_dataset
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers.fitting import fit_streamed_models
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet

with open_benchmark_dataset(sys.argv[1]) as dataset, threadpool_limits(1, "blas"):  # as in `train_model`
    start = time.perf_counter()
    specification = ModelSpecification.from_dataset(dataset, TrainingConfig(terms="linear"))
    fit_streamed_models(specification, TrainingSet.from_dataset(dataset), [], lambda stage: None)
    print(json.dumps({"seconds": time.perf_counter() - start}))
