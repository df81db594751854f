"""The options of import and export."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from logitserve.messages import Option
from logitserve.options import Options, Probability, ReasonCount, make_option_error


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

    format: Literal["sql", "table"] = Field(
        default="sql", description="sql (the default) is a query; table is a CSV of every effect, with its points."
    )
    dialect: Literal["duckdb", "postgres", "postgresql", "sqlite", "spark", "bigquery", "snowflake"] = Field(
        default="duckdb", description="The database that will run the query (default: duckdb)."
    )
    table: str = Field(default="", title="TABLE", description="For sql: the table or view to score; dots qualify it.")
    explain: bool = Field(default=False, description="Add each field's contribution to the log-odds.")
    reasons: ReasonCount = None

    @model_validator(mode="after")
    def check_combination(self) -> Self:
        if self.format == "sql" and not self.table:
            raise make_option_error("table", t"Name the table that the query scores with {Option('table')}.")
        if self.format == "table" and (names := sorted(self.model_fields_set - {"format"})):
            raise make_option_error(names[0], t"{Option(names[0])} is for {Option('format', 'sql')}. Omit it.")
        return self
