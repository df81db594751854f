"""`/ping`, `/invocations` and the routes that Vertex AI names. Their paths hold no model name."""

from fastapi import APIRouter, Request, Response

from logitserve.app.limits.capacity import LARGE_BODY_BYTES
from logitserve.app.responses import SerializedJSONResponse
from logitserve.app.routes.batch import is_json
from logitserve.app.routes.health import check_ready
from logitserve.app.routes.platforms.decoding import Payload
from logitserve.app.routes.platforms.predictions import predict_payload, predict_table
from logitserve.app.service import Service, get_service
from logitserve.app.settings import Settings
from logitserve.exceptions import InputError, NotFoundError, ServiceUnavailableError
from logitserve.model.names import format_list


def create_router(settings: Settings) -> APIRouter:
    router = APIRouter(include_in_schema=False)  # OpenAPI describes /invocations with the default model.
    for path in filter(None, ["/invocations", settings.aip_predict_route]):
        router.add_api_route(path, invoke_model, methods=["POST"])
    router.add_api_route("/ping", check_default_model, methods=["GET", "POST"])
    if settings.aip_health_route:
        router.add_api_route(settings.aip_health_route, check_default_model, methods=["GET"])
    return router


def find_default_name(service: Service) -> str | None:
    """The model that the settings name, or else the only one that is served."""
    served = service.registry.served
    return service.settings.default_model or (next(iter(served)) if len(served) == 1 else None)


async def check_default_model(request: Request) -> Response:
    service = get_service(request)
    check_ready(service)
    if find_default_name(service) not in service.registry.served:
        # This route needs no key, so it names no model.
        raise ServiceUnavailableError("No default model is served. Set LOGITSERVE_DEFAULT_MODEL to a served model.")
    return SerializedJSONResponse(b'{"ready":true}')


async def invoke_model(request: Request) -> Response:
    service = get_service(request)
    if (name := find_default_name(service)) is None:
        served = format_list(list(service.registry.served))
        raise NotFoundError(f"This route names no model. Set LOGITSERVE_DEFAULT_MODEL to one of: {served}.")
    if request.scope["query_string"]:
        raise InputError('This route takes no query. Send options in the JSON body, as "params": {"threshold": 0.3}.')
    async with service.body_reader.read(request) as body:
        if not is_json(request, body):
            return await predict_table(request, await service.find_model(request.scope, name, None), body)
        if len(body) <= LARGE_BODY_BYTES:
            payload = Payload(service.body_reader.prepare_json(body))
        else:
            payload = await service.executor.run(
                request, lambda: Payload(service.body_reader.prepare_json(body)), is_large=True
            )
        loaded = await service.find_model(request.scope, name, payload.options.version)
        return await predict_payload(request, loaded, payload)
