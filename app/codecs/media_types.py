"""The Content-Type and Accept headers."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from starlette.requests import Request

from logitserve.app.codecs.json_text import BYTE_ORDER_MARK
from logitserve.app.scope import HEADERS_KEY

# What clients send when they are given no type.
UNSPECIFIC_TYPES = frozenset({"", "application/x-www-form-urlencoded", "application/octet-stream", "text/plain"})


def is_json(request: Request, body: bytes) -> bool:
    media_type = parse_content_type(request)[0]
    if media_type in UNSPECIFIC_TYPES:
        return body[:1000].removeprefix(BYTE_ORDER_MARK).lstrip()[:1] in (b"[", b"{", b"")
    return media_type.endswith("json")


def parse_content_type(request: Request) -> tuple[str, Mapping[str, str]]:
    return parse_media_type(request.scope[HEADERS_KEY].get(b"content-type", b"").decode("latin-1"))


@lru_cache(64)
def parse_media_type(header: str) -> tuple[str, Mapping[str, str]]:
    """The type and its parameters, in lower case."""
    media_type, *parameters = header.lower().split(";")
    pairs = (parameter.partition("=") for parameter in parameters)
    return media_type.strip(), {name.strip(): value.strip(' \t"') for name, _, value in pairs}


@lru_cache(64)
def choose_media_type(accept: str, offered: tuple[str, ...]) -> str:
    """The one that `accept` prefers, or else the first. One with q=0 ranks below those that `accept` omits."""
    qualities = {}
    for media_range, parameters in map(parse_media_type, accept.split(",")):
        with suppress(ValueError):
            qualities[media_range] = float(parameters.get("q", 1))

    def rank(media_type: str) -> tuple[float, int]:
        ranges = (media_type, f"{media_type.partition('/')[0]}/*", "*/*")  # The most specific one applies.
        return next(((qualities[name] or -1, -index) for index, name in enumerate(ranges) if name in qualities), (0, 0))

    return max(offered, key=rank)
