"""The type of one column: a number, a category, an id, or nothing that a model should use."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.names import format_list
from logitserve.training.schema import patterns
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.identifiers import (
    find_id_evidence,
    has_fixed_length,
    holds_personal_text,
    is_named_as_code,
    may_name_people,
)
from logitserve.training.schema.levels import MIN_LEVEL_ROWS
from logitserve.training.schema.options import ColumnConfig

_MAX_LEVEL_COUNT = 100_000
_FEW_VALUES = 10


@dataclass(frozen=True)
class ColumnType:
    kind: Literal["number", "category", "id", "excluded"]
    reason: MessageLike = ""  # why it is no feature, or why its numbers are levels


def infer_column_type(column: ColumnProfile, config: ColumnConfig) -> ColumnType:
    """Raises `InputError` if the column is ambiguous."""
    keep = config.is_kept
    if not (config.name or column.name):
        return ColumnType("excluded", "it has no name")
    if not len(column.texts):
        return ColumnType("excluded", "it is empty")
    declared = config.type or ("number" if config.number_keys else None)
    is_settled = keep or (config.role == "feature" and declared == "number")
    if not is_settled and (exclusion := _find_exclusion(column)):
        if config.role == "feature":
            options = t"Pass {Option('keep', column.label)} or {Option('drop', column.label)}."
            message = t"{column.label} is a feature in the config, but {exclusion.reason}. {options}"
            raise make_column_error(column.label, message)
        return exclusion
    if declared == "number":
        _check_units(column)
        return ColumnType("number")
    if declared is not None:
        if not keep and column.is_text:
            _check_text(column)
        return ColumnType("category")
    if not keep and (reason := _find_code_evidence(column)):
        return ColumnType("category", reason)
    if not _holds_numbers(column):
        if not keep:
            _check_text(column)
        return ColumnType("category")
    if len(np.unique(column.numbers.values)) == 1 and len(column.finite_values):
        is_tick = column.missing_count >= MIN_LEVEL_ROWS
        return ColumnType("category") if is_tick else ColumnType("excluded", "it is constant")
    _check_units(column)
    if column.is_integer and not keep:
        _check_integers(column)
    return ColumnType("number")


def check_frequency_column(column: ColumnProfile, others: Iterable[ColumnProfile]) -> None:
    """A frequency table has one row for each of most combinations of the `others`, which include the target."""
    if not (patterns.FREQUENCY_NAME.fullmatch(column.name) and column.is_integer and column.finite_values.min() >= 0):
        return
    sizes = [other.distinct_count + bool(other.missing_count) for other in others]
    combination_count = math.prod(sizes)
    # Redundant columns, such as an age and its band, overstate the combinations. R's name Freq then decides.
    min_row_count = 0 if column.name == "freq" and max(sizes) <= 2 * _FEW_VALUES else combination_count / 2
    if min_row_count < column.counts.sum() * column.scale <= combination_count:
        label = column.label
        raise make_column_error(
            label,
            t"{label} seems to say how often each row occurs. If so, pass {Option('count', label)}. "
            t"If it is a feature, pass {Option('keep', label)}.",
        )


def make_column_error(label: str, message: MessageLike, problem_type: str = "ambiguous_column") -> InputError:
    return InputError(Problem(Message(message), problem_type, (label,)))


def describe_possible_code(label: str, evidence: str) -> Problem:
    message = Message(
        t"{label} {evidence}, so it may hold codes. If they stand for places or kinds, pass "
        t"{Option('category', label)}; if for people, {Option('id', label)}. "
        t"If they are quantities, pass {Option('keep', label)}."
    )
    return Problem(message, "ambiguous_column", (label,))


def _find_exclusion(column: ColumnProfile) -> ColumnType | None:
    is_date_number = patterns.DATE_NAME.fullmatch(column.name) and _has_date_range(column)
    if is_date_number or column.compute_share(patterns.DATE) > 0.5:
        return ColumnType("excluded", "it holds dates or times")
    if reason := find_id_evidence(column):
        return ColumnType("id", reason)
    if _holds_numbers(column) and not is_named_as_code(column):
        return None
    if holds_personal_text(column):
        return ColumnType("excluded", "it is named like personal data")
    if (column.texts.str.contains(patterns.EMAIL).to_numpy() & (column.counts >= MIN_LEVEL_ROWS)).any():
        return ColumnType("excluded", "some of its levels are e-mail addresses")
    if column.distinct_count > _MAX_LEVEL_COUNT:
        return ColumnType("excluded", f"it has over {_MAX_LEVEL_COUNT:,} levels")
    return None


def _has_date_range(column: ColumnProfile) -> bool:
    """20240131, a spreadsheet's count of days, or Unix time."""
    values = column.finite_values
    ranges = [(19000101, 21001231), (20000, 70000), (1e8, 5e12)]
    return len(values) > 0 and any(low <= values.min() and values.max() <= high for low, high in ranges)


def _find_code_evidence(column: ColumnProfile) -> str | None:
    """Why the column's numbers stand for levels; None if they do not."""
    if column.compute_share(patterns.CHOICES) == 1 and _holds_choices(column):
        return "it holds lists of choices, such as 1,3"
    if is_named_as_code(column):
        return "it is named like a code"
    has_leading_zeros = column.is_integer and column.compute_share(patterns.LEADING_ZERO) > 0
    if has_leading_zeros and column.is_padded:
        return "its leading zeros mark it as a code"
    return None


def _holds_choices(column: ColumnProfile) -> bool:
    """Unlike the digits of 5,5 or 2,0, the parts of a list are distinct, and mostly start other cells too."""
    cells = [list(map(int, re.findall(r"\d+", text))) for text in column.texts]
    lists = [cell for cell in cells if len(cell) > 1]
    if any(len(cell) > 2 for cell in lists):
        return column.compute_share(r"^\d+,\d+$") < 0.9
    if not lists or any(first == second for first, second in lists):
        return False
    second_parts = {second for _, second in lists}
    if column.rows_per_value >= 3 and len(second_parts) > 1 and second_parts <= {cell[0] for cell in cells}:
        return True
    is_ascending = all(0 < first < second for first, second in lists)
    if column.is_text or not is_ascending or not (column.numbers.code_count or len(second_parts) > 1):
        return False
    example, label = column.texts.filter(column.texts.str.contains(r"\D"))[0], column.label
    raise make_column_error(
        label,
        t'{label} holds "{example}". If that is a list of choices, pass {Option("category", label)}. '
        t"If it is a decimal number, pass {Option('keep', label)}.",
    )


def _holds_numbers(column: ColumnProfile) -> bool:
    """Whether these are numbers, perhaps with invalid cells, and not text with some numbers in it."""
    is_word = np.isinf(column.numbers.values)
    number_count, word_count = len(column.finite_values), int(is_word.sum()) - column.numbers.ambiguous_count
    if any(unit[0].isalpha() for unit in column.units):  # "36 months" or "3B" may well be a level
        return not column.is_text and number_count > (5 if len(column.units) == 1 else _FEW_VALUES)
    if not word_count:
        return True
    number_rows, word_rows = int(column.counts[~is_word].sum()), int(column.counts[is_word].sum())
    if number_count > _FEW_VALUES:
        return word_count <= 3 or number_rows > word_rows * (1 if word_count <= _FEW_VALUES else 4)
    # Beside a few numbers, a frequent word such as "3+" is one more level.
    is_level = (column.counts >= MIN_LEVEL_ROWS) & ~column.texts.str.contains(patterns.PLACEHOLDER).to_numpy()
    return number_rows > word_rows and not (is_word & is_level).any()


def _check_text(column: ColumnProfile) -> None:
    label = column.label
    if column.distinct_count > 2 * _FEW_VALUES and column.compute_share(patterns.NUMBER_WITH_TEXT) > 0.8:
        example = column.texts[int(np.isfinite(column.numbers.values).argmin())]
        raise make_column_error(
            label,
            t'{label} holds numbers with text that is no single unit, such as "{example}". Write them as '
            t"plain numbers, or pass {Option('category', label)} or {Option('drop', label)}.",
        )
    if may_name_people(column):
        raise make_column_error(
            label,
            t"{label} may name people, who must not be published. If so, pass {Option('id', label)}, or "
            t"{Option('drop', label)} if they do not group the rows. "
            t"If it holds places or kinds, pass {Option('keep', label)}.",
        )


def _check_units(column: ColumnProfile) -> None:
    label, units = column.label, column.units
    # Beside 14%, a plain 0.14 may have either scale.
    if "%" in units and column.numbers.unit_counts.get("", 0) > column.texts.is_in(["0", "0.0"]).sum():
        units = [*units, "none"]
    if len(units) > 1 and column.unit:
        message = t"{label} mixes units: {format_list(units)}. Convert them to one, or pass {Option('drop', label)}."
        raise make_column_error(label, message, "mixed_units")


def _check_integers(column: ColumnProfile) -> None:
    label, values = column.label, column.finite_values
    as_numbers = t"If they are quantities, pass {Option('keep', label)}."
    is_compact_date = column.compute_share(patterns.COMPACT_DATE) == 1
    is_day_count = values.min() >= 36526 and values.max() <= 51135 and (values % 10).any()
    if is_compact_date or (is_day_count and not patterns.AMOUNT_NAME.fullmatch(column.name)):
        raise make_column_error(
            label,
            t"{label} may hold dates, written as 20240131 or as a spreadsheet's count of days. "
            t"If so, pass {Option('drop', label)}. {as_numbers}",
        )
    is_sparse = 5 * column.distinct_count < np.ptp(values)
    if is_sparse and column.rows_per_value >= 3 and has_fixed_length(column, min_digits=5):
        raise InputError(describe_possible_code(label, "repeats numbers of one length"))
    # Few names of ids in other scripts are known, so shorter numbers count there.
    min_digits = 7 if label.isascii() else 5
    if column.rows_per_value < 3 and not column.is_tapered and has_fixed_length(column, min_digits=min_digits):
        raise make_column_error(
            label,
            t"{label} holds long numbers of one length, which may be ids. If so, pass {Option('id', label)}. "
            t"{as_numbers}",
        )
