"""An Excel sheet as typed columns."""

import io
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any
from xml.parsers.expat import ExpatError

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from logitserve.exceptions import InputError, LimitExceededError, LogitserveError, Problem, UnsupportedFormatError
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.names import format_list, normalize_name
from logitserve.tables.cells import Percent, build_column, format_text
from logitserve.tables.decoder import UNCALCULATED
from logitserve.tables.options import Limits, ReadOptions
from logitserve.tables.readers.header import (
    SAMPLE_CELL_COUNT,
    SAMPLE_ROW_COUNT,
    Header,
    Record,
    check_column_count,
    find_header,
)
from logitserve.tables.readers.xlsx import CellRange, SheetMetadata, XlsxInspector
from logitserve.tables.table import Contents, RecordBatch, build_frame, slice_batches

type Rows = list[list[Any]]

_MAX_CELL_COUNT = 200_000_000
_MAX_HEADER_ROW_COUNT = 5
_PARSER_ERRORS = (CalamineError, zipfile.BadZipFile, zlib.error, ExpatError, EOFError, RuntimeError, ValueError)


def read_workbook(
    content: bytes, source: str, options: ReadOptions, expected: Collection[str], limits: Limits | None
) -> Contents:
    try:
        workbook = _Workbook(content, source, limits)
        name, notes = workbook.choose_sheet(options.sheet, expected)
        rows, merged_ranges = workbook.load_rows(name)
    except LogitserveError:
        raise
    except (*_PARSER_ERRORS, LookupError) as error:
        raise UnsupportedFormatError(
            f"{source} does not open as an Excel workbook ({error}). Save it again as .xlsx."
        ) from None
    except BaseException as error:
        # The parser is Rust, whose panic is no Exception and cannot be imported.
        if type(error).__name__ not in ("OverflowError", "PanicException"):
            raise
        raise InputError(
            f"{source} has a cell that cannot be read, such as a date or time far out of range, which Excel shows "
            "as ####. Correct it, or save the sheet as CSV."
        ) from None

    header = find_header(list(_sample_records(rows, options.skip_rows)), source, options, expected)
    if not options.columns:
        _extend_header(header, rows, merged_ranges)
    notes += header.notes
    metadata = workbook.metadata[name]
    if metadata.uncalculated_ranges:
        line = metadata.uncalculated_ranges[0][0][0] + 1
        notes.append(f"Formulas with no calculated value, the first in row {line}, read as {UNCALCULATED}.")
    if hidden := [row for row in metadata.hidden_rows if row in range(header.first_line - 1, len(rows))]:
        notes.append(f"Hidden rows are read too, the first being row {hidden[0] + 1}.")
    if merged_ranges := [cells for cells in merged_ranges if cells[0][0] >= header.first_line - 1]:
        workbook.fill_ranges(rows, merged_ranges)
        notes.append("Read each merged range as its value in every cell.")
    batches = _build_batches(rows, header.first_line, header.column_count, source, limits)
    return Contents(
        header.names,
        batches[0],
        [[batch] for batch in batches],
        is_in_memory=True,
        sheet=name,
        sheets=workbook.visible,
        notes=notes,
    )


class _Workbook:
    """calamine allocates a sheet's whole rectangle, and a copy of a shared string for each cell that refers to it.

    So each sheet is inspected first, and all the sheets that are loaded share one budget.
    """

    def __init__(self, content: bytes, source: str, limits: Limits | None) -> None:
        self._source, self._limits = source, limits
        self._max_cell_count = _MAX_CELL_COUNT if limits is None else limits.max_sheet_cell_count
        self._cell_count = self._text_length = 0
        self.metadata: dict[str, SheetMetadata] = {}
        if content.startswith(b"PK"):
            self._inspect_sheet = XlsxInspector(io.BytesIO(content), limits).inspect_sheet
        else:
            from logitserve.tables.readers.xls import XlsInspector

            inspector = XlsInspector(io.BytesIO(content))
            self._inspect_sheet = inspector.inspect_sheet
            for name in inspector.sheet_names:  # calamine loads every sheet of this format at once
                self._check_sheet(name)
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self._names = [sheet.name for sheet in sheets]
        self.visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]

    def choose_sheet(self, name: str | None, expected: Collection[str]) -> tuple[str, list[MessageLike]]:
        """The named sheet; else, of the visible ones, the only one with cells, or with the most expected names."""
        if name is not None:
            if name not in self._names:
                message = f"{self._source} has no sheet {name!r}. Its sheets are: {format_list(self.visible)}."
                raise self._make_sheet_error(message, "unknown_sheet")
            return name, []
        candidates = [name for name in self.visible if self._check_sheet(name).row_count] or self.visible[:1]
        if len(candidates) > 1:
            counts = {name: self._count_names(name, expected) for name in candidates}
            candidates = [name for name, count in counts.items() if count == max(counts.values())]
        if len(candidates) != 1:
            sheets = format_list(self.visible or self._names)
            raise self._make_sheet_error(
                t"{self._source} has several sheets: {sheets}. Choose one with {Option('sheet')}.", "ambiguous_sheet"
            )
        note = f"Read the sheet {candidates[0]!r}, of {len(self._names)} sheets."
        return candidates[0], [note] if len(self._names) > 1 else []

    def load_rows(self, name: str) -> tuple[Rows, list[CellRange]]:
        metadata = self._check_sheet(name)
        check_column_count(metadata.column_count, self._source)
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=True)
        rows: Rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        column_count = max(metadata.column_count, len(rows[0]) if rows else 0)
        if metadata.uncalculated_ranges:  # calamine's rectangle leaves out a formula with no value
            rows += [[] for _ in range(metadata.row_count - len(rows))]
            for row in rows:
                row += [None] * (column_count - len(row))
        for (row_index, column_index), _ in metadata.uncalculated_ranges:
            rows[row_index][column_index] = UNCALCULATED
        self.fill_ranges(rows, [(first, last) for first, last in metadata.uncalculated_ranges if first != last])
        for row_index, column_index in metadata.percent_cells:
            for value in rows[row_index][column_index : column_index + 1] if row_index < len(rows) else []:
                if type(value) in (int, float):
                    rows[row_index][column_index] = Percent(value)
        return rows, sheet.merged_cell_ranges

    def fill_ranges(self, rows: Rows, ranges: list[CellRange]) -> None:
        """Copy the first cell of each range to its others."""
        self._cell_count = 0
        for (top, left), (bottom, right) in ranges:
            if top >= len(rows) or left >= len(rows[0]) or (value := rows[top][left]) is None:
                continue
            width = min(right + 1, len(rows[0])) - left
            cell_count = max(0, width * (bottom + 1 - top))
            added_count = max(0, bottom + 1 - len(rows)) * max(len(rows[0]), 4)
            self._reserve_cells(cell_count + added_count, cell_count * len(value) if isinstance(value, str) else 0)
            rows += [[None] * len(rows[0]) for _ in range(bottom + 1 - len(rows))]
            for row in rows[top : bottom + 1]:
                row[left : left + width] = [value] * width

    def _check_sheet(self, name: str) -> SheetMetadata:
        if name not in self.metadata:
            metadata = self.metadata[name] = self._inspect_sheet(name)
            # A row is a Python list, which takes as much memory as several cells.
            self._reserve_cells(metadata.row_count * max(metadata.column_count, 4), metadata.text_length)
        return self.metadata[name]

    def _reserve_cells(self, cell_count: int, text_length: int) -> None:
        self._cell_count += cell_count
        self._text_length += text_length
        if self._cell_count > self._max_cell_count:
            raise LimitExceededError(
                f"{self._source} spans over {self._max_cell_count:,} cells. Clear the cells outside the table, "
                "or save it as CSV."
            )
        if self._limits:
            self._limits.check_size(self._text_length)

    def _count_names(self, name: str, expected: Collection[str]) -> int:
        rows = self._book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=50)
        keys = ({normalize_name(str(cell)[:200]) for cell in filter(None, row)} for row in rows)
        return max((len(found.intersection(expected)) for found in keys), default=0)

    def _make_sheet_error(self, message: MessageLike, problem_type: str) -> InputError:
        return InputError(Problem(Message(message), problem_type, context={"sheets": self.visible}))


def _extend_header(header: Header, rows: Rows, merged_ranges: list[CellRange]) -> None:
    """A header cell that is merged downwards makes a header of several rows. A column's lowest text is its name."""
    index = header.first_line - 2
    spans = [
        (top, bottom)
        for (top, left), (bottom, right) in merged_ranges
        if top <= index <= bottom < min(len(rows), top + _MAX_HEADER_ROW_COUNT) and top < bottom and left == right
    ]
    if not spans or header.names is None:
        return
    top, bottom = min(top for top, _ in spans), max(bottom for _, bottom in spans)
    for record in _sample_records(rows[top : bottom + 1], 0):
        header.names = [cell if cell.strip() else name for name, cell in zip(header.names, record.cells, strict=False)]
    header.first_line = bottom + 2


def _is_blank(row: list[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in row)


def _build_column(cells: Any) -> pl.Series:
    """An error cell, such as #DIV/0!, is text and no missing value."""
    if CellError in set(map(type, cells)):
        cells = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
    return build_column(cells)


def _sample_records(rows: Rows, skip_count: int) -> Iterator[Record]:
    numbered = ((line, row) for line, row in enumerate(rows, start=1) if line > skip_count and not _is_blank(row))
    width = len(rows[0]) if rows else 1
    sample = list(islice(numbered, min(SAMPLE_ROW_COUNT, 10 + SAMPLE_CELL_COUNT // width)))
    texts = format_text(_build_column([cell for _, row in sample for cell in row])).to_list()
    for index, (line, _) in enumerate(sample):
        yield Record(line, line + 1, texts[index * width : (index + 1) * width])


def _build_batches(
    rows: Rows, first_line: int, column_count: int, source: str, limits: Limits | None
) -> list[RecordBatch]:
    lines = [line for line in range(first_line, len(rows) + 1) if not _is_blank(rows[line - 1])]
    if limits:
        limits.check_shape(len(lines), column_count)
    data = [rows[line - 1] for line in lines]
    columns = (
        _build_column([row[index] if index < len(row) else None for row in data]) for index in range(column_count)
    )
    message = f"The row has a cell beyond the table's {column_count} columns."
    errors = pl.Series([None if _is_blank(row[column_count:]) else message for row in data], dtype=pl.String)
    whole = RecordBatch(build_frame(columns), source, pl.Series(lines, dtype=pl.Int64), errors)
    return [
        replace(whole, frame=whole.frame[rows], positions=whole.lines[rows], parse_errors=errors[rows])
        for rows in slice_batches(len(lines), column_count)
    ]
