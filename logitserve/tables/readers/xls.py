"""What calamine does not report about a sheet of an .xls workbook: its size before it is loaded, and its formats."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import xlrd

from logitserve.tables.readers.xlsx import SheetMetadata, is_percent_format


@contextmanager
def _convert_errors() -> Iterator[None]:
    """On a corrupt file, xlrd raises whatever its parser happens to run into."""
    try:
        yield
    except Exception as error:
        raise ValueError(str(error)) from None


class XlsInspector:
    def __init__(self, file: IO[bytes]) -> None:
        with _convert_errors():
            self._book = xlrd.open_workbook(
                file_contents=file.read(), logfile=io.StringIO(), formatting_info=True, ragged_rows=True, on_demand=True
            )
        self.sheet_names: list[str] = self._book.sheet_names()
        formats = {key for key, each in self._book.format_map.items() if is_percent_format(each.format_str or "")}
        self._percent_styles = {index for index, style in enumerate(self._book.xf_list) if style.format_key in formats}

    def inspect_sheet(self, name: str) -> SheetMetadata:
        with _convert_errors():
            sheet, metadata = self._book.sheet_by_name(name), SheetMetadata()
        self._book.unload_sheet(name)
        metadata.hidden_rows = [row for row, info in sheet.rowinfo_map.items() if info.hidden]
        for row in range(sheet.nrows):
            for column, value in enumerate(sheet.row_values(row)):
                if value == "":
                    continue
                metadata.row_count, metadata.column_count = row + 1, max(metadata.column_count, column + 1)
                if isinstance(value, str):
                    metadata.text_length += len(value)
                elif sheet.cell_xf_index(row, column) in self._percent_styles:
                    metadata.percent_cells.append((row, column))
        return metadata
