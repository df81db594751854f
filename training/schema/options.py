"""What a user says about the columns of a training table."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from logitserve.model.names import to_snake_case
from logitserve.options import Options, Repeatable

type Role = Literal["feature", "id", "ignore", "time", "weight", "count"]


class ColumnConfig(Options):
    """A `[column.NAME]` table of the config. A key that is not given is inferred."""

    role: Role | None = None
    type: Literal["number", "category", "boolean", "date"] | None = None
    format: str | None = None
    name: str | None = Field(default=None, min_length=1)
    label: str | None = Field(default=None, min_length=1)
    description: str | None = None
    missing: Repeatable = Field(default=[])
    min: float | None = None
    max: float | None = None
    reference: Annotated[str, BeforeValidator(str)] | None = None
    keep: bool = False
    keep_rare_levels: bool = False
    special: list[float] | None = None
    transform: Literal["log", "log1p"] | None = None
    effect: Literal["auto", "linear", "spline", "increasing", "decreasing"] | None = None
    cuts: list[float] | None = Field(default=None, min_length=1)
    reason: str | None = None

    @model_validator(mode="after")
    def check_keys(self) -> Self:
        if self.name is not None and self.name != (name := to_snake_case(self.name)):
            raise ValueError(f'name must be in snake_case, as in "{name}"')
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError(f"min must be below max, got min={self.min:g} and max={self.max:g}")
        if self.format is not None:
            from logitserve.model.features.date import check_date_format  # It imports numpy, which slows `--help`.

            check_date_format(self.format)
        if self.declared_type == "date" and (self.number_keys or self.effect or self.reference):
            raise ValueError(f"a date cannot have the key {[*self.number_keys, 'effect or reference'][0]}")
        if self.format is not None and self.declared_type != "date":
            raise ValueError(f"format is for dates, got the type {self.declared_type}")
        return self

    @property
    def is_kept(self) -> bool:
        """Whether the column is a feature whatever it looks like."""
        return self.keep or self.keep_rare_levels

    @property
    def declared_type(self) -> str | None:
        return self.type or ("number" if self.number_keys else "date" if self.format else None)

    @property
    def is_quantity(self) -> bool:
        """Whether the column is a declared feature of numbers, which settles that it is no id."""
        return self.role == "feature" and self.declared_type == "number"

    @property
    def number_keys(self) -> list[str]:
        """The given keys that only a number can have."""
        return [key for key in ("min", "max", "special", "transform", "cuts") if getattr(self, key) is not None]


class ColumnOptions(Options):
    """Columns"""

    target: str | None = Field(default=None, title="COLUMN", description="The column to predict.")
    positive: Annotated[str, BeforeValidator(str)] | None = Field(
        default=None, title="LABEL", description="The positive class. Default: 1, true, yes or the like; or the rarer."
    )
    description: str | None = Field(default=None, title="TEXT", description="What the model is for.")
    id: str | None = Field(default=None, title="COLUMN", description="Rows with one id are held out together.")
    drop: Repeatable = Field(default=[], title="COLUMN", description="Exclude a column. Repeatable.")
    keep: Repeatable = Field(default=[], title="COLUMN", description="Use a column that would be excluded. Repeatable.")
    category: Repeatable = Field(default=[], title="COLUMN", description="Read its values as levels. Repeatable.")
    date: Repeatable = Field(
        default=[],
        title="COLUMN[=FORMAT]",
        description="Use a date that is known before the prediction. FORMAT is as for strptime. Repeatable.",
    )
    reference: Repeatable = Field(
        default=[], title="COLUMN=LEVEL", description="The level that odds ratios compare with. Repeatable."
    )
    count: str | None = Field(default=None, title="COLUMN", description="Frequency weights: how often a row occurs.")
    weight: str | None = Field(default=None, title="COLUMN", description="Sampling weights, with robust errors.")
    time: str | None = Field(
        default=None, title="COLUMN[=FORMAT]", description="Validate on later rows, by this column."
    )
