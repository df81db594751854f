"""The base of every group of options. One declaration gives the keyword, the flag and the query parameter."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from logitserve.exceptions import OptionError, Problem
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.names import format_list, truncate_text


class Options(BaseModel):
    """A field's `description` is its help text, and its `title` is the placeholder for its value in `--help`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    def apply_overrides(self, other: Self) -> Self:
        """These options, with each that was set in `other`."""
        return self.model_copy(update=other.model_dump(exclude_unset=True))


def _wrap_scalar(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


Repeatable = Annotated[list[str], BeforeValidator(_wrap_scalar)]
Probability = Annotated[float, Field(ge=0, le=1)]
ReasonCount = Annotated[
    int | None,
    Field(ge=0, le=100, title="N", description="Add the N fields that most raise the log-odds of the adverse class."),
]


class PredictOptions(Options):
    """Prediction"""

    threshold: Probability | None = Field(default=None, title="P", description="Overrides the model's threshold.")
    explain: bool = Field(default=False, description="Add each field's contribution to the log-odds.")
    reasons: ReasonCount = None


def make_option_error(name: str, message: MessageLike) -> OptionError:
    return OptionError(Problem(Message(message), location=(name,)))


def parse_options(values: Mapping[str, Any], *groups: type[Options]) -> list[Any]:
    """One instance of each of `groups`, from the `values` that it declares. None counts as not given."""
    known = [name for group in groups for name in group.model_fields]
    problems = []
    for name in map(truncate_text, values):
        if name not in known:
            message = Message(t"{Option(name)} is not an option. Options: {format_list(known, 40)}.")
            problems.append(Problem(message, "extra_forbidden", (name,)))
    parsed = []
    for group in groups:
        given = {name: values[name] for name in group.model_fields if values.get(name) is not None}
        try:
            parsed.append(group.model_validate(given))
        except ValidationError as error:
            problems += [problem for detail in error.errors() for problem in _convert_error(detail)]
    if problems:
        raise OptionError(*problems)
    return parsed


def _convert_error(detail: Mapping[str, Any]) -> list[Problem]:
    if isinstance(cause := detail.get("ctx", {}).get("error"), OptionError):  # from a validator of the group
        return cause.problems
    option = Option(str(detail["loc"][0]), truncate_text(str(detail["input"])))
    return [Problem(Message(t"{option} is invalid: {detail['msg']}."), detail["type"], (option.name,))]
