"""FastAPI's own OpenTelemetry spans, exported where the standard `OTEL_*` variables say."""

import os

from fastapi.telemetry import TelemetryConfig
from opentelemetry import trace
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitserve.exceptions import InputError

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def is_tracing_enabled() -> bool:
    return (
        any(map(os.environ.get, _ENDPOINT_VARIABLES))
        and os.environ.get("OTEL_SDK_DISABLED", "").lower() != "true"
        and os.environ.get("OTEL_TRACES_EXPORTER", "").lower() != "none"
    )


def get_telemetry_config() -> TelemetryConfig:
    """FastAPI's logs stay off because they hold exception messages, and its metrics because /metrics has them."""
    config: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False}
    if not is_tracing_enabled():
        return config
    try:
        from opentelemetry.sdk.trace import TracerProvider
    except ImportError:
        raise InputError(
            "OTEL_* variables ask for traces, but no exporter exists. Install logitserve[tracing]."
        ) from None
    # With a global provider, other libraries would export spans too, and those may hold exception messages.
    return config | {"tracing": True, "auto_configure": True, "tracer_provider": TracerProvider()}


def get_tracing_middleware() -> list[Middleware]:
    """It must be the outermost middleware."""
    return [Middleware(TracingMiddleware)] if is_tracing_enabled() else []


class TracingMiddleware:
    """Names the span of a request that bypasses FastAPI's router, and removes what a caller wrote in the URL."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        span = trace.get_current_span()
        # A caller may put feature values in a URL by mistake.
        span.set_attribute("url.path", "REDACTED")
        if scope["query_string"]:
            span.set_attribute("url.query", "REDACTED")

        async def send_with_span(message: Message) -> None:
            # FastAPI ends the span with the response, so the attributes cannot wait until the app returns.
            if message["type"] == "http.response.start" and (route := getattr(scope.get("route"), "path", None)):
                span.update_name(f"{scope['method']} {route}")
                span.set_attribute("http.route", route)
                if model := scope.get("model"):
                    span.set_attribute("logitserve.model", model)
            await send(message)

        await self.app(scope, receive, send_with_span)
