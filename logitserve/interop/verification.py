"""The check that a conversion gives the probabilities of its source."""

from collections.abc import Callable, Sequence

import numpy as np

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message
from logitserve.model.features import Feature, Floats
from logitserve.model.names import truncate_text
from logitserve.model.validation import Validator

TOLERANCE = 1e-9


def check_probabilities(actual: Floats, expected: Floats, subject: str, get_row: Callable[[int], object]) -> None:
    differences = np.nan_to_num(np.abs(actual - expected), nan=np.inf).max(axis=1)
    if differences[row := int(differences.argmax())] > TOLERANCE:
        message = Message(
            f"{subject}: a probability is off by {differences[row]:.3g} (the limit is {TOLERANCE:g}) for the row "
            f"{truncate_text(str(get_row(row)), 300)}. Nothing was written."
        )
        raise InputError(Problem(message, "conversion_mismatch"))


def generate_values(features: Sequence[Feature], row_count: int) -> Floats:
    """Seeded, valid rows, with missing values and with numbers somewhat beyond the training range."""
    rng, columns = np.random.default_rng(0), []
    for feature in features:
        column = feature.generate_values(rng, row_count)
        columns.append(np.where(feature.nullable & (rng.random(row_count) < 0.1), np.nan, column))
    values, is_invalid = Validator(features).validate(np.column_stack(columns))
    return values[~is_invalid.any(axis=1)]
