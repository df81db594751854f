"""`POST /predict/{name}/batch`: a JSON array of rows, or a file."""

from fastapi import APIRouter, Request, Response

from logitserve.app.codecs.json_batches import ArrayPredictor
from logitserve.app.codecs.json_text import BYTE_ORDER_MARK
from logitserve.app.codecs.media_types import parse_content_type
from logitserve.app.codecs.query import BatchOptions, RowOptions, parse_query
from logitserve.app.codecs.uploads import UNSPECIFIC_TYPES, predict_file
from logitserve.app.inference import resolve_options
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.service import get_service
from logitserve.messages import Option
from logitserve.options import make_option_error

router = APIRouter(include_in_schema=False)  # OpenAPI has a typed path for each model.


@router.post("/predict/{name}/batch")
async def predict_batch(request: Request) -> Response:
    service, options = get_service(request), parse_query(request.scope["query_string"], BatchOptions)
    loaded = await service.find_model(request.scope, request.path_params["name"], options.version)
    async with service.body_reader.read(request) as body:
        if is_json(request, body):
            return await _predict_array(request, loaded, options, body)
        return await predict_file(request, loaded, options, body)


def is_json(request: Request, body: bytes) -> bool:
    media_type = parse_content_type(request)[0]
    if media_type in UNSPECIFIC_TYPES:
        return body[:1000].removeprefix(BYTE_ORDER_MARK).lstrip()[:1] in (b"[", b"{", b"")
    return media_type.endswith("json")


async def _predict_array(request: Request, loaded: LoadedModel, options: BatchOptions, body: bytes) -> Response:
    for name in sorted(options.model_fields_set - RowOptions.model_fields.keys()):
        # A generated client sends every option, at its default.
        if getattr(options, name) != BatchOptions.model_fields[name].default:
            raise make_option_error(name, t"{Option(name)} is for files, not JSON.")
    service = get_service(request)
    predictor = ArrayPredictor(loaded, resolve_options(loaded, options), service.capacity)
    await service.executor.run_steps(request, predictor.iterate_steps(body))
    service.record_inferences(predictor.inferences)
    headers = {"X-Failed-Rows": str(predictor.failed_count), "X-Model-Version": loaded.version}
    return Response(predictor.build_body(), media_type="application/json", headers=headers)
