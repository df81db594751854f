"""Validation of the arguments that both scikit-learn estimators take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from logitserve.model.features import Floats, Integers


def encode_labels(y: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """The sorted classes, and each row's index among them."""
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y needs more than one class, got {classes.tolist()}.")
    return classes, labels


def validate_sample_weight(sample_weight: ArrayLike | None, labels: Integers) -> Floats:
    row_count = len(labels)
    if sample_weight is None:
        return np.ones(row_count)
    weights: Floats = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have the shape ({row_count},), got {weights.shape}.")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    if not np.bincount(labels, weights).all():
        raise ValueError("sample_weight must be above 0 for at least one row of every class.")
    return weights
