"""Data cannot show every leak, so a model names a field that supplies most of its fit."""

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.contributions import compute_field_shares
from logitserve.model.encoding import Encoder
from logitserve.training.data.dataset import Batch

_MAX_CELL_COUNT = 4_000_000
_MAX_ROWS = 5_000


def find_dominant_field(model: ModelArtifact, sample: Batch) -> str | None:
    """The field with over half of the variance of the log-odds, or with a third and twice that of any other.

    A field's part is the covariance of its contribution with the log-odds, so the parts add up to the variance.
    """
    row_count = min(_MAX_ROWS, _MAX_CELL_COUNT // max(1, model.encoding.column_count))
    design = Encoder(model.features, model.encoding).encode(sample.values[:row_count]).to_dense()
    design -= np.average(design, axis=0, weights=None if sample.counts is None else sample.counts[:row_count])
    weights = np.array([[0.0] * design.shape[1], *model.weights])
    weights -= weights.mean(axis=0)  # so that no class is the reference
    logits = design @ weights.T * (1 if sample.counts is None else sample.counts[:row_count, None])
    parts = (weights.T * (design.T @ logits)).sum(axis=1) @ compute_field_shares(model)
    if len(parts) < 2 or parts.sum() <= 0:
        return None
    second, first = np.sort(parts / parts.sum())[-2:]
    is_dominant = first > 0.5 or (first > 1 / 3 and first > 2 * second)
    return model.features[int(parts.argmax())].name if is_dominant else None


def describe_dominant_field(model: ModelArtifact) -> list[str]:
    """The question for the summary and the card; empty if no field dominates."""
    if model.dominant_field is None:
        return []
    return [
        f"{model.dominant_field} supplies far more of the fit than any other field. Is it known at the time of a "
        "prediction? If it is recorded afterwards, these metrics are too good: leave it out."
    ]
