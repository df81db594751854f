"""The type of one column: a number, a category, an id, or nothing that a model should use."""

import math
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from logitserve.messages import MessageLike, Option
from logitserve.model.ids import is_id_name
from logitserve.model.names import format_list
from logitserve.training.schema import patterns
from logitserve.training.schema.column_profile import FEW, MANY, SEVERAL, ColumnProfile
from logitserve.training.schema.dates import holds_dates, may_hold_dates
from logitserve.training.schema.numbering import is_named_as_code, is_named_as_id, make_id_question
from logitserve.training.schema.options import ColumnConfig
from logitserve.training.schema.people import holds_people, may_name_people
from logitserve.training.schema.questions import make_column_error, make_question

_MAX_LEVEL_COUNT = 100_000
_SHORT_VALUE = r"^(\d\d?|\p{L}+)$"


class ColumnType(NamedTuple):
    kind: Literal["number", "category", "date", "id", "excluded"]
    reason: MessageLike = ""  # why it is no feature, or why its numbers are levels


def infer_column_type(column: ColumnProfile, config: ColumnConfig) -> ColumnType:
    """Raises `InputError` if the column is ambiguous."""
    label = column.label
    if config.role in ("id", "ignore"):
        return ColumnType("id" if config.role == "id" else "excluded", "the options say so")
    if not (config.name or column.name) or not len(column.texts):
        return ColumnType("excluded", "it has no name" if len(column.texts) else column.empty_reason)
    if config.declared_type == "date":
        return ColumnType("date")
    if not (config.is_kept or config.is_quantity) and (exclusion := _find_exclusion(column)):
        if config.role is None:
            return exclusion
        options = t"Pass {Option('date' if holds_dates(column) else 'keep', label)} or {Option('drop', label)}."
        raise make_column_error(label, t"{label} is a feature in the config, but {exclusion.reason}. {options}")
    is_open = config.declared_type is None and not config.keep
    if is_open and (reason := _find_code_evidence(column)):
        return ColumnType("category", reason)
    if config.declared_type != "number" and (config.declared_type or not column.holds_numbers):
        if not config.is_kept and not column.holds_numbers:
            _check_text(column)
        return ColumnType("category")
    if len(np.unique(column.numbers.values)) == 1 and len(column.finite_values):
        return ColumnType("category") if column.missing_count >= FEW else ColumnType("excluded", "it is constant")
    _check_units(column)
    if is_open and may_hold_dates(column):
        finding = "may hold dates, written as 20240131 or as a spreadsheet's count of days"
        raise make_question(label, finding, drop="so", keep="they are quantities")
    return ColumnType("number")


def find_id_evidence(column: ColumnProfile) -> str | None:
    """Why the column's name and distinct values show an id; None if they do not. `numbering` reads the rows too."""
    is_text = not column.holds_numbers or column.compute_share(patterns.LEADING_ZERO) > 0.05
    if is_text and column.compute_share(patterns.CONTACT) > 0.5:
        return "its values look like names, addresses or phone numbers"
    has_id_name = is_id_name(column.label)
    if patterns.KIND_NAME.fullmatch(column.name) and (column.rows_per_value >= FEW or not has_id_name):
        return None
    if (has_id_name if is_text else is_named_as_id(column)) and column.compute_share(patterns.FLAG) < 1:
        return "its name and its values are those of an id"
    return "its values look like names or ids" if is_text and holds_people(column) else None


def check_frequency_column(column: ColumnProfile, others: Iterable[ColumnProfile]) -> None:
    """A frequency table has one row for each of most combinations of the `others`, which include the target."""
    if patterns.FREQUENCY_NAME.fullmatch(column.name) and column.is_integer and column.finite_values.min() >= 0:
        sizes = [other.distinct_count + bool(other.missing_count) for other in others]
        # Redundant columns, such as an age and its band, overstate the combinations. R's name Freq then decides.
        min_row_count = 0 if column.name == "freq" and max(sizes) <= MANY else math.prod(sizes) / 2
        if min_row_count < column.counts.sum() * column.scale <= math.prod(sizes):
            raise make_question(column.label, "seems to count its row", count="so", keep="it is a feature")


def _find_exclusion(column: ColumnProfile) -> ColumnType | None:
    if holds_dates(column):
        return ColumnType("excluded", "it holds dates or times")
    if reason := find_id_evidence(column):
        # Under a name such as `AdmissionSourceID`, a few values hold most rows, as no id's values do.
        is_vague = is_id_name(column.label) and not patterns.PERSON_NAME.fullmatch(column.name)
        has_kinds = column.distinct_count < FEW or (column.is_skewed and column.rows_per_value >= FEW)
        if is_vague and has_kinds and 1 < column.distinct_count <= 100 and column.compute_share(_SHORT_VALUE) == 1:
            raise make_id_question(column)
        return ColumnType("id", reason)
    if column.holds_numbers:
        return None
    is_contact = column.distinct_count >= SEVERAL and patterns.CONTACT_NAME.fullmatch(column.name)
    if is_contact or (column.distinct_count > 2 and patterns.PERSONAL_DATA_NAME.fullmatch(column.name)):
        return ColumnType("excluded", "it is text under a name for personal data")
    if (column.texts.str.contains(patterns.EMAIL).to_numpy() & (column.counts >= FEW)).any():
        return ColumnType("excluded", "some of its levels are e-mail addresses")
    is_too_large = column.distinct_count > _MAX_LEVEL_COUNT
    return ColumnType("excluded", f"it has over {_MAX_LEVEL_COUNT:,} levels") if is_too_large else None


def _find_code_evidence(column: ColumnProfile) -> str | None:
    """Why the column's numbers stand for levels; None if they do not."""
    if is_named_as_code(column):
        return "its name and its values are those of a code"
    if column.is_integer and column.is_padded and column.compute_share(patterns.LEADING_ZERO) > 0:
        return "its leading zeros mark it as a code"
    if not all(re.search(patterns.CHOICES, text) for text in column.texts):
        return None
    # Unlike the digits of 5,5 or 2,0, the parts of a list are distinct, and are choices that also stand first.
    cells = [list(map(int, re.findall(r"\d+", text))) for text in column.texts]
    lists = [cell for cell in cells if len(cell) > 1]
    later_parts = {part for cell in lists for part in cell[1:]}
    if not lists or any(len(set(cell)) < len(cell) for cell in lists):
        return None
    is_long = max(map(len, lists)) > 2 and column.compute_share(r"^\d+,\d+$") < 0.9  # Otherwise it is a typo.
    if is_long or (column.rows_per_value >= 3 and len(later_parts) > 1 and later_parts <= {c[0] for c in cells}):
        return "it holds lists of choices, such as 1,3"
    if all(len(c) == 2 and 0 < c[0] < c[1] for c in lists) and (column.numbers.code_count or len(later_parts) > 1):
        finding = f'holds "{lists[0][0]},{lists[0][1]}"'
        raise make_question(column.label, finding, category="that is a list of choices", keep="it is a decimal number")
    return None


def _check_text(column: ColumnProfile) -> None:
    label = column.label
    if column.distinct_count > MANY and column.compute_share(patterns.NUMBER_WITH_TEXT) > 0.8:
        example = column.texts[int(column.texts.str.contains(r"[^\d.,]").to_numpy().argmax())]
        finding = f'holds numbers with text that is no single unit, such as "{example}"'
        raise make_question(label, finding, category="they are levels", drop="you cannot write them as plain numbers")
    if not patterns.KIND_NAME.fullmatch(column.name) and may_name_people(column):
        finding = "may name people, who must not be published"
        raise make_question(label, finding, id="they group the rows", drop="not", keep="it holds places or kinds")


def _check_units(column: ColumnProfile) -> None:
    units = column.units
    # Beside 14%, a plain 0.14 may have either scale.
    if "%" in units and column.numbers.unit_counts.get("", 0) > column.texts.is_in(["0", "0.0"]).sum():
        units = [*units, "none"]
    if len(units) > 1 and column.unit:
        finding = f"mixes units: {format_list(units)}"
        raise make_question(column.label, finding, "mixed_units", drop="you cannot convert them to one")
