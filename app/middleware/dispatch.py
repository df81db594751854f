"""Calls the endpoints that take only a `Request` ahead of FastAPI's router, which would triple a prediction's time."""

from collections.abc import Sequence
from functools import lru_cache

from starlette.requests import Request
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from logitserve.app.codecs.errors import CLIENT_ERRORS, make_error_response
from logitserve.app.limits.capacity import Capacity


class DirectDispatchMiddleware:
    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute], capacity: Capacity) -> None:
        """Each endpoint of `routes` is `async def endpoint(request: Request) -> Response`."""
        self.app, self._capacity = app, capacity
        self._routes = [route for route in routes if isinstance(route, Route)]
        self._match = lru_cache(1024)(self._find_route)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        try:
            if match := self._match(scope["method"], scope["path"], scope.get("root_path", "")):
                scope["route"], scope["path_params"] = match
                response = await match[0].endpoint(Request(scope, receive))
            else:
                self._capacity.check_unsent_bytes()  # The direct routes check it only before a large response.
                await self.app(scope, receive, send)
                return
        except CLIENT_ERRORS as error:
            response = make_error_response(scope, error)
        finally:
            self._capacity.release_request()
        await response(scope, receive, send)

    def _find_route(self, method: str, path: str, root_path: str) -> tuple[Route, dict[str, str]] | None:
        for route in self._routes:
            if method in (route.methods or ()) and (match := route.path_regex.match(path.removeprefix(root_path))):
                return route, match.groupdict()
        return None
