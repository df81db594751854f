"""How far clusters and sampling weights inflate the variance of a gradient beyond what the model assumes."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from logitserve.model.features import Floats
from logitserve.training.solvers.training_set import TrainingSet, build_group_indicator, compute_row_weights


class SamplingUnits:
    """The independent units of a sample. `sums` is the sparse matrix that adds up the rows of each."""

    def __init__(self, sums: Any, row_weights: Floats) -> None:
        self._sums, self._row_shares = sums, row_weights / row_weights.sum()
        self._unit_shares = sums @ self._row_shares

    @classmethod
    def from_rows(cls, rows: TrainingSet) -> Self | None:
        """None where the rows are independent and unweighted, so that the model's own variance holds."""
        sample, row_weights = rows.sample, compute_row_weights(rows.sample)
        if rows.are_dependent:
            return cls(build_group_indicator(sample.groups)[1], row_weights)
        if sample.weights is None:
            return None
        factors = np.ones(len(sample)) if sample.counts is None else sample.counts**-0.5
        return cls(sparse.diags_array(factors, format="csr"), row_weights)

    def estimate_gradient_variances(self, columns: Any, residuals: Floats) -> Floats:
        """For each of `columns`, once centred: the variance of its gradient, summed over the scores.

        A unit's term is its sum of column × residual, less the column's mean × its sum of residuals, less its share
        of the whole gradient, which is signal. The square is expanded so that sparse `columns` stay sparse.
        """
        means, variances = self._row_shares @ columns, np.zeros(columns.shape[1])
        for residual in residuals.T:
            sums = self._sums.multiply(residual).tocsr() @ columns
            vectors = np.array([self._sums @ residual, self._unit_shares])
            factors = np.array([means, residual @ columns - means * residual.sum()])
            corrections = np.vecdot(factors, vectors @ vectors.T @ factors - 2 * (vectors @ sums), axis=0)
            variances += (sums * sums).sum(axis=0) + corrections
        return variances
