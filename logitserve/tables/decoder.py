"""From a column of any dtype to numbers or level indices, as the validator expects them.

NaN is a missing value, and infinity is a cell that is not of the feature's type.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import polars as pl

from logitserve.messages import Message, Option, OptionFormatter, format_keywords
from logitserve.model.features import MISSING_NUMBERS, MISSING_TEXT, Feature, Floats, Integers, Number
from logitserve.model.names import normalize_level, truncate_text
from logitserve.tables.cells import MIXED, factorize_column, format_nullable_text, format_text
from logitserve.tables.numbers import (
    DECIMAL_COMMA,
    DECIMAL_POINT,
    DEFAULT_FORMAT,
    NumberFormat,
    Quantity,
    infer_number_formats,
    make_ambiguous_pattern,
    parse_quantity,
)
from logitserve.tables.options import ReadOptions
from logitserve.tables.readers.sheet import UNCALCULATED

__all__ = ["MISSING_NUMBERS", "MISSING_TEXT", "Decoder", "Numbers", "format_text"]


_SPREADSHEET_ERRORS = {UNCALCULATED, "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
_MANY_CELLS = 200
MAX_FRACTION = 3.0  # A field whose training range is within this holds fractions, not percentages.


@dataclass
class Numbers:
    """A column as numbers. The fields after `values` record how its text was parsed."""

    values: Floats
    text: pl.Series | None = None
    quantities: list[Quantity] = field(default_factory=list)  # of the distinct cells that are no plain number
    rows: Integers = field(default_factory=lambda: np.empty(0, np.intp))  # the rows of such cells
    codes: Integers = field(default_factory=lambda: np.empty(0, np.intp))  # their indices into `quantities`
    may_have_lists: bool = False

    @cached_property
    def unit_counts(self) -> dict[str, int]:
        """The number of cells with each unit, and with none under "". Letter case makes no other unit."""
        counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for quantity, count in zip(self.quantities, np.bincount(self.codes).tolist(), strict=True):
            if quantity.unit and math.isfinite(quantity.value):
                counts[spellings.setdefault(quantity.unit.casefold(), quantity.unit)] += count
        counts[""] = int(np.isfinite(self.values).sum()) - counts.total()
        return dict(+counts)

    @property
    def ambiguous_count(self) -> int:
        """The number of cells, such as 1,234, that need the option `decimal`."""
        return int(np.array([quantity.is_ambiguous for quantity in self.quantities], bool)[self.codes].sum())

    @property
    def code_count(self) -> int:
        """The number of cells that may be codes: 01234, or a list of choices such as 1,3."""
        if self.text is None:
            return 0
        count = int(self.text.str.contains(r"^\s*0[0-9]+\s*$").sum())
        if self.may_have_lists:
            lists = self.text.filter(self.text.str.contains(r"^\s*[0-9]{1,2}(, ?[0-9]{1,2})+\s*$"))
            choices = ([int(choice) for choice in cell.split(",")] for cell in lists.unique())
            if all(0 < a < b for listed in choices for a, b in pairwise(listed)):  # 36,6 and 0,5 are decimals
                count += len(lists)
        return count

    def convert_units(self, feature: Number) -> Floats:
        """`values` on the scale of `feature`; infinity for a cell in another unit."""
        if not any(quantity.unit for quantity in self.quantities):
            return self.values
        converted = np.array([_convert_unit(feature, each) if each.unit else np.nan for each in self.quantities])
        values = self.values.copy()
        has_unit = ~np.isnan(converted[self.codes]) & ~np.isnan(values[self.rows])
        values[self.rows[has_unit]] = converted[self.codes[has_unit]]
        return values


@dataclass(frozen=True)
class Decoder:
    """How one table writes its values. A column is known by its name in a record batch."""

    missing: tuple[str, ...] = ()
    number_formats: dict[str, NumberFormat] = field(default_factory=dict)
    default_format: NumberFormat = DEFAULT_FORMAT
    decimal: Literal["point", "comma"] = "point"  # the mark that the table's author uses
    is_decimal_given: bool = False
    fraction_columns: frozenset[str] = frozenset()  # in which a plain 0.14 means 14%

    @classmethod
    def from_marks(
        cls, marks: Mapping[str, Collection[str]], options: ReadOptions, delimiter: str | None, needed: Collection[str]
    ) -> Self:
        """`marks` are the decimal marks that each column shows. `needed` are the columns that the caller will read."""
        missing = tuple(map(normalize_level, options.missing))
        if options.decimal is not None:
            given = DECIMAL_POINT if options.decimal == "point" else DECIMAL_COMMA
            return cls(missing, {}, given, options.decimal, is_decimal_given=True)
        formats, default = infer_number_formats(marks, delimiter)
        # Another column may hold codes, such as 7.10, so it counts only if the needed ones show no mark.
        shown = [formats[name] for name in needed if marks.get(name)] or list(formats.values())
        # Spreadsheets write semicolons where the decimal mark is a comma.
        has_commas = delimiter == ";" or (delimiter not in (",", None) and DECIMAL_COMMA in shown)
        is_comma = has_commas and DECIMAL_POINT not in shown
        return cls(missing, formats, default, "comma" if is_comma else "point")

    def decode_feature(self, feature: Feature, column: pl.Series) -> Floats:
        if not isinstance(feature, Number):
            return map_distinct(column, partial(self._decode_cell, feature))
        numbers = self.decode_numbers(column, feature.missing)
        if column.name in self.fraction_columns:  # `convert_units` restores each cell that has a unit.
            numbers.values = np.round(100 * numbers.values, 12)
        return numbers.convert_units(feature)

    def decode_numbers(self, column: pl.Series, missing: Collection[str] = ()) -> Numbers:
        """`missing` are further spellings of a missing value."""
        dtype = column.dtype
        if dtype.is_numeric():
            numbers = Numbers(_convert_to_floats(column))
        elif dtype == MIXED:
            typed = column.struct.field("number")
            numbers = self._parse_text(format_nullable_text(column.clone().set(typed.is_not_null(), None)), missing)
            numbers.values = np.where(typed.is_null().to_numpy(), numbers.values, typed.to_numpy())
        else:
            numbers = self._parse_text(format_nullable_text(column), missing)
        for spelling in self.missing:
            sentinel = parse_quantity(spelling, self._get_format(column))
            if not sentinel.unit and math.isfinite(sentinel.value):
                numbers.values = np.where(numbers.values == sentinel.value, np.nan, numbers.values)
        return numbers

    def describe_errors(
        self,
        feature: Feature,
        column: pl.Series,
        values: Floats,
        format_options: OptionFormatter = format_keywords,
        name: str | None = None,
    ) -> pl.Series:
        """Why each cell of `column`, decoded as `values`, is rejected. Messages call the column `name`."""
        cells, codes = factorize_column(column)
        distinct_values = np.empty(len(cells))
        distinct_values[codes] = values
        messages = []
        for cell, value in zip(cells, distinct_values.tolist(), strict=True):
            shown = f'"{truncate_text(cell.strip())}"' if cell.strip() else "empty"
            reason = self._explain_rejection(feature, cell, value, self._get_format(column))
            text = reason if isinstance(reason, str) else reason.render(format_options)
            messages.append(f"{name or feature.name} is {shown}, {text}")
        return pl.Series(messages, dtype=pl.String).gather(codes)

    def _get_format(self, column: pl.Series) -> NumberFormat:
        return self.number_formats.get(column.name, self.default_format)

    def _parse_text(self, text: pl.Series, missing: Collection[str]) -> Numbers:
        """polars converts the plain numbers. Each other distinct cell is parsed once."""
        number_format = self._get_format(text)
        plain = text.str.replace(",", ".", literal=True) if number_format.comma == "decimal" else text
        cast = plain.cast(pl.Float64, strict=False)
        if cast.null_count() > text.null_count() + _MANY_CELLS:
            cast = plain.str.strip_chars().cast(pl.Float64, strict=False)
        numbers = Numbers(cast.to_numpy(), text)
        numbers.may_have_lists = self.decimal == "point" and not self.is_decimal_given
        pending = ~np.isfinite(numbers.values)
        if number_format.point != "decimal":
            pending |= text.str.contains(rf"^\s*{make_ambiguous_pattern('.')}\s*$").fill_null(False).to_numpy()
        if np.count_nonzero(pending) > text.null_count():
            spellings = {*MISSING_NUMBERS, *self.missing, *map(normalize_level, missing)}
            numbers.rows = np.flatnonzero(pending)
            cells, numbers.codes = factorize_column(text.gather(numbers.rows))
            numbers.quantities = [_parse_cell(cell, number_format, spellings) for cell in cells]
            numbers.values = numbers.values.copy()
            numbers.values[numbers.rows] = np.array([each.value for each in numbers.quantities])[numbers.codes]
        return numbers

    def _decode_cell(self, feature: Feature, cell: str) -> float:
        """The table's own missing values, and a spreadsheet's errors, are all that a file adds to `decode_text`."""
        if self.missing and normalize_level(cell) in self.missing:
            return math.nan
        value = feature.decode_text(cell)
        return math.inf if value == feature.unseen_index and cell in _SPREADSHEET_ERRORS else value

    def _explain_rejection(
        self, feature: Feature, cell: str, value: float, number_format: NumberFormat
    ) -> str | Message:
        if cell == UNCALCULATED:
            return "a formula with no calculated value. Open the workbook in a spreadsheet program, and save it."
        if isinstance(feature, Number) and math.isinf(value):
            quantity = parse_quantity(cell, number_format)
            if quantity.is_ambiguous:
                point, comma = Option("decimal", "point"), Option("decimal", "comma")
                return Message(t"which is ambiguous. Pass {point} or {comma}.")
            if quantity.unit and feature.unit:
                return f"but must be in {feature.unit}."
            if quantity.unit == "%":
                return f"but must be {feature.expectation}, without a percent format or sign."
        return feature.find_violation(value).requirement


def map_distinct(column: pl.Series, function: Callable[[str], float]) -> Floats:
    cells, codes = factorize_column(column)
    values: Floats = np.array([function(cell) for cell in cells], float)
    return values[codes]


def _convert_to_floats(column: pl.Series) -> Floats:
    return (column if isinstance(column.dtype, pl.Float64) else column.cast(pl.Float64)).to_numpy()


def _parse_cell(cell: str, number_format: NumberFormat, missing: Collection[str]) -> Quantity:
    quantity = parse_quantity(cell, number_format)
    may_be_missing = len(missing) > len(MISSING_NUMBERS) or not math.isfinite(quantity.value)
    return Quantity(math.nan) if may_be_missing and normalize_level(cell) in missing else quantity


def _convert_unit(feature: Number, quantity: Quantity) -> float:
    if quantity.unit.casefold() == (feature.unit or "").casefold():
        return quantity.value
    # Format 1 stored no unit, and read a sheet's 70% as 0.7. Only the training range can confirm that scale.
    if quantity.unit == "%" and feature.unit is None and max(map(abs, feature.training_range)) <= MAX_FRACTION:
        return float(f"{quantity.value / 100:.15g}")
    return math.inf
