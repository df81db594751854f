"""The FastAPI app. `uvicorn app.main:app` builds it from the environment."""

import logging.config
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE

from logitserve.app.codecs.errors import CLIENT_ERRORS, handle_error
from logitserve.app.codecs.tensors.messages import HEADER_LENGTH
from logitserve.app.middleware.authentication import OPEN_PATHS, PROBE_PATHS, AuthenticationMiddleware
from logitserve.app.middleware.dispatch import DirectDispatchMiddleware
from logitserve.app.middleware.hosts import HostMiddleware, is_loopback
from logitserve.app.middleware.observability import ObservabilityMiddleware
from logitserve.app.observability.logs import build_log_config
from logitserve.app.observability.tracing import get_telemetry_config, get_tracing_middleware, is_tracing_enabled
from logitserve.app.routes import health, layout, models, monitor, pages, platforms, predictions, v2
from logitserve.app.service import Service
from logitserve.app.settings import Settings, read_settings
from logitserve.exceptions import LogitserveError

_REQUEST_HEADERS = ["Authorization", "Content-Encoding", "X-API-Key", "X-Request-ID", HEADER_LENGTH]
_RESPONSE_HEADERS = [
    *("Content-Disposition", "Retry-After", "X-Failed-Rows", "X-Model-Version", "X-Notes", "X-Request-ID"),
    HEADER_LENGTH,
]


def create_app(settings: Settings | None = None) -> FastAPI:
    """Settings default to the environment's."""
    service = Service(read_settings({}) if settings is None else settings)
    return _build_api(service, _list_middleware(service))


def create_server_app(service: Service) -> ASGIApp:
    """Wrap the middleware around FastAPI, so that a prediction skips its five outer layers, a fifth of the cost.

    Those layers create the spans, so with traces the middleware stays inside them.
    """
    if is_tracing_enabled():
        return _build_api(service, _list_middleware(service))
    app: ASGIApp = _build_api(service, [])
    for middleware_class, arguments, keywords in reversed(_list_middleware(service)):
        app = middleware_class(app, *arguments, **keywords)
    return app


def _build_api(service: Service, middleware: list[Middleware]) -> FastAPI:
    other_routes = [route for module in (v2, models, monitor, pages) for route in module.router.routes]
    app = FastAPI(
        routes=[*_list_direct_routes(service.settings), *other_routes],
        middleware=middleware,
        exception_handlers=dict.fromkeys((*CLIENT_ERRORS, 500), handle_error),
        lifespan=_run_lifespan,
        openapi_url=None,  # `pages` serves a document that follows the models.
        redirect_slashes=False,
        telemetry=get_telemetry_config(),
    )
    pages.mount_static(app)
    app.state.service = service
    return app


def _list_direct_routes(settings: Settings) -> list[BaseRoute]:
    routers = [platforms.create_router(settings), predictions.router, v2.inference_router, health.router, layout.router]
    return [route for router in routers for route in router.routes]


def _list_middleware(service: Service) -> list[Middleware]:
    settings = service.settings
    probe_paths = PROBE_PATHS | set(filter(None, [settings.aip_health_route]))
    middleware = [*get_tracing_middleware(), Middleware(ObservabilityMiddleware, service)]
    if settings.allowed_hosts or is_loopback(settings.host):
        middleware.append(Middleware(HostMiddleware, settings.allowed_hosts, probe_paths))
    if settings.cors_origins:
        middleware.append(
            Middleware(
                CORSMiddleware,
                allow_origins=settings.cors_origins,
                allow_methods=["GET", "POST"],
                allow_headers=_REQUEST_HEADERS,
                expose_headers=_RESPONSE_HEADERS,
            )
        )
    if settings.api_keys:
        keys, open_paths = settings.api_keys + settings.admin_keys, OPEN_PATHS | probe_paths
        middleware.append(Middleware(AuthenticationMiddleware, keys, open_paths, pages.make_key_prompt_response))
    return [*middleware, Middleware(DirectDispatchMiddleware, _list_direct_routes(settings), service.capacity)]


@asynccontextmanager
async def _run_lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    service.start_maintenance()
    yield
    await service.close()


@cache
def __getattr__(name: str) -> FastAPI:
    """`app` is built on first use, so that importing this module does no work."""
    if name != "app":
        raise AttributeError(name)
    try:
        settings = read_settings({})
        logging.config.dictConfig(build_log_config(settings.log_level))
        logging.getLogger("uvicorn.error").setLevel(settings.log_level.upper())  # It announces the address.
        return create_app(settings)
    except LogitserveError as error:
        print(f"logitserve: {error}", file=sys.stderr)
        sys.exit(STARTUP_FAILURE)  # On any other status, uvicorn would start the worker again.
