"""The options of import and export."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from logitserve.options import Options, Probability


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


class ImportOptions(Options):
    """Import"""

    target: str | None = Field(default=None, title="COLUMN", description="The column of labels.")
    threshold: Probability | None = Field(
        default=None, title="P", description="The probability from which the positive class is predicted."
    )
    description: str | None = Field(default=None, title="TEXT", description="What the model is, and its source.")


class CoefficientOptions(Options):
    """Import from coefficients"""

    classes: Annotated[tuple[str, ...], BeforeValidator(_split_commas)] | None = Field(
        default=None, title="NEGATIVE,POSITIVE", description="The coefficients are log-odds of the second class."
    )


class ExportOptions(Options):
    """Export"""

    format: Literal["sql"] = Field(default="sql", description="The form of the export (default: sql).")
    dialect: Literal["duckdb", "postgres", "postgresql", "sqlite", "spark", "bigquery", "snowflake"] = Field(
        default="duckdb", description="The database that will run the query (default: duckdb)."
    )
    table: str = Field(min_length=1, title="TABLE", description="The table or view to score; dots qualify it.")
    explain: bool = Field(default=False, description="Add each field's contribution to the log-odds.")
