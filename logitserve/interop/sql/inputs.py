"""The validator in SQL: from a table's columns to `values`, with NULL for a missing one, and the row's error."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence

from sqlglot import exp

from logitserve.interop.sql.expressions import (
    Expression,
    Stage,
    cast_to,
    make_case,
    make_coalesce,
    make_column,
    make_difference,
    make_integer,
    make_null_test,
    make_number,
    make_text,
)
from logitserve.model.features import Category, Feature, Number
from logitserve.model.names import normalize_level
from logitserve.model.validation import INTEGER_TOLERANCE

ERROR_COLUMN = "_ls_error"
_INVALID_NUMBER = 1e300
_INVALID_LEVEL, _MISSING_LEVEL = -2, -1
_WHITESPACE = "\t\n\r\xa0"


def get_value_column(index: int) -> str:
    return f"_ls_value_{index}"


def build_input_stages(features: Sequence[Feature], columns: Sequence[Expression], dialect: str) -> list[Stage]:
    cells: Stage = {}
    keys: Stage = {}
    decoded: Stage = {}
    values: Stage = {}
    errors = []
    for index, (feature, column) in enumerate(zip(features, columns, strict=True)):
        text, exact, key, decoded_name = (f"_ls_{name}_{index}" for name in ("text", "exact", "key", "decoded"))
        if isinstance(feature, Category):
            cells |= {text: cast_to(column, "text"), exact: _match_exactly(feature, cast_to(column, "text"))}
            keys[key] = make_case([(make_null_test(make_column(exact)), _normalize_text(feature, make_column(text)))])
            decoded[decoded_name] = make_coalesce(make_column(exact), _match_key(feature, make_column(key)))
        else:
            cells[decoded_name] = _decode_number(feature, column, dialect)
        value = make_column(decoded_name)
        is_given, is_missing = _classify_value(feature, value, dialect)
        values[get_value_column(index)] = make_case([(is_given, value)])
        is_valid = exp.or_(is_given, is_missing) if feature.nullable else is_given
        is_invalid = exp.Not(this=make_coalesce(is_valid, exp.false()))
        errors.append((is_invalid, make_text(f"{feature.name} must be {feature.expectation}.")))
    return [cells, keys, decoded, values | {ERROR_COLUMN: make_case(errors)}]


def _classify_value(feature: Feature, value: Expression, dialect: str) -> tuple[Expression, Expression]:
    """The conditions that it is a valid value, and that it is a missing one."""
    if isinstance(feature, Category):
        return value >= 0, value.eq(_MISSING_LEVEL)
    conditions = [value.between(*map(make_number, feature.bounds))]
    missing_conditions = [make_null_test(value)]
    if feature.whole:
        conditions.append(exp.Abs(this=make_difference(value, exp.Round(this=value))) <= make_number(INTEGER_TOLERANCE))
    if sentinels := [make_number(sentinel) for sentinel in feature.sentinels if math.isfinite(sentinel)]:
        missing_conditions.append(_make_membership_test(value, sentinels))
        conditions.append(exp.Not(this=_make_membership_test(value, sentinels)))
    if dialect != "sqlite":  # SQLite has no NaN. BigQuery's differs from itself, and elsewhere it equals itself.
        missing_conditions.append(
            value.neq(value) if dialect == "bigquery" else value.eq(cast_to(make_text("NaN"), "double"))
        )
    return exp.and_(*conditions), exp.or_(*missing_conditions)


def _decode_number(feature: Number, column: Expression, dialect: str) -> Expression:
    if dialect == "sqlite":  # Its CAST reads any text as a number, but its comparison converts only numeric text.
        number = make_case([(cast_to(column, "double").eq(column), cast_to(column, "double"))])
    elif dialect in ("postgres", "snowflake"):  # They have no TRY_CAST of any type, so other text fails the query.
        return cast_to(column, "double")
    else:
        number = exp.TryCast(this=column, to=exp.DataType.build("double"))
    text = exp.Lower(this=exp.Trim(this=cast_to(column, "text")))
    is_text_given = exp.Not(
        this=_make_membership_test(text, [make_text(each.lower()) for each in ("", *feature.missing)])
    )
    return make_coalesce(number, make_case([(is_text_given, make_number(_INVALID_NUMBER))]))


def _make_membership_test(value: Expression, members: list[Expression]) -> Expression:
    """DuckDB plans a long IN as a join, which reorders the rows and can make the planner's time explode."""
    return exp.paren(exp.or_(*map(value.eq, members)))


def _match_exactly(feature: Category, text: Expression) -> Expression:
    """The level's index, or NULL. Padding is tried here only where normalising would make two levels alike."""
    branches = [(make_text(level), make_integer(index)) for index, level in enumerate(feature.levels)]
    is_ambiguous = len(set(map(normalize_level, feature.levels))) < len(feature.levels)
    return make_case(branches, make_case(branches, subject=exp.Trim(this=text)) if is_ambiguous else None, subject=text)


def _normalize_text(feature: Category, text: Expression) -> Expression:
    """`normalize_level`, as far as the feature's levels can tell. NULL becomes blank."""
    key = text
    for old, new in _list_replacements(feature):
        key = exp.Replace(this=key, expression=make_text(old), replacement=make_text(new))
    key = exp.Lower(this=exp.Trim(this=key))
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
    """The index for normalised text. `Category.get_index` decides what each spelling means."""
    indices = {"": math.nan}
    key_counts = Counter(map(normalize_level, feature.levels))
    for level in [*key_counts, *map(normalize_level, feature.missing)]:
        spellings = [each for each in (level, f"{level}.", f"{level}.0", f"+{level}") if normalize_level(each) == level]
        indices |= dict.fromkeys(spellings, math.inf if key_counts[level] > 1 else feature.get_index(level))
    if feature.type == "boolean":
        indices |= {text: feature.get_index(text[0] == "1") for text in ("0", "1", "0.0", "1.0")}
    branches = [(make_text(spelling), _encode_index(index)) for spelling, index in indices.items()]
    return make_case(branches, _encode_index(len(feature.levels) if feature.pooled else math.inf), subject=key)


def _encode_index(index: float) -> Expression:
    if math.isnan(index):
        return make_integer(_MISSING_LEVEL)
    return make_integer(_INVALID_LEVEL if math.isinf(index) else int(index))
