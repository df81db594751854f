"""The sheet of a workbook that holds the table. The child process imports this module, so it does not import polars."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Protocol

from logitserve.exceptions import InputError, LimitExceededError, LogitserveError, Problem, UnsupportedFormatError
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.names import format_list, normalize_name
from logitserve.tables.limits import Limits, check_column_count
from logitserve.tables.readers.sheet import Row, Sheet, is_blank_row

_MAX_CELL_COUNT = 100_000_000  # calamine has the same limit for one sheet
_FIRST_ROW_COUNT = 200


class _Workbook(Protocol):
    visibility: dict[str, bool]  # of each sheet, by name

    def load_sheet(self, name: str, reserve_cells: Callable[[int, int], None]) -> Sheet:
        """`reserve_cells` gets the row and column counts, before the cells become Python values."""


@dataclass(frozen=True)
class SelectedSheet:
    name: str
    sheet: Sheet  # in which each merged range has its value in every cell
    first_rows: dict[int, Row]  # by number, without blank rows. A merged range has its value in its first cell only.
    visibility: dict[str, bool]


@dataclass
class SheetSelector:
    source: str
    sheet_name: str | None
    skip_row_count: int
    expected: Collection[str]
    limits: Limits | None
    _cell_count: int = 0  # of all the sheets that have been loaded

    def select_sheet(self, content: bytes) -> SelectedSheet:
        with _convert_errors(self.source):
            workbook = _open_workbook(content, self.limits)
            name, sheet = self._choose_sheet(workbook)
        check_column_count(sheet.column_count, self.source)
        numbered = islice(enumerate(sheet.rows, start=1), self.skip_row_count, None)
        first_rows = dict(islice(((n, list(row)) for n, row in numbered if not is_blank_row(row)), _FIRST_ROW_COUNT))
        self._fill_merged_ranges(sheet)
        if self.limits:
            self.limits.check_size(sum(len(cell) for cell in chain.from_iterable(sheet.rows) if isinstance(cell, str)))
        return SelectedSheet(name, sheet, first_rows, workbook.visibility)

    def _choose_sheet(self, workbook: _Workbook) -> tuple[str, Sheet]:
        """The named sheet; else, of the visible ones, the only one with cells, or with the most expected names."""
        visible = [name for name, is_visible in workbook.visibility.items() if is_visible]

        def make_error(message: MessageLike, problem_type: str) -> InputError:
            return InputError(Problem(Message(message), problem_type, context={"sheets": visible}))

        if self.sheet_name not in (None, *workbook.visibility):
            message = f"{self.source} has no sheet {self.sheet_name!r}. Its sheets are: {format_list(visible)}."
            raise make_error(message, "unknown_sheet")
        best: list[tuple[str, Sheet]] = []
        best_count = -1
        for name in visible if self.sheet_name is None else [self.sheet_name]:
            sheet = workbook.load_sheet(name, self._reserve_cells)
            if (count := self._count_names(sheet)) > best_count:
                best, best_count = [], count
            if count == best_count:
                best.append((name, sheet))
        if len(best) == 1 or (best and best_count < 0):
            return best[0]
        names = format_list(visible or list(workbook.visibility))
        raise make_error(
            t"{self.source} has several sheets: {names}. Choose one with {Option('sheet')}.", "ambiguous_sheet"
        )

    def _count_names(self, sheet: Sheet) -> int:
        """Return the most expected names in any of the first rows, and −1 for an empty sheet."""
        keys = ({normalize_name(str(cell)[:200]) for cell in filter(None, row)} for row in sheet.rows[:50])
        return max((len(found.intersection(self.expected)) for found in keys), default=-1)

    def _fill_merged_ranges(self, sheet: Sheet) -> None:
        for (top, left), (bottom, right) in sheet.merged_ranges:
            if top < len(sheet.rows) and left < sheet.column_count and (value := sheet.rows[top][left]) is not None:
                self._reserve_cells(max(0, bottom + 1 - len(sheet.rows)), sheet.column_count)
                sheet.fill_range(((top, left), (bottom, min(right, sheet.column_count - 1))), value)

    def _reserve_cells(self, row_count: int, column_count: int) -> None:
        max_count = self.limits.max_sheet_cell_count if self.limits else _MAX_CELL_COUNT
        self._cell_count += row_count * max(column_count, 4)  # A row is a list, which is as large as several cells.
        if self._cell_count > max_count:
            raise _make_span_error(self.source, max_count)


def _make_span_error(source: str, max_count: int) -> LimitExceededError:
    return LimitExceededError(
        f"{source} spans over {max_count:,} cells. Clear the cells outside the table, or save it as CSV."
    )


def _open_workbook(content: bytes, limits: Limits | None) -> _Workbook:
    if content.startswith(b"PK"):
        from logitserve.tables.readers.xlsx import XlsxWorkbook

        return XlsxWorkbook(content, limits)
    from logitserve.tables.readers.xls import XlsWorkbook

    return XlsWorkbook(content)


@contextmanager
def _convert_errors(source: str) -> Iterator[None]:
    """On a corrupt file, the parsers raise exceptions of any class. A Rust panic is not even an `Exception`."""
    try:
        yield
    except LogitserveError, MemoryError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:
        if str(error).startswith("Cell limit exceeded"):
            raise _make_span_error(source, _MAX_CELL_COUNT) from None
        if type(error).__name__ in ("OverflowError", "PanicException"):
            raise InputError(
                f"{source} has a cell that cannot be read, such as a date or time far out of range, which Excel shows "
                "as ####. Correct it, or save the sheet as CSV."
            ) from None
        raise UnsupportedFormatError(
            f"{source} does not open as an Excel workbook ({error}). Save it again as .xlsx."
        ) from None
