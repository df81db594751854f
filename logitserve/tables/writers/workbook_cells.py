"""A column as the XML of a sheet's cells. Each is the part of its element after `<c r="A1"`, and null if empty."""

import polars as pl

from logitserve.exceptions import LimitExceededError
from logitserve.tables.cells import MIXED, format_nullable_text, has_extreme_dates
from logitserve.tables.decoder import Decoder

NUMBER_FORMATS = {
    "percent": "0.0#%",
    "date": "yyyy-mm-dd",
    "datetime": "yyyy-mm-dd hh:mm:ss",
    "time": "hh:mm:ss",
    "duration": "[h]:mm:ss",
}

_MAX_DIGIT_COUNT = 15  # that a spreadsheet keeps
_MAX_TEXT_LENGTH = 32_767
_UNIX_EPOCH_SERIAL = 25_569
_FIRST_SERIAL = 61  # 1 March 1900. Spreadsheets disagree about earlier days.
_MICROSECONDS_PER_DAY = 86_400 * 10**6
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"} | {
    chr(code): f"_x{code:04X}_" for code in [*range(32), 0xFFFE, 0xFFFF] if chr(code) not in "\t\n\r"
}


def encode_cells(column: pl.Series, decoder: Decoder | None) -> pl.Series:
    """With a `decoder`, strings that are plain numbers become numbers. A value that no cell type holds is text."""
    if column.dtype == MIXED:
        fields = column.struct.unnest()
        others = (encode_cells(field, None) for field in fields.drop("percent"))
        return pl.select(pl.coalesce(_encode_numbers(fields["percent"], "percent"), *others)).to_series()
    typed = _encode_plain_numbers(column, decoder) if decoder and column.dtype == pl.String else _encode_typed(column)
    if typed is None:
        return _encode_text(format_nullable_text(column))
    if typed.null_count() == column.null_count():
        return typed
    return typed.fill_null(_encode_text(format_nullable_text(column)))


def _encode_typed(column: pl.Series) -> pl.Series | None:
    dtype = column.dtype
    if dtype == pl.Boolean:
        return ' t="b"><v>' + column.cast(pl.Int8).cast(pl.String) + "</v></c>"
    if dtype.is_numeric():
        values = column.cast(pl.Float64)
        is_inexact = ~values.is_finite() if dtype.is_float() else values.abs() >= 10**_MAX_DIGIT_COUNT
        return _encode_numbers(column).set(is_inexact, None)
    if dtype == pl.Duration:
        return _encode_numbers(column.dt.total_days(fractional=True), "duration")
    if dtype == pl.Time:
        return _encode_numbers(column.to_physical() / (1_000 * _MICROSECONDS_PER_DAY), "time")
    if dtype.is_temporal() and not getattr(dtype, "time_zone", None) and not has_extreme_dates(column):
        microseconds = column.dt.epoch("us")
        serials = microseconds / _MICROSECONDS_PER_DAY + _UNIX_EPOCH_SERIAL
        dates, moments = _encode_numbers(serials.round(), "date"), _encode_numbers(serials, "datetime")
        return dates.zip_with(microseconds % _MICROSECONDS_PER_DAY == 0, moments).set(serials < _FIRST_SERIAL, None)
    return None


def _encode_plain_numbers(text: pl.Series, decoder: Decoder) -> pl.Series | None:
    """A number must keep all that the text says: 5 and 2.5 do, but not 007, nor 7.10 among decimal commas."""
    is_plain = text.str.contains(r"^(0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)[.,][0-9]+)$")
    if not is_plain.any():
        return None
    numbers = decoder.decode_numbers(text)
    values = pl.Series(numbers.values)
    is_plain &= values.is_finite() & (text.str.len_bytes() <= _MAX_DIGIT_COUNT)
    if decoder.decimal == "comma" or numbers.code_count:
        is_plain &= ~text.str.contains("." if decoder.decimal == "comma" else ",", literal=True)
    return _encode_numbers(values.set(~is_plain.fill_null(False), None))


def _encode_numbers(values: pl.Series, number_format: str | None = None) -> pl.Series:
    style = f' s="{list(NUMBER_FORMATS).index(number_format) + 1}"' if number_format else ""
    return f"{style}><v>" + format_nullable_text(values) + "</v></c>"


def _encode_text(text: pl.Series) -> pl.Series:
    lengths = text.str.len_chars()
    if (lengths > _MAX_TEXT_LENGTH).any():
        raise LimitExceededError(f"A cell of a workbook holds only {_MAX_TEXT_LENGTH:,} characters. Write CSV instead.")
    escaped = text.str.replace_all(r"_(x[0-9A-Fa-f]{4})", "_x005F_${1}").str.replace_many(_ESCAPES)
    return (' t="inlineStr"><is><t xml:space="preserve">' + escaped + "</t></is></c>").set(lengths == 0, None)
