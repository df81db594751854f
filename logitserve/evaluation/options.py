"""The options of `evaluate`."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from logitserve.messages import Option
from logitserve.options import Options, Probability, make_option_error


class EvaluationOptions(Options):
    """Evaluation"""

    target: str | None = Field(default=None, title="COLUMN", description="The labels. Default: as in training.")
    by: str | None = Field(default=None, title="COLUMN", description="Repeat the metrics for each value of a column.")
    against: str | None = Field(default=None, title="VERSION", description="Compare with another stored version.")
    against_column: str | None = Field(
        default=None, title="COLUMN", description="Compare with another model's probabilities of the positive class."
    )
    threshold: Probability | None = Field(default=None, title="P", description="Overrides the model's threshold.")
    adverse: str | None = Field(
        default=None, title="CLASS", description="The outcome that counts against a person. Default: as in training."
    )
    report: Path | None = Field(default=None, title="FILE", description="Write an HTML page with plots.")

    @model_validator(mode="after")
    def check_combination(self) -> Self:
        if self.against is not None and self.against_column is not None:
            raise make_option_error("against", t"Pass {Option('against')} or {Option('against_column')}, not both.")
        return self
