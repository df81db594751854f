"""The routes under `/v2` that describe the server and its models. Its two probes are in `health`."""

from importlib.metadata import version as get_installed_version
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel

from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.routes.v2.messages import Datatype, OutputName
from logitserve.app.routes.v2.outputs import INTERVAL_OUTPUTS, describe_output
from logitserve.app.service import get_service

DATATYPES: dict[str, Datatype] = {"number": "FP64", "category": "BYTES", "boolean": "BOOL"}
MODEL_PATH, VERSION_PATH = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"

router = APIRouter(tags=["v2"])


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
    return ModelMetadata(
        name=model.name,
        versions=get_service(request).registry.list_versions(loaded),
        platform="logitserve",
        inputs=[TensorMetadata(name=f.name, datatype=DATATYPES[f.type], shape=[-1]) for f in model.features],
        outputs=[TensorMetadata(**msgspec.structs.asdict(describe_output(loaded, name, -1))) for name in output_names],
    )


@router.get(f"{VERSION_PATH}/ready", summary="One version is ready", openapi_extra=document_path(VERSION_PATH))
@router.get(f"{MODEL_PATH}/ready", summary="A model is ready", openapi_extra=document_path(MODEL_PATH))
async def get_model_readiness(loaded: RequestedModel) -> ModelReady:
    return ModelReady(name=loaded.model.name, ready=True)
