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
from logitserve.training.schema.dates import holds_dates, may_hold_dates
from logitserve.training.schema.identifiers import (
    FEW,
    MANY,
    SEVERAL,
    find_id_evidence,
    holds_personal_text,
    is_named_as_code,
    may_name_people,
    may_number_kinds,
)
from logitserve.training.schema.options import ColumnConfig

_MAX_LEVEL_COUNT = 100_000
_NUMBER_WITH_TEXT = r"^\W{0,2}\d[\d.,]*([/']\d{1,3})?\D{0,12}$"
_CHOICES = r"^[1-9]?\d([,;|] ?[1-9]?\d)*$"


@dataclass(frozen=True)
class ColumnType:
    kind: Literal["number", "category", "date", "id", "excluded"]
    reason: MessageLike = ""  # why it is no feature, or why its numbers are levels


def infer_column_type(column: ColumnProfile, config: ColumnConfig) -> ColumnType:
    """Raises `InputError` if the column is ambiguous."""
    label = column.label
    if config.role in ("id", "ignore"):
        return ColumnType("id" if config.role == "id" else "excluded", f"its role is {config.role}")
    if not (config.name or column.name):
        return ColumnType("excluded", "it has no name")
    if not len(column.texts):
        return ColumnType("excluded", column.describe_emptiness())
    if config.declared_type == "date":
        return ColumnType("date")
    if not (config.is_kept or config.is_quantity) and (exclusion := _find_exclusion(column)):
        if config.role is None:
            return exclusion
        options = t"Pass {Option('date' if holds_dates(column) else 'keep', label)} or {Option('drop', label)}."
        raise make_column_error(label, t"{label} is a feature in the config, but {exclusion.reason}. {options}")
    if config.declared_type is None and not config.keep and (reason := _find_code_evidence(column)):
        return ColumnType("category", reason)
    if config.declared_type != "number" and (config.declared_type or not _holds_numbers(column)):
        if not config.is_kept and not _holds_numbers(column):
            _check_text(column)
        return ColumnType("category")
    if len(np.unique(column.numbers.values)) == 1 and len(column.finite_values):
        return ColumnType("category") if column.missing_count >= FEW else ColumnType("excluded", "it is constant")
    _check_units(column)
    if config.declared_type is None and not config.keep and may_hold_dates(column):
        raise make_column_error(
            label,
            t"{label} may hold dates, written as 20240131 or as a spreadsheet's count of days. "
            t"If so, pass {Option('drop', label)}. If they are quantities, pass {Option('keep', label)}.",
        )
    return ColumnType("number")


def check_frequency_column(column: ColumnProfile, others: Iterable[ColumnProfile]) -> None:
    """A frequency table has one row for each of most combinations of the `others`, which include the target."""
    if not (patterns.FREQUENCY_NAME.fullmatch(column.name) and column.is_integer and column.finite_values.min() >= 0):
        return
    sizes = [other.distinct_count + bool(other.missing_count) for other in others]
    combination_count = math.prod(sizes)
    # Redundant columns, such as an age and its band, overstate the combinations. R's name Freq then decides.
    min_row_count = 0 if column.name == "freq" and max(sizes) <= MANY else combination_count / 2
    if min_row_count < column.counts.sum() * column.scale <= combination_count:
        label = column.label
        raise make_column_error(
            label,
            t"{label} seems to say how often each row occurs. If so, pass {Option('count', label)}. "
            t"If it is a feature, pass {Option('keep', label)}.",
        )


def make_column_error(label: str, message: MessageLike, problem_type: str = "ambiguous_column") -> InputError:
    return InputError(Problem(Message(message), problem_type, (label,)))


def make_id_question(column: ColumnProfile) -> InputError:
    label = column.label
    as_codes = t"If they are codes for places or kinds, pass {Option('category', label)}. "
    return make_column_error(
        label,
        t"{label} holds numbers that may be ids or codes. {as_codes if column.rows_per_value >= FEW else ''}"
        t"If they number people or rows, pass {Option('id', label)}. "
        t"If they are quantities, pass {Option('keep', label)}.",
    )


def _find_exclusion(column: ColumnProfile) -> ColumnType | None:
    if holds_dates(column):
        return ColumnType("excluded", "it holds dates or times")
    if reason := find_id_evidence(column):
        if may_number_kinds(column):
            raise make_id_question(column)
        return ColumnType("id", reason)
    if _holds_numbers(column):
        return None
    if holds_personal_text(column):
        return ColumnType("excluded", "it is text under a name for personal data")
    if (column.texts.str.contains(patterns.EMAIL).to_numpy() & (column.counts >= FEW)).any():
        return ColumnType("excluded", "some of its levels are e-mail addresses")
    if column.distinct_count > _MAX_LEVEL_COUNT:
        return ColumnType("excluded", f"it has over {_MAX_LEVEL_COUNT:,} levels")
    return None


def _find_code_evidence(column: ColumnProfile) -> str | None:
    """Why the column's numbers stand for levels; None if they do not."""
    if column.matches_all(_CHOICES) and _holds_choices(column):
        return "it holds lists of choices, such as 1,3"
    if is_named_as_code(column):
        return "its name and its values are those of a code"
    if column.is_integer and column.is_padded and column.compute_share(patterns.LEADING_ZERO) > 0:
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
        return not column.is_text and number_count > (FEW if len(column.units) == 1 else SEVERAL)
    if not word_count:
        return True
    number_rows, word_rows = int(column.counts[~is_word].sum()), int(column.counts[is_word].sum())
    if number_count > SEVERAL:
        return word_count <= 3 or number_rows > word_rows * (1 if word_count <= SEVERAL else 4)
    # Beside a few numbers, a frequent word such as "3+" is one more level.
    is_level = (column.counts >= FEW) & ~column.texts.str.contains(patterns.PLACEHOLDER).to_numpy()
    return number_rows > word_rows and not (is_word & is_level).any()


def _check_text(column: ColumnProfile) -> None:
    label = column.label
    if column.distinct_count > MANY and column.compute_share(_NUMBER_WITH_TEXT) > 0.8:
        example = column.texts[int(column.texts.str.contains(r"[^\d.,]").to_numpy().argmax())]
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
