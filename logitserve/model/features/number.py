"""A numeric field."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from logitserve.model.features.base import (
    MAX_MAGNITUDE,
    UNBOUNDED,
    BaseFeature,
    Floats,
    JsonValue,
    Schema,
    Violation,
)
from logitserve.model.names import format_number, normalize_level


class _Transform(NamedTuple):
    apply: Callable[[Any], Any]
    invert: Callable[[Any], Any]
    limit: float  # Every valid value is above it.
    minimum: float  # the least valid value, which is not subnormal, since some databases reject such a literal


_TRANSFORMS = {
    "log": _Transform(np.log, np.exp, 0.0, 1e-300),
    "log1p": _Transform(np.log1p, np.expm1, -1.0, math.nextafter(-1.0, 0.0)),
}


class Number(BaseFeature):
    is_number = True

    type: Literal["number"] = "number"
    whole: bool = False
    minimum: float | None = None
    maximum: float | None = None
    training_range: tuple[float, float] = UNBOUNDED
    unit: str | None = Field(
        default=None,
        description='The unit that the training table wrote, such as "kg", "$" or "%" (14% is 14). '
        "Empty if it wrote plain numbers, and null if that is not known.",
    )
    special: list[float] = Field(default=[], description="Codes that are no quantity. Each has its own effect.")
    transform: Literal["log", "log1p"] | None = Field(
        default=None, description="What the model applies to the value. Callers send the raw value."
    )

    @property
    def scaled_name(self) -> str:
        return f"{self.transform}({self.name})" if self.transform else self.name

    @cached_property
    def sentinels(self) -> list[float]:
        """The numbers among `missing`."""
        numbers = []
        for spelling in self.missing:
            with suppress(ValueError):
                numbers.append(float(spelling))
        return numbers

    @property
    def json_type(self) -> Any:
        return float

    @property
    def tensor_datatype(self) -> Literal["FP64"]:
        return "FP64"

    @property
    def bounds(self) -> tuple[float, float]:
        """A special code is valid outside them too."""
        low = _TRANSFORMS[self.transform].minimum if self.transform else -MAX_MAGNITUDE
        return (
            low if self.minimum is None else max(low, self.minimum),
            MAX_MAGNITUDE if self.maximum is None else self.maximum,
        )

    @property
    def _exclusive_minimum(self) -> float | None:
        """The limit of the transform, if it is stricter than `minimum`."""
        return _TRANSFORMS[self.transform].limit if self.transform and self.bounds[0] != self.minimum else None

    def decode_json(self, value: object) -> float:
        """True is no number, and neither is "5"."""
        if value is None:
            return math.nan
        if isinstance(value, bool) or not isinstance(value, (int, float)):  # A union takes four times as long.
            return math.inf
        return float(value) if abs(value) < 1e308 else math.inf

    def decode_text(self, text: str) -> float:
        """For a plain number. Units and decimal commas depend on the table, whose decoder reads them."""
        if normalize_level(text) in self.missing_keys:
            return math.nan
        try:
            return float(text)
        except ValueError:
            return math.inf

    def encode_json(self, value: float) -> JsonValue:
        return value

    def find_violation(self, value: float) -> Violation:
        requirement = f"but must be {self.expectation}."
        low, high = self.bounds
        if not math.isfinite(value):
            return Violation("float_type", requirement)
        if abs(value) > MAX_MAGNITUDE == high:
            requirement = f"but must be within ±{MAX_MAGNITUDE:g}."
        error_type = "greater_than_equal" if value < low else "less_than_equal" if value > high else "multiple_of"
        return Violation(error_type, requirement)

    @cached_property
    def expectation(self) -> str:
        text = "a whole number" if self.whole else "a number"
        if (limit := self._exclusive_minimum) is not None:
            text += f" above {limit:g}" if self.maximum is None else f" above {limit:g} and up to {self.maximum:g}"
        elif self.minimum is not None or self.maximum is not None:
            text += f" from {self.bounds[0]:g} to {self.bounds[1]:g}"
        return f"{text}, or a code ({self._format_codes()})" if self.special else text

    def build_schema(self) -> Schema:
        low, high = self.bounds
        lower = {"minimum": low} if self._exclusive_minimum is None else {"exclusiveMinimum": self._exclusive_minimum}
        schema = {"type": "integer" if self.whole else "number", **lower, "maximum": high}
        codes = [code for code in self.special if not low <= code <= high or (self.whole and not code.is_integer())]
        return (
            {"anyOf": [schema, *({"type": "number", "minimum": c, "maximum": c} for c in codes)]} if codes else schema
        )

    def describe_values(self) -> str:
        text = f"{self.label}, in {self.unit}" if self.unit else self.label
        low, high = self.training_range
        if high < MAX_MAGNITUDE:
            text += f". In training: {low:.6g} to {high:.6g}"
        if self.special:
            text += f". Codes with their own effect: {self._format_codes()}"
        return f"{text}." if high < MAX_MAGNITUDE or self.special else text

    def summarize(self) -> str:
        low, high = self.training_range
        parts = [f"number, {low:.6g} to {high:.6g} {self.unit or ''}".rstrip()]
        parts += [f"codes {self._format_codes()}"] if self.special else []
        return "; ".join([*parts, f"as its {self.transform}"] if self.transform else parts)

    def _format_codes(self) -> str:
        return ", ".join(map(format_number, self.special))

    def choose_example(self, column: Floats, counts: Floats | None) -> JsonValue:
        """The median, rounded."""
        if not (is_given := ~np.isnan(self.mask_special(column))).any():
            median = sum(self.training_range) / 2
        elif counts is None:
            median = float(np.median(column[is_given]))
        else:
            median = float(np.quantile(column[is_given], 0.5, weights=counts[is_given], method="inverted_cdf"))
        if self.whole or (median.is_integer() and abs(median) < 1e15):
            return round(median)
        return float(np.clip(float(f"{median:.6g}"), *self.training_range))

    @property
    def plot_range(self) -> tuple[float, float]:
        """The training range, or one unit for a model that was imported without data."""
        if self.training_range != UNBOUNDED:
            return self.training_range
        return (1.0, 2.0) if self.transform else (0.0, 1.0)

    def generate_values(self, rng: np.random.Generator, row_count: int) -> Floats:
        """They reach somewhat beyond the training range."""
        low, high = self.plot_range
        column: Floats = np.clip(low + (high - low) * rng.uniform(-0.1, 1.1, row_count), *self.bounds)
        if self.special:
            column[::5] = rng.choice(self.special, len(column[::5]))
        return np.rint(column) if self.whole else column

    def _list_narrowings(self, new: Self) -> Iterator[str]:
        (old_low, old_high), (low, high) = self.bounds, new.bounds
        if low > old_low or high < old_high or new.whole > self.whole:
            yield f"{self.name} narrows to {new.expectation}"
        if None not in (self.unit, new.unit) and self.unit != new.unit:
            yield f"the unit of {self.name} changes from {self.unit or 'none'} to {new.unit or 'none'}"
        if lost := [format_number(code) for code in self.special if code not in new.special]:
            yield f"{self.name} no longer reads {', '.join(lost)} as a code"

    def mask_special(self, column: Floats) -> Floats:
        for code in self.special:
            column = np.where(column == code, np.nan, column)
        return column

    def to_model_scale(self, column: Floats) -> Floats:
        return self.apply_transform(self.mask_special(column))

    def apply_transform(self, numbers: Floats) -> Floats:
        # numpy's logarithm of a strided array may differ in the last digit, and a row must not depend on its batch.
        return _TRANSFORMS[self.transform].apply(np.ascontiguousarray(numbers)) if self.transform else numbers

    def from_model_scale(self, number: float) -> float:
        """The inverse of the transform, rounded so that exp(log(10)) is 10."""
        if not self.transform:
            return number
        return float(f"{_TRANSFORMS[self.transform].invert(min(number, math.log(MAX_MAGNITUDE))):.14g}")

    @property
    def seen_range(self) -> tuple[float, float]:
        return self.training_range

    def list_bin_labels(self, edges: Sequence[float]) -> list[str]:
        intervals = [*(f"<={edge!r}" for edge in edges), f">{edges[-1]!r}" if edges else "any"]
        return intervals + [f"={format_number(code)}" for code in self.special]

    def assign_bins(self, edges: Sequence[float], column: Floats) -> NDArray[Any]:
        # For so few edges, this is several times as fast as a binary search.
        bins: NDArray[Any] = (column > np.array(edges)[:, None]).sum(axis=0, dtype=np.uint8)
        for index, code in enumerate(self.special, len(edges) + 1):
            bins = np.where(column == code, np.intp(index), bins)
        return bins

    def list_bin_bounds(self, edges: Sequence[float]) -> list[float]:
        low, high = self.training_range
        below = [math.nextafter(number, -math.inf) for number in (low, *self.special)]
        return [*edges, *below, *self.special, high, float(np.finfo(float).max)]
