"""A linear axis, and its ticks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from logitserve.model.features import Floats
from logitserve.reports.formatting import format_number, format_tick_percent

type Tick = tuple[float, str]  # a value, and its label

_MAX_TICK_COUNT = 5
_CHARACTER_WIDTH = 7.5  # in pixels


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    title: str = ""
    format_tick: Callable[[float], str] = lambda value: format_number(value, 10)
    min_step: float = 0.0
    ticks: Sequence[Tick] = ()  # in order of priority; by default, round values

    @classmethod
    def from_values(cls, values: ArrayLike, title: str = "", padding: float = 0.05) -> Self:
        array = np.asarray(values, dtype=float)
        low, high = float(array.min()), float(array.max())
        margin = padding * (high - low) if high - low > 1e-9 * abs(high) else max(abs(low) / 10, 0.5)
        return cls(low - margin, high + margin, title)

    @classmethod
    def for_percent(cls, title: str, high: float = 1.0) -> Self:
        return cls(0.0, min(1.0, max(high, 1e-6)), title, format_tick_percent)

    def list_ticks(self) -> list[Tick]:
        if self.ticks:
            return [tick for tick in self.ticks if self.low <= tick[0] <= self.high]
        min_step = max(self.min_step, (self.high - self.low) / (_MAX_TICK_COUNT + 0.5))
        magnitude = 10.0 ** math.floor(math.log10(min_step))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
        indices = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(index * step, self.format_tick(index * step)) for index in indices]

    def list_spaced_ticks(self, width: int) -> list[Tick]:
        """The ticks whose labels fit side by side on an axis of `width` pixels."""
        ticks: list[Tick] = []
        scale = width / (self.high - self.low) / _CHARACTER_WIDTH
        candidates = self.list_ticks()
        for value, label in candidates:
            if all(abs(value - other) * scale >= (len(label) + len(text)) / 2 + 1 for other, text in ticks):
                ticks.append((value, label))
        if not self.ticks and len(ticks) < len(candidates) > 2:  # Round values stay evenly spaced.
            return replace(self, min_step=1.5 * (candidates[1][0] - candidates[0][0])).list_spaced_ticks(width)
        return ticks

    def normalize(self, values: ArrayLike) -> Floats:
        """0 at `low` and 1 at `high`."""
        fractions: Floats = (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)
        return fractions

    def to_percent(self, value: float) -> float:
        """The position of `value` in an SVG that stretches to the width of a table cell."""
        return round(100 * float(self.normalize(value).clip(0, 1)), 1)
