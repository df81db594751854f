"""What the monitor returns. The service imports this at start-up, so it must stay light."""

from datetime import date
from typing import Literal

from pydantic import Field

from logitserve.evaluation.results import Evaluation

type Verdict = Literal["stable", "drift", "degraded", "too few rows"]


class Window(Evaluation):
    """The evaluation of one day or week."""

    since: date
    until: date


class MonitorResult(Evaluation):
    """The evaluation of the logged predictions. `version` is the served one, whose training data drift refers to."""

    verdict: Verdict = Field(description="On the latest rows and outcomes of the served version.")
    summary: str = Field(description="The reason for the verdict, in plain words.")
    drifted_fields: list[str] = Field(description="In the latest rows of the served version.")
    since: date | None = Field(description="The first day that has rows.")
    until: date | None = Field(description="The last day that has rows.")
    versions: dict[str, int] = Field(description="The number of rows that each version predicted.")
    windows: list[Window] = Field(description="By day or, past 31 days, by week. Oldest first.")
