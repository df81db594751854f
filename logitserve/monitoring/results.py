"""What the monitor returns. The service imports this at start-up, so it must stay light."""

from datetime import date
from typing import Literal

from pydantic import Field

from logitserve.evaluation.results import Evaluation

type Verdict = Literal["stable", "drift", "degraded", "too few rows"]


class Window(Evaluation):
    """The evaluation of the cases of some consecutive days."""

    since: date
    until: date


class MonitorResult(Evaluation):
    """The evaluation of the cases that `version` predicted from `since` to `until`, and a verdict on the latest."""

    verdict: Verdict = Field(description="On `recent_inputs`, `recent_outcomes` and `recent_rejected`.")
    summary: str = Field(description="The reason for the verdict, in plain words.")
    drifted_fields: list[str] = Field(description="In `recent_inputs`.")
    recent_inputs: Window | None = Field(description="The latest cases, whose drift the verdict judges.")
    recent_outcomes: Window | None = Field(description="The cases whose calibration and AUC the verdict judges.")
    recent_rejected: dict[str, int] = Field(description="As `rejected`, from the first day of `recent_inputs` on.")
    since: date | None = Field(description="The first day that has cases, of any version.")
    until: date | None = Field(description="The last day that has cases, of any version.")
    versions: dict[str, int] = Field(description="The number of cases that each version predicted.")
    rejected: dict[str, int] = Field(description='The invalid rows, by their first invalid field, or else under "".')
    unmatched: int = Field(description="The outcomes that were stored in the period, and have no case.")
    windows: list[Window] = Field(description="By day or, past 31 days, by week. Oldest first.")
