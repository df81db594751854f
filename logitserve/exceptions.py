"""Errors that a user can correct. Each interface maps them to its own status and option syntax."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from logitserve.messages import Message, MessageLike, join_messages


@dataclass(frozen=True)
class Problem:
    """One cause of an error.

    `location` is a path into the input, such as a row index and a field name, or the name of an option.
    """

    message: Message
    type: str = "value_error"
    location: tuple[str | int, ...] = ()
    context: Mapping[str, Any] = field(default_factory=dict)


class LogitserveError(Exception):
    """The message gives the location, the value and the remedy. `problems` has the causes as data."""

    def __init__(self, *problems: Problem | MessageLike) -> None:
        self.problems = [each if isinstance(each, Problem) else Problem(Message(each)) for each in problems]
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        return join_messages("\n", [problem.message for problem in self.problems])


class InputError(LogitserveError, ValueError):
    """A table, row or value is invalid or ambiguous."""


class OptionError(InputError):
    """An option is unknown or invalid. The location of each problem is the name of the option."""


class UnsupportedFormatError(LogitserveError, ValueError):
    """The input is in no supported format."""


class LimitExceededError(LogitserveError):
    """The input exceeds a size limit."""


class NotFoundError(LogitserveError, LookupError):
    """The model or version does not exist."""


class CorruptModelError(LogitserveError):
    """A stored version cannot be loaded."""


class StorageError(LogitserveError):
    """A file or database cannot be read or written."""


class AuthenticationError(LogitserveError):
    """The request has no valid API key."""


class RequestTimeoutError(LogitserveError):
    """The request did not arrive within the timeout."""


class ServiceUnavailableError(LogitserveError):
    """The service is overloaded, shutting down or unreachable. The request may be retried."""


class LogitserveWarning(UserWarning):
    """Something was inferred, or a result needs caution."""


def emit_warning(message: MessageLike) -> None:
    """The default `notify`: a `LogitserveWarning`, attributed to the caller's line."""
    warnings.warn(str(Message(message)), LogitserveWarning, skip_file_prefixes=(str(Path(__file__).parent),))
