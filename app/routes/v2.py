"""The routes of the Open Inference Protocol."""

from importlib.metadata import version as get_installed_version
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel

from logitserve.app.codecs.tensors.codec import TensorCodec
from logitserve.app.codecs.tensors.messages import HEADER_LENGTH, Datatype, OutputName
from logitserve.app.codecs.tensors.outputs import INTERVAL_OUTPUTS, describe_output
from logitserve.app.pipeline import predict_request
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.scope import HEADERS_KEY
from logitserve.app.service import get_service
from logitserve.exceptions import InputError

MODEL_PATH, VERSION_PATH = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"

_HEADER_LENGTH_KEY = HEADER_LENGTH.lower().encode()

router = APIRouter(tags=["v2"])
inference_router = APIRouter(include_in_schema=False)  # OpenAPI has a typed path for each model.


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str
    ready: bool


def document_path(path: str) -> dict[str, Any]:
    """These routes read their own path parameters, so FastAPI cannot infer them."""
    names = [part[1:-1] for part in path.split("/") if part.startswith("{")]
    return {
        "parameters": [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names]
    }


async def _find_model(request: Request) -> LoadedModel:
    name, version = request.path_params["name"], request.path_params.get("version")
    return await get_service(request).find_model(request.scope, name, version)


RequestedModel = Annotated[LoadedModel, Depends(_find_model)]


@inference_router.post(f"{VERSION_PATH}/infer")
@inference_router.post(f"{MODEL_PATH}/infer")
async def predict_tensors(request: Request) -> Response:
    service, loaded = get_service(request), await _find_model(request)
    if request.scope["query_string"]:
        raise InputError("This route takes no query. Send a threshold in `parameters`, and a version in the path.")
    body = await service.body_reader.read(request)
    json_length = request.scope[HEADERS_KEY].get(_HEADER_LENGTH_KEY)
    return await predict_request(request, TensorCodec(loaded, body, json_length, service.capacity))


@router.get("/v2", summary="Describe the server")
async def get_server_metadata() -> ServerMetadata:
    return ServerMetadata(
        name="logitserve", version=get_installed_version("logitserve"), extensions=["binary_tensor_data"]
    )


@router.get(VERSION_PATH, summary="Describe one version's tensors", openapi_extra=document_path(VERSION_PATH))
@router.get(MODEL_PATH, summary="Describe a model's tensors", openapi_extra=document_path(MODEL_PATH))
def get_model_metadata(request: Request, loaded: RequestedModel) -> ModelMetadata:
    model = loaded.model
    output_names: list[OutputName] = ["predict", "predict_proba"]
    if loaded.predictor.interval_classes:
        output_names += INTERVAL_OUTPUTS
    if model.points:
        output_names.append("points")
    return ModelMetadata(
        name=model.name,
        versions=list(get_service(request).registry.list_versions(loaded)),
        platform="logitserve",
        inputs=[TensorMetadata(name=f.name, datatype=f.tensor_datatype, shape=[-1]) for f in model.features],
        outputs=[TensorMetadata(**msgspec.structs.asdict(describe_output(loaded, name, -1))) for name in output_names],
    )


@router.get(f"{VERSION_PATH}/ready", summary="One version is ready", openapi_extra=document_path(VERSION_PATH))
@router.get(f"{MODEL_PATH}/ready", summary="A model is ready", openapi_extra=document_path(MODEL_PATH))
async def get_model_readiness(loaded: RequestedModel) -> ModelReady:
    return ModelReady(name=loaded.model.name, ready=True)
