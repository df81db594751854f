"""From delimited text to record batches, a chunk of lines at a time. Cells stay strings, exactly as typed."""

import csv
import io
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import polars as pl

from logitserve.exceptions import InputError
from logitserve.model.names import truncate_text
from logitserve.tables.formulas import may_have_escapes, unescape_formulas
from logitserve.tables.limits import MAX_LINE_LENGTH, Limits
from logitserve.tables.readers.header import drop_repeated_headers
from logitserve.tables.readers.text import TextReader
from logitserve.tables.table import RecordBatch, build_frame, slice_batches

_MIN_CHUNK_LENGTH, _MAX_CHUNK_LENGTH = 1 << 20, 8 << 20
_SHORT_CHUNK_LENGTH = 4_000  # below which the csv module is quicker than the fixed cost of polars
_END_MARK = "\0"  # which no text holds
_SPACES = re.compile(r'("[^"]*")|(?<![^\r\n]) +| +(?= |[\r\n]|$)')
_QUOTED_CELL = r'"(?P<escaped>(?:[^"\\]|\\.)*+)"|"(?:[^"]|"")*+"'  # with backslash escapes, or else with doubled quotes
_PADDED_QUOTE = re.compile(r'(?<![^,\r\n]) *("[^"]*(?:""[^"]*)*")(?![^,\r\n])')


class _Row(NamedTuple):
    line: int
    cells: list[str]


def normalize_text(text: str, delimiter: str) -> str:
    """Rewrite other dialects as RFC 4180.

    Spark escapes a quote with a backslash. A space may follow each comma. A run of spaces may be one delimiter.
    """
    if '\\"' in text:
        boundary = rf"[^{delimiter}\r\n]"
        text = re.sub(rf"(?s)(?<!{boundary})(?:{_QUOTED_CELL})(?!{boundary})", _replace_backslashes, text)
    if delimiter == "," and '"' in text and ', "' in text:
        return _PADDED_QUOTE.sub(r"\1", text)
    return _SPACES.sub(r"\1", text) if delimiter == " " else text


def _replace_backslashes(cell: re.Match[str]) -> str:
    if '"' not in (cell["escaped"] or ""):
        return cell[0]
    return '"' + re.sub(r'\\(["\\])', r"\1", cell["escaped"]).replace('"', '""') + '"'


def count_lines(text: str) -> int:
    """The number of line breaks."""
    count = text.count("\n")
    return count + text.count("\r") - text.count("\r\n") if "\r" in text else count


def make_csv_error(source: str, line: int) -> InputError:
    """With its default, lenient dialect, the csv module rejects only a cell over the process's `field_size_limit`."""
    return InputError(
        f'{source}, line {line}: a quote (") opens and is never closed, or a cell has over '
        f"{csv.field_size_limit():,} characters. Remove the quote, or shorten the cell."
    )


@dataclass(frozen=True)
class RecordParser:
    source: str
    delimiter: str
    column_count: int
    limits: Limits | None = None
    header: list[str] | None = None

    def parse_stream(self, reader: TextReader, line: int, text: str = "") -> Iterator[RecordBatch]:
        """The rows of `text` and then of `reader`, numbered from `line`. Blank rows are no rows."""
        batches = filter(len, self._parse_chunks(reader, line, text))
        yield next(batches, None) or self._build_batch([])
        yield from batches

    def _parse_chunks(self, reader: TextReader, line: int, text: str) -> Iterator[RecordBatch]:
        """Each polars call on a column has a fixed cost, so a wide table gets longer chunks."""
        length = _MIN_CHUNK_LENGTH
        if self.limits is None:
            length = min(_MAX_CHUNK_LENGTH, max(length, self.column_count << 17))
        more = text or reader.read_lines(length)
        unfinished = ""
        while more:
            text = normalize_text(unfinished + more, self.delimiter)
            text += "" if text.endswith(("\n", "\r")) else "\n"
            line_count = count_lines(text)
            if self.limits:
                self.limits.check_lines(line + line_count)
            if (frame := self._parse_regular(text, line_count)) is not None:
                unfinished = ""
                yield self._finish_batch(frame, range(line, line + line_count), None, text)
            else:
                unfinished = yield from self._parse_irregular(text, line)
            line += line_count - count_lines(unfinished)
            more = reader.read_lines(length)
            if unfinished and (not more or len(unfinished) > 2 * MAX_LINE_LENGTH):
                raise InputError(f'{self.source}, line {line}: a quote (") opens and is never closed. Remove it.')

    def _parse_regular(self, text: str, line_count: int) -> pl.DataFrame | None:
        """None unless each line is one complete row. polars reports neither short rows nor line numbers."""
        if len(text) < _SHORT_CHUNK_LENGTH or text.startswith("\ufeff"):  # polars would drop that character
            return None
        spare_delimiter_count = text.count(self.delimiter) - line_count * (self.column_count - 1)
        has_quotes = '"' in text
        if spare_delimiter_count < 0 or (spare_delimiter_count and not has_quotes):
            return None
        schema = dict.fromkeys(map(str, range(self.column_count)), pl.String)
        try:
            frame = pl.read_csv(text.encode(), has_header=False, separator=self.delimiter, schema=schema)
        except pl.exceptions.PolarsError, OSError:
            return None
        if len(frame) != line_count or (has_quotes and not self._has_regular_quotes(text)):
            return None
        return frame

    def _has_regular_quotes(self, text: str) -> bool:
        """Whether each line has the table's number of cells, each quoted as RFC 4180 says."""
        delimiter = re.escape(self.delimiter) if self.delimiter == "|" else self.delimiter
        cell = rf'(?:"(?:[^"]|"")*"|[^"{delimiter}]*)'
        lines = pl.Series([text[:-1]]).str.split("\n").explode(empty_as_null=False).str.strip_suffix("\r")
        pattern = rf"^{cell}(?:{delimiter}{cell})*$"
        unquoted = lines.str.replace_all(r'"[^"]*"', "")
        counts = unquoted.str.count_matches(self.delimiter, literal=True)
        return bool(lines.str.contains(pattern).all() and (counts == self.column_count - 1).all())

    def _parse_irregular(self, text: str, first_line: int) -> Generator[RecordBatch, None, str]:
        """Returns the text of a last record that ends inside quotes."""
        lines = io.StringIO(text, newline="").readlines()
        reader = csv.reader(chain(lines, [_END_MARK]), delimiter=self.delimiter)
        rows, offset = [], 0
        try:
            for cells in reader:
                if reader.line_num > len(lines):
                    break
                if reader.line_num > offset + 1:
                    self._check_quotes(cells, first_line + offset)
                if "".join(cells).strip():
                    rows.append(_Row(first_line + offset, cells))
                offset = reader.line_num
        except csv.Error:
            raise make_csv_error(self.source, first_line + offset) from None
        if self.limits:
            self.limits.check_shape(len(rows), self.column_count)
        for indices in slice_batches(len(rows), self.column_count):
            yield self._build_batch(rows[indices], text)
        return "".join(lines[offset:])

    def _check_quotes(self, cells: list[str], line: int) -> None:
        """Two stray quotes, such as ditto marks, make one cell of the rows between them."""
        last_index = self.column_count - 1
        for index, cell in enumerate(cells):
            counts = [part.count(self.delimiter) for part in re.split(r"[\r\n]+", cell)]
            is_prose = f"{self.delimiter} " in cell
            if last_index and len(counts) > 1 and not is_prose:
                first, *middle, last = counts
                if (first, last) == (last_index - index, index) and set(middle) <= {last_index}:
                    raise InputError(
                        f'{self.source}, line {line}: a quote (") opens, and takes in the rows that follow. Remove it.'
                    )

    def _build_batch(self, rows: Iterable[_Row], text: str = "") -> RecordBatch:
        count = self.column_count
        lines, padded, errors = [], [], []
        for line, cells in rows:
            lines.append(line)
            padded.append(cells if len(cells) == count else (cells + [""] * count)[:count])
            errors.append(None if len(cells) == count else self._describe_length(cells))
        columns = zip(*padded, strict=True) if padded else [()] * count
        frame = build_frame(pl.Series("", [cell or None for cell in cells], pl.String) for cells in columns)
        parse_errors = pl.Series(errors, dtype=pl.String) if any(errors) else None
        return self._finish_batch(frame, pl.Series(lines, dtype=pl.Int64), parse_errors, text)

    def _describe_length(self, cells: list[str]) -> str | None:
        """A lost or added cell shifts its neighbours, so only spare cells that are blank are accepted."""
        if len(cells) < self.column_count:
            return f"The row has only {len(cells)} of the table's {self.column_count} cells."
        spare = cells[self.column_count :]
        if not "".join(spare).strip():
            return None
        shown = truncate_text(self.delimiter.join(spare), 1_000)
        return f"The row has {len(cells)} cells, but the table has {self.column_count}. Left over: {shown}"

    def _finish_batch(
        self, frame: pl.DataFrame, lines: range | pl.Series, errors: pl.Series | None, text: str
    ) -> RecordBatch:
        if may_have_escapes(text):
            frame = build_frame(map(unescape_formulas, frame))
        batch = RecordBatch(frame, self.source, lines, errors, "line")
        return drop_repeated_headers(_drop_blank_rows(batch) if isinstance(lines, range) else batch, self.header)


def _drop_blank_rows(batch: RecordBatch) -> RecordBatch:
    is_blank = None
    for column in batch.frame:
        is_blank_cell = column.str.strip_chars().fill_null("") == ""
        is_blank = is_blank_cell if is_blank is None else is_blank & is_blank_cell
        if not is_blank.any():
            return batch
    assert is_blank is not None
    return batch.filter(~is_blank)
