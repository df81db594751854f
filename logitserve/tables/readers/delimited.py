"""CSV and other delimited text: its dialect and header. `records` parses the rows."""

import codecs
import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

import polars as pl

from logitserve.tables.formulas import may_have_escapes, unescape_formulas
from logitserve.tables.limits import MAX_COLUMNS, check_column_count
from logitserve.tables.readers.header import (
    SAMPLE_CELL_COUNT,
    SAMPLE_ROW_COUNT,
    Record,
    find_header,
)
from logitserve.tables.readers.input_file import InputFile
from logitserve.tables.readers.records import RecordParser, count_lines, make_csv_error, normalize_text
from logitserve.tables.readers.text import ENCODING_SAMPLE_SIZE, RewoundStream, TextReader, detect_encoding
from logitserve.tables.table import Contents, RecordBatch

PARTITION_SIZE = 32 << 20

_DELIMITERS = [",", ";", "\t", "|", " "]
_HEAD_LENGTH = 1 << 20


def read_file(file: InputFile) -> Contents:
    source, options, expected = file.source, file.options, file.expected
    sample = file.stream.read(ENCODING_SAMPLE_SIZE)
    encoding = options.encoding or detect_encoding(sample, source)
    reader = TextReader.open(io.BufferedReader(RewoundStream(sample, file.stream)), source, encoding)
    for _ in range(options.skip_rows):
        if not reader.read_lines():
            break
    text, first_line = reader.read_lines(_HEAD_LENGTH).removeprefix("\ufeff"), options.skip_rows + 1

    delimiter = _detect_delimiter(text, () if options.columns else expected)
    lines = io.StringIO(normalize_text(text, delimiter), newline="")
    header = find_header(_sample_records(lines, delimiter, first_line, source), source, options, expected)
    lines.seek(0)
    for _ in range(header.first_line - first_line):
        lines.readline()
    parser = RecordParser(source, delimiter, header.column_count, file.limits, header.names)
    batches = parser.parse_stream(reader, header.first_line, lines.read())
    head = next(batches)
    if not options.encoding and not encoding.startswith("utf"):
        header.notes.append(f"Read the text as {encoding}.")
    if header.names and any(map(may_have_escapes, header.names)):
        header.names = unescape_formulas(pl.Series(header.names)).to_list()
    size = file.path.stat().st_size if file.path else 0
    contents = Contents(
        header.names,
        head,
        [chain([head], batches)],
        row_count=size * sample.count(b"\n") // len(sample) or None,
        is_streamed=True,
        is_local=True,
        delimiter=delimiter,
        notes=header.notes,
    )
    extends_ascii = '\r\n"'.encode(encoding).removeprefix(codecs.BOM_UTF8) == b'\r\n"'
    if file.is_distributed and file.path and extends_ascii and len(head):
        contents.partitions = _split_file(file.path, encoding, parser, head.positions[0])
        contents.is_streamed = contents.is_local = False
    return contents


def _detect_delimiter(text: str, expected: Collection[str]) -> str:
    """The one that splits a line into the most `expected` names, or else the only one in half of the first lines."""
    filled = (line for line in islice(io.StringIO(text, newline=""), 10_000) if line.strip(" \t\r\n,;"))
    lines = [line.strip(" \r\n") for line in islice(filled, 40)]
    line_counts = {each: sum(each in line for line in lines) for each in _DELIMITERS}
    candidates = [each for each, count in line_counts.items() if 2 * count >= max(1, len(lines))]
    # Spaces also occur within names, so they are no evidence.
    present = [each for each, count in line_counts.items() if count and each != " "]
    if present != candidates or len(present) > 1:
        name_counts = {each: _count_header_names(lines, each, expected) for each in present}
        best = [each for each, count in name_counts.items() if count == max(1, *name_counts.values())]
        if len(best) == 1 and name_counts[best[0]] >= _count_header_names(lines, " ", expected):
            return best[0]
    if len(candidates) == 1 and candidates != [" "]:
        return candidates[0]
    import clevercsv

    dialect = clevercsv.Detector().detect("".join(f"{line[:500]}\n" for line in lines), delimiters=_DELIMITERS)
    return (dialect and dialect.delimiter) or ","


def _count_header_names(lines: list[str], delimiter: str, expected: Collection[str]) -> int:
    """A title may mention a name, but the line below it has no such delimiter, unless that is within quotes."""
    pairs = (pair for pair in pairwise([*lines, delimiter]) if delimiter in pair[1] or '"' in pair[1])
    rows = (line.split(delimiter)[:MAX_COLUMNS] for line, _ in pairs if delimiter in line)
    return max((Record(0, 0, cells).count_names(expected) for cells in rows), default=0)


def _sample_records(lines: io.StringIO, delimiter: str, first_line: int, source: str) -> list[Record]:
    last_lines: list[str] = []

    def remember_lines() -> Iterator[str]:
        for line in lines:
            last_lines.append(line)
            yield line

    reader = csv.reader(remember_lines(), delimiter=delimiter)
    records, line, cell_count = [], first_line, 0
    try:
        for cells in reader:
            check_column_count(len(cells), source)
            if "".join(cells).strip():
                records.append(Record(line, first_line + reader.line_num, cells, last_lines[0].startswith('"')))
                cell_count += len(cells)
                if len(records) == SAMPLE_ROW_COUNT or (cell_count > SAMPLE_CELL_COUNT and len(records) > 10):
                    break
            line = first_line + reader.line_num
            last_lines.clear()
    except csv.Error:
        raise make_csv_error(source, line) from None
    return records


@dataclass(frozen=True)
class DelimitedPartition:
    """Whole records of an uncompressed file, which a worker can read by itself."""

    path: Path
    byte_range: range
    first_line: int
    encoding: str
    parser: RecordParser

    def __iter__(self) -> Iterator[RecordBatch]:
        with self.path.open("rb") as file:
            file.seek(self.byte_range.start)
            content = io.BytesIO(file.read(len(self.byte_range)))
        return self.parser.parse_stream(TextReader.open(content, self.parser.source, self.encoding), self.first_line)


def _split_file(path: Path, encoding: str, parser: RecordParser, line: int) -> list[DelimitedPartition]:
    """Partitions of a file whose encoding extends ASCII. Each ends at a line break outside quotes.

    Stray quotes can misplace a boundary. The partition before it then ends inside quotes, which is an error.
    """
    with path.open(encoding="latin-1", newline="") as file:  # one character a byte
        start = sum(map(len, islice(file, line - 1)))
        partitions = []
        while text := file.read(PARTITION_SIZE) + file.readline():
            quote_count = text.count('"')
            for _ in range(1_000):
                if quote_count % 2 == 0 or not (extra := file.readline()):
                    break
                text, quote_count = text + extra, quote_count + extra.count('"')
            byte_range = range(start, start + len(text))
            partitions.append(DelimitedPartition(path, byte_range, line, encoding, parser))
            start, line = byte_range.stop, line + count_lines(text)
    return partitions
