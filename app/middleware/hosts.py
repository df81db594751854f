"""The Host header. Without this check, a web page could read a service on loopback by DNS rebinding."""

import re
from collections.abc import Awaitable
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from logitserve.app.codecs.errors import get_route_path, send_error
from logitserve.app.scope import HEADERS_KEY


class HostMiddleware:
    """Starlette's has no JSON error, no exemption for probes, and no way to allow a whole address range."""

    def __init__(self, app: ASGIApp, allowed_hosts: list[str], probe_paths: frozenset[str]) -> None:
        self.app, self._probe_paths = app, probe_paths
        self._patterns = [pattern.lower().strip("[]") for pattern in allowed_hosts]
        self._is_allowed = lru_cache(64)(self._check_host)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if (
            scope["type"] != "http"
            or self._is_allowed(scope[HEADERS_KEY].get(b"host"), (scope.get("server") or ("",))[0])
            or get_route_path(scope) in self._probe_paths  # An orchestrator sends the container's own address.
        ):
            return self.app(scope, receive, send)
        message = "The Host header names a host that is not allowed. Add it to LOGITSERVE_ALLOWED_HOSTS."
        return send_error(HTTPException(400, message), scope, receive, send)

    def _check_host(self, header: bytes | None, local_address: str) -> bool:
        # Under another ASGI server, only the connection shows whether the service is on loopback.
        if header is None or not (self._patterns or is_loopback(local_address)):
            return True
        host = re.sub(r":\d*$", "", header.decode("latin-1").lower()).strip("[]").removesuffix(".")
        return is_loopback(host) or any(fnmatchcase(host, pattern) for pattern in self._patterns)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return f".{host}".endswith(".localhost")
