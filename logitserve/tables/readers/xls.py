"""An .xls workbook. xlrd reads it, since calamine does not report which cells are percentages."""

import io
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import xlrd

from logitserve.tables.readers.sheet import Percent, Sheet, is_percent_format

_DURATION_FORMAT = re.compile(r"\[(h+|m+|s+)]", re.IGNORECASE)


class XlsWorkbook:
    def __init__(self, content: bytes) -> None:
        self._book = xlrd.open_workbook(
            file_contents=content, logfile=io.StringIO(), formatting_info=True, ragged_rows=True
        )
        codes = {key: each.format_str or "" for key, each in self._book.format_map.items()}
        self._format_codes = [codes.get(style.format_key, "") for style in self._book.xf_list]
        self.visibility = {sheet.name: not sheet.visibility for sheet in self._book.sheets()}

    def load_sheet(self, name: str, reserve_cells: Callable[[int, int], None]) -> Sheet:
        source = self._book.sheet_by_name(name)
        # A cell that only has a format does not extend the sheet.
        cells = {
            (row, column): self._convert_cell(cell)
            for row in range(source.nrows)
            for column, cell in enumerate(source.row(row))
            if cell.value != ""
        }
        row_count, column_count = (max((key[axis] + 1 for key in cells), default=0) for axis in (0, 1))
        reserve_cells(row_count, column_count)
        return Sheet(
            [[cells.get((row, column)) for column in range(column_count)] for row in range(row_count)],
            [((top, left), (bottom - 1, right - 1)) for top, bottom, left, right in source.merged_cells],
            [row for row, info in source.rowinfo_map.items() if info.hidden],
        )

    def _convert_cell(self, cell: Any) -> Any:
        code = self._format_codes[cell.xf_index]
        match cell.ctype:
            case xlrd.XL_CELL_BOOLEAN:
                return bool(cell.value)
            case xlrd.XL_CELL_ERROR:
                return xlrd.error_text_from_code[cell.value]
            case xlrd.XL_CELL_DATE | xlrd.XL_CELL_NUMBER if _DURATION_FORMAT.search(code):
                return timedelta(days=cell.value)
            case xlrd.XL_CELL_DATE:
                moment = xlrd.xldate_as_datetime(cell.value, self._book.datemode)
                return moment.time() if cell.value < 1 else moment.date() if cell.value.is_integer() else moment
            case xlrd.XL_CELL_NUMBER if is_percent_format(code):
                return Percent(cell.value)
            case _:
                return cell.value
