"""The inputs of a model, and the values that each accepts.

However rows arrive, they become one matrix of floats with a column for each feature. The rest of the code calls it
`values`. A number is itself, a level is its index in `levels`, a date is its seconds since 1970, and a missing value
is NaN. A decoder writes infinity for a value that is not of the feature's type.
"""

from typing import Annotated

from pydantic import Field

from logitserve.model.features.base import (
    MAX_MAGNITUDE,
    MISSING_NUMBERS,
    MISSING_TEXT,
    UNBOUNDED,
    Booleans,
    Floats,
    FrozenModel,
    Integers,
    JsonValue,
    Violation,
)
from logitserve.model.features.category import POOLED_LEVEL, Category
from logitserve.model.features.date import Date
from logitserve.model.features.number import Number

__all__ = [
    "MAX_MAGNITUDE",
    "MISSING_NUMBERS",
    "MISSING_TEXT",
    "POOLED_LEVEL",
    "UNBOUNDED",
    "Booleans",
    "Category",
    "Date",
    "Feature",
    "Floats",
    "FrozenModel",
    "Integers",
    "JsonValue",
    "Number",
    "Violation",
]

Feature = Annotated[Number | Category | Date, Field(discriminator="type")]
