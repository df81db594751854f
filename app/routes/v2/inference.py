"""`POST /v2/models/{name}/infer`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from fastapi import APIRouter, Request, Response

from logitserve.app.codecs.json_text import WINDOW_BYTES
from logitserve.app.inference import Inference, InferenceOptions, infer
from logitserve.app.limits.capacity import BATCH_ADVICE
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.routes.v2.inputs import InputDecoder
from logitserve.app.routes.v2.messages import HEADER_LENGTH, parse_request
from logitserve.app.routes.v2.metadata import MODEL_PATH, VERSION_PATH, document_path
from logitserve.app.routes.v2.outputs import OutputEncoder
from logitserve.app.scope import HEADERS_KEY
from logitserve.app.service import Service, get_service
from logitserve.exceptions import InputError, LimitExceededError
from logitserve.model.features import Floats
from logitserve.model.predictor import Predictions

_HEADER_LENGTH_KEY = HEADER_LENGTH.lower().encode()

router = APIRouter(tags=["v2"])


@router.post(f"{VERSION_PATH}/infer", summary="Predict with one version", openapi_extra=document_path(VERSION_PATH))
@router.post(f"{MODEL_PATH}/infer", summary="Predict", openapi_extra=document_path(MODEL_PATH))
async def predict_tensors(request: Request) -> Response:
    service, scope = get_service(request), request.scope
    loaded = await service.find_model(scope, scope["path_params"]["name"], scope["path_params"].get("version"))
    if scope["query_string"]:
        raise InputError("This route takes no query. Send a threshold in `parameters`, and a version in the path.")
    async with service.body_reader.read(request) as body:
        json_length = _get_json_length(request, body)
        message = parse_request(body[:json_length])
        threshold = loaded.model.resolve_threshold(message.parameters.threshold if message.parameters else None)
        decoder = InputDecoder(loaded, message.inputs, memoryview(body)[json_length:])
        encoder = OutputEncoder(loaded, message)
        options = InferenceOptions(threshold, intervals=encoder.needs_intervals)
        if decoder.row_count == 1 and len(body) <= WINDOW_BYTES:
            await _predict_row(service, loaded, decoder, encoder, options)
        else:
            await service.executor.run_steps(request, _iterate_steps(service, loaded, decoder, encoder, options))
        return encoder.build_response(threshold)


def _get_json_length(request: Request, body: bytes) -> int:
    length: bytes | None = request.scope[HEADERS_KEY].get(_HEADER_LENGTH_KEY)
    if length is None:
        return len(body)
    if not (length.isdigit() and len(length) < 20 and 0 < int(length) <= len(body)):
        raise InputError(f"{HEADER_LENGTH} must be the length of the JSON at the start of the body.")
    return int(length)


async def _predict_row(
    service: Service, loaded: LoadedModel, decoder: InputDecoder, encoder: OutputEncoder, options: InferenceOptions
) -> None:
    values = decoder.allocate_values()
    for _ in decoder.decode_into(values):
        pass
    predictions = await service.batcher.submit(_predict_rows, loaded, (values, decoder), options)
    if predictions is None:
        raise InputError(decoder.describe_invalid_row(values, 0))
    encoder.add(predictions)


def _predict_rows(
    loaded: LoadedModel, rows: list[tuple[Floats, InputDecoder]], options: InferenceOptions
) -> tuple[Inference, list[Predictions | None]]:
    """For the micro-batcher. The result of a rejected row is None."""
    values = np.concatenate([values for values, _ in rows])
    inference, rejected_indices = infer(
        loaded, values, options, None, lambda row_index, index: rows[row_index][1].get_unseen_level(0, index)
    )
    results: list[Predictions | None] = list(_split_rows(inference.predictions))
    for index in rejected_indices:
        results.insert(index, None)
    return inference, results


def _split_rows(batch: Predictions) -> Iterator[Predictions]:
    if len(batch.predicted) == 1:
        return iter([batch])
    arrays = [array[:, None] for array in (batch.values, batch.probabilities, batch.predicted, batch.intervals)]
    masks = [None] * len(batch.predicted) if batch.warning_mask is None else batch.warning_mask[:, None]
    return map(Predictions, *arrays, masks, strict=True)


def _iterate_steps(
    service: Service, loaded: LoadedModel, decoder: InputDecoder, encoder: OutputEncoder, options: InferenceOptions
) -> Iterator[None]:
    service.capacity.check_row_count(decoder.row_count)
    # As many as an FP32 tensor can hold. A tensor of single bytes would otherwise take eight times its size.
    max_value_count = service.settings.max_batch_bytes // 4
    if decoder.row_count * len(loaded.feature_indices) > max_value_count:
        raise LimitExceededError(f"The request has over {max_value_count:,} values. {BATCH_ADVICE}")
    values = decoder.allocate_values()
    yield from decoder.decode_into(values)

    def get_cell(start: int, row_index: int, index: int) -> object:
        return decoder.get_unseen_level(start + row_index, index)

    inferences = []
    for start in range(0, len(values), loaded.rows_per_step):
        yield
        chunk = values[start : start + loaded.rows_per_step]
        inference, rejected_indices = infer(loaded, chunk, options, None, partial(get_cell, start))
        if rejected_indices:
            service.metrics.count_rejected_rows(loaded, len(rejected_indices))
            raise InputError(decoder.describe_invalid_row(values, start + rejected_indices[0]))
        encoder.add(inference.predictions)
        service.capacity.check_response_size(encoder.size)
        inferences.append(inference)
    service.record_inferences(inferences)
