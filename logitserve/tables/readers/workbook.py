"""An Excel sheet as typed columns. The cells of an upload are loaded in the child process."""

from functools import partial
from itertools import islice

import polars as pl

from logitserve.messages import MessageLike
from logitserve.tables.cells import build_column, format_text
from logitserve.tables.readers.child_process import call_in_child
from logitserve.tables.readers.header import SAMPLE_CELL_COUNT, Header, Record, drop_repeated_headers, find_header
from logitserve.tables.readers.input_file import InputFile
from logitserve.tables.readers.sheet import UNCALCULATED, Sheet, is_blank_row
from logitserve.tables.readers.sheet_selection import SelectedSheet, SheetSelector
from logitserve.tables.table import Contents, RecordBatch, build_frame

_MAX_HEADER_ROW_COUNT = 5


def read_file(file: InputFile) -> Contents:
    options, limits = file.options, file.limits
    selector = SheetSelector(file.source, options.sheet, options.skip_rows, file.expected, limits)
    select_sheet = partial(selector.select_sheet, file.stream.read())
    selected = call_in_child(select_sheet, file.source, limits) if limits else select_sheet()
    sheet, records = selected.sheet, _format_records(selected)
    header = find_header(records, file.source, options, file.expected)
    if not options.columns:
        _extend_header(header, records, sheet)

    contents = Contents.from_batch(header.names, drop_repeated_headers(_build_batch(sheet, header, file), header.names))
    contents.sheet = selected.name
    contents.sheets = [name for name, is_visible in selected.visibility.items() if is_visible]
    if options.sheet is None and len(selected.visibility) > 1:
        contents.notes.append(f"Read the sheet {selected.name!r}, of {len(selected.visibility)} sheets.")
    contents.notes += header.notes + _list_notes(sheet, header.first_line - 1)
    return contents


def _format_records(selected: SelectedSheet) -> list[Record]:
    width = max(1, selected.sheet.column_count)
    rows = dict(islice(selected.first_rows.items(), 10 + SAMPLE_CELL_COUNT // width))
    texts = format_text(build_column([cell for row in rows.values() for cell in row])).to_list()
    return [Record(line, line + 1, texts[index * width : (index + 1) * width]) for index, line in enumerate(rows)]


def _extend_header(header: Header, records: list[Record], sheet: Sheet) -> None:
    """A header cell that is merged downwards makes a header of several rows. A column's lowest text is its name."""
    index = header.first_line - 2
    spans = [
        (top, bottom)
        for (top, left), (bottom, right) in sheet.merged_ranges
        if top <= index <= bottom < top + _MAX_HEADER_ROW_COUNT and top < bottom and left == right
    ]
    if not spans or header.names is None:
        return
    top, bottom = min(top for top, _ in spans), max(bottom for _, bottom in spans)
    for cells in (record.cells for record in records if top < record.line <= bottom + 1):
        header.names = [cell if cell.strip() else name for name, cell in zip(header.names, cells, strict=False)]
    header.first_line = bottom + 2


def _list_notes(sheet: Sheet, first_index: int) -> list[MessageLike]:
    notes: list[MessageLike] = []
    if sheet.uncalculated_ranges:
        line = sheet.uncalculated_ranges[0][0][0] + 1
        notes.append(f"Formulas with no calculated value, the first in row {line}, read as {UNCALCULATED}.")
    if hidden := [row for row in sheet.hidden_rows if first_index <= row < len(sheet.rows)]:
        notes.append(f"Hidden rows are read too, the first being row {hidden[0] + 1}.")
    if any(top >= first_index for (top, _), _ in sheet.merged_ranges):
        notes.append("Read each merged range as its value in every cell.")
    return notes


def _build_batch(sheet: Sheet, header: Header, file: InputFile) -> RecordBatch:
    count = header.column_count
    lines = [line for line in range(header.first_line, len(sheet.rows) + 1) if not is_blank_row(sheet.rows[line - 1])]
    if file.limits:
        file.limits.check_shape(len(lines), count)
    rows = [sheet.rows[line - 1] for line in lines]
    columns = [build_column(cells) for cells in islice(zip(*rows, strict=True), count)]
    columns += [build_column([None] * len(rows))] * (count - len(columns))
    errors = None
    if sheet.column_count > count:
        message = f"The row has a cell beyond the table's {count} columns."
        errors = pl.Series([None if is_blank_row(row[count:]) else message for row in rows], dtype=pl.String)
    return RecordBatch(build_frame(columns), file.source, pl.Series(lines, dtype=pl.Int64), errors)
