"""The intercept and the slope that correct a model's log-odds, and their cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from logitserve.evaluation.calibration import clip_logits, has_finite_slope
from logitserve.evaluation.metrics import build_normal_estimate
from logitserve.evaluation.sketch import PredictionSketch
from logitserve.model.artifact import Estimate
from logitserve.model.features import Floats, Integers
from logitserve.model.predictor import choose_classes, compute_probabilities, sigmoid
from logitserve.optimization.newton import fit_logistic
from logitserve.training.data.dataset import Batch
from logitserve.training.data.folds import FOLD_COUNT, FoldRule, assign_stratified_folds


@dataclass(frozen=True)
class Correction:
    """The new log-odds are `intercept` + `slope` × the old ones."""

    intercept: float
    slope: float
    covariance: Floats  # of the intercept and, if it was estimated, the slope
    threshold: float

    def compute_probabilities(self, logits: Floats) -> Floats:
        return compute_probabilities(self.intercept + self.slope * logits)

    def list_estimates(self) -> list[Estimate]:
        return list(map(build_normal_estimate, (self.intercept, self.slope), self.covariance.diagonal(), strict=False))


@dataclass(frozen=True)
class CorrectionProblem:
    """Its methods take rows whose one column of values is the old log-odds."""

    has_slope: bool
    is_clustered: bool
    threshold: float
    sensitivity: float | None  # If given, it sets the threshold.

    def fit(self, rows: Batch) -> Correction | None:
        """Return None if there is no finite estimate."""
        columns, offsets = np.ones_like(rows.values), rows.values[:, 0]
        if self.has_slope:
            columns, offsets = np.column_stack([columns, clip_logits(offsets)]), np.zeros(len(rows))
        if len(np.unique(rows.labels)) < 2 or (self.has_slope and not has_finite_slope(columns[:, 1], rows.labels > 0)):
            return None
        counts, weights = (np.ones(len(rows)) if each is None else each for each in (rows.counts, rows.weights))
        if (fit := fit_logistic(columns, rows.labels, counts * weights, offsets)) is None:
            return None
        coefficients, covariance = fit
        if self.is_clustered or rows.weights is not None:  # the sandwich estimator
            scores = columns.T * weights * (rows.labels - sigmoid(offsets + columns @ coefficients))
            if self.is_clustered:
                clusters = np.unique(rows.groups, return_inverse=True)[1]
                scores = np.array([np.bincount(clusters, each * counts) for each in scores])
            else:
                scores *= np.sqrt(counts)
            covariance = covariance @ scores @ scores.T @ covariance
        correction = Correction(coefficients[0], coefficients[1] if self.has_slope else 1.0, covariance, self.threshold)
        if self.sensitivity is None:
            return correction
        sketch = self._summarize(rows, correction.compute_probabilities(rows.values), np.zeros_like(rows.labels))
        return replace(correction, threshold=sketch.find_threshold(self.sensitivity))

    def cross_validate(self, rows: Batch) -> PredictionSketch:
        """A fold whose training rows give no finite estimate is predicted with no correction."""
        rule = FoldRule.from_sample(rows, seed=0, is_clustered=self.is_clustered)
        if rule.splits_counts:
            rows, folds = rule.assign_folds(rows)
        else:
            folds = assign_stratified_folds(rows.labels, rows.groups, np.random.default_rng(0))
        probabilities, predicted = np.empty((len(rows), 2)), np.empty_like(rows.labels)
        for is_held_out in (folds == fold for fold in range(FOLD_COUNT)):
            correction = self.fit(rows.take(~is_held_out)) or Correction(0, 1, np.empty((0, 0)), self.threshold)
            probabilities[is_held_out] = correction.compute_probabilities(rows.values[is_held_out])
            predicted[is_held_out] = choose_classes(probabilities[is_held_out], correction.threshold)
        return self._summarize(rows, probabilities, predicted)

    def _summarize(self, rows: Batch, probabilities: Floats, predicted: Integers) -> PredictionSketch:
        groups = rows.groups if self.is_clustered else None
        return PredictionSketch.from_batch(rows.labels, probabilities, predicted, groups, rows.counts, rows.weights)
