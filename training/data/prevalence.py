"""From a table that was sampled by class to the population from which it was drawn."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logitserve.evaluation.sketch import multiply_weights
from logitserve.model.features import Floats
from logitserve.training.data.dataset import Batch, Dataset


@dataclass(frozen=True)
class ClassSampling:
    """Sampling by class changes only the intercept of a logistic model.

    So the fit is not weighted, which would waste the rows of the rare class. Its intercept is shifted afterwards, and
    whatever describes the rows is weighted.
    """

    class_weights: Floats  # for each of two classes: its share of the population, over its share of the table

    @classmethod
    def from_prevalence(cls, dataset: Dataset, prevalence: float) -> Self:
        totals = dataset.reduce(_sum_class_weights)
        return cls(np.array([1 - prevalence, prevalence]) * totals.sum() / totals)

    def shift_intercept(self, weights: Floats) -> Floats:
        shifted = weights.copy()
        shifted[0, 0] += np.log(self.class_weights[1] / self.class_weights[0])
        return shifted


def weight_to_population(batch: Batch, sampling: ClassSampling | None) -> Batch:
    if sampling is None:
        return batch
    return replace(batch, weights=multiply_weights(batch.weights, sampling.class_weights[batch.labels]))


def _sum_class_weights(batch: Batch) -> Floats:
    return np.bincount(batch.labels, multiply_weights(batch.counts, batch.weights), 2).astype(float)
