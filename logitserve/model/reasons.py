"""The fields that most raise the adverse class's log-odds above those of the average training row."""

from dataclasses import dataclass

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.contributions import compute_field_shares
from logitserve.model.design import CELLS_PER_CHUNK, split_rows
from logitserve.model.encoding import Encoder, list_regressor_names
from logitserve.model.examples import decode_example
from logitserve.model.features import Floats, Integers

# A smaller contribution, or change of an imputed value, is a rounding error.
MIN_CONTRIBUTION = MIN_CHANGE = 1e-12


@dataclass(slots=True)
class Reasons:
    """Rows × reasons, the strongest first. A row's list ends at the first contribution up to `MIN_CONTRIBUTION`."""

    fields: Integers
    contributions: Floats


class ImputationSources:
    """Moves what a missing number owes to its estimate to the fields from which it was estimated.

    The missing number keeps the contribution that it has at its estimate for the average row. The change from there
    to the row's own estimate is divided among the other fields, in proportion to how far each moved the estimate.
    """

    def __init__(self, model: ModelArtifact, encoder: Encoder) -> None:
        self._encoder, self._weights = encoder, np.array(model.weights[0])
        self.imputers = [imputer for imputer in model.encoding.imputers if imputer.weights]
        names = list(model.variables)
        self._imputed = np.array([names.index(imputer.field) for imputer in self.imputers], dtype=np.intp)
        self._regressions = np.array([imputer.weights for imputer in self.imputers])
        fields = [None, *(field for _, field in list_regressor_names(model.features))]
        self.regressor_shares = np.array([[field == each.name for each in model.features] for field in fields], float)
        # Format 2 stores no means of the regressors, so its typical row stands in for the average one.
        means = model.encoding.regressor_means or encoder.encode_regressors(decode_example(model))[0]
        self.regressor_means = np.array(means)
        self.average_estimates = self._regressions @ self.regressor_means

        is_read = np.zeros((model.encoding.column_count, len(self.imputers)))
        for term, columns in zip(model.encoding.terms, model.encoding.slices, strict=True):
            is_read[columns] = [imputer.field in term.fields for imputer in self.imputers]
        self._is_read, self._shares = is_read, compute_field_shares(model)

    def reassign_contributions(self, values: Floats, contributions: Floats) -> None:
        """Correct `contributions`, which are those of `Explainer`, in place."""
        (rows,) = np.isnan(self._encoder.derive(values)[:, self._imputed]).any(axis=1).nonzero()
        for chunk in split_rows(len(rows), max(1, CELLS_PER_CHUNK // len(self._weights))):
            contributions[rows[chunk]] += self._compute_corrections(values[rows[chunk]])

    def _compute_corrections(self, values: Floats) -> Floats:
        variables, imputed = self._encoder.derive(values), self._encoder.impute(values)
        is_missing, at_average = np.isnan(variables[:, self._imputed]), imputed.copy()
        at_average[:, self._imputed] = np.where(is_missing, self.average_estimates, imputed[:, self._imputed])
        own, average = (self._encoder.builder.build(variables, each).to_dense() for each in (imputed, at_average))
        changes = np.ascontiguousarray((own - average) * self._weights)
        # Two missing numbers share the change in their interaction.
        effects = np.vecmat(changes / np.maximum(is_missing @ self._is_read.T, 1), self._is_read)
        distances = (imputed - at_average)[:, self._imputed]
        slopes = np.divide(effects, distances, out=np.zeros_like(effects), where=np.abs(distances) > MIN_CHANGE)
        parts = np.vecmat(slopes, self._regressions) * (self._encoder.encode_regressors(values) - self.regressor_means)
        added: Floats = np.vecmat(np.ascontiguousarray(parts), self.regressor_shares)
        return added - np.vecmat(changes, self._shares)


def compute_regressor_means(encoder: Encoder, values: Floats, row_weights: Floats | None) -> Floats:
    row_weights = np.ones(len(values)) if row_weights is None else row_weights
    chunks = split_rows(len(values), max(1, 32 * CELLS_PER_CHUNK // encoder.column_count))
    sums: Floats = np.sum([row_weights[rows] @ encoder.encode_regressors(values[rows]) for rows in chunks], axis=0)
    return sums / row_weights.sum()


class ReasonFinder:
    def __init__(self, model: ModelArtifact, encoder: Encoder) -> None:
        self._sign = np.array(-1.0 * model.adverse_sign)  # An ascending sort then puts the strongest reason first.
        has_regressions = any(imputer.weights for imputer in model.encoding.imputers)
        self._sources = ImputationSources(model, encoder) if has_regressions else None

    def find_reasons(self, values: Floats, contributions: Floats, count: int, *, has_missing: bool) -> Reasons:
        """`contributions` are those of `Explainer`, and are overwritten. In a tie, the earlier field wins."""
        if has_missing and self._sources is not None:
            self._sources.reassign_contributions(values, contributions)
        contributions *= self._sign
        fields = contributions.argsort(kind="stable")
        contributions.sort()
        return Reasons(fields[:, :count], -contributions[:, :count])
