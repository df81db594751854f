"""Whether a column of text identifies people."""

import importlib
import pkgutil
import re
from collections.abc import Collection
from functools import cache

import numpy as np

from logitserve.training.schema import patterns
from logitserve.training.schema.column_profile import FEW, MANY, SEVERAL, ColumnProfile

_MAX_ROWS_PER_CODE = 100
_UNSPACED_NAME = re.compile(r"[一-鿿가-힣]{2,5}")  # Chinese, Japanese and Korean names start with the surname.


def holds_people(column: ColumnProfile) -> bool:
    """Whether the text clearly identifies people, or may do so and has too few rows for each value to be levels."""
    if column.distinct_count <= 2 or column.compute_share(patterns.KIND) > 0.5:
        return False
    is_named = bool(patterns.PERSON_NAME.fullmatch(column.name))
    if is_named and (column.distinct_count >= MANY or column.compute_share(r"\d|\w \p{Lu}") == 1):
        return True
    if column.compute_share(r"\p{L}[\W_]+\p{L}") > 0.5 and np.mean(list(map(_is_full_name, column.texts))) > 0.5:
        return True
    if column.distinct_count < SEVERAL:
        return False
    if column.compute_share(patterns.PERSON_CODE) >= 0.8 or _holds_codes(column, patterns.LONG_CODE):
        return True
    if (is_named or column.compute_share(patterns.FULL_NAME) >= 0.9) and _holds_names(column):
        return True
    is_long_code = _holds_serial_codes(column) and column.compute_share(patterns.SHORT_CODE) < 0.8
    return is_long_code or (column.rows_per_value < SEVERAL and may_name_people(column))


def may_name_people(column: ColumnProfile) -> bool:
    """Whether the name or the values suggest people. Austin and Brown are also a city and a colour."""
    if column.distinct_count < FEW or column.compute_share(patterns.KIND) > 0.5:
        return False
    is_named = patterns.PERSON_NAME.fullmatch(column.name) and column.name != "subject"  # as in school
    has_many = column.distinct_count >= MANY or column.rows_per_value < FEW
    is_shaped = has_many and column.compute_share(patterns.FULL_NAME) >= 0.9
    return bool(is_named) or is_shaped or _holds_serial_codes(column) or _holds_names(column)


def _holds_codes(column: ColumnProfile, pattern: str) -> bool:
    is_shaped = column.rows_per_value <= _MAX_ROWS_PER_CODE and column.compute_share(pattern) >= 0.8
    return is_shaped and column.compute_share(patterns.MEASURE) < 0.5


def _holds_serial_codes(column: ColumnProfile) -> bool:
    """The rows of kinds are skewed, and a classification, such as E11, I10 and J45, has many first letters."""
    if column.distinct_count < MANY or not _holds_codes(column, patterns.CODE):
        return False
    is_classification = column.texts.str.head(1).n_unique() > 2 and column.compute_share(patterns.SHORT_CODE) >= 0.8
    return column.rows_per_value < SEVERAL or not (is_classification or (column.is_skewed and not column.is_padded))


def _holds_names(column: ColumnProfile) -> bool:
    return bool(np.mean(list(map(_contains_name, column.texts))) >= (0.7 if column.distinct_count >= SEVERAL else 0.8))


def _is_full_name(text: str) -> bool:
    """Whether `text` consists of two or more known names, as `Ana Silva` and `ana_silva` do."""
    return len(words := _split_words(text)) > 1 and _load_names().issuperset(words)


def _contains_name(text: str) -> bool:
    """Whether half the words of `text` are known names, perhaps after an initial, as in `asilva`."""
    names, words = _load_names(), _split_words(text)
    if _UNSPACED_NAME.fullmatch(text):
        return text[0] in names or text[:2] in names
    return 2 * sum(word in names or (len(word) > 5 and word[1:] in names) for word in words) >= len(words) > 0


def _split_words(text: str) -> list[str]:
    """Without initials, particles and abbreviations."""
    return [word for word in re.findall(r"[^\W\d_]+", text.casefold()) if len(word) > 2 or not word.isascii()]


@cache
def _load_names() -> frozenset[str]:
    """The given names and surnames of all Faker's locales."""
    from faker.providers import person

    names: set[str] = set()
    for locale in pkgutil.iter_modules(person.__path__, f"{person.__name__}."):
        provider = importlib.import_module(locale.name).Provider
        for attribute in dir(provider):
            if re.match(r"\w*(first|last)_\w*names", attribute):
                values = getattr(provider, attribute)
                names.update(map(str.casefold, values if isinstance(values, Collection) else ()))
    return frozenset(names)
