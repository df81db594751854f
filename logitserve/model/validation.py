"""The one validator. JSON, tensors, files and DataFrames are decoded to `values`, and checked here."""

from collections.abc import Sequence

import numpy as np

from logitserve.model.features import Booleans, Feature, Floats, Number

INTEGER_TOLERANCE = 1e-9


def is_any(mask: Booleans) -> bool:
    """`mask.any()`, in a tenth of its time for a single row."""
    return 1 in mask.tobytes("A")


def is_all(mask: Booleans) -> bool:
    return 0 not in mask.tobytes("A")


class Validator:
    def __init__(self, features: Sequence[Feature]) -> None:
        # Each is one row, since numpy takes twice as long to broadcast against a single row as to match its shape.
        self._low, self._high = np.array([[feature.bounds for feature in features]], float).transpose(2, 0, 1).copy()
        is_nullable = np.array([[feature.nullable for feature in features]])
        self._is_nullable = is_nullable if is_nullable.any() else None
        numbers = [(index, feature) for index, feature in enumerate(features) if isinstance(feature, Number)]
        self._whole_indices = np.array([index for index, number in numbers if number.whole], dtype=np.intp)
        self._sentinels = [(index, sentinel) for index, number in numbers for sentinel in number.sentinels]
        self._codes = [(index, code) for index, number in numbers for code in number.special]

    def validate(self, values: Floats) -> tuple[Floats, Booleans]:
        """`values` (rows × features) with NaN for each number that marks a missing value, and the invalid cells."""
        values = self.replace_sentinels(values)
        is_valid = (values >= self._low) & (values <= self._high)
        if self._is_nullable is not None:
            is_valid |= np.isnan(values) & self._is_nullable
        if self.has_fractions(values):
            numbers = values[:, self._whole_indices]
            fractions = np.abs(np.modf(numbers)[0])
            is_valid[:, self._whole_indices] &= ~(np.minimum(fractions, 1 - fractions) > INTEGER_TOLERANCE)
        self.mark_codes(values, is_valid)
        return values, ~is_valid

    def mark_codes(self, values: Floats, mask: Booleans) -> None:
        """Set `mask` at each special code in `values`."""
        for index, code in self._codes:
            mask[:, index] |= values[:, index] == code

    def replace_sentinels(self, values: Floats) -> Floats:
        """`values` with NaN for each number that marks a missing value."""
        if self._sentinels:
            values = values.copy(order="K")
            for index, sentinel in self._sentinels:
                column = values[:, index]
                column[column == sentinel] = np.nan
        return values

    def has_fractions(self, values: Floats) -> bool:
        """Whether any value of a whole-number feature differs from an integer, however slightly."""
        if not (whole_count := len(self._whole_indices)):
            return False
        numbers = values if whole_count == values.shape[1] else values.T[self._whole_indices]
        return is_any(np.floor(numbers) < numbers)


def find_invalid_values(feature: Feature, column: Floats) -> Booleans:
    return Validator([feature]).validate(column[:, None])[1][:, 0]


def describe_invalid_value(feature: Feature, value: float, original: str) -> str:
    """`original` is the value as the user wrote it."""
    return f"{feature.name} is {original}, {feature.find_violation(value).requirement}"
