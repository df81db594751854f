"""Dates in SQL, as seconds since 1970, and the variables that derive from them.

Every database writes its dates and timestamps as ISO 8601 text, but no two share their date functions. So a date is
read from its text, with arithmetic alone, and the query that is checked in SQLite is that of every dialect.
"""

from collections.abc import Callable
from typing import assert_never

from sqlglot import exp

from logitserve.interop.sql.expressions import (
    Expression,
    Stage,
    cast_to,
    make_case,
    make_column,
    make_integer,
    make_membership_test,
    make_number,
    make_quotient,
    make_text,
    replace_text,
)
from logitserve.model.derived import EPOCH_WEEKDAY, DaysBetween, Derived, Hour, Month, Weekday
from logitserve.model.features import Date
from logitserve.model.features.date import SECONDS_PER_DAY

_EPOCH_DAY = 719_468  # from 1 March of the year 0. In a year that starts in March, the leap day comes last.
_DAYS_PER_ERA = 146_097  # of 400 years
_PADDING = "0000-01-01 00:00:00"
_ZONE_SHAPES = ["Z", *(sign + digits for sign in "+-" for digits in ("00", "0000", "00:00"))]


def build_date_stages(feature: Date, column: Expression, prefix: str, dialect: str) -> tuple[list[Stage], Expression]:
    """The stages, and the seconds, which are NULL unless the value is a valid date."""
    stages: list[Stage] = []
    add_column = _make_column_adder(stages, prefix)
    text = add_column(exp.Trim(this=_format_date(column, dialect)))
    shape = add_column(replace_text(text, [("T", " "), *((digit, "0") for digit in "123456789")]))
    zone = add_column(exp.Trim(this=_slice_text(shape, 17), expression=make_text(":.0"), position="LEADING"))
    clock_length = exp.Length(this=text) - exp.Length(this=zone)
    clock = add_column(make_case([(_test_shape(feature, shape, zone), _slice_text(text, 1, clock_length))]))
    padded = add_column(exp.DPipe(this=clock, expression=_slice_text(make_text(_PADDING), exp.Length(this=clock) + 1)))

    spans = {"year": (1, 4), "month": (6, 2), "day": (9, 2), "hour": (12, 2), "minute": (15, 2), "second": (18, 2)}
    stages.append({f"{prefix}_{name}": cast_to(_slice_text(padded, *span), "double") for name, span in spans.items()})
    year, month, day, hour, minute, second = map(make_column, stages[-1])
    days = add_column(_count_days(year, month, day))
    seconds = days * make_number(SECONDS_PER_DAY) + hour * 3600 + minute * 60 + second
    if feature.has_offset:
        zone_text = exp.Trim(this=_slice_text(text, exp.Length(this=clock) + 1))
        digits = add_column(replace_text(zone_text, [(":", ""), ("Z", "+00")]))
        hours, minutes = (
            cast_to(_slice_text(exp.DPipe(this=digits, expression=make_text("00")), start, 2), "double")
            for start in (2, 4)
        )
        sign = make_case([(_slice_text(digits, 1, 1).eq(make_text("-")), make_number(-1))], make_number(1))
        seconds -= sign * (hours * 3600 + minutes * 60)
    is_in_month = days < _count_days(year, month + 1, make_integer(1))
    is_valid = exp.and_(year >= 1, month.between(1, 12), day >= 1, is_in_month, hour < 24, minute < 60, second < 60)
    return stages, add_column(make_case([(is_valid, seconds)]))


def _format_date(column: Expression, dialect: str) -> Expression:
    """Spark's TIMESTAMP is an instant, but its cast to text omits the offset."""
    if dialect != "spark":
        return cast_to(column, "text")
    is_instant = exp.Typeof(this=column).eq(make_text("timestamp"))
    with_offset = exp.Anonymous(this="DATE_FORMAT", expressions=[column, make_text("yyyy-MM-dd HH:mm:ssxxx")])
    return make_case([(is_instant, with_offset)], cast_to(column, "text"))


def _test_shape(feature: Date, shape: Expression, zone: Expression) -> Expression:
    """`shape` is the text with 0 for each digit, and `zone` is what follows the seconds in it."""
    zones = _ZONE_SHAPES if feature.has_offset else ["", *_ZONE_SHAPES]
    is_timestamp = exp.and_(
        _slice_text(shape, 1, 16).eq(make_text("0000-00-00 00:00")),
        exp.or_(_slice_text(shape, 17).eq(zone), _slice_text(shape, 17, 3).eq(make_text(":00"))),
        make_membership_test(exp.Trim(this=zone), list(map(make_text, zones))),
    )
    is_date = make_membership_test(shape, [make_text("0000-00-00"), make_text("0000-00")])
    return is_timestamp if feature.has_offset else exp.or_(is_date, is_timestamp)


def _count_days(year: Expression, month: Expression, day: Expression) -> Expression:
    """Since 1970. Month 13 is January of the next year."""
    is_early = month <= 2
    year, month = make_case([(is_early, year - 1)], year), make_case([(is_early, month + 9)], month - 3)
    leap_days = _floor_divide(year, 4) - _floor_divide(year, 100) + _floor_divide(year, 400)
    return year * 365 + leap_days + _floor_divide(month * 153 + 2, 5) + day - (1 + _EPOCH_DAY)


def build_derived_stages(variable: Derived, seconds: list[Expression], prefix: str) -> tuple[list[Stage], Expression]:
    """The stages, and the variable. `seconds` has the value of each of its sources."""
    stages: list[Stage] = []
    add_column = _make_column_adder(stages, prefix)
    days = [_floor_divide(each, SECONDS_PER_DAY) for each in seconds]
    match variable:
        case Weekday():
            value = _compute_remainder(days[0] + EPOCH_WEEKDAY, 7)
        case Hour():
            value = _compute_remainder(_floor_divide(seconds[0], 3600), 24)
        case Month():
            day = add_column(_compute_remainder(days[0] + _EPOCH_DAY, _DAYS_PER_ERA))
            leap_days = _floor_divide(day, 1460) - _floor_divide(day, 36_524) + _floor_divide(day, _DAYS_PER_ERA - 1)
            year = add_column(_floor_divide(day - leap_days, 365))
            day_of_year = day - (year * 365 + _floor_divide(year, 4) - _floor_divide(year, 100))
            value = _compute_remainder(add_column(_floor_divide(day_of_year * 5 + 2, 153) + 2), 12)
        case DaysBetween():
            elapsed = make_quotient(seconds[1] - seconds[0], make_number(SECONDS_PER_DAY))
            value = days[1] - days[0] if variable.whole else elapsed
        case _:
            assert_never(variable)
    return stages, add_column(value)


def _make_column_adder(stages: list[Stage], prefix: str) -> Callable[[Expression], Expression]:
    """The function appends a stage of one column, and returns a reference to it."""

    def add_column(value: Expression) -> Expression:
        name = f"{prefix}_{len(stages)}"
        stages.append({name: value})
        return make_column(name)

    return add_column


def _slice_text(text: Expression, start: Expression, length: Expression = None) -> Expression:
    return exp.Substring(this=text, start=exp.convert(start), length=None if length is None else exp.convert(length))


def _floor_divide(value: Expression, divisor: int) -> Expression:
    return exp.Floor(this=make_quotient(value, make_number(divisor)))


def _compute_remainder(value: Expression, divisor: int) -> Expression:
    """It is never negative, unlike that of SQL's MOD."""
    return value - _floor_divide(value, divisor) * divisor
