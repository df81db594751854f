"""The options of the monitor, and of outcomes."""

from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from logitserve.messages import Option
from logitserve.model.names import format_list
from logitserve.options import Options, make_option_error
from logitserve.tables.options import ReadOptions

if TYPE_CHECKING:
    from logitserve.model.artifact import ModelArtifact

type PredictedOn = date | Literal["latest"]


class MonitorOptions(Options):
    """Monitoring"""

    since: date | None = Field(default=None, title="DATE", description="The first day, as YYYY-MM-DD in UTC.")
    until: date | None = Field(default=None, title="DATE", description="The last day, as YYYY-MM-DD in UTC.")
    version: str | None = Field(default=None, title="V", description="A stored version, instead of the served one.")
    against: str | None = Field(
        default=None,
        title="VERSION",
        description="Compare with this version, by replaying the logged rows through both.",
    )

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.since and self.until and self.since > self.until:
            since, until = Option("since", str(self.since)), Option("until", str(self.until))
            raise make_option_error("since", t"{since} is after {until}.")
        return self


def parse_predicted_on(value: object) -> PredictedOn:
    """Return the UTC day of an ISO 8601 date or time. Other forms are ambiguous, as 01/02/2026 is."""
    text = str(value).strip()
    if text.lower() == "latest":
        return "latest"
    try:
        time = datetime.fromisoformat(text)
        return (time.astimezone(UTC) if time.tzinfo else time).date()
    except ValueError, OverflowError:
        raise ValueError("expected a UTC day as YYYY-MM-DD, or latest") from None


class OutcomeOptions(ReadOptions):
    predicted_on: Annotated[PredictedOn | None, PlainValidator(parse_predicted_on, json_schema_input_type=str)] = Field(
        default=None,
        description="For rows that do not name it: the UTC day of the prediction, as YYYY-MM-DD, or `latest`.",
    )


def check_challenger(served: ModelArtifact, challenger: ModelArtifact) -> None:
    if set(challenger.classes) != set(served.classes):
        found, expected = format_list(challenger.classes), format_list(served.classes)
        raise make_option_error(
            "against", t"{Option('against')} has the classes {found}, but the monitored version has {expected}."
        )
