"""Whether a column identifies people, by its name or by the shape of its values."""

import math
from collections.abc import Callable

import numpy as np

from logitserve.model.ids import is_id_name
from logitserve.training.schema import patterns
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.personal_names import contains_name, is_full_name

_MAX_ROWS_PER_CODE = 100
_MIN_PEOPLE = 10
_MIN_CODES = 20
_MIN_PLACE_ROWS = 5
_MIN_NAMES = 5
_MAX_KINDS = 12
_FLAG = r"(?i)^([01](\.0)?|y(es)?|no?|true|false)$"


def is_named_as_code(column: ColumnProfile) -> bool:
    """Whether the column's integers stand for levels, as under `zip_code` or `ward`.

    Under `hospital`, a 0 with ever fewer rows above it shows a count of stays; and under `school`, 6 to 18 are years.
    """
    if not column.is_integer or column.distinct_count <= 2:
        return False
    low = column.finite_values.min()
    is_numbered = low == 1 or (low == 0 and not column.is_tapered)
    if patterns.CODE_NAME.fullmatch(column.name):
        return bool(low > 0 or is_numbered) or column.name.endswith(("code", "id"))
    has_few_kinds = is_numbered and column.finite_values.max() <= _MAX_KINDS
    return bool((low >= 100 or has_few_kinds) and patterns.CATEGORY_NAME.fullmatch(column.name))


def holds_personal_text(column: ColumnProfile) -> bool:
    """Names and addresses that do not tell one person from another, such as surnames."""
    if column.is_integer:
        return False
    if patterns.CONTACT_NAME.fullmatch(column.name):
        return column.distinct_count >= _MIN_PEOPLE
    return column.distinct_count > 2 and bool(patterns.PERSONAL_DATA_NAME.fullmatch(column.name))


def may_name_people(column: ColumnProfile) -> bool:
    """Whether the text may as well be people as kinds: Austin and Brown are also a city and a colour."""
    if column.distinct_count < _MIN_NAMES or patterns.CATEGORY_NAME.fullmatch(column.name):
        return False
    if column.compute_share(patterns.PLACE_OR_KIND) > 0.5:
        return False
    if column.distinct_count >= _MIN_CODES and column.compute_share(patterns.FULL_NAME) >= 0.9:
        return True
    if patterns.PERSON_NAME.fullmatch(column.name) and column.name != "subject":  # In words, it is a school subject.
        return True
    # Codes such as c7 and c128 are the levels of an anonymised category, unless they have few rows each.
    if _has_many_codes(column) and (column.is_padded or column.distinct_count > 2 * column.rows_per_value):
        return column.texts.str.head(1).n_unique() <= 2  # A classification has many first letters: E11, I10, J45.
    return _compute_text_share(column, contains_name) >= 0.8


def _has_many_codes(column: ColumnProfile) -> bool:
    """Whether the text is many values with digits and few rows each: codes, addresses or logins."""
    if column.distinct_count < _MIN_CODES or column.rows_per_value > _MAX_ROWS_PER_CODE:
        return False
    return (column.is_padded or not column.is_skewed) and _is_code_shaped(column, patterns.CODE)


def _is_code_shaped(column: ColumnProfile, pattern: str) -> bool:
    return column.compute_share(pattern) >= 0.8 and column.compute_share(patterns.MEASURE) < 0.5


def find_id_evidence(column: ColumnProfile) -> str | None:
    """Why the column is an id; None if it is not."""
    is_text = column.is_text or column.compute_share(patterns.LEADING_ZERO) > 0.05
    if is_text and column.compute_share(patterns.ADDRESS) > 0.5:
        return "it holds addresses"
    if is_text and column.compute_share(patterns.TITLED_NAME) > 0.5:
        return "it holds names"
    if column.compute_share(_FLAG) == 1:
        return None
    is_sparse_id = is_id_name(column.label) and column.rows_per_value < _MIN_PLACE_ROWS
    if patterns.CATEGORY_NAME.fullmatch(column.name) and not is_sparse_id:
        return None
    if is_id_name(column.label):
        return "it is named like an id"
    if patterns.PERSON_NAME.fullmatch(column.name) and _has_value_per_person(column, is_text=is_text):
        return "it is named like a person's id"
    if is_text:
        return _find_text_evidence(column)
    return _find_integer_evidence(column) if column.is_integer else None


def _has_value_per_person(column: ColumnProfile, *, is_text: bool) -> bool:
    """Under a name such as `student` or `mother` there may also be a flag, a kind, a count or an age."""
    if is_text:
        if column.distinct_count > 2 and column.compute_share(r"\d|\w \p{Lu}") == 1:
            return True
        min_count = _MIN_PEOPLE if _compute_text_share(column, contains_name) >= 0.5 else _MIN_CODES
        return column.distinct_count >= min_count
    is_flat = column.counts.max() <= max(0.15 * column.counts.sum(), 1.3 * column.rows_per_value)
    return bool(is_flat) and column.distinct_count >= 5 and not ((column.finite_values % 1).any() or column.is_tapered)


def _find_text_evidence(column: ColumnProfile) -> str | None:
    if column.compute_share(patterns.PLACE_OR_KIND) > 0.5:
        return None
    has_few_rows = column.distinct_count >= _MIN_PEOPLE and column.rows_per_value < 2 * _MIN_PLACE_ROWS
    has_several_words = column.distinct_count > 2 and column.compute_share(r"\p{L}[\W_]+\p{L}") > 0.5
    if has_several_words and _compute_text_share(column, is_full_name) > 0.5:
        return "its values look like names"
    is_shaped = column.distinct_count >= _MIN_PEOPLE and column.compute_share(patterns.FULL_NAME) >= 0.9
    if (has_few_rows or is_shaped) and _compute_text_share(column, contains_name) >= 0.7:
        return "its values look like names"
    if is_shaped and column.rows_per_value < _MIN_PLACE_ROWS:
        return "its values look like names"
    if column.distinct_count >= _MIN_PEOPLE and column.compute_share(patterns.PERSON_CODE) >= 0.8:
        return "its values look like ids"
    is_long = _is_code_shaped(column, patterns.LONG_CODE)
    if is_long and column.distinct_count >= _MIN_PEOPLE and column.rows_per_value <= _MAX_ROWS_PER_CODE:
        return "its values look like ids"
    # S17 may as well be a shop as a subject, unless it has too few rows to be a level.
    if _has_many_codes(column) and (has_few_rows or column.compute_share(patterns.SHORT_CODE) < 0.8):
        return "its values look like ids"
    return None


def _compute_text_share(column: ColumnProfile, predicate: Callable[[str], bool]) -> float:
    return sum(map(predicate, column.texts)) / len(column.texts)


def _find_integer_evidence(column: ColumnProfile) -> str | None:
    values, row_count = column.finite_values, column.counts.sum() * column.scale
    low, span = values.min(), np.ptp(values) + 1
    # The birthday bound: any quantity with this range would repeat at least so often. Assigned numbers do not.
    expected_repeats = len(values) * row_count / (2 * span)
    repeats = int(column.counts.sum()) - len(values)
    is_assigned = expected_repeats >= 10 * max(1, repeats) or (not repeats and span == row_count > 2)
    if is_assigned and 0 <= low <= 10 and span <= 1.25 * row_count and "rank" not in column.name:
        return "it counts the rows"
    is_rounded = math.gcd(*map(int, values)) > 1
    if is_assigned and low >= 0 and not (is_rounded or patterns.QUANTITY_NAME.fullmatch(column.name)):
        return "its numbers look like ids"
    is_serial = low >= 1000 and patterns.SERIAL_NAME.fullmatch(column.name) and column.distinct_count >= _MIN_CODES
    if has_fixed_length(column, min_digits=10) or (is_serial and has_fixed_length(column, min_digits=4, slack=3)):
        return "its numbers look like ids"
    return None


def has_fixed_length(column: ColumnProfile, *, min_digits: int, slack: int = 0) -> bool:
    """Whether the integers have one length, give or take `slack`, and are neither rounded nor named as a quantity."""
    values = column.finite_values
    shortest, longest = (len(f"{value:.0f}") for value in (values.min(), values.max()))
    if values.min() < 0 or shortest < min_digits or longest > shortest + slack or len(values) < 5:
        return False
    return bool((values % 10).any()) and not patterns.QUANTITY_NAME.fullmatch(column.name)
