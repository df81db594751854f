"""The query string of a request. An unknown option is rejected, because ignoring it would change the result."""

from functools import lru_cache
from typing import Any, get_origin
from urllib.parse import parse_qs, urlencode

from pydantic import Field
from starlette.requests import Request
from starlette.types import Scope

from logitserve.messages import Option, OptionFormatter, OptionGroup
from logitserve.options import Options, PredictOptions, make_option_error, parse_options
from logitserve.tables.options import ReadOptions, WriteOptions

_CONTROLS = {"since": "“From”", "version": "“{}” under Version", "predicted_on": "“Day of the predictions”"}


class RowOptions(PredictOptions):
    version: str | None = Field(default=None, description="A stored version, instead of the served one.")
    monitored: bool = Field(
        default=True, description="False marks a what-if row: it is logged, but left out of drift and the monitor."
    )


class BatchOptions(WriteOptions, ReadOptions, RowOptions):
    pass


def format_query(options: OptionGroup) -> str:
    """URL syntax that can be pasted: `?map=Test+1%3Dmark1&skip_rows=2`."""
    return "?" + "&".join(o.name if o.value is None else urlencode({o.name: o.value}) for o in options)


def is_page_request(scope: Scope) -> bool:
    """Whether the service's page sent it. Its user has controls, and no command line or query string."""
    return (b"x-option-syntax", b"page") in scope["headers"]


def choose_option_formatter(request: Request) -> OptionFormatter:
    """For the errors inside a scored file, which the page cannot rewrite."""
    return format_controls if is_page_request(request.scope) else format_query


def format_controls(options: OptionGroup) -> str:
    """Name each option as the page's control for it."""
    return " and ".join(_CONTROLS.get(each.name, "“{}” under Reading options").format(each.value) for each in options)


def parse_query[T: Options](query: bytes, group: type[T]) -> T:
    options: T = _parse_cached(query, group)
    return options


@lru_cache(64)
def _parse_cached(query: bytes, group: type[Options]) -> Any:
    given: dict[str, object] = {}
    for name, values in parse_qs(query.decode(errors="replace"), keep_blank_values=True).items():
        field = group.model_fields.get(name)
        if len(values) > 1 and field is not None and get_origin(field.annotation) is not list:
            raise make_option_error(name, t"{Option(name)} is given more than once.")
        given[name] = values if len(values) > 1 else values[0]
    return parse_options(given, group)[0]
