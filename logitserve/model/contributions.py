"""Exact contributions: a field has its own terms and half of each of its interactions, less their training means."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.design import CELLS_PER_CHUNK, split_rows
from logitserve.model.encoding import Encoder
from logitserve.model.features import Feature, Floats, Integers
from logitserve.model.terms import Margin, MissingIndicator


@dataclass(slots=True)
class Explanation:
    """For each row, log(p[subject] / p[versus]) = baseline + the sum of its contributions."""

    subject: Integers
    versus: Integers
    baseline: Floats
    contributions: Floats  # rows × features


def list_source_fields(margin: Margin, variables: Mapping[str, Feature]) -> list[str]:
    """The features that `margin` depends on. An indicator of missing days depends only on the nullable dates."""
    fields = variables[margin.field].sources or (margin.field,)
    nullable_fields = [field for field in fields if variables[field].nullable]
    return nullable_fields if isinstance(margin, MissingIndicator) and nullable_fields else list(fields)


def compute_field_shares(model: ModelArtifact) -> Floats:
    """Columns × features: the part of each column that belongs to each feature. Two dates share their days."""
    feature_indices, variables = {feature.name: index for index, feature in enumerate(model.features)}, model.variables
    shares = np.zeros((model.encoding.column_count, len(model.features)))
    for term, columns in zip(model.encoding.terms, model.encoding.slices, strict=True):
        for margin in term.margins:
            fields = list_source_fields(margin, variables)
            for field in fields:
                shares[columns, feature_indices[field]] += 1 / (len(term.fields) * len(fields))
    return shares


class Explainer:
    def __init__(self, model: ModelArtifact, encoder: Encoder) -> None:
        self._encoder = encoder
        self._weights = np.array([[0.0] * encoder.column_count, *model.weights])  # The first class has logit 0.
        self._dense_weights = self._weights.take(encoder.dense_columns, axis=1)

        shares = compute_field_shares(model)
        self._dense_shares, self._sparse_shares = shares[encoder.dense_columns], shares[encoder.sparse_offsets]
        mean_products = self._weights * model.encoding.get_means()
        self._baselines = mean_products.sum(axis=1)
        self._mean_contributions = mean_products @ shares
        self._rows_per_chunk = max(1, CELLS_PER_CHUNK // (len(encoder.dense_columns) + encoder.sparse_count))

    def explain(self, values: Floats, probabilities: Floats, *, has_missing: bool) -> Explanation:
        """Of the positive class against the other or, with more classes, of the likeliest against the next."""
        if len(self._weights) == 2:
            versus = np.zeros(len(values), dtype=np.intp)
            subject = np.ones(len(values), dtype=np.intp)
            baselines = self._baselines.take(subject)
        else:
            subject, versus = np.argsort(-probabilities, axis=1, kind="stable").T[:2]
            baselines = self._baselines[subject] - self._baselines[versus]
        if len(values) <= self._rows_per_chunk:
            contributions = self._compute_contributions(values, subject, versus, has_missing)
        else:
            contributions = np.empty(values.shape)
            for rows in split_rows(len(values), self._rows_per_chunk):
                contributions[rows] = self._compute_contributions(
                    values[rows], subject[rows], versus[rows], has_missing
                )
        return Explanation(subject, versus, baselines, contributions)

    def _compute_contributions(self, values: Floats, subject: Integers, versus: Integers, has_missing: bool) -> Floats:
        design = self._encoder.encode(values, has_missing=has_missing).to_row_major()
        products = design.dense * _subtract_classes(self._dense_weights, subject, versus)
        contributions: Floats = np.vecmat(products, self._dense_shares)
        if self._encoder.sparse_count:
            weights = self._weights[subject[:, None], design.indices] - self._weights[versus[:, None], design.indices]
            contributions += np.vecmat(design.entries * weights, self._sparse_shares)
        contributions -= _subtract_classes(self._mean_contributions, subject, versus)
        return contributions


def _subtract_classes(by_class: Floats, subject: Integers, versus: Integers) -> Floats:
    """`by_class[subject] - by_class[versus]`. With two classes every row has the same result, so one row is given."""
    return by_class[1:] if len(by_class) == 2 else by_class[subject] - by_class[versus]
