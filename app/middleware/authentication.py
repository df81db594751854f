"""API keys. Every path needs one unless it is listed here, so a new route is closed from the start."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable, Iterator

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from logitserve.app.codecs.errors import get_route_path, make_error_response
from logitserve.app.middleware.hosts import is_loopback
from logitserve.app.scope import HEADERS_KEY
from logitserve.app.settings import Settings
from logitserve.exceptions import AuthenticationError

PROBE_PATHS = frozenset({"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/ping", "/health"})
OPEN_PATHS = PROBE_PATHS | {"/", "/docs"}

_KEY_SYNTAX = "Send it as `Authorization: Bearer KEY` or `X-API-Key: KEY`."


class AuthenticationMiddleware:
    def __init__(
        self,
        app: ASGIApp,
        keys: list[str],
        open_paths: frozenset[str],
        make_key_prompt: Callable[[Scope], Response | None],
    ) -> None:
        self.app, self._open_paths, self._make_key_prompt = app, open_paths, make_key_prompt
        self._digests = _hash_keys(keys)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http" or self._is_authorized(scope):
            return self.app(scope, receive, send)
        error = AuthenticationError(f"This needs a valid API key. {_KEY_SYNTAX}")
        return (self._make_key_prompt(scope) or make_error_response(scope, error))(scope, receive, send)

    def _is_authorized(self, scope: Scope) -> bool:
        path = get_route_path(scope)
        return path in self._open_paths or path.startswith("/static/") or _has_valid_key(scope, self._digests)


def check_admin_key(scope: Scope, settings: Settings) -> None:
    """Where admin keys are set, raise unless the request has one."""
    if not settings.admin_keys or _has_valid_key(scope, _hash_keys(settings.admin_keys)):
        return
    message = f"This needs one of LOGITSERVE_ADMIN_KEYS. {_KEY_SYNTAX}"
    if settings.api_keys:  # The middleware has accepted the request's key.
        raise HTTPException(403, message)
    raise AuthenticationError(message)


def check_log_access(scope: Scope, settings: Settings) -> None:
    """Guard outcomes and the monitor: two readings around one outcome can reveal that person's prediction."""
    check_admin_key(scope, settings)
    allowed_hosts = [host.lower().strip("[]") for host in settings.allowed_hosts]
    is_local = is_loopback(settings.host) or (allowed_hosts and all(map(is_loopback, allowed_hosts)))
    if not (is_local or settings.admin_keys or settings.api_keys):
        raise HTTPException(
            403, "Outcomes and the monitor need a key where other machines can connect. Set LOGITSERVE_ADMIN_KEYS."
        )


def _hash_keys(keys: list[str]) -> list[bytes]:
    """Digests are all one length, so that not even a key's length shows in the time that a comparison takes."""
    return [hashlib.sha256(key.encode()).digest() for key in keys]


def _has_valid_key(scope: Scope, digests: list[bytes]) -> bool:
    offered = [hashlib.sha256(key).digest() for key in _iterate_offered_keys(scope)]
    return sum(hmac.compare_digest(a, b) for a in offered for b in digests) > 0


def _iterate_offered_keys(scope: Scope) -> Iterator[bytes]:
    headers = scope[HEADERS_KEY]
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        yield token.strip()
    if b"x-api-key" in headers:
        yield headers[b"x-api-key"]
