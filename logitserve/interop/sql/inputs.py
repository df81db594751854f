"""The validator in SQL: from a table's columns to `values`, with NULL for a missing one, and the row's error."""

import math
from collections.abc import Sequence
from typing import NamedTuple, assert_never

from sqlglot import exp

from logitserve.interop.sql.dates import build_date_stages
from logitserve.interop.sql.expressions import (
    Expression,
    Stage,
    cast_to,
    make_case,
    make_coalesce,
    make_column,
    make_difference,
    make_membership_test,
    make_null_test,
    make_number,
    make_text,
    merge_stages,
)
from logitserve.interop.sql.levels import MISSING_LEVEL, build_level_stages
from logitserve.model.features import MISSING_NUMBERS, Category, Date, Feature, Number
from logitserve.model.validation import INTEGER_TOLERANCE

ERROR_COLUMN = "_ls_error"
_INVALID_NUMBER = 1e300


class _DecodedField(NamedTuple):
    stages: list[Stage]
    value: Expression
    is_given: Expression  # whether `value` is valid and not missing
    is_missing: Expression


def get_value_column(index: int) -> str:
    return f"_ls_value_{index}"


def build_input_stages(features: Sequence[Feature], columns: Sequence[Expression], dialect: str) -> list[Stage]:
    pipelines, errors = [], []
    values: Stage = {}
    for index, (feature, column) in enumerate(zip(features, columns, strict=True)):
        stages, value, is_given, is_missing = _decode_field(feature, column, f"_ls_input_{index}", dialect)
        pipelines.append(stages)
        values[get_value_column(index)] = make_case([(is_given, value)])
        is_valid = exp.or_(is_given, is_missing) if feature.nullable else is_given
        is_invalid = exp.Not(this=make_coalesce(is_valid, exp.false()))
        errors.append((is_invalid, make_text(f"{feature.name} must be {feature.expectation}.")))
    return [*merge_stages(pipelines), values | {ERROR_COLUMN: make_case(errors)}]


def _decode_field(feature: Feature, column: Expression, prefix: str, dialect: str) -> _DecodedField:
    match feature:
        case Number():
            stages = [{prefix: _decode_number(feature, column, dialect)}]
            return _DecodedField(stages, make_column(prefix), *_classify_number(feature, make_column(prefix), dialect))
        case Category():
            stages, index = build_level_stages(feature, column, prefix)
            return _DecodedField(stages, index, index >= 0, index.eq(MISSING_LEVEL))
        case Date():
            stages, seconds = build_date_stages(feature, column, prefix, dialect)
            stages[0][prefix] = make_coalesce(_test_missing_text(feature, column), exp.true())
            is_given = exp.and_(exp.not_(make_null_test(seconds)), exp.not_(make_column(prefix)))
            return _DecodedField(stages, seconds, is_given, make_column(prefix))
        case _:
            assert_never(feature)


def _classify_number(feature: Number, value: Expression, dialect: str) -> tuple[Expression, Expression]:
    """The conditions that it is a valid value, and that it is a missing one."""
    is_given = value.between(*map(make_number, feature.bounds))
    missing_conditions = [make_null_test(value)]
    if feature.whole:
        is_given &= exp.Abs(this=make_difference(value, exp.Round(this=value))) <= make_number(INTEGER_TOLERANCE)
    if feature.special:
        is_given |= make_membership_test(value, list(map(make_number, feature.special)))
    if sentinels := [make_number(sentinel) for sentinel in feature.sentinels if math.isfinite(sentinel)]:
        missing_conditions.append(make_membership_test(value, sentinels))
        is_given &= exp.Not(this=make_membership_test(value, sentinels))
    if dialect != "sqlite":  # SQLite has no NaN. BigQuery's differs from itself, and elsewhere it equals itself.
        missing_conditions.append(
            value.neq(value) if dialect == "bigquery" else value.eq(cast_to(make_text("NaN"), "double"))
        )
    return is_given, exp.or_(*missing_conditions)


def _decode_number(feature: Number, column: Expression, dialect: str) -> Expression:
    if dialect == "sqlite":  # Its CAST reads any text as a number, but its comparison converts only numeric text.
        number = make_case([(cast_to(column, "double").eq(column), cast_to(column, "double"))])
    elif dialect in ("postgres", "snowflake"):  # They have no TRY_CAST of any type, so other text fails the query.
        return cast_to(column, "double")
    else:
        number = exp.TryCast(this=column, to=exp.DataType.build("double"), safe=True)  # Spark needs `safe`.
    is_text_given = exp.Not(this=_test_missing_text(feature, column))
    return make_coalesce(number, make_case([(is_text_given, make_number(_INVALID_NUMBER))]))


def _test_missing_text(feature: Feature, column: Expression) -> Expression:
    """NULL if `column` is NULL."""
    spellings = dict.fromkeys(each.lower() for each in (*MISSING_NUMBERS, *feature.missing))
    return make_membership_test(exp.Lower(this=exp.Trim(this=cast_to(column, "text"))), list(map(make_text, spellings)))
