"""Columns of any dtype: how Python values become one, and how one reads as text."""

import math
from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import orjson
import polars as pl

from logitserve.model.features import Integers
from logitserve.tables.readers.sheet import Percent

_MIXED_FIELDS = {
    "text": pl.String(),
    "number": pl.Float64(),
    "percent": pl.Float64(),
    "boolean": pl.Boolean(),
    "datetime": pl.Datetime("us"),
}
# A column of a sheet, of JSON or of Python objects may mix types. Each cell sets one field of this struct,
# except that a code with a value label sets two: a category reads its text, and a number its number.
MIXED = pl.Struct(_MIXED_FIELDS)

_DTYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(): pl.Null(),
    frozenset([str]): pl.String(),
    frozenset([bool]): pl.Boolean(),
    frozenset([int]): pl.Int64(),
    frozenset([float]): pl.Float64(),
    frozenset([date]): pl.Date(),
    frozenset([datetime]): pl.Datetime("us"),
    frozenset([date, datetime]): pl.Datetime("us"),
    frozenset([time]): pl.Time(),
    frozenset([timedelta]): pl.Duration("us"),
    frozenset([int, float]): pl.Float64(),
}
MAX_EXACT_INTEGER = 2**53
_SHORT_COLUMN_LENGTH = 200
_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date.min, date.max))
_TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_NULL_TEXT = pl.Series([None], dtype=pl.String)


def choose_dtype(types: Collection[type]) -> pl.DataType:
    """The dtype for values of these Python types."""
    return _DTYPES.get(frozenset(types) - {type(None)}, MIXED)


def build_column(values: Sequence[Any], dtype: pl.DataType | None = None) -> pl.Series:
    if dtype is None:
        dtype = choose_dtype(set(map(type, values)))
    if dtype != MIXED:
        column = pl.Series(values=values, dtype=dtype, strict=False)
        # An integer may overflow, or lose digits among floats.
        is_large = dtype == pl.Float64 and np.any(np.abs(column.to_numpy()) >= MAX_EXACT_INTEGER)
        if column.null_count() == values.count(None) and not (is_large and int in map(type, values)):
            return column
    fields: dict[str, list[Any]] = {name: [None] * len(values) for name in _MIXED_FIELDS}
    for index, value in enumerate(values):
        if value is not None:
            name, converted = _classify_value(value)
            fields[name][index] = converted
    return pl.DataFrame(fields, _MIXED_FIELDS).to_struct()


def build_labelled_column(codes: pl.Series, labels: pl.Series) -> pl.Series:
    nulls = pl.DataFrame(schema=_MIXED_FIELDS).clear(len(codes))
    return nulls.with_columns(text=labels, number=codes).to_struct()


def _classify_value(value: Any) -> tuple[str, Any]:
    """The field of `MIXED` that holds `value`, and `value` in that field's type."""
    match value:
        case Percent():
            return "percent", float(value)
        case bool() | np.bool_():
            return "boolean", bool(value)
        case float() | np.floating():
            return "number", None if math.isnan(value) else float(value)
        case int() | np.integer() if abs(int(value)) <= MAX_EXACT_INTEGER:
            return "number", float(value)
        case timedelta():
            return "number", value.total_seconds()
        case datetime() if value.tzinfo is None:
            return "datetime", value
        case date() if not isinstance(value, datetime):
            return "datetime", datetime.combine(value, time())
        case list() | dict():
            return "text", orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
        case _:
            return "text", str(value)


def find_common_dtype(dtypes: Collection[pl.DataType]) -> pl.DataType:
    """One dtype for a column whose partitions differ: `MIXED` unless they hold the same kind of value."""
    distinct = list(dict.fromkeys(dtype for dtype in dtypes if dtype != pl.Null))
    if len(distinct) <= 1:
        return distinct[0] if distinct else pl.Null()
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in distinct):
        return pl.String()
    time_zones = {dtype.time_zone if isinstance(dtype, pl.Datetime) else dtype for dtype in distinct}
    if len(time_zones) == 1 or all(dtype.is_numeric() for dtype in distinct):
        return pl.concat([pl.DataFrame(schema={"": dtype}) for dtype in distinct], how="vertical_relaxed").dtypes[0]
    return MIXED


def cast_column(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """`dtype` comes from `find_common_dtype`."""
    if column.dtype == dtype:
        return column
    return build_column(column.to_list(), MIXED).alias(column.name) if dtype == MIXED else column.cast(dtype)


def make_null_text(length: int) -> pl.Series:
    return _NULL_TEXT.new_from_index(0, length) if length else _NULL_TEXT.clear()


def format_text(column: pl.Series) -> pl.Series:
    """Return each cell as text: 3.0 as `3`, a date in ISO 8601, a duration in seconds, and a null or NaN as ""."""
    text = format_nullable_text(column)
    return text.fill_null("") if text.has_nulls() else text


def format_nullable_text(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype == pl.String:
        return column
    if isinstance(dtype, pl.BaseExtension):
        return format_nullable_text(column.ext.storage())
    if dtype == MIXED:
        fields = column.struct.unnest()
        percent = format_nullable_text((fields["percent"] * 100).round_sig_figs(15)) + "%"
        others = [format_nullable_text(fields[name]) for name in _MIXED_FIELDS if name != "percent"]
        return pl.select(pl.coalesce(percent, *others)).to_series().alias(column.name)
    if isinstance(dtype, pl.Duration):
        return format_nullable_text(column.dt.total_seconds(fractional=True))
    if dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if has_extreme_dates(column):
        is_extreme = _find_extreme_dates(column)
        ordinary = format_nullable_text(column.clone().set(is_extreme, None))
        return column.to_physical().cast(pl.String).zip_with(is_extreme, ordinary)
    if isinstance(dtype, pl.Datetime):
        offset = "%:z" if dtype.time_zone else ""
        return column.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{offset}").str.strip_suffix(" 00:00:00")
    if dtype.is_temporal():
        return column.dt.to_string("iso")
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        cells = [None if cell is None else _format_object(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column.cast(pl.String)


def has_extreme_dates(column: pl.Series) -> bool:
    """Whether any date is outside the years 1 to 9999, as a database's `infinity` is. Its text is its integer."""
    return column.dtype in (pl.Date, pl.Datetime) and _find_extreme_dates(column).any()


def _find_extreme_dates(column: pl.Series) -> pl.Series:
    days = column.to_physical() // _TICKS_PER_DAY.get(getattr(column.dtype, "time_unit", ""), 1)
    return ~days.is_between(_FIRST_DAY, _LAST_DAY).fill_null(True)


def _format_object(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return orjson.dumps(value, default=str).decode() if isinstance(value, list | dict) else str(value)


def factorize_column(column: pl.Series) -> tuple[list[str], Integers]:
    """The distinct cells as text, and each row's index among them."""
    if len(column) <= _SHORT_COLUMN_LENGTH:  # A dict is quicker here than the fixed cost of a polars query.
        indices: dict[str, int] = {}
        codes = [indices.setdefault(cell or "", len(indices)) for cell in format_nullable_text(column).to_list()]
        return list(indices), np.array(codes, np.intp)
    text = format_text(column)
    # The first cells of a category usually have all of its levels, which saves hashing each cell twice.
    for cells in (text.head(_SHORT_COLUMN_LENGTH * 5), text):
        distinct = cells.unique(maintain_order=True)
        if 10 * len(distinct) < len(cells) or len(cells) == len(text):
            encoded = text.cast(pl.Enum(distinct), strict=False)
            if not encoded.has_nulls():
                break
    return distinct.to_list(), encoded.to_physical().to_numpy().astype(np.intp)
