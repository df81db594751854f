"""The options of `evaluate`."""

from pathlib import Path

from pydantic import Field

from logitserve.options import Options


class EvaluationOptions(Options):
    """Evaluation"""

    target: str | None = Field(default=None, title="COLUMN", description="The labels. Default: as in training.")
    by: str | None = Field(default=None, title="COLUMN", description="Repeat the metrics for each value of a column.")
    against: str | None = Field(default=None, title="VERSION", description="Compare with another stored version.")
    report: Path | None = Field(default=None, title="FILE", description="Write an HTML page with plots.")
