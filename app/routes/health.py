"""Probes and metrics."""

from typing import TypedDict

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from logitserve.app.codecs.responses import SerializedJSONResponse
from logitserve.app.limits.response_sender import CHUNK_BYTES
from logitserve.app.middleware.authentication import check_admin_key
from logitserve.app.service import Service, get_service
from logitserve.exceptions import ServiceUnavailableError

router = APIRouter()


class Liveness(TypedDict):
    live: bool


class Readiness(TypedDict):
    ready: bool


def check_ready(service: Service) -> None:
    if service.is_draining:
        raise ServiceUnavailableError("The service is shutting down.")
    if not service.registry.served:
        raise ServiceUnavailableError("No model is loaded.")
    if service.prediction_log and service.prediction_log.is_rejecting:
        raise ServiceUnavailableError("The buffer of the prediction log is full.")


@router.get("/health/live", tags=["operations"], summary="The process responds", response_model=Liveness)
@router.get("/v2/health/live", tags=["v2"], summary="The process responds", response_model=Liveness)
async def get_liveness(request: Request) -> Response:
    return SerializedJSONResponse(b'{"live":true}')


@router.get("/health/ready", tags=["operations"], summary="It is ready for requests", response_model=Readiness)
@router.get("/v2/health/ready", tags=["v2"], summary="It is ready for requests", response_model=Readiness)
async def get_readiness(request: Request) -> Response:
    check_ready(get_service(request))
    return SerializedJSONResponse(b'{"ready":true}')


@router.get("/metrics", tags=["operations"], summary="Prometheus metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request) -> Response:
    service = get_service(request)
    check_admin_key(request.scope, service.settings)
    content = await service.metrics.scrape()
    if len(content) > CHUNK_BYTES:
        service.capacity.check_unsent_bytes()
    return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)
