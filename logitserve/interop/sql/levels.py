"""`Category.get_index` in SQL."""

import math
import unicodedata

from sqlglot import exp

from logitserve.interop.sql.expressions import (
    Expression,
    Stage,
    cast_to,
    make_case,
    make_coalesce,
    make_column,
    make_integer,
    make_null_test,
    make_text,
    replace_text,
)
from logitserve.model.features import Category
from logitserve.model.names import normalize_level

MISSING_LEVEL = -1
_INVALID_LEVEL = -2
_WHITESPACE = "\t\n\r\xa0"


def build_level_stages(feature: Category, column: Expression, prefix: str) -> tuple[list[Stage], Expression]:
    """The stages, and the level's index, which is negative for a missing or an invalid value."""
    text, exact, key, index = (f"{prefix}_{name}" for name in ("text", "exact", "key", "index"))
    stages = [
        {text: cast_to(column, "text"), exact: _match_exactly(feature, cast_to(column, "text"))},
        {key: make_case([(make_null_test(make_column(exact)), _normalize_text(feature, make_column(text)))])},
        {index: make_coalesce(make_column(exact), _match_key(feature, make_column(key)))},
    ]
    return stages, make_column(index)


def _match_exactly(feature: Category, text: Expression) -> Expression:
    """The level's index, or NULL. Padding is tried here only where normalising would make two levels alike."""
    branches = [(make_text(level), make_integer(index)) for index, level in enumerate(feature.levels)]
    is_ambiguous = len(set(map(normalize_level, feature.levels))) < len(feature.levels)
    return make_case(branches, make_case(branches, subject=exp.Trim(this=text)) if is_ambiguous else None, subject=text)


def _normalize_text(feature: Category, text: Expression) -> Expression:
    """`normalize_level`, as far as the feature's levels can tell. NULL becomes blank."""
    key = exp.Lower(this=exp.Trim(this=replace_text(text, _list_replacements(feature))))
    if feature.coded:  # a column of doubles or decimals, such as 3.000
        key = make_case([(text.like("%.%"), _trim_trailing(_trim_trailing(key, "0"), "."))], key)
    return make_coalesce(key, make_text(""))


def _trim_trailing(text: Expression, character: str) -> Expression:
    return exp.Trim(this=text, expression=make_text(character), position="TRAILING")


def _list_replacements(feature: Category) -> list[tuple[str, str]]:
    """Whitespace, and the other forms of the levels' non-ASCII letters, since LOWER may convert ASCII alone."""
    letters = {letter for level in [*feature.levels, *feature.missing] for letter in level if not letter.isascii()}
    forms = {form for letter in letters for form in (letter, letter.upper(), letter.lower())}
    forms |= {unicodedata.normalize("NFD", form) for form in forms if form.lower() != form.upper()}
    replacements = [
        (form, unicodedata.normalize("NFKC", form).casefold())
        for form in sorted(forms, key=lambda form: (-len(form), form))
    ]
    replacements = [(old, new) for old, new in replacements if old != new and not old.isascii()]
    return [*replacements, *((space, " ") for space in _WHITESPACE), *[("  ", " ")] * 4]


def _match_key(feature: Category, key: Expression) -> Expression:
    """The index for normalised text."""
    indices = {"": math.nan}
    for level, index in feature.normalized_indices.items():
        spellings = [each for each in (level, f"{level}.", f"{level}.0", f"+{level}") if normalize_level(each) == level]
        indices |= dict.fromkeys(spellings, index)
    if feature.type == "boolean":
        indices |= {text: feature.decode_text(text) for text in ("0", "1", "0.0", "1.0")}
    branches = [(make_text(spelling), _encode_index(index)) for spelling, index in indices.items()]
    return make_case(branches, _encode_index(feature.unseen_index or math.inf), subject=key)


def _encode_index(index: float) -> Expression:
    if math.isnan(index):
        return make_integer(MISSING_LEVEL)
    return make_integer(_INVALID_LEVEL if math.isinf(index) else int(index))
