"""Limits on the size of a table, and on the work that an upload may cause."""

from dataclasses import dataclass

from logitserve.exceptions import LimitExceededError

MAX_COLUMNS = 5_000
MAX_LINE_LENGTH = 1 << 20

_DEFAULT_MAX_BYTES = 32 << 20


@dataclass(frozen=True)
class Limits:
    """Bounds on the work that an uploaded table may cause. `max_bytes` applies to its uncompressed size."""

    max_rows: int
    max_bytes: int

    @property
    def max_output_bytes(self) -> int:
        return 4 * self.max_bytes

    @property
    def max_sheet_cell_count(self) -> int:
        """A cell of a workbook takes far more time and memory than one of CSV."""
        return self.max_bytes // 8

    @property
    def max_child_bytes(self) -> int:
        """The memory of the child process that decodes a workbook or a Parquet file."""
        return 12 * max(self.max_bytes, _DEFAULT_MAX_BYTES)

    @property
    def max_child_seconds(self) -> int:
        return 30 * max(self.max_bytes, _DEFAULT_MAX_BYTES) // _DEFAULT_MAX_BYTES

    def check_lines(self, line_count: int) -> None:
        """Blank lines are no rows, but they take time. A spreadsheet may save a million of them."""
        self.check_shape(line_count - (1 << 20), 1)

    def check_shape(self, row_count: int, column_count: int) -> None:
        """A cell of CSV takes at least one byte, so only short rows or a binary format can exceed the cell limit."""
        if row_count > self.max_rows:
            raise make_limit_error(f"The table has over {self.max_rows:,} rows.")
        if row_count * column_count > self.max_bytes:
            raise make_limit_error(f"The table has over {self.max_bytes:,} cells, in {column_count:,} columns.")

    def check_size(self, byte_count: int) -> None:
        if byte_count > self.max_bytes:
            raise make_limit_error(f"The table has over {self.max_bytes:,} bytes once uncompressed.")

    def check_output(self, byte_count: int) -> None:
        if byte_count > self.max_output_bytes:
            raise make_limit_error(f"The scored table would have over {self.max_output_bytes:,} bytes.")

    def check_sheet(self, cell_count: int) -> None:
        if cell_count > self.max_sheet_cell_count:
            raise make_limit_error(f"The scored workbook would have over {self.max_sheet_cell_count:,} cells.")


def make_limit_error(cause: str) -> LimitExceededError:
    return LimitExceededError(f"{cause} Split it, or use `logitserve score`, which has no such limit.")


def check_column_count(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise LimitExceededError(f"{source} has over {MAX_COLUMNS:,} columns.")
