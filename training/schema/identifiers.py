"""Whether a column identifies people, by its name and values. `numbering` judges numbers under any other name."""

from collections.abc import Callable

from logitserve.model.ids import is_id_name
from logitserve.training.schema import patterns
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.personal_names import contains_name, is_full_name

# Thresholds on the number of distinct values, and on the rows for each.
FEW, SEVERAL, MANY = 5, 10, 20
_MAX_ROWS_PER_CODE = 100
_LAST_YEAR = 2100
_FLAG = r"(?i)^([01](\.0)?|y(es)?|no?|true|false)$"


def find_id_evidence(column: ColumnProfile) -> str | None:
    """Why the column is an id; None if it is not."""
    is_text = column.is_text or column.compute_share(patterns.LEADING_ZERO) > 0.05
    if is_text and column.compute_share(patterns.ADDRESS) > 0.5:
        return "it holds addresses"
    if is_text and column.compute_share(patterns.TITLED_NAME) > 0.5:
        return "it holds names"
    if column.matches_all(_FLAG):
        return None
    if patterns.CATEGORY_NAME.fullmatch(column.name) and not (is_id_name(column.label) and column.rows_per_value < FEW):
        return None
    if _is_named_text_id(column) if is_text else _is_named_numeric_id(column):
        return "its name and its values are those of an id"
    if not is_text or column.compute_share(patterns.PLACE_OR_KIND) > 0.5:
        return None
    if _holds_names(column):
        return "its values look like names"
    return "its values look like ids" if _holds_text_ids(column) else None


def is_named_as_code(column: ColumnProfile) -> bool:
    """Whether the column's integers stand for levels, as under `zip_code`, `ward` or `PolicyType`.

    Under `hospital`, a 0 with ever fewer rows above it shows a count of stays; and under `school`, 6 to 18 are years.
    """
    if not column.is_whole or column.distinct_count <= 2:
        return False
    name, low, high = column.name, column.finite_values.min(), column.finite_values.max()
    if patterns.CODE_NAME.fullmatch(name) or (high <= MANY and patterns.TYPE_NAME.fullmatch(name)):
        return True
    is_even = low in (0, 1) and not column.is_tapered
    is_numbered = (is_even or low == 1) if high <= 12 else (is_even and "_" not in name)
    is_code = is_numbered or (low >= 100 and column.rows_per_value >= FEW)
    return bool(is_code and patterns.CATEGORY_NAME.fullmatch(name) and not patterns.QUANTITY_NAME.fullmatch(name))


def holds_personal_text(column: ColumnProfile) -> bool:
    """Names and addresses that do not tell one person from another, such as surnames."""
    if patterns.CONTACT_NAME.fullmatch(column.name):
        return column.distinct_count >= SEVERAL
    return column.distinct_count > 2 and bool(patterns.PERSONAL_DATA_NAME.fullmatch(column.name))


def may_name_people(column: ColumnProfile) -> bool:
    """Whether the text may as well be people as kinds: Austin and Brown are also a city and a colour."""
    if column.distinct_count < FEW or patterns.CATEGORY_NAME.fullmatch(column.name):
        return False
    if column.compute_share(patterns.PLACE_OR_KIND) > 0.5:
        return False
    if column.distinct_count >= MANY and column.compute_share(patterns.FULL_NAME) >= 0.9:
        return True
    if patterns.PERSON_NAME.fullmatch(column.name) and column.name != "subject":  # In words, it is a school subject.
        return True
    # Codes such as c7 and c128 are the levels of an anonymised category, unless they have few rows each.
    if _has_many_codes(column) and (column.is_padded or column.distinct_count > 2 * column.rows_per_value):
        return column.texts.str.head(1).n_unique() <= 2  # A classification has many first letters: E11, I10, J45.
    return _compute_text_share(column, contains_name) >= 0.8


def may_number_kinds(column: ColumnProfile) -> bool:
    """Under a name such as `AdmissionSourceID`, a few small numbers hold most rows, as no id's values do."""
    has_kinds = column.distinct_count < FEW or (column.is_skewed and column.rows_per_value >= FEW)
    is_vague = column.name.endswith("_id") and not patterns.PERSON_NAME.fullmatch(column.name)
    return has_kinds and is_vague and column.matches_all(r"^\d\d?$")


def _is_named_numeric_id(column: ColumnProfile) -> bool:
    """The rows of a quantity thin out towards its maximum. The vaguer the name, the more values an id needs."""
    if not column.is_whole:
        return False
    if is_id_name(column.label):
        return column.name.endswith(("id", "code")) or not (column.is_tapered and column.is_skewed)
    # Record numbers have one length, apart from a few that make the column look tapered.
    lengths = column.texts.str.len_chars()
    is_record_number = lengths.mode()[0] >= 5 and (lengths == lengths.mode()[0]).sum() > 0.75 * len(lengths)
    if (column.is_tapered and not is_record_number) or patterns.QUANTITY_NAME.fullmatch(column.name):
        return False
    if patterns.SERIAL_NAME.fullmatch(column.name):
        is_serial = column.rows_per_value < 1.1 or column.finite_values.max() > _LAST_YEAR
        is_spread = column.distinct_count >= MANY and 2 * column.counts.max() < column.counts.sum()
        return bool(is_spread) and bool(is_serial or patterns.PERSON_NAME.fullmatch(column.name))
    is_flat = column.counts.max() <= max(0.15 * column.counts.sum(), 1.3 * column.rows_per_value)
    return bool(is_flat and column.distinct_count >= FEW and patterns.PERSON_NAME.fullmatch(column.name))


def _is_named_text_id(column: ColumnProfile) -> bool:
    """Under a name such as `student` or `mother` there may also be a kind."""
    if is_id_name(column.label):
        return True
    if not patterns.PERSON_NAME.fullmatch(column.name):
        return False
    if column.distinct_count > 2 and column.compute_share(r"\d|\w \p{Lu}") == 1:
        return True
    return column.distinct_count >= (SEVERAL if _compute_text_share(column, contains_name) >= 0.5 else MANY)


def _holds_names(column: ColumnProfile) -> bool:
    has_several_words = column.distinct_count > 2 and column.compute_share(r"\p{L}[\W_]+\p{L}") > 0.5
    if has_several_words and _compute_text_share(column, is_full_name) > 0.5:
        return True
    is_shaped = column.compute_share(patterns.FULL_NAME) >= 0.9
    if column.distinct_count < SEVERAL or not (is_shaped or column.rows_per_value < SEVERAL):
        return False
    return (is_shaped and column.rows_per_value < FEW) or _compute_text_share(column, contains_name) >= 0.7


def _holds_text_ids(column: ColumnProfile) -> bool:
    if column.distinct_count < SEVERAL:
        return False
    is_long = column.rows_per_value <= _MAX_ROWS_PER_CODE and _is_code_shaped(column, patterns.LONG_CODE)
    if is_long or column.compute_share(patterns.PERSON_CODE) >= 0.8:
        return True
    # S17 may as well be a shop as a subject, unless it has too few rows to be a level.
    is_ambiguous = column.rows_per_value >= SEVERAL and column.compute_share(patterns.SHORT_CODE) >= 0.8
    return _has_many_codes(column) and not is_ambiguous


def _has_many_codes(column: ColumnProfile) -> bool:
    """Whether the text is many values with digits and few rows each: codes, addresses or logins."""
    if column.distinct_count < MANY or column.rows_per_value > _MAX_ROWS_PER_CODE:
        return False
    return (column.is_padded or not column.is_skewed) and _is_code_shaped(column, patterns.CODE)


def _is_code_shaped(column: ColumnProfile, pattern: str) -> bool:
    return column.compute_share(pattern) >= 0.8 and column.compute_share(patterns.MEASURE) < 0.5


def _compute_text_share(column: ColumnProfile, predicate: Callable[[str], bool]) -> float:
    return sum(map(predicate, column.texts)) / len(column.texts)
