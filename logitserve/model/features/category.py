"""A field whose value is one of some levels. A boolean has the levels `false` and `true`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from logitserve.model.features.base import BaseFeature, Floats, JsonValue, Schema, Violation
from logitserve.model.names import format_list, normalize_level

POOLED_LEVEL = "(other)"

_BOOLEAN_CODES = {"1": "true", "0": "false"}


class Category(BaseFeature):
    type: Literal["category", "boolean"] = "category"
    levels: list[str] = Field(min_length=1)
    reference: str = Field(description="The level that the others are compared with.")
    pooled: bool = Field(default=False, description="Whether any other level is accepted, as one pooled level.")
    unseen_as_missing: bool = Field(
        default=False, description="Whether any other level is accepted, and scored as a missing value."
    )

    @property
    def level_count(self) -> int:
        """The pooled level, if there is one, has the index `len(levels)`."""
        return len(self.levels) + self.pooled

    @cached_property
    def coded(self) -> bool:
        """Whether the levels are whole numbers, which JSON may send with or without quotes."""
        return all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", level) for level in self.levels)

    @property
    def json_type(self) -> Any:
        # True equals 1 as the key of a dict, so no type includes both. A string may spell a missing value.
        return bool | str if self.type == "boolean" else str | int | float

    @property
    def tensor_datatype(self) -> Literal["BYTES", "BOOL"]:
        return "BOOL" if self.type == "boolean" else "BYTES"

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, self.unseen_index or len(self.levels) - 1

    @property
    def unseen_index(self) -> float | None:
        """With `unseen_as_missing`, this is also the index of the missing value's column in `Levels`."""
        return float(len(self.levels)) if self.pooled or (self.unseen_as_missing and self.nullable) else None

    @cached_property
    def _exact_indices(self) -> dict[str, float]:
        return {level: float(index) for index, level in enumerate(self.levels)}

    @cached_property
    def normalized_indices(self) -> dict[str, float]:
        """By `normalize_level`. Levels that differ only in letter case, such as AA and Aa, match only exactly."""
        keys = [normalize_level(level) for level in self.levels]
        key_counts = Counter(keys)
        indices = {key: float(index) if key_counts[key] == 1 else math.inf for index, key in enumerate(keys)}
        return dict.fromkeys(sorted(self.missing_keys), math.nan) | indices

    def get_index(self, value: object) -> float:
        """The index of `value` in `levels`; NaN if it spells a missing value, and infinity if it is invalid."""
        if not isinstance(value, str | int | float) or (isinstance(value, float) and not math.isfinite(value)):
            return math.inf
        text = str(value)
        for spelling in (text, text.strip()):
            if spelling in self._exact_indices:
                return self._exact_indices[spelling]
        return self.normalized_indices.get(normalize_level(text), self.unseen_index or math.inf)

    def decode_json(self, value: object) -> float:
        """True is no level of a category, and neither 1 nor "true" is a boolean."""
        if value is None or (isinstance(value, str) and not value.strip()):
            return math.nan
        index = self.get_index(value)
        if isinstance(value, bool) == (self.type == "boolean"):
            return index
        return index if isinstance(value, str) and not index < len(self.levels) else math.inf

    def decode_text(self, text: str) -> float:
        if not text.strip():
            return math.nan
        return self.get_index(_BOOLEAN_CODES.get(normalize_level(text), text) if self.type == "boolean" else text)

    def encode_json(self, value: float) -> JsonValue:
        if value == len(self.levels):
            return POOLED_LEVEL
        return value == self.get_index(True) if self.type == "boolean" else self.levels[int(value)]

    def list_json_values(self) -> Sequence[JsonValue]:
        if self.type == "boolean":
            return [True, False]
        return [*self.levels, *map(int, self.levels)] if self.coded else self.levels

    def convert_values(self, source: BaseFeature, column: Floats) -> Floats:
        assert isinstance(source, Category)
        indices = np.array([*map(self.get_index, source.levels), self.unseen_index or np.inf, np.nan])
        return indices[np.nan_to_num(column, nan=-1).astype(np.intp)]

    def find_violation(self, value: float) -> Violation:
        return Violation("enum", f"but must be {self.expectation}.")

    @cached_property
    def expectation(self) -> str:
        return "true or false" if self.type == "boolean" else f"one of: {format_list(self.levels)}"

    def build_schema(self) -> Schema:
        if self.type == "boolean":
            alternatives: list[Schema] = [{"type": "boolean"}]
        else:
            alternatives = [{"type": "string", "enum": self.levels}]
        if self.coded:
            alternatives.append({"type": "integer", "enum": list(map(int, self.levels))})
        if self.unseen_index:
            alternatives.append({"type": "string", "pattern": r"\S"})
        return alternatives[0] if len(alternatives) == 1 else {"anyOf": alternatives}

    def describe_values(self) -> str:
        if not self.unseen_index:
            return self.label
        return f"{self.label}. Any other level is {'pooled' if self.pooled else 'read as missing'}, with a warning."

    def summarize(self) -> str:
        text = "boolean" if self.type == "boolean" else f"category: {format_list(self.levels, 8)}"
        return f"{text}; accepts any other level" if self.unseen_index else text

    def choose_example(self, column: Floats, counts: Floats | None) -> JsonValue:
        return self.encode_json(self.levels.index(self.reference))

    def generate_values(self, rng: np.random.Generator, row_count: int) -> Floats:
        return rng.integers(int(self.bounds[1]) + 1, size=row_count).astype(float)

    def _list_narrowings(self, new: Self) -> Iterator[str]:
        if lost := [level for level in self.levels if math.isinf(new.get_index(level))]:
            yield f"{self.name} loses levels: {format_list(lost)}"
        if self.unseen_index and not new.unseen_index:
            yield f"{self.name} no longer accepts unknown levels"

    @property
    def seen_range(self) -> tuple[float, float]:
        return 0, len(self.levels) - 1

    def list_bin_labels(self, edges: Sequence[float]) -> list[str]:
        """A level has a prefix, so that it never equals the label of another bin."""
        return [f"={level}" for level in self.levels]

    def assign_bins(self, edges: Sequence[float], column: Floats) -> NDArray[Any]:
        """An unseen level is in the bin of any other value or, if training counted it as missing, in the next."""
        return column + (column == len(self.levels)) if self.unseen_as_missing and not self.pooled else column

    def list_bin_bounds(self, edges: Sequence[float]) -> list[float]:
        return list(range(int(self.bounds[1]) + 1))
