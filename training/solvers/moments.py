"""Exact sums over every row, from which numbers are standardised and empty levels are found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from logitserve.model.encoding import Encoder, Encoding, Imputer
from logitserve.model.features import Category, Feature, Floats
from logitserve.model.terms import Levels
from logitserve.training.data.dataset import Batch, add_lists
from logitserve.training.solvers.training_set import TrainingSet, compute_row_weights

type Bounds = tuple[float, float] | None


@dataclass(frozen=True)
class NumberMoments:
    """`sums` has the weighted sums of the powers 0, 1 and 2 of x − `shift`, after imputation and clipping."""

    shift: float
    sums: Floats
    missing_count: float
    minimum: float
    maximum: float

    def __add__(self, other: Self) -> NumberMoments:
        return NumberMoments(
            self.shift,
            self.sums + other.sums,
            self.missing_count + other.missing_count,
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
        )

    @property
    def mean(self) -> float:
        return float(self.shift + self.sums[1] / self.sums[0])

    @property
    def scale(self) -> float:
        """The population standard deviation, or 1 where that is no more than rounding error."""
        variance = self.sums[2] / self.sums[0] - (self.sums[1] / self.sums[0]) ** 2
        return float(np.sqrt(variance)) if variance > max(1e-12 * abs(self.mean), 1e-40) ** 2 else 1.0


def compute_moments(
    features: Sequence[Feature], imputers: list[Imputer], bounds: Sequence[Bounds], rows: TrainingSet
) -> list[NumberMoments | Floats]:
    """For each feature: the moments of a number, or the total weight of each column of a category's `Levels`."""
    encoder = Encoder(features, Encoding(terms=[], imputers=imputers))
    head = encoder.impute(rows.sample.values[:101])
    shifts = np.sort(head, axis=0)[len(head) // 2]  # Sums about a typical value lose no precision.
    return rows.reduce(partial(_sum_batch, features, encoder, bounds, shifts), add_lists)


def _sum_batch(
    features: Sequence[Feature], encoder: Encoder, bounds: Sequence[Bounds], shifts: Floats, batch: Batch
) -> list[NumberMoments | Floats]:
    row_weights, imputed = compute_row_weights(batch), encoder.impute(batch.values)
    total_weight = row_weights.sum()
    moments: list[NumberMoments | Floats] = []
    for feature, column, numbers, clip, shift in zip(features, batch.values.T, imputed.T, bounds, shifts, strict=True):
        if isinstance(feature, Category):
            column_count = Levels.from_feature(feature).column_count
            indices = np.fmin(column, column_count - 1).astype(np.intp)
            moments.append(np.bincount(indices, row_weights, column_count).astype(float))
            continue
        deviations = (numbers if clip is None else numbers.clip(*clip)) - shift
        weighted = deviations * row_weights
        sums = np.array([total_weight, weighted.sum(), weighted @ deviations])
        is_missing = np.isnan(column)
        missing_count = np.count_nonzero(is_missing) if batch.counts is None else batch.counts @ is_missing
        observed = column[~is_missing] if missing_count else column
        moments.append(
            NumberMoments(
                shift, sums, float(missing_count), observed.min(initial=np.inf), observed.max(initial=-np.inf)
            )
        )
    return moments
