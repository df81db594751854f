"""The one conversion from an exception to a response."""

from typing import Any

import orjson
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from logitserve.app.codecs.query import format_query, is_page_request
from logitserve.exceptions import InputError, LogitserveError, OptionError, Problem, UnsupportedFormatError
from logitserve.messages import Message
from logitserve.protocol import ERROR_STATUSES, ProblemDetail, serialize_message

# Their messages are for the client. Any other exception is logged, and gives a 500.
CLIENT_ERRORS: tuple[type[Exception], ...] = (*ERROR_STATUSES, HTTPException, RequestValidationError)

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


def get_route_path(scope: Scope) -> str:
    """The path without the prefix of a proxy or a mount."""
    path: str = scope["path"].removeprefix(scope.get("root_path", ""))
    return path


def serialize_context(message: Message, **context: Any) -> dict[str, Any]:
    """The `ctx` member, if there is one. It has the message as data where that names an option."""
    if message.options:
        context["parts"] = serialize_message(message)
    return {"ctx": context} if context else {}


def serialize_problem(problem: Problem, source: str = "body") -> ProblemDetail:
    detail = ProblemDetail(loc=[source, *problem.location], msg=problem.message.render(format_query), type=problem.type)
    if context := serialize_context(problem.message, **problem.context):
        detail["ctx"] = context["ctx"]
    return detail


def make_error_response(scope: Scope, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = OptionError(*(Problem(Message(e["msg"]), e["type"], e["loc"][1:]) for e in error.errors()))
    status, message, headers = 500, Message("The service failed. Its log has the details."), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, Message(error.detail), error.headers
    elif isinstance(error, LogitserveError) and (known_status := _get_status(error)):
        status, message, headers = known_status, error.message, _HEADERS.get(known_status)

    if isinstance(error, UnsupportedFormatError) and not is_page_request(scope):
        example = f"curl --data-binary @file.csv -H 'Content-Type: text/csv' http://HOST{scope['path']}"
        message = Message(t"{message} Send a file like this: {example}")

    content: dict[str, Any]
    if f"{get_route_path(scope)}/".startswith("/v2/"):
        status, content = 400 if status == 422 else status, {"error": message.render(format_query)}
    elif isinstance(error, InputError):
        source = "query" if isinstance(error, OptionError) else "body"
        content = {"detail": [serialize_problem(problem, source) for problem in error.problems]}
    else:
        content = {"detail": message.render(format_query), **serialize_context(message)}
    return Response(orjson.dumps(content), status, headers, "application/json")


def _get_status(error: LogitserveError) -> int | None:
    """None for an error that is not the client's to see, such as one that names a path on this machine."""
    return next((status for error_type, status in ERROR_STATUSES.items() if isinstance(error, error_type)), None)


async def handle_error(request: Request, error: Exception) -> Response:
    """FastAPI's exception handler."""
    return make_error_response(request.scope, error)


async def send_error(error: Exception, scope: Scope, receive: Receive, send: Send) -> None:
    """For plain ASGI code, which FastAPI's handlers do not reach."""
    await make_error_response(scope, error)(scope, receive, send)
