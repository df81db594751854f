"""`POST /predict/{name}`."""

import orjson
from fastapi import APIRouter, Request, Response

from logitserve.app.codecs.json_decoder import MalformedRow
from logitserve.app.codecs.json_predictions import predict_single_rows
from logitserve.app.codecs.query import RowOptions, parse_query
from logitserve.app.inference import resolve_options
from logitserve.app.responses import SerializedJSONResponse
from logitserve.app.service import get_service
from logitserve.exceptions import InputError

router = APIRouter(include_in_schema=False)  # OpenAPI has a typed path for each model.


@router.post("/predict/{name}")
async def predict_row(request: Request) -> Response:
    service, scope = get_service(request), request.scope
    name, options = scope["path_params"]["name"], parse_query(scope["query_string"], RowOptions)
    loaded = await service.find_model(scope, name, options.version)
    resolved = resolve_options(loaded, options)
    async with service.body_reader.read(request, is_single_row=True) as body:
        row = loaded.decoder.decode_row(body)
        if isinstance(row, MalformedRow) and isinstance(row.document, list):
            raise InputError(f"This route takes one row, as a JSON object. Send an array to /predict/{name}/batch.")
        result = await service.batcher.submit(predict_single_rows, loaded, row, resolved)
    if isinstance(result, bytes):
        return SerializedJSONResponse(result)
    return SerializedJSONResponse(orjson.dumps({"detail": [problem.serialize() for problem in result]}), 422)
