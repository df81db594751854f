"""API keys. Every path needs one unless it is listed here, so a new route is closed from the start."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable, Iterator

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from logitserve.app.error_responses import get_route_path, make_error_response
from logitserve.app.scope import HEADERS_KEY
from logitserve.exceptions import AuthenticationError

PROBE_PATHS = frozenset({"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/ping"})
OPEN_PATHS = PROBE_PATHS | {"/", "/docs"}


class AuthenticationMiddleware:
    def __init__(
        self,
        app: ASGIApp,
        keys: list[str],
        open_paths: frozenset[str],
        make_key_prompt: Callable[[Scope], Response | None],
    ) -> None:
        self.app, self._open_paths, self._make_key_prompt = app, open_paths, make_key_prompt
        # Digests are all one length, so that not even a key's length shows in the time taken.
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http" or self._is_authorized(scope):
            return self.app(scope, receive, send)
        error = AuthenticationError(
            "This needs a valid API key. Send it as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
        )
        return (self._make_key_prompt(scope) or make_error_response(scope, error))(scope, receive, send)

    def _is_authorized(self, scope: Scope) -> bool:
        path = get_route_path(scope)
        if path in self._open_paths or path.startswith("/static/"):
            return True
        offered = [hashlib.sha256(key).digest() for key in _iterate_offered_keys(scope)]
        return sum(hmac.compare_digest(a, b) for a in offered for b in self._digests) > 0


def _iterate_offered_keys(scope: Scope) -> Iterator[bytes]:
    headers = scope[HEADERS_KEY]
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        yield token.strip()
    if b"x-api-key" in headers:
        yield headers[b"x-api-key"]
