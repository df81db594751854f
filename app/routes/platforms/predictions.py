"""The platforms' responses: JSON predictions, or for a table one line of CSV for each row."""

from collections.abc import Iterator, Sequence
from itertools import batched, count
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from logitserve.app.codecs.json_predictions import predict_single_rows, serialize_objects
from logitserve.app.codecs.media_types import choose_media_type, parse_media_type
from logitserve.app.codecs.query import format_query
from logitserve.app.codecs.row_problems import RowProblem
from logitserve.app.codecs.uploads import make_inference, run_on_file
from logitserve.app.inference import Inference, InferenceOptions, resolve_options
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.responses import SerializedJSONResponse
from logitserve.app.routes.platforms.decoding import Payload, RowConverter
from logitserve.app.service import get_service
from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message
from logitserve.options import PredictOptions
from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions

if TYPE_CHECKING:
    from logitserve.scoring.scorer import ScoredBatch

_CSV = "text/csv"
_CONVERSION_COST = 4  # of a row, relative to one on the batch route
_BYTES_PER_CLASS = 64  # of a serialized row: a probability and its interval

_converters = WeakKeyDictionary[LoadedModel, RowConverter]()


async def predict_payload(request: Request, loaded: LoadedModel, payload: Payload) -> Response:
    """One invalid row fails them all."""
    service, options = get_service(request), resolve_options(loaded, payload.options)
    converter = _converters.get(loaded) or _converters.setdefault(loaded, RowConverter(loaded.model.features))
    if payload.is_small:
        row_count, rows = converter.convert(payload)
        if row_count == 1:
            row = loaded.decoder.decode_row(to_json(next(rows)))
            result = await service.batcher.submit(predict_single_rows, loaded, row, options)
            return _make_json_response([_check_result(result, 0)])
    results: list[bytes] = []

    def iterate_steps() -> Iterator[None]:
        (row_count, rows), inferences, size = converter.convert(payload), [], 0
        service.capacity.check_row_count(row_count)
        for chunk in batched(rows, max(1, loaded.rows_per_step // _CONVERSION_COST), strict=False):
            yield
            decoded = [loaded.decoder.decode_row(to_json(row)) for row in chunk]
            inference, chunk_results = predict_single_rows(loaded, decoded, options)
            inferences.append(inference)
            if inference.rejected_count:
                service.metrics.count_rejected_rows(loaded, inference.rejected_count)
            results.extend(map(_check_result, chunk_results, count(len(results)), strict=False))
            service.capacity.check_response_size(size := size + sum(map(len, chunk_results)))
        service.record_inferences(inferences)

    await service.executor.run_steps(request, iterate_steps())
    return _make_json_response(results)


async def predict_table(request: Request, loaded: LoadedModel, body: bytes) -> Response:
    """One invalid row fails them all."""
    service, threshold = get_service(request), loaded.model.threshold
    is_csv_accepted = choose_media_type(request.headers.get("accept", ""), ["application/json", _CSV]) == _CSV
    if parse_media_type(request.headers.get("content-type", ""))[0] == _CSV and b"\n" not in body:
        body += b"\n"  # SageMaker's client ends a single row with no line end.
    inferences: list[Inference] = []

    def build_response(options: ReadOptions, limits: Limits) -> Response:
        results, size = [], 0
        for batch in _score_batches(loaded, body, options, limits):
            inference = make_inference(loaded, InferenceOptions(threshold), batch)
            inferences.append(inference)
            lines = [_serialize_csv(batch)] if is_csv_accepted else serialize_objects(inference, explain=False)
            service.capacity.check_response_size(size := size + sum(map(len, lines)))
            results += lines
        if not size:
            raise InputError("The table has a header, but no rows.")
        if is_csv_accepted:
            return Response(b"".join(results), media_type=_CSV)
        return _make_json_response(results)

    response = await run_on_file(request, loaded, ReadOptions(), body, build_response)
    service.record_inferences(inferences)
    return response


def _score_batches(loaded: LoadedModel, body: bytes, options: ReadOptions, limits: Limits) -> Iterator[ScoredBatch]:
    # Imported here, so that a service that only sees JSON never loads polars.
    from logitserve.scoring.layout import list_expected_names
    from logitserve.scoring.scorer import Scorer
    from logitserve.tables.sources import open_table

    with open_table(body, options, list_expected_names(loaded.model.features), limits=limits) as table:
        scorer = Scorer.for_table(table, loaded.predictor, PredictOptions(), format_query)
        row_count = 0
        for batch in table.batches:
            limits.check_output((row_count := row_count + len(batch)) * len(loaded.model.classes) * _BYTES_PER_CLASS)
            scored = scorer.score_batch(batch)
            if scored.failed_count:
                errors = scored.added[-1]
                index = errors.is_not_null().arg_true()[0]
                raise InputError(f"{batch.locate(index)}: {errors[index]}")
            yield scored


def _check_result(result: bytes | list[RowProblem], row_index: int) -> bytes:
    if isinstance(result, bytes):
        return result
    raise InputError(*(Problem(Message(each.message), each.type, (row_index, *each.path)) for each in result))


def _make_json_response(results: Sequence[bytes]) -> Response:
    """Each of `results` has the model's name and version, because the platforms drop headers."""
    return SerializedJSONResponse(b'{"predictions":[%b]}' % b",".join(results))


def _serialize_csv(batch: ScoredBatch) -> bytes:
    """No header, because SageMaker joins the responses of a batch transform to its input line by line."""
    from logitserve.tables.table import build_frame
    from logitserve.tables.writers.delimited import CsvWriter

    names = batch.scorer.list_added_names()[:-1]  # without the error column
    content: bytes = CsvWriter(names, 0).encode_frame(build_frame(batch.added[:-1]))
    return content
