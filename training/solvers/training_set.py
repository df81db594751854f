"""The rows of a fit, whether they are in memory or streamed."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from logitserve.model.features import Floats, Integers
from logitserve.optimization.loss import make_logit_map
from logitserve.optimization.matrix import DesignMatrix, MatrixEncoder
from logitserve.tables.partitions import Batches
from logitserve.training.data.dataset import Batch, Dataset
from logitserve.training.data.folds import FoldRule

_CHUNK_CELLS = 1 << 18  # A chunk stays in the CPU cache from one product to the next.
_MIN_CHUNK_ROWS = 4096
_MIN_THREADED_CELLS = 50_000
_MAX_FIT_THREADS = 3  # Each holds its own copy of the rows.


@dataclass(frozen=True)
class TrainingSet:
    """`sample` is every row, unless there is a `stream`."""

    sample: Batch
    row_count: float  # of all the rows, each counted by its frequency weight
    stream: Batches[Batch] | None = None
    weight_scale: float = 1.0  # already applied to `sample`
    are_dependent: bool = False  # whether rows with one group key are correlated
    fold_rule: FoldRule | None = None

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Sampling weights are scaled to a mean of 1, so that their unit does not change the penalty."""
        sample = dataset.sample
        scale = 1.0 if sample.weights is None else dataset.row_count / dataset.reduce(_sum_row_weights)
        has_copies = sample.counts is None and (np.diff(np.sort(sample.groups)) == 0).any()
        are_dependent = bool(dataset.is_clustered or has_copies)
        return cls(_scale_weights(sample, scale), dataset.row_count, dataset.batches, scale, are_dependent)

    def reduce[T](self, function: Callable[[Batch], T], combine: Callable[[T, T], T] = operator.add) -> T:
        if self.stream is None:
            return function(self.sample)
        return self.stream.reduce(partial(_call_scaled, function, self.weight_scale), combine, uses_threads=True)

    def map_fits[A, T](self, fit: Callable[[A], T], arguments: Sequence[A]) -> Iterator[T]:
        """In threads, where the sample is large enough for a fit to spend its time outside the interpreter."""
        if self.sample.values.size < _MIN_THREADED_CELLS:
            yield from map(fit, arguments)
            return
        with ThreadPoolExecutor(min(_MAX_FIT_THREADS, os.process_cpu_count() or 1)) as executor:
            yield from executor.map(fit, arguments)

    def with_batch(self, batch: Batch) -> Self:
        """The rows of `batch` alone, in memory."""
        row_count = len(batch) if batch.counts is None else float(batch.counts.sum())
        return replace(self, sample=batch, row_count=row_count, stream=None, fold_rule=None)

    def take_training_sample(self, fold: int) -> Self:
        assert self.fold_rule is not None
        batch, folds = self.fold_rule.assign_folds(self.sample)
        return self.with_batch(batch.take(self.fold_rule.find_training_rows(folds, fold)))


def compute_row_weights(batch: Batch) -> Floats:
    """Frequency weight × sampling weight."""
    weights = np.ones(len(batch)) if batch.counts is None else batch.counts
    return weights if batch.weights is None else weights * batch.weights


def compute_intercept(batch: Batch, class_count: int) -> Floats:
    """The θ of a model with no features. Half a row is added to each class, since the sample may lack one."""
    logits = np.log(np.bincount(batch.labels, compute_row_weights(batch), class_count) + 0.5)
    return np.linalg.solve(make_logit_map(class_count), logits[1:] - logits[0])


def iterate_designs(encoder: MatrixEncoder, values: Floats) -> Iterator[tuple[slice, DesignMatrix]]:
    """The design matrix of `values` in chunks of rows: at least one, which may be empty."""
    chunk_rows = max(_MIN_CHUNK_ROWS, _CHUNK_CELLS // max(encoder.dense_count, 16))
    for start in range(0, max(len(values), 1), chunk_rows):
        rows = slice(start, start + chunk_rows)
        yield rows, encoder.encode(values[rows])


def build_group_indicator(keys: Integers) -> tuple[Integers, Any]:
    """The distinct keys, and the sparse matrix that sums the rows of each."""
    unique, indices = np.unique(keys, return_inverse=True)
    cells = indices, np.arange(len(keys))
    return unique, sparse.csr_array((np.ones(len(keys)), cells), shape=(len(unique), len(keys)))


def _sum_row_weights(batch: Batch) -> float:
    return float(compute_row_weights(batch).sum())


def _scale_weights(batch: Batch, factor: float) -> Batch:
    return batch if batch.weights is None else replace(batch, weights=batch.weights * factor)


def _call_scaled[T](function: Callable[[Batch], T], factor: float, batch: Batch) -> T:
    return function(_scale_weights(batch, factor))
