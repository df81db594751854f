"""The whole document: FastAPI's description of the ordinary routes, and the paths of each served model."""

import re
from collections.abc import Sequence
from importlib.metadata import version as get_installed_version

import msgspec
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute

from logitserve import protocol
from logitserve.app.codecs.tensors.messages import InferenceRequest, InferenceResponse
from logitserve.app.middleware.authentication import OPEN_PATHS
from logitserve.app.openapi.operations import (
    build_error_responses,
    build_invocations,
    build_layout,
    build_model_paths,
    list_parameters,
)
from logitserve.app.openapi.schemas import (
    REFERENCE_PREFIX,
    STRING,
    Schema,
    build_model_schemas,
    build_type_schemas,
    make_object,
)
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.routes.platforms import find_default_name
from logitserve.app.service import Service
from logitserve.monitoring.options import MonitorOptions

_SUMMARY = "Logistic-regression models, with an interval on every probability."
_MONITOR_PATH = "/models/{name}/monitor"
_ADMIN_PATH = re.compile("/metrics|/models/[^/]+/(outcomes|monitor)")
_TAGS = ("predict", "models", "monitoring", "operations", "v2", "platforms")
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
_RESPONSE_TYPES = (
    protocol.BatchPrediction,
    protocol.ErrorResponse,
    protocol.FileLayout,
    protocol.OutcomeReceipt,
    protocol.PlatformPredictions,
    protocol.ValidationErrorResponse,
)


def build_document(routes: Sequence[BaseRoute], service: Service, root_path: str) -> Schema:
    """A route that this service's settings disable is left out, so that every example succeeds."""
    settings, served = service.settings, service.registry.served
    has_prediction_log = service.prediction_log is not None
    first = next(iter(served.values()), None)
    document = _describe_routes(routes, first, has_prediction_log=has_prediction_log)
    schemas = _collect_type_schemas(document["components"]["schemas"])
    paths: dict[str, Schema] = {}
    for loaded in served.values():
        schemas |= build_model_schemas(loaded, schemas)
        paths |= build_model_paths(loaded, has_prediction_log=has_prediction_log)
    paths |= document["paths"]
    if first:
        paths["/models/{name}/layout"] = {"post": build_layout(first.model)}
    if default := served.get(find_default_name(service) or ""):
        paths["/invocations"] = {"post": build_invocations(default.model)}

    used_tags = {operation["tags"][0] for operations in paths.values() for operation in operations.values()}
    document |= {"paths": paths, "components": {"schemas": schemas}}
    document["tags"] = [{"name": tag} for tag in _TAGS if tag in used_tags]
    if root_path:
        document["servers"] = [{"url": root_path}]
    if settings.api_keys:
        _require_keys(document, paths.keys() - OPEN_PATHS, 401)
    if settings.admin_keys:
        _require_keys(document, set(filter(_ADMIN_PATH.fullmatch, paths)), 401, 403)
    return document


def _describe_routes(routes: Sequence[BaseRoute], example: LoadedModel | None, *, has_prediction_log: bool) -> Schema:
    """FastAPI's document of the GET routes. Each model has POST paths of its own."""
    described = [
        route
        for route in routes
        if isinstance(route, APIRoute) and route.include_in_schema and route.methods == {"GET"}
    ]
    document = get_openapi(
        title="logitserve", summary=_SUMMARY, version=get_installed_version("logitserve"), routes=described
    )
    for route in described:
        _complete_operation(route, document["paths"][route.path]["get"], example)
    if has_prediction_log:
        document["paths"][_MONITOR_PATH]["get"]["parameters"] += list_parameters(MonitorOptions)
        document["paths"][_MONITOR_PATH]["get"]["responses"] |= build_error_responses(403)
    else:
        del document["paths"][_MONITOR_PATH]
    return document


def _collect_type_schemas(inferred: dict[str, Schema]) -> dict[str, Schema]:
    """`inferred` are FastAPI's, whose validation errors this service never sends."""
    _, v2_schemas = msgspec.json.schema_components(
        [InferenceRequest, InferenceResponse], ref_template=REFERENCE_PREFIX + "{name}"
    )
    schemas = build_type_schemas(_RESPONSE_TYPES) | inferred | v2_schemas | {"V2Error": make_object({"error": STRING})}
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    return schemas


def _complete_operation(route: APIRoute, operation: Schema, example: LoadedModel | None) -> None:
    """Give the operation a short id, the service's real errors, and examples for its path parameters."""
    is_v2, is_pinned = route.path.startswith("/v2"), "{version}" in route.path
    operation["operationId"] = f"{'v2_' if is_v2 else ''}{'pinned_' if is_pinned else ''}{route.name}"
    statuses = [404, 409, 422, 503] if "{name}" in route.path else [503]
    operation["responses"].pop("422", None)
    operation["responses"] |= build_error_responses(*statuses, is_v2=is_v2)
    examples = {"name": example.model.name, "version": example.version} if example else {}
    for parameter in operation.get("parameters", []):
        if parameter["in"] == "path" and parameter["name"] in examples:
            parameter["example"] = examples[parameter["name"]]


def _require_keys(document: Schema, paths: set[str], *statuses: int) -> None:
    document["components"]["securitySchemes"] = _SECURITY_SCHEMES
    security: list[Schema] = [{name: []} for name in _SECURITY_SCHEMES]
    for path in paths:
        for operation in document["paths"][path].values():
            operation["security"] = security
            operation["responses"] |= build_error_responses(*statuses, is_v2=path.startswith("/v2"))
