"""Options for reading and writing a table. This module imports no table library, so that start-up stays fast."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from logitserve.exceptions import LimitExceededError
from logitserve.options import Options, Repeatable

MAX_COLUMNS = 5_000
MAX_LINE_LENGTH = 1 << 20

type OutputFormat = Literal["csv", "xlsx", "parquet"]


def _join_pairs(value: object) -> object:
    return [f"{column}={name}" for column, name in value.items()] if isinstance(value, Mapping) else value


def _join_names(value: object) -> object:
    if not isinstance(value, list | tuple):
        return value
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return line.getvalue()


class ReadOptions(Options):
    """Reading the file"""

    map: Annotated[Repeatable, BeforeValidator(_join_pairs)] = Field(
        default=[],
        title="COLUMN=NAME",
        description='Rename a column, as in "Test 1=mark1", or "#3=mark1" for the third. May be repeated.',
    )
    columns: Annotated[str | None, BeforeValidator(_join_names)] = Field(
        default=None, title="A,B,C", description="The column names, for a file with no header."
    )
    absent: Repeatable = Field(
        default=[], title="FIELD", description="A nullable field that the table has no column for. May be repeated."
    )
    skip_rows: int = Field(default=0, ge=0, le=1_000_000, title="N", description="Lines to skip at the top.")
    missing: Repeatable = Field(
        default=[], title="TEXT", description="Another spelling of a missing value. May be repeated."
    )
    sheet: str | None = Field(default=None, title="NAME", description="The sheet of a workbook.")
    encoding: str | None = Field(default=None, title="NAME", description="The text encoding, if not Unicode or cp1252.")
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark, for ambiguous numbers such as 1,234."
    )


class SourceOptions(ReadOptions):
    """Reading the file

    For the command line and Python. An HTTP caller gets `ReadOptions`, and so cannot name an address to connect to.
    """

    scheduler: str | None = Field(default=None, title="ADDRESS", description="Run on this Dask scheduler's workers.")


class WriteOptions(Options):
    """Writing the file"""

    dialect: Literal["standard", "input"] = Field(
        default="standard",
        description="standard: commas, decimal points, and field names in messages. input: the input's own delimiter, "
        "decimal mark and column names, and a BOM for Excel.",
    )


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
