"""Predictions for rows by the models that were fitted without them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from logitserve.evaluation.sketch import PredictionSketch
from logitserve.model.features import Floats, Integers
from logitserve.model.predictor import choose_classes
from logitserve.training.data.dataset import Batch
from logitserve.training.data.prevalence import ClassSampling, weight_to_population
from logitserve.training.solvers.fit import PointModel


@dataclass(frozen=True)
class HeldOut:
    sample: Batch  # the dataset's sample, with a row for each part where counts were split across folds
    probabilities: Floats  # repeats × rows of `sample` × classes; NaN for a row that was never held out
    predicted: Integers  # repeats × rows of `sample`
    sketches: list[PredictionSketch]  # of every held-out row of the dataset, for each repeat
    threshold: float | None  # for the final model
    fold_count: int
    penalised_fold_count: int = 0  # folds with no finite fit at l2=0, which took the default instead


@dataclass(frozen=True)
class FoldModels:
    """The model of each fold, and its threshold; with none, the most probable class is predicted."""

    models: Mapping[int, PointModel]
    class_count: int
    are_dependent: bool  # whether rows with one group key are correlated
    sampling: ClassSampling | None
    thresholds: Mapping[int, float | None] = field(default_factory=dict)

    def predict(self, batch: Batch, folds: Integers) -> tuple[Floats, Integers]:
        """The probabilities and classes. A row whose fold has no model gets NaN and −1."""
        probabilities, predicted = np.full((len(batch), self.class_count), np.nan), np.full(len(batch), -1)
        for fold, model in self.models.items():
            rows = np.flatnonzero(folds == fold)
            values = batch.values.T.take(rows, axis=1).T
            probabilities[rows] = own = model.adjust_to_population(self.sampling).compute_probabilities(values)
            predicted[rows] = choose_classes(own, self.thresholds.get(fold))
        return probabilities, predicted

    def summarize(self, batch: Batch, folds: Integers) -> PredictionSketch:
        batch = weight_to_population(batch, self.sampling)
        probabilities, predicted = self.predict(batch, folds)
        rows = slice(None) if predicted.min(initial=0) >= 0 else predicted >= 0
        groups = batch.groups[rows] if self.are_dependent else None
        counts, weights = (None if array is None else array[rows] for array in (batch.counts, batch.weights))
        return PredictionSketch.from_batch(
            batch.labels[rows], probabilities[rows], predicted[rows], groups, counts, weights
        )

    def summarize_folds(self, batch: Batch, folds: Integers) -> list[PredictionSketch]:
        """One sketch for each fold that has a model."""
        return [self.summarize(batch.take(folds == fold), folds[folds == fold]) for fold in self.models]
