"""Options for reading and writing a table. This module imports no table library, so that start-up stays fast."""

import csv
import io
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from logitserve.options import Options, Repeatable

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
    percent: Annotated[Repeatable, BeforeValidator(_join_pairs)] = Field(
        default=[],
        title="FIELD=SCALE",
        description="How a field of percentages is written: fraction (0.14) or points (14). May be repeated.",
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark, for ambiguous numbers such as 1,234."
    )


class SourceOptions(ReadOptions):
    """Reading the file

    For the command line and Python. An HTTP caller gets `ReadOptions`, and so cannot name an address to connect to.
    """

    query: str | None = Field(default=None, title="SQL", description="The rows to read from a database URL.")
    scheduler: str | None = Field(default=None, title="ADDRESS", description="Run on this Dask scheduler's workers.")


class WriteOptions(Options):
    """Writing the file"""

    dialect: Literal["standard", "input"] = Field(
        default="standard",
        description="standard: commas, decimal points, and field names in messages. input: the input's own delimiter, "
        "decimal mark and column names, and a BOM for Excel.",
    )
