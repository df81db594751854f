"""Evaluation of margins. One `Basis` evaluates all the margins of one type, in a fixed number of numpy calls.

Arrays are transposed here, with one column for each row of data, so that every inner loop is long and contiguous.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logitserve.model.features import Floats, Integers

if TYPE_CHECKING:
    from logitserve.model.terms import Levels, Linear, SpecialCodes, Spline, Steps


def _to_column(numbers: Iterable[float]) -> Floats:
    return np.array(list(numbers), dtype=float)[:, None]


def _pad_rows(rows: Sequence[Sequence[float]]) -> Floats:
    """Position × margin × 1. The padding is NaN, with which every comparison is false."""
    padded = np.full((max(map(len, rows)), len(rows), 1), np.nan)
    for index, row in enumerate(rows):
        padded[: len(row), index, 0] = row
    return padded


class Basis:
    """`sources` has the index of each margin's feature. The margins all have the same `nonzero_count`."""

    def __init__(self, margins: Sequence[Any], sources: Integers) -> None:
        is_range = (np.diff(sources) == 1).all()
        self.sources = slice(sources[0], sources[-1] + 1) if is_range else sources  # A slice makes no copy.

    def evaluate(self, values: Floats, imputed: Floats, entries: Floats, indices: Integers) -> None:
        """Write non-zero i of margin j to `entries[i × len(margins) + j]`, and its column to `indices`, which is 0."""
        raise NotImplementedError


class LinearBasis(Basis):
    def __init__(self, margins: Sequence[Linear], sources: Integers) -> None:
        super().__init__(margins, sources)
        self._centres = _to_column(margin.centre for margin in margins)
        self._factors = _to_column(1 / margin.scale for margin in margins)
        self._is_clipped = any(margin.clip for margin in margins)
        self._low = _to_column(margin.domain[0] for margin in margins)
        self._high = _to_column(margin.domain[1] for margin in margins)

    def evaluate(self, values: Floats, imputed: Floats, entries: Floats, indices: Integers) -> None:
        numbers = imputed[self.sources]
        if self._is_clipped:
            np.maximum(numbers, self._low, out=entries)
            numbers = np.minimum(entries, self._high, out=entries)
        np.subtract(numbers, self._centres, out=entries)
        entries *= self._factors


class MissingBasis(Basis):
    def evaluate(self, values: Floats, imputed: Floats, entries: Floats, indices: Integers) -> None:
        entries[:] = np.isnan(values[self.sources])


class SpecialBasis(Basis):
    def __init__(self, margins: Sequence[SpecialCodes], sources: Integers) -> None:
        super().__init__(margins, sources)
        self._codes = _pad_rows([margin.codes for margin in margins])

    def evaluate(self, values: Floats, imputed: Floats, entries: Floats, indices: Integers) -> None:
        is_code = values[self.sources] == self._codes
        entries[:] = np.logical_or.reduce(is_code)
        if len(self._codes) > 1:
            indices[:] = is_code.argmax(axis=0)


class StepsBasis(Basis):
    def __init__(self, margins: Sequence[Steps], sources: Integers) -> None:
        super().__init__(margins, sources)
        self._cuts = _pad_rows([margin.cuts for margin in margins])
        self._dtype = np.min_scalar_type(len(self._cuts))

    def evaluate(self, values: Floats, imputed: Floats, entries: Floats, indices: Integers) -> None:
        entries.fill(1.0)
        indices[:] = np.add.reduce((imputed[self.sources] >= self._cuts).view(np.uint8), axis=0, dtype=self._dtype)


class LevelsBasis(Basis):
    def __init__(self, margins: Sequence[Levels], sources: Integers) -> None:
        super().__init__(margins, sources)
        self._last_columns = _to_column(margin.column_count - 1 for margin in margins)

    def evaluate(self, values: Floats, imputed: Floats, entries: Floats, indices: Integers) -> None:
        entries.fill(1.0)
        indices[:] = np.fmin(values[self.sources], self._last_columns)  # fmin maps NaN to the last column


class SplineBasis(Basis):
    def __init__(self, margins: Sequence[Spline], sources: Integers) -> None:
        super().__init__(margins, sources)
        self._degree = margins[0].degree
        self._low = _to_column(margin.domain[0] for margin in margins)
        self._high = _to_column(margin.domain[1] for margin in margins)
        self._periodic = [(i, margin.knots) for i, margin in enumerate(margins) if margin.extrapolation == "periodic"]

        segment_count = max(len(margin.knots) for margin in margins) - 1
        self._inner_knots = _pad_rows([margin.knots[1:-1] for margin in margins])
        self._segment_dtype = np.min_scalar_type(segment_count)
        self._first_segments = np.cumsum([0, *(len(margin.knots) - 1 for margin in margins[:-1])])[:, None]
        self._starts = np.concatenate([margin.knots[:-1] for margin in margins])
        self._widths = np.concatenate([np.diff(margin.knots) for margin in margins])
        self._powers = np.arange(self._degree + 1)[:, None, None]

    def evaluate(self, values: Floats, imputed: Floats, entries: Floats, indices: Integers) -> None:
        numbers: Floats = np.maximum(imputed[self.sources], self._low)
        np.minimum(numbers, self._high, out=numbers)
        for i, knots in self._periodic:
            numbers[i] = knots[0] + (numbers[i] - knots[0]) % (knots[-1] - knots[0])
        is_above = (numbers >= self._inner_knots).view(np.uint8)
        segments = np.add.reduce(is_above, axis=0, dtype=self._segment_dtype).astype(np.intp)
        shape = (self._degree + 1, *numbers.shape)
        np.add(segments * self._degree if self._degree > 1 else segments, self._powers, out=indices.reshape(shape))
        segments += self._first_segments
        numbers -= self._starts.take(segments)
        numbers /= self._widths.take(segments)
        _evaluate_bernstein(numbers, entries.reshape(shape))


def _evaluate_bernstein(fractions: Floats, output: Floats) -> None:
    """`output[i]` = C(d, i) · tⁱ · (1 − t)ᵈ⁻ⁱ for degree d = len(output) − 1, by de Casteljau's recurrence."""
    output[0] = 1.0
    for degree in range(1, len(output)):
        np.multiply(output[degree - 1], fractions, out=output[degree])
        output[degree - 1] -= output[degree]
        for i in reversed(range(degree - 1)):
            shifted = output[i] * fractions
            output[i] -= shifted
            output[i + 1] += shifted
