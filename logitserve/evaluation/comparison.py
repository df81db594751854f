"""Paired differences between the metrics of two models on the same rows."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logitserve.evaluation.metrics import build_normal_estimate, compute_statistics, compute_variance
from logitserve.evaluation.sketch import PredictionSketch, ScoreTable
from logitserve.model.artifact import Estimate
from logitserve.model.features import Booleans, Floats, Integers
from logitserve.model.predictor import Predictor

type ModelOutput = tuple[Floats, Integers]  # probabilities (rows × classes), and predicted classes


@dataclass(frozen=True)
class PairedSketch:
    """Two sketches with the same clusters. Sketches of different rows merge with `+`."""

    first: PredictionSketch
    second: PredictionSketch

    @classmethod
    def from_batch(
        cls,
        labels: Integers,
        first: ModelOutput,
        second: ModelOutput,
        groups: Integers | None = None,
        counts: Floats | None = None,
        weights: Floats | None = None,
    ) -> Self:
        variance_factors = None
        if groups is None:
            # Each row is a cluster, which pairs its two predictions. Its copies are independent, so their influence
            # grows as √count; random signs keep the influences uncorrelated once clusters share a bucket.
            rng = np.random.default_rng(zlib.crc32(first[0].tobytes()))
            groups = rng.integers(2**62, size=len(labels))
            if counts is not None:
                variance_factors = rng.choice([-1.0, 1.0], len(labels)) / np.sqrt(np.where(counts > 0, counts, 1))
        return cls(
            PredictionSketch.from_batch(labels, *first, groups, counts, weights, variance_factors),
            PredictionSketch.from_batch(labels, *second, groups, counts, weights, variance_factors),
        )

    def __add__(self, other: Self) -> Self:
        return replace(self, first=self.first + other.first, second=self.second + other.second)


def predict_valid_rows(predictor: Predictor, values: Floats, is_valid: Booleans, classes: Sequence[str]) -> ModelOutput:
    """In the order of `classes`, with NaN probabilities for a row that is not valid."""
    predictions = predictor.predict(values if is_valid.all() else values[is_valid], intervals=False)
    order = [predictor.model.classes.index(name) for name in classes]
    probabilities, predicted = np.full((len(values), len(order)), np.nan), np.zeros(len(values), dtype=np.intp)
    probabilities[is_valid] = predictions.probabilities[:, order]
    predicted[is_valid] = np.argsort(order)[predictions.predicted]
    return probabilities, predicted


def compare_metrics(paired: PairedSketch) -> dict[str, Estimate]:
    """Each metric of the first model minus that of the second, with a 95% interval."""
    others = compute_statistics(paired.second)
    differences = {}
    for name, own in compute_statistics(paired.first).items():
        if (other := others.get(name)) is None:  # A model that predicts no positive row has no precision.
            continue
        table = ScoreTable.concatenate([own.table, other.table])
        variance = compute_variance(table, np.concatenate([own.influences, -other.influences]), is_clustered=True)
        differences[name] = build_normal_estimate(own.value - other.value, variance)
    return differences
