"""The routes of SageMaker, MLflow and Vertex AI. Their paths hold no model name."""

from functools import partial
from importlib.metadata import version as get_installed_version

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from logitserve.app.codecs.media_types import choose_media_type, is_json, parse_content_type
from logitserve.app.codecs.platforms.codec import PayloadCodec
from logitserve.app.codecs.platforms.payload import Payload, read_payload
from logitserve.app.codecs.query import BatchOptions
from logitserve.app.codecs.responses import SerializedJSONResponse
from logitserve.app.codecs.row_buffer import CSV, JSON, RowBuffer
from logitserve.app.codecs.uploads import check_upload, preload_module
from logitserve.app.limits.capacity import LARGE_BODY_BYTES
from logitserve.app.pipeline import predict_request
from logitserve.app.routes.health import check_ready
from logitserve.app.scope import HEADERS_KEY
from logitserve.app.service import Service, get_service
from logitserve.app.settings import Settings
from logitserve.exceptions import InputError, NotFoundError, ServiceUnavailableError
from logitserve.model.names import format_list

_JSON_LINES_TYPES = ("application/jsonlines", "application/jsonl", "application/x-ndjson")
_MEGABYTE = 1 << 20
_MAX_PAYLOAD_BYTES = 6 * _MEGABYTE  # SageMaker's default for a batch transform, and its limit for an endpoint
_MIN_CELL_BYTES = 2  # in CSV, with its delimiter
_PROVENANCE_BYTES = 140  # what a result adds to `estimate_row_size`: its class, model and version, and longer numbers


def create_router(settings: Settings) -> APIRouter:
    router = APIRouter(include_in_schema=False)  # OpenAPI describes /invocations with the default model.
    for path in filter(None, ["/invocations", settings.aip_predict_route]):
        router.add_api_route(path, invoke_model, methods=["POST"])
    router.add_api_route("/ping", check_default_model, methods=["GET", "POST"])
    for path in filter(None, ["/health", settings.aip_health_route]):
        router.add_api_route(path, check_default_model, methods=["GET"])
    router.add_api_route("/version", get_version, methods=["GET"])
    router.add_api_route("/execution-parameters", get_execution_parameters, methods=["GET"])
    return router


def find_default_name(service: Service) -> str | None:
    """Return the model that the settings name, or else the only one that is served."""
    served = service.registry.served
    return service.settings.default_model or (next(iter(served)) if len(served) == 1 else None)


async def check_default_model(request: Request) -> Response:
    service = get_service(request)
    check_ready(service)
    if find_default_name(service) not in service.registry.served:
        # This route needs no key, so it names no model.
        raise ServiceUnavailableError("No default model is served. Set LOGITSERVE_DEFAULT_MODEL to a served model.")
    return SerializedJSONResponse(b'{"ready":true}')


async def get_version(request: Request) -> Response:
    return PlainTextResponse(get_installed_version("logitserve"))


async def get_execution_parameters(request: Request) -> Response:
    """Ask a batch transform for payloads whose response fits the limit, however short their rows are."""
    service = get_service(request)
    loaded = await service.find_model(request.scope, _require_default_name(service), None)
    row_count = service.capacity.max_response_bytes // (loaded.serializer.estimate_row_size(False) + _PROVENANCE_BYTES)
    row_count = min(row_count, _get_max_rows(service.settings, _MAX_PAYLOAD_BYTES))
    byte_count = row_count * len(loaded.model.features) * _MIN_CELL_BYTES
    parameters = {
        "MaxConcurrentTransforms": service.settings.workers,
        "BatchStrategy": "MULTI_RECORD",
        "MaxPayloadInMB": max(1, min(byte_count, service.settings.max_batch_bytes, _MAX_PAYLOAD_BYTES) // _MEGABYTE),
    }
    return SerializedJSONResponse(orjson.dumps(parameters))


async def invoke_model(request: Request) -> Response:
    service, scope = get_service(request), request.scope
    name = _require_default_name(service)
    if scope["query_string"]:
        raise InputError('This route takes no query. Send options in the JSON body, as "params": {"threshold": 0.3}.')
    media_type, accept = parse_content_type(request)[0], scope[HEADERS_KEY].get(b"accept", b"").decode("latin-1")
    body = await service.body_reader.read(request)
    max_rows, is_lines = _get_max_rows(service.settings, len(body)), media_type in _JSON_LINES_TYPES
    if is_lines or is_json(request, body):
        payload = await _read_payload(request, body, max_rows, is_lines=is_lines)
        loaded = await service.find_model(scope, name, payload.options.version)
        output = RowBuffer(choose_media_type(accept, (media_type if is_lines else JSON, JSON, *_JSON_LINES_TYPES)))
        check_row_count = partial(service.capacity.check_row_count, max_rows=max_rows)
        return await predict_request(request, PayloadCodec(loaded, payload, output, check_row_count))
    await preload_module("logitserve.app.codecs.platforms.tables")
    from logitserve.app.codecs.platforms.tables import PlatformTableCodec

    if media_type == CSV and b"\n" not in body:
        body += b"\n"  # SageMaker's client ends a single row with no line end.
    loaded = await service.find_model(scope, name, None)
    upload = check_upload(request, loaded, BatchOptions(), body, max_rows)
    output = RowBuffer(choose_media_type(accept, (JSON, CSV, *_JSON_LINES_TYPES)))
    return await predict_request(request, PlatformTableCodec(loaded, upload, output))


async def _read_payload(request: Request, body: bytes, max_rows: int, *, is_lines: bool) -> Payload:
    service = get_service(request)

    def read() -> Payload:
        return read_payload(service.body_reader.prepare_json(body, max_rows), is_lines=is_lines)

    return read() if len(body) <= LARGE_BODY_BYTES else await service.executor.run(request, read, is_large=True)


def _require_default_name(service: Service) -> str:
    if (name := find_default_name(service)) is None:
        served = format_list(list(service.registry.served))
        raise NotFoundError(f"This route names no model. Set LOGITSERVE_DEFAULT_MODEL to one of: {served}.")
    return name


def _get_max_rows(settings: Settings, body_size: int) -> int:
    """SageMaker divides a file by bytes, so unless the row limit is set, a payload holds as many rows as fit in it."""
    if body_size > _MAX_PAYLOAD_BYTES or "max_rows" in settings.model_fields_set:
        return settings.max_rows
    return max(settings.max_rows, body_size // _MIN_CELL_BYTES)
