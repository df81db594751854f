"""Exact sums over every row, from which numbers are standardised and empty levels are found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from logitserve.model.encoding import Encoder
from logitserve.model.features import Booleans, Category, Feature, Floats, Number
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
    code_counts: Floats  # for each special code
    minimum: float
    maximum: float

    def __add__(self, other: Self) -> NumberMoments:
        return NumberMoments(
            self.shift,
            self.sums + other.sums,
            self.missing_count + other.missing_count,
            self.code_counts + other.code_counts,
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
    variables: Sequence[Feature], encoder: Encoder, bounds: Sequence[Bounds], rows: TrainingSet
) -> list[NumberMoments | Floats]:
    """For each variable: the moments of a number, or the total weight of each column of a category's `Levels`."""
    head = encoder.impute(rows.sample.values[:101])
    shifts = np.sort(head, axis=0)[len(head) // 2]  # Sums about a typical value lose no precision.
    return rows.reduce(partial(_sum_batch, variables, encoder, bounds, shifts), add_lists)


def _sum_batch(
    variables: Sequence[Feature], encoder: Encoder, bounds: Sequence[Bounds], shifts: Floats, batch: Batch
) -> list[NumberMoments | Floats]:
    row_weights, values, imputed = (
        compute_row_weights(batch),
        encoder.derive(batch.values),
        encoder.impute(batch.values),
    )
    total_weight = row_weights.sum()

    def count_rows(mask: Booleans) -> float:
        return float(np.count_nonzero(mask) if batch.counts is None else batch.counts @ mask)

    moments: list[NumberMoments | Floats] = []
    for variable, column, numbers, clip, shift in zip(variables, values.T, imputed.T, bounds, shifts, strict=True):
        if isinstance(variable, Category):
            column_count = Levels.from_feature(variable).column_count
            indices = np.fmin(column, column_count - 1).astype(np.intp)
            moments.append(np.bincount(indices, row_weights, column_count).astype(float))
        elif isinstance(variable, Number):
            deviations = (numbers if clip is None else numbers.clip(*clip)) - shift
            weighted, scaled = deviations * row_weights, variable.to_model_scale(column)
            moments.append(
                NumberMoments(
                    shift,
                    sums=np.array([total_weight, weighted.sum(), weighted @ deviations]),
                    missing_count=count_rows(np.isnan(column)),
                    code_counts=np.array([count_rows(column == code) for code in variable.special]),
                    minimum=float(np.fmin.reduce(scaled, initial=np.inf)),
                    maximum=float(np.fmax.reduce(scaled, initial=-np.inf)),
                )
            )
        else:  # A date has no term of its own.
            moments.append(np.empty(0))
    return moments
