"""The fields that most raise the adverse class's log-odds above those of the average training row."""

from dataclasses import dataclass

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.contributions import compute_field_shares
from logitserve.model.design import CELLS_PER_CHUNK, Design, split_rows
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
    """What each field adds to the estimates of missing numbers. Some imputer of the model must have weights."""

    def __init__(self, model: ModelArtifact, encoder: Encoder) -> None:
        self.imputers = [imputer for imputer in model.encoding.imputers if imputer.weights]
        self.variable_indices = np.array([list(model.variables).index(each.field) for each in self.imputers])
        self.regressions = np.array([imputer.weights for imputer in self.imputers])
        fields = [None, *(field for _, field in list_regressor_names(model.features))]
        self.regressor_shares = np.array([[field == each.name for each in model.features] for field in fields], float)
        # Format 2 stores no means of the regressors, so its typical row stands in for the average one.
        means = model.encoding.regressor_means or encoder.encode_regressors(decode_example(model))[0]
        self.regressor_means = np.array(means)
        self.average_estimates = self.regressions @ self.regressor_means


def compute_regressor_means(encoder: Encoder, values: Floats, row_weights: Floats | None) -> Floats:
    row_weights = np.ones(len(values)) if row_weights is None else row_weights
    chunks = split_rows(len(values), max(1, 32 * CELLS_PER_CHUNK // encoder.column_count))
    sums: Floats = np.sum([row_weights[rows] @ encoder.encode_regressors(values[rows]) for rows in chunks], axis=0)
    return sums / row_weights.sum()


class ReasonFinder:
    """A field's contribution is as in an explanation, except where a number is estimated from other fields.

    Such a number keeps the contribution that it has at its estimate for the average row. The change from there to the
    row's own estimate is divided among the other fields, in proportion to how far each of them moved the estimate.
    """

    def __init__(self, model: ModelArtifact, encoder: Encoder) -> None:
        self._encoder = encoder
        # Negated, so that an ascending sort puts the strongest reason first.
        self._weights = -model.adverse_sign * np.array(model.weights[0])
        self._dense_weights = self._weights[encoder.dense_columns]
        shares, nonzeros = compute_field_shares(model), np.concatenate([encoder.dense_columns, encoder.sparse_offsets])
        self._shares, self._offsets = shares[nonzeros], -self._weights * model.encoding.get_means() @ shares
        self._rows_per_chunk = max(1, CELLS_PER_CHUNK // len(nonzeros))

        self._sources = None
        if any(imputer.weights for imputer in model.encoding.imputers):
            self._sources = sources = ImputationSources(model, encoder)
            self._stand_ins = encoder.means.copy()
            self._stand_ins[sources.variable_indices] = sources.average_estimates
            is_read = np.zeros((model.encoding.column_count, len(sources.imputers)))
            for term, columns in zip(model.encoding.terms, model.encoding.slices, strict=True):
                is_read[columns] = [imputer.field in term.fields for imputer in sources.imputers]
            self._is_read = is_read[nonzeros]

    def find_reasons(self, values: Floats, design: Design | None, count: int, *, has_missing: bool) -> Reasons:
        """`design` is the row-major encoding of `values`, if it is known. In a tie, the earlier field wins."""
        if design is not None:
            contributions = self._compute_contributions(values, design, has_missing)
        else:
            contributions = np.empty(values.shape)
            for rows in split_rows(len(values), self._rows_per_chunk):
                chunk = self._encoder.encode(values[rows], has_missing=has_missing).to_row_major()
                contributions[rows] = self._compute_contributions(values[rows], chunk, has_missing)
        fields = contributions.argsort(kind="stable")
        contributions.sort()
        return Reasons(fields[:, :count], -contributions[:, :count])

    def _compute_contributions(self, values: Floats, design: Design, has_missing: bool) -> Floats:
        products = self._multiply_nonzeros(design)
        offsets = self._offsets
        if has_missing and self._sources is not None:
            variables = self._encoder.derive(values)
            is_missing = np.isnan(variables.take(self._sources.variable_indices, axis=1))
            if is_missing.any():
                design = self._encoder.encode_with(variables, self._stand_ins).to_row_major()
                own, products = products, self._multiply_nonzeros(design)
                offsets = offsets + self._divide_changes(
                    self._sources, values, own - products, is_missing.astype(float)
                )
        contributions: Floats = np.vecmat(products, self._shares) + offsets
        return contributions

    def _multiply_nonzeros(self, design: Design) -> Floats:
        """Return each of a row's non-zeros times its weight."""
        products = design.dense * self._dense_weights
        if not self._encoder.sparse_count:
            return products
        return np.concatenate((products, design.entries * self._weights.take(design.indices)), axis=1)

    def _divide_changes(
        self, sources: ImputationSources, values: Floats, changes: Floats, is_missing: Floats
    ) -> Floats:
        # Two missing numbers share the change in their interaction.
        effects = np.vecmat(changes / np.maximum(np.matvec(self._is_read, is_missing), 1), self._is_read)
        deviations = np.subtract(self._encoder.encode_regressors(values), sources.regressor_means, order="C")
        distances = np.matvec(sources.regressions, deviations) * is_missing
        slopes = effects / np.where(np.abs(distances) > MIN_CHANGE, distances, np.inf)
        added: Floats = np.vecmat(np.vecmat(slopes, sources.regressions) * deviations, sources.regressor_shares)
        return added
