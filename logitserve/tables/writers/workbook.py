"""Workbook output. Numbers, percentages, booleans and dates keep their types, and text never runs as a formula."""

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl
import xlsxwriter

from logitserve.exceptions import LimitExceededError
from logitserve.tables.cells import MIXED, format_nullable_text, has_extreme_dates
from logitserve.tables.decoder import Decoder
from logitserve.tables.readers.sheet import Percent

_PLAIN_NUMBER = re.compile(r"(?=.{1,15}$)(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)(?P<mark>[.,])[0-9]+)")
_NUMBER_FORMATS = {
    Percent: "0.0#%",
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_MAX_EXACT_INTEGER = 10**15


@dataclass(frozen=True)
class WorkbookWriter:
    names: list[str]
    decoder: Decoder | None  # of an input of delimited text, whose numbers are strings

    def encode_frame(self, frame: pl.DataFrame, number_columns: Collection[int]) -> pl.DataFrame:
        return frame

    def write_file(self, parts: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
        with TemporaryDirectory() as directory:
            book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": directory})
            sheet = book.add_worksheet("scored")
            try:
                self._write_sheet(book, sheet, parts)
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None  # the OSError
            finally:
                with suppress(OSError):  # After a failure, the rows' temporary file is still open.
                    sheet.row_data_fh.close()

    def _write_sheet(self, book: Any, sheet: Any, parts: Iterable[pl.DataFrame]) -> None:
        formats = {kind: book.add_format({"num_format": code}) for kind, code in _NUMBER_FORMATS.items()}
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(self.names):
            sheet.set_column(column, column, min(max(len(name) + 2, 11), 40))
            _write_text(sheet, 0, column, name)
        rows = (cells for part in parts for cells in zip(*map(self._list_values, part), strict=True))
        for row, cells in enumerate(rows, start=1):
            for column, value in enumerate(cells):
                if value is not None and value != "" and _write_cell(sheet, row, column, value, formats):
                    raise LimitExceededError(
                        f"Row {row + 1:,} does not fit in a workbook, which holds 1,048,576 rows and "
                        "32,767 characters a cell. Write CSV instead."
                    )

    def _list_values(self, column: pl.Series) -> list[Any]:
        dtype = column.dtype
        if dtype == MIXED:
            return [cell and _get_mixed_value(cell) for cell in column.to_list()]
        if dtype == pl.String and self.decoder:
            numbers = self.decoder.decode_numbers(column)
            marks = "," if self.decoder.decimal == "comma" else "." if numbers.code_count else ".,"
            return [
                number if math.isfinite(number) and _is_plain_number(cell, marks) else cell
                for cell, number in zip(column.to_list(), numbers.values.tolist(), strict=True)
            ]
        is_local_time = dtype.is_temporal() and not getattr(dtype, "time_zone", None) and not has_extreme_dates(column)
        if dtype == pl.Boolean or dtype.is_numeric() or is_local_time:
            return column.to_list()
        return format_nullable_text(column).to_list()


def _is_plain_number(text: str, decimal_marks: str) -> bool:
    """Whether a number would keep all that the text says: 5 and 2.5 do, but not 007."""
    match = _PLAIN_NUMBER.fullmatch(text)
    return match is not None and (match["mark"] or "") in decimal_marks


def _get_mixed_value(fields: dict[str, Any]) -> Any:
    if fields["percent"] is not None:
        return Percent(fields["percent"])
    return next((value for value in fields.values() if value is not None), None)


def _write_cell(sheet: Any, row: int, column: int, value: Any, formats: dict[type, Any]) -> int:
    """Returns xlsxwriter's status, which is 0 on success."""
    match value:
        case float() if math.isfinite(value):
            return int(sheet.write_number(row, column, value, formats.get(type(value))))
        case float() if math.isnan(value):
            return 0
        case bool():
            return int(sheet.write_boolean(row, column, value))
        case int() | Decimal() if abs(float(value)) < _MAX_EXACT_INTEGER:
            return int(sheet.write_number(row, column, value))
        case date() | time() | timedelta() if getattr(value, "year", 1900) >= 1900:
            kind = date if isinstance(value, datetime) and value.time() == time() else type(value)
            return int(sheet.write_datetime(row, column, value, formats[kind]))
        case _:
            return _write_text(sheet, row, column, str(value))


def _write_text(sheet: Any, row: int, column: int, text: str) -> int:
    if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for its own markup
        return int(sheet.write_rich_string(row, column, text[0], text[1], text[2:]))
    return int(sheet.write_string(row, column, text))
