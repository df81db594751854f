"""What every type of field provides, so that no other module needs to know the types."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from logitserve.model.names import format_list, normalize_level

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Booleans = NDArray[np.bool_]
type JsonValue = bool | int | float | str
type Schema = dict[str, Any]

# Squares of anything smaller stay finite, so no accepted number can turn a prediction into NaN.
MAX_MAGNITUDE = 1e100
UNBOUNDED = (-MAX_MAGNITUDE, MAX_MAGNITUDE)

# Training may keep NA as a level (North America, not applicable). Anywhere else it is a missing value.
MISSING_TEXT = ("", "?", "n/a", "#n/a", "nan", "null")
MISSING_NUMBERS = (*MISSING_TEXT, "na", "<na>")


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Violation(NamedTuple):
    """Why a value is invalid: `type` for programs, and `requirement` to follow the value in a message."""

    type: str
    requirement: str


class BaseFeature(FrozenModel):
    # A number is its own entry in `values`, so decoders convert it in bulk. Other types go through `decode_text`.
    is_number: ClassVar[bool] = False
    has_drift: ClassVar[bool] = True  # whether new rows are expected to have the distribution of the training rows

    type: str
    name: str
    label: str
    column: str | None = Field(default=None, description="The training table's header, if it is not the label.")
    description: str = ""
    reason: str | None = Field(default=None, description="The text of a reason that names this field.")
    nullable: bool = False
    missing: list[str] = Field(default=[], description="Further spellings of a missing value, from training.")

    @property
    def aliases(self) -> list[str]:
        """What a table's header may call the field, in order of precedence."""
        return [self.name, self.label] if self.column is None else [self.name, self.column, self.label]

    @property
    def sources(self) -> tuple[str, ...]:
        """The fields from which it is derived. Empty for a field that callers send."""
        return ()

    @cached_property
    def missing_keys(self) -> frozenset[str]:
        """Every spelling of a missing value, after `normalize_level`."""
        return frozenset([*MISSING_NUMBERS, *map(normalize_level, self.missing)])

    # Decoding and validation

    @property
    @abstractmethod
    def json_type(self) -> Any:
        """The Python type of a JSON value that is not null."""

    @property
    @abstractmethod
    def tensor_datatype(self) -> Literal["FP64", "BYTES", "BOOL"]:
        """Its datatype in the Open Inference Protocol."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest valid entry in `values`."""

    @property
    def unseen_index(self) -> float | None:
        """The entry in `values` of a level that is accepted but not stored."""
        return None

    @abstractmethod
    def decode_json(self, value: object) -> float:
        """The entry in `values` for a value of JSON's types."""

    @abstractmethod
    def decode_text(self, text: str) -> float:
        """The entry in `values` for the text of a cell."""

    @abstractmethod
    def encode_json(self, value: float) -> JsonValue:
        """The inverse of `decode_json`, for a valid value that is not missing."""

    def list_json_values(self) -> Sequence[JsonValue]:
        """The usual JSON values, which a decoder may convert in advance."""
        return ()

    def convert_values(self, source: BaseFeature, column: Floats) -> Floats:
        """`column`, which was decoded for a `source` of the same type, as if it were decoded for this feature."""
        return column

    @abstractmethod
    def find_violation(self, value: float) -> Violation:
        """Why the validator rejects `value`, in the same words for every interface."""

    # Description

    @property
    @abstractmethod
    def expectation(self) -> str:
        """The valid values, to follow "must be"."""

    @abstractmethod
    def build_schema(self) -> Schema:
        """The JSON Schema of a value that is not null."""

    @abstractmethod
    def describe_values(self) -> str:
        """The label, and what a caller should know beyond the schema."""

    @abstractmethod
    def summarize(self) -> str:
        """The type and the training values, in one line of a training summary."""

    @abstractmethod
    def choose_example(self, column: Floats, counts: Floats | None) -> JsonValue | None:
        """A typical value of the training `column`. None if no value may be stored."""

    @abstractmethod
    def generate_values(self, rng: np.random.Generator, row_count: int) -> Floats:
        """Random valid values, for checking an export."""

    def list_breaking_changes(self, new: BaseFeature) -> Iterator[str]:
        """Each way in which `new` would break the callers of this feature."""
        if self.nullable and not new.nullable:
            yield f"{self.name} no longer takes null"
        if forgotten := [spelling for spelling in self.missing if spelling not in new.missing]:
            yield f"{self.name} no longer reads {format_list(forgotten)} as missing"
        if isinstance(new, type(self)) and new.type == self.type:
            yield from self._list_narrowings(new)
        else:
            yield f"{self.name} changes from a {self.type} to a {new.type}"

    @abstractmethod
    def _list_narrowings(self, new: Self) -> Iterator[str]:
        """The breaking changes that are particular to the type."""

    # The scale of the terms

    @property
    def scaled_name(self) -> str:
        """The name of what its terms read, such as `log(dose)`."""
        return self.name

    def mask_special(self, column: Floats) -> Floats:
        """`column` with NaN for each special code."""
        return column

    def to_model_scale(self, column: Floats) -> Floats:
        """What terms and imputers read: `column` after any transform, with NaN for each special code."""
        return column

    def from_model_scale(self, number: float) -> float:
        return number

    # Histograms

    @property
    @abstractmethod
    def seen_range(self) -> tuple[float, float]:
        """The entries in `values` that training supports. A valid one outside it gets a warning."""

    @abstractmethod
    def list_bin_labels(self, edges: Sequence[float]) -> list[str]:
        """The bins of the values. A histogram has two more: any other value, and then a missing one."""

    @abstractmethod
    def assign_bins(self, edges: Sequence[float], column: Floats) -> NDArray[Any]:
        """The bin of each finite value."""

    @abstractmethod
    def list_bin_bounds(self, edges: Sequence[float]) -> list[float]:
        """Any valid value is in the same bin as the least of these that is not below it."""
