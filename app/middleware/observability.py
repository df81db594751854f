"""Around every request: its id, its metrics, its log line, and the response to an exception."""

import logging
import re
from collections.abc import Awaitable
from http import HTTPMethod
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitserve.app.codecs.errors import send_error
from logitserve.app.limits.response_sender import CHUNK_BYTES, send_large_body
from logitserve.app.observability.logs import describe_exception, logger
from logitserve.app.scope import HEADERS_KEY, SERVICE_KEY
from logitserve.app.service import Service

_REQUEST_ID = re.compile(rb"[A-Za-z0-9._:/+=@-]{1,128}")
_CLIENT_DISCONNECTED = 499  # nginx's convention
_MAX_REJECTIONS_LOGGED_PER_SECOND = 100


class ObservabilityMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app, self._service = app, service
        self._logs_all = service.settings.log_requests
        self._second = self._rejection_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start_time, status, failure = perf_counter(), 0, None
        service = scope[SERVICE_KEY] = self._service
        service.start_maintenance()
        headers = scope[HEADERS_KEY] = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is not None and not _REQUEST_ID.fullmatch(request_id):
            request_id = None

        def observe_send(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                if request_id:
                    message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            elif len(message.get("body", b"")) > CHUNK_BYTES:
                return send_large_body(message, send, service.capacity, service.settings)
            return send(message)

        try:
            await self.app(scope, receive, observe_send)
        except ClientDisconnect:
            status = _CLIENT_DISCONNECTED
        except Exception as error:
            failure = describe_exception(error)
            if not status:
                await send_error(error, scope, receive, observe_send)

        # The route's pattern, never the path: a label or a log line must not hold what a client wrote.
        route, model = getattr(scope.get("route"), "path", "other"), scope.get("model", "")
        end_time = perf_counter()
        service.metrics.count_request(route, model, status, end_time - start_time)
        if self._logs_all or failure or (status >= 400 and self._count_rejection(int(end_time))):
            method = scope["method"] if scope["method"] in HTTPMethod else "other"
            fields = {"method": method, "route": route, "model": model, "status": status}
            fields |= {"ms": round(1000 * (end_time - start_time), 2), "request_id": request_id and request_id.decode()}
            level = logging.ERROR if failure else logging.WARNING if status >= 400 else logging.INFO
            logger.log(level, "Request", extra=fields | (failure or {}))

    def _count_rejection(self, second: int) -> bool:
        """Whether to log it. The limit keeps one client from flooding the log; the metrics count every request."""
        self._rejection_count = self._rejection_count + 1 if second == self._second else 1
        self._second = second
        if self._rejection_count == _MAX_REJECTIONS_LOGGED_PER_SECOND + 1:
            logger.warning("Further rejected requests in this second are not logged")
        return self._rejection_count <= _MAX_REJECTIONS_LOGGED_PER_SECOND
