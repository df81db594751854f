"""The roles that a user gives to the columns of a training table."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from logitserve.options import Options, Repeatable


class ColumnOptions(Options):
    """Columns"""

    target: str | None = Field(default=None, title="COLUMN", description="The column to predict.")
    positive: Annotated[str, BeforeValidator(str)] | None = Field(
        default=None, title="LABEL", description="The positive class. Default: 1, true, yes or the like; or the rarer."
    )
    id: str | None = Field(default=None, title="COLUMN", description="Rows with one id are held out together.")
    drop: Repeatable = Field(default=[], title="COLUMN", description="Exclude a column. Repeatable.")
    keep: Repeatable = Field(default=[], title="COLUMN", description="Use a column that would be excluded. Repeatable.")
    category: Repeatable = Field(default=[], title="COLUMN", description="Read its values as levels. Repeatable.")
    reference: Repeatable = Field(
        default=[], title="COLUMN=LEVEL", description="The level that odds ratios compare with. Repeatable."
    )
    count: str | None = Field(default=None, title="COLUMN", description="Frequency weights: how often a row occurs.")
    weight: str | None = Field(default=None, title="COLUMN", description="Sampling weights, with robust errors.")
    time: str | None = Field(default=None, title="COLUMN", description="Validate on later rows, by this column.")
