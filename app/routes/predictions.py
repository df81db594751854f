"""`/predict/{name}` and its `/batch`."""

from fastapi import APIRouter, Request, Response

from logitserve.app.codecs.json_rows import ArrayCodec, RowCodec
from logitserve.app.codecs.media_types import is_json
from logitserve.app.codecs.query import BatchOptions, RowOptions, choose_option_formatter, parse_query
from logitserve.app.codecs.uploads import check_upload, preload_module
from logitserve.app.inference import resolve_options
from logitserve.app.pipeline import predict_request
from logitserve.app.service import get_service
from logitserve.messages import Option
from logitserve.options import make_option_error

_FILE_OPTIONS = BatchOptions.model_fields.keys() - RowOptions.model_fields.keys()

router = APIRouter(include_in_schema=False)  # OpenAPI has a typed path for each model.


@router.post("/predict/{name}")
async def predict_row(request: Request) -> Response:
    service, scope = get_service(request), request.scope
    options = parse_query(scope["query_string"], RowOptions)
    loaded = await service.find_model(scope, scope["path_params"]["name"], options.version)
    body = await service.body_reader.read(request, is_single_row=True)
    return await predict_request(request, RowCodec(loaded, resolve_options(loaded, options), body))


@router.post("/predict/{name}/batch")
async def predict_batch(request: Request) -> Response:
    service, scope = get_service(request), request.scope
    options = parse_query(scope["query_string"], BatchOptions)
    loaded = await service.find_model(scope, scope["path_params"]["name"], options.version)
    body = await service.body_reader.read(request)
    if is_json(request, body):
        _reject_file_options(options)
        codec = ArrayCodec(loaded, resolve_options(loaded, options), body, service.capacity)
        return await predict_request(request, codec)
    await preload_module("logitserve.app.codecs.tables")
    from logitserve.app.codecs.tables import FileCodec

    upload, accept = check_upload(request, loaded, options, body), request.headers.get("accept", "")
    return await predict_request(request, FileCodec(loaded, upload, accept, choose_option_formatter(request)))


def _reject_file_options(options: BatchOptions) -> None:
    for name in sorted(options.model_fields_set & _FILE_OPTIONS):
        # A generated client sends every option, at its default.
        if getattr(options, name) != BatchOptions.model_fields[name].default:
            raise make_option_error(name, t"{Option(name)} is for files, not JSON.")
