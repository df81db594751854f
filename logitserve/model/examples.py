"""A typical row, which the API's documentation and the page's form start from."""

from collections.abc import Sequence

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Category, Feature, Floats
from logitserve.model.validation import decode_value


def choose_example(
    features: Sequence[Feature], values: Floats, counts: Floats | None = None
) -> dict[str, bool | int | float | str]:
    """Each number's median, rounded, and each category's reference level. `counts` are frequency weights."""
    return {each.name: _choose_value(each, column, counts) for each, column in zip(features, values.T, strict=True)}


def decode_example(model: ModelArtifact) -> Floats:
    """The example as one row of values."""
    return np.array([[decode_value(feature, model.example.get(feature.name)) for feature in model.features]])


def _choose_value(feature: Feature, column: Floats, counts: Floats | None) -> bool | int | float | str:
    if isinstance(feature, Category):
        return feature.reference == "true" if feature.type == "boolean" else feature.reference
    if not (is_given := ~np.isnan(column)).any():
        median = sum(feature.training_range) / 2
    elif counts is None:
        median = float(np.median(column[is_given]))
    else:
        median = float(np.quantile(column[is_given], 0.5, weights=counts[is_given], method="inverted_cdf"))
    if feature.whole or (median.is_integer() and abs(median) < 1e15):
        return round(median)
    return float(np.clip(float(f"{median:.6g}"), *feature.training_range))
