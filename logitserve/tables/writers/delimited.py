"""CSV output, in UTF-8."""

import codecs
import csv
import io
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import IO

import polars as pl

from logitserve.tables.cells import MIXED, format_nullable_text
from logitserve.tables.formulas import escape_formulas
from logitserve.tables.table import build_frame


@dataclass(frozen=True)
class CsvWriter:
    names: list[str]
    input_column_count: int
    delimiter: str = ","
    has_decimal_comma: bool = False
    has_bom: bool = False

    def encode_frame(self, frame: pl.DataFrame, number_columns: Collection[int] = ()) -> bytes:
        columns = frame.get_columns()
        columns[: self.input_column_count] = map(self._format_column, columns[: self.input_column_count])
        escaped = [column if i in number_columns else escape_formulas(column) for i, column in enumerate(columns)]
        output = io.BytesIO()
        build_frame(escaped).write_csv(
            output, include_header=False, separator=self.delimiter, decimal_comma=self.has_decimal_comma
        )
        return output.getvalue()

    def _format_column(self, column: pl.Series) -> pl.Series:
        if isinstance(column.dtype, pl.String) or column.dtype.is_integer():
            return column
        if not self.has_decimal_comma or not (column.dtype.is_numeric() or column.dtype == MIXED):
            return format_nullable_text(column)
        text = format_nullable_text(column)
        is_text = column.struct.field("text").is_not_null() if column.dtype == MIXED else text.is_null()
        return text.zip_with(is_text, text.str.replace(".", ",", literal=True))

    def write_file(self, parts: Iterable[bytes], file: IO[bytes]) -> None:
        header = io.StringIO()
        csv.writer(header, delimiter=self.delimiter).writerow(escape_formulas(pl.Series(self.names)).to_list())
        file.write((codecs.BOM_UTF8 if self.has_bom else b"") + header.getvalue().removesuffix("\r\n").encode() + b"\n")
        file.writelines(parts)
