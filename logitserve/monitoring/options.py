"""The options of the monitor."""

from datetime import date
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from logitserve.messages import Option
from logitserve.model.names import format_list
from logitserve.options import Options, make_option_error

if TYPE_CHECKING:
    from logitserve.model.artifact import ModelArtifact


class MonitorOptions(Options):
    """Monitoring"""

    since: date | None = Field(default=None, title="DATE", description="The first day, as YYYY-MM-DD in UTC.")
    until: date | None = Field(default=None, title="DATE", description="The last day, as YYYY-MM-DD in UTC.")
    against: str | None = Field(
        default=None, title="VERSION", description="A stored version, through which the logged rows are replayed."
    )

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.since and self.until and self.since > self.until:
            since, until = Option("since", str(self.since)), Option("until", str(self.until))
            raise make_option_error("since", t"{since} is after {until}.")
        return self


def check_challenger(served: ModelArtifact, challenger: ModelArtifact) -> None:
    if set(challenger.classes) != set(served.classes):
        found, expected = format_list(challenger.classes), format_list(served.classes)
        raise make_option_error(
            "against", t"{Option('against')} has the classes {found}, but the served version has {expected}."
        )
