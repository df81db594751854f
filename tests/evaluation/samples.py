"""Simulated predictions."""

import functools
import operator

import numpy as np
from scipy.special import expit, softmax

from logitserve.evaluation.sketch import PredictionSketch


def make_output(logits):
    """The probabilities and the predicted classes of a model of two classes."""
    return np.column_stack([expit(-logits), expit(logits)]), (logits >= 0).astype(int)


def simulate_predictions(row_count, class_count=2, seed=0):
    """Labels, calibrated probabilities with ties, and predicted classes."""
    rng = np.random.default_rng(seed)
    probabilities = rng.choice(softmax(rng.normal(size=(row_count // 2, class_count)), axis=1), row_count)
    labels = (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    return labels, probabilities, probabilities.argmax(axis=1)


def sketch_in_batches(batch_count, *arrays, seed=0):
    rows = np.random.default_rng(seed).permutation(len(arrays[0]))
    sketches = (
        PredictionSketch.from_batch(*(None if array is None else array[batch] for array in arrays))
        for batch in np.array_split(rows, batch_count)
    )
    return functools.reduce(operator.add, sketches)


def to_array(estimates):
    return np.array([[each.low, each.value, each.high] for each in estimates.values()])
