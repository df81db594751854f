"""Where the table starts in a text file or a sheet, and whether it has a header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import polars as pl

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.ids import PERSON_WORDS, is_id_name
from logitserve.model.names import normalize_name, to_snake_case
from logitserve.tables.cells import MIXED, format_text
from logitserve.tables.decoder import MISSING_NUMBERS
from logitserve.tables.limits import check_column_count
from logitserve.tables.numbers import NUMBER_LIKE
from logitserve.tables.options import ReadOptions
from logitserve.tables.table import RecordBatch

SAMPLE_ROW_COUNT = 200
SAMPLE_CELL_COUNT = 50_000

_MAX_TITLE_ROW_COUNT = 50
_MIN_ROW_NAME_COUNT = 10
_NAME_HEADER = re.compile(rf"name|^({PERSON_WORDS})$")
_NUMBER = re.compile(NUMBER_LIKE)


@dataclass
class Record:
    """One of the first rows that are not blank."""

    line: int
    next_line: int
    cells: list[str]
    starts_with_quote: bool = False

    @cached_property
    def filled(self) -> list[str]:
        return [stripped for cell in self.cells if (stripped := cell.strip())]

    @cached_property
    def texts(self) -> list[str]:
        """The filled cells that are no numbers."""
        return [cell for cell in self.filled if not _NUMBER.match(cell)]

    @property
    def has_numbers(self) -> bool:
        return len(self.texts) < len(self.filled)

    @property
    def has_words(self) -> bool:
        return any(cell.lower() not in MISSING_NUMBERS for cell in self.texts)

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return max((number for number, cell in enumerate(self.cells, start=1) if cell.strip()), default=1)

    def count_names(self, expected: Collection[str]) -> int:
        return len({key for cell in self.filled if (key := normalize_name(cell[:200])) in expected})


@dataclass
class Header:
    names: list[str] | None
    column_count: int
    first_line: int  # of the data
    notes: list[MessageLike] = field(default_factory=list)


def find_header(records: Sequence[Record], source: str, options: ReadOptions, expected: Collection[str]) -> Header:
    """`expected` are normalised names that the header may hold: they tell it from a title above it."""
    if not records:
        raise InputError(f"{source} is empty.")
    check_column_count(max(len(record.cells) for record in records), source)
    index, is_header = _find_start(records, expected, may_have_header=not options.columns)
    start = records[index]
    if not (is_header or options.columns) and _is_numbered(start) and len(records) > index + 1:
        if not start.count_names(expected):
            raise _make_numbered_header_error(start, source)
        is_header = True

    rows = records[index + is_header :]
    names = start.cells if is_header else None
    if options.columns:
        names = split_names(options.columns)
        check_column_count(len(names), source)
    notes: list[MessageLike] = [f"Skipped the title above line {start.line}."] if index else []
    if is_header and start.cells[0] == "#" and rows and all(len(row.cells) == len(start.cells) - 1 for row in rows):
        names = start.cells[1:]  # numpy writes its header as a comment
    elif is_header and _has_row_names(start, rows, source, expected):
        names = ["", *start.cells]
        notes.append("The header has one name fewer than the rows have cells, so the first cell is read as a row name.")
    column_count = _count_columns(names, rows, source, start.line)
    if names is not None:
        names = (names + [""] * column_count)[:column_count]
    return Header(names, column_count, start.next_line if is_header else start.line, notes)


def drop_repeated_headers(batch: RecordBatch, names: Sequence[str] | None) -> RecordBatch:
    """Files that were concatenated, and reports that were paged, repeat their header. Those lines are no rows."""
    if names is None or len(names) < 2 or batch.frame.dtypes[-1] not in (pl.String, MIXED):
        return batch
    if not (is_last_name := format_text(batch.get_column(-1)) == names[-1]).any():  # `arg_true` runs a whole query.
        return batch
    rows = is_last_name.arg_true()
    for index, name in enumerate(names[:-1]):
        if not len(rows):
            return batch
        rows = rows.filter(format_text(batch.get_column(index).gather(rows)).str.strip_prefix("\ufeff") == name)
    return batch.filter(pl.repeat(True, len(batch), eager=True).scatter(rows, False)) if len(rows) else batch


def split_names(columns: str) -> list[str]:
    """The value of the option `columns`, which is a line of CSV."""
    try:
        return next(csv.reader([" ".join(columns.splitlines())]), [])
    except csv.Error as error:
        raise InputError(t"{Option('columns')} is invalid: {error}.") from None


def _find_start(records: Sequence[Record], expected: Collection[str], *, may_have_header: bool) -> tuple[int, bool]:
    """The index of the first record below any title, and whether that record is a header."""
    counts = sorted(len(record.filled) for record in records[len(records) // 2 :][:20])
    usual_count = counts[(len(counts) - 1) // 2]

    def rank_header(index: int) -> tuple[int, bool, int]:
        """A title may mention a column, and a label may be spelt like one."""
        record = records[index]
        if 2 * len(record.filled) <= usual_count or not record.has_words:
            return 0, False, 0
        return record.count_names(expected), not record.has_numbers, min(record.extent, usual_count)

    if may_have_header:
        best_index, best_rank = 0, (0, False, 0)
        for index in range(min(len(records), _MAX_TITLE_ROW_COUNT)):
            if best_rank[0] and records[index].has_numbers and len(records[index].filled) >= usual_count:
                break  # the data have begun
            if (rank := rank_header(index)) > best_rank:
                best_index, best_rank = index, rank
        if best_rank[0]:
            return best_index, True
    for index, record in enumerate(records):
        is_short = len(record.filled) + (not record.cells[0].strip()) < usual_count
        if is_short and not _NUMBER.match(record.filled[0]):
            following = records[index : index + 10]
            if may_have_header and any(not r.has_numbers and len(r.filled) >= usual_count for r in following):
                continue  # a title
            if len(record.filled) == 1:
                # With no header below, a short row may be data with missing values, even if it is only an id.
                if len(record.cells) >= usual_count and not _NUMBER.match(records[-1].filled[0]):
                    return index, False
                continue
        return index, may_have_header and not record.has_numbers
    return 0, False


def _is_numbered(record: Record) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as pandas and R name unnamed columns, perhaps after an id."""
    cells = record.filled[1:] if record.texts and is_id_name(record.filled[0]) else record.filled
    return len(cells) > 1 and _is_counter([re.sub(r"^0(?=\d)|\.0*(e\+00)?$", "", cell) for cell in cells])


def _is_counter(cells: Sequence[str]) -> bool:
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))


def _is_ascending(cells: Sequence[str]) -> bool:
    """Whether they are ascending integers, as the row numbers of a subset are."""
    return all(map(str.isdecimal, cells)) and all(float(a) < float(b) for a, b in pairwise(cells))


def _make_numbered_header_error(record: Record, source: str) -> InputError:
    message = Message(
        t"{source}, line {record.line} only numbers the columns, so it may be a header. If it is, pass "
        t"{Option('skip_rows', record.next_line - 1)}. If it is data, name the columns with "
        t"{Option('columns', 'a,b,c')}."
    )
    return InputError(Problem(message, "numbered_header", context={"skip_rows": record.next_line - 1}))


def _has_row_names(header: Record, rows: Sequence[Record], source: str, expected: Collection[str]) -> bool:
    """R writes a distinct name before each row, and no header cell for it. A trailing delimiter looks similar."""
    if not rows or any(len(row.cells) != len(header.cells) + 1 for row in rows):
        return False
    names = [row.cells[0].strip() for row in rows]
    if is_id_name(header.cells[0]):  # R quotes a row's number, but not a column of numbers.
        return all(row.starts_with_quote and row.cells[-1].strip() for row in rows) and _is_ascending(names)
    if len(set(names)) < len(names):
        return False
    if any(row.cells[-1].strip() for row in rows):
        if _is_counter(names) or all(row.starts_with_quote for row in (header, *rows)):
            return True
        # Otherwise the last column may be the one with no name, and the first may hold names or sorted values.
        has_text = not any(map(_NUMBER.match, names)) and not _NAME_HEADER.search(to_snake_case(header.cells[0]))
        if len(rows) < _MIN_ROW_NAME_COUNT:
            return has_text and normalize_name(header.cells[0]) in expected
        return has_text or _is_ascending(names)
    if _is_counter(names) and normalize_name(header.cells[0]) in expected:
        return True
    if len(names) > 2 and _is_ascending(names):
        options = [Option("columns", "a,b,c"), Option("skip_rows", header.next_line - 1)]
        raise InputError(
            t"{source}: each row has one cell more than the header, so the first may be a row name, or the last a "
            t"trailing delimiter. Name every column with {options}."
        )
    return False


def _count_columns(names: list[str] | None, rows: Sequence[Record], source: str, line: int) -> int:
    if not rows:
        return len(names or [""])
    usual_count = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    if names is None:
        return usual_count
    named_count = Record(0, 0, names).extent
    if len(rows) > 2 and all(len(row.cells) < named_count or row.extent > len(names) for row in rows):
        raise InputError(
            t"{source}: there are {len(names)} column names, but the rows from line {rows[0].line} have "
            t"{usual_count} cells. "
            t"Correct the file, or name every column with {Option('columns', 'a,b,c')} "
            t"(and {Option('skip_rows', line)} past a header)."
        )
    return max(named_count, min(usual_count, len(names)))
