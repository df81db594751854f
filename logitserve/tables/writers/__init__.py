"""One writer for each output format."""

from collections.abc import Collection, Iterable
from typing import IO, Any, Protocol

import polars as pl

from logitserve.tables.options import OutputFormat, WriteOptions
from logitserve.tables.table import Table


class Writer(Protocol):
    """A picklable value. `encode_frame` may run in another thread or on a worker; `write_file` gets its results."""

    def encode_frame(self, frame: pl.DataFrame, number_columns: Collection[int]) -> Any:
        """`number_columns` are known to hold only plain numbers, and so no formula."""

    def write_file(self, parts: Iterable[Any], file: IO[bytes]) -> None: ...


def create_writer(output_format: OutputFormat, names: list[str], table: Table, options: WriteOptions) -> Writer:
    """Each format imports its library only when it is used."""
    if output_format == "xlsx":
        from logitserve.tables.writers.workbook import WorkbookWriter

        return WorkbookWriter(names, table.decoder if table.delimiter else None)
    if output_format == "parquet":
        from logitserve.tables.writers.parquet import ParquetWriter

        return ParquetWriter(names)
    from logitserve.tables.writers.delimited import CsvWriter

    if options.dialect == "standard":
        return CsvWriter(names, table.column_count)
    has_decimal_comma = table.decoder.decimal == "comma"
    delimiter = (table.delimiter or "").strip(" ") or (";" if has_decimal_comma else ",")
    return CsvWriter(names, table.column_count, delimiter, has_decimal_comma, has_bom=True)
