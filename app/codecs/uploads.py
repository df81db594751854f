"""Files in, scored files out. Reading and writing tables is `logitserve.tables`'s work."""

import json
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, cast

import numpy as np
from starlette.requests import Request
from starlette.responses import Response

from logitserve.app.codecs.media_types import choose_media_type, parse_content_type
from logitserve.app.codecs.query import BatchOptions, choose_option_formatter, format_query
from logitserve.app.error_responses import serialize_context
from logitserve.app.inference import Inference, InferenceOptions, list_unseen_levels, resolve_options
from logitserve.app.limits.capacity import LARGE_BODY_BYTES
from logitserve.app.limits.executor import MAX_SMALL_TURNS
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.service import get_service
from logitserve.exceptions import UnsupportedFormatError
from logitserve.messages import Message
from logitserve.model.names import truncate_text
from logitserve.protocol import PARQUET, XLSX
from logitserve.tables.limits import Limits
from logitserve.tables.options import OutputFormat, ReadOptions

if TYPE_CHECKING:
    from logitserve.scoring.scorer import ScoredBatch
    from logitserve.scoring.table_scoring import ScoredUpload

# What clients send when they are given no type.
UNSPECIFIC_TYPES = frozenset({"", "application/x-www-form-urlencoded", "application/octet-stream", "text/plain"})

_TEXT_TYPES = {"text/csv", "application/csv", "text/tab-separated-values", "application/vnd.ms-excel"}
_FILE_TYPES = {*_TEXT_TYPES, *UNSPECIFIC_TYPES, XLSX, PARQUET, "application/x-parquet", "application/parquet"}
_OUTPUT_FORMATS: dict[str, OutputFormat] = {"text/csv": "csv", XLSX: "xlsx", PARQUET: "parquet"}
_PARQUET_SIGNATURE = b"PAR1"
_COMPRESSED_SIGNATURES = (b"PK\x03\x04", _PARQUET_SIGNATURE, b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh", b"\xfd7zXZ")
_MAX_NOTES_BYTES = 3000  # By default nginx takes 4 KiB of response headers.


async def run_on_file[T, Reading: ReadOptions](
    request: Request,
    loaded: LoadedModel,
    options: Reading,
    body: bytes,
    function: Callable[[Reading, Limits], T],
    *,
    is_large: bool = False,
) -> T:
    """Check the upload, then call `function` in a thread. Its options have the request's charset as `encoding`."""
    service = get_service(request)
    media_type, parameters = parse_content_type(request)
    is_compressed = body.startswith(_COMPRESSED_SIGNATURES)
    if "charset" in parameters and options.encoding is None and not is_compressed:
        options = options.model_copy(update={"encoding": parameters["charset"]})
    is_large = is_large or is_compressed or len(body) > LARGE_BODY_BYTES
    line_count = 0 if is_large else max(body.count(b"\n"), body.count(b"\r"))
    is_large = is_large or line_count > MAX_SMALL_TURNS * loaded.rows_per_step
    limits = Limits(service.settings.max_rows, service.settings.max_batch_bytes)
    try:
        _check_upload(body, media_type)
        return await service.executor.run(request, lambda: function(options, limits), is_large=is_large)
    except UnsupportedFormatError as error:
        example = f"curl --data-binary @file.csv -H 'Content-Type: text/csv' http://HOST{request.scope['path']}"
        raise UnsupportedFormatError(t"{error.message} Send a file like this: {example}") from None


async def predict_file(request: Request, loaded: LoadedModel, options: BatchOptions, body: bytes) -> Response:
    resolved = resolve_options(loaded, options)
    default_type = PARQUET if body.startswith(_PARQUET_SIGNATURE) else "text/csv"
    output_type = choose_media_type(request.headers.get("accept", ""), [default_type, *_OUTPUT_FORMATS])
    output_format = _OUTPUT_FORMATS[output_type]
    inferences: list[Inference] = []

    def score_body(options: BatchOptions, limits: Limits) -> ScoredUpload:
        # Imported here: a service that only ever sees JSON saves a third of its memory and start-up time.
        from logitserve.scoring.table_scoring import score_upload

        return score_upload(
            body,
            loaded.predictor,
            options,
            options,
            options,
            output_format=output_format,
            limits=limits,
            format_options=choose_option_formatter(request),
            on_batch=lambda batch: inferences.append(make_inference(loaded, resolved, batch)),
        )

    scored = await run_on_file(request, loaded, options, body, score_body, is_large=output_format == "xlsx")
    get_service(request).record_inferences(inferences)
    headers = {
        "X-Failed-Rows": str(scored.failed_count),
        "X-Model-Version": loaded.version,
        "Content-Disposition": f'attachment; filename="{loaded.model.name}-{loaded.version}.{output_format}"',
    }
    if scored.notes:
        headers["X-Notes"] = _serialize_notes(scored.notes)
    return Response(scored.content, media_type=output_type, headers=headers)


def make_inference(loaded: LoadedModel, options: InferenceOptions, batch: ScoredBatch) -> Inference:
    """`logitserve.tables` calls the validator and the predictor itself, as it does for `logitserve score`."""
    values, columns = batch.predictions.values, batch.scorer.layout.columns
    row_indices = range(len(values)) if batch.is_valid is None else np.flatnonzero(batch.is_valid).tolist()
    read_column = cache(lambda index: batch.batch.get_column(cast(int, columns[index])).to_list())
    unseen = list_unseen_levels(loaded, values, row_indices, lambda row, index: read_column(index)[row])
    return Inference(
        loaded, options.threshold, batch.predictions, batch.get_ids(), batch.failed_count, options.is_monitored, unseen
    )


def _check_upload(body: bytes, media_type: str) -> None:
    if media_type.startswith("multipart/"):
        raise UnsupportedFormatError("The body is a form, as `curl -F` sends, but must be the file itself.")
    if media_type not in _FILE_TYPES:
        raise UnsupportedFormatError("The body must be JSON, CSV, Excel or Parquet, but Content-Type differs.")
    if body and b"\n" not in body and b"\r" not in body and not body.startswith(_COMPRESSED_SIGNATURES):
        raise UnsupportedFormatError("The body has no line ends: `curl -d` strips them.")


def _serialize_notes(notes: list[Message]) -> str:
    """ASCII JSON. Notes that do not fit in a header are shortened, and lose their `ctx`."""
    text = json.dumps([{"msg": note.render(format_query), **serialize_context(note)} for note in notes])
    max_length = _MAX_NOTES_BYTES
    while len(text) > _MAX_NOTES_BYTES and (max_length := max_length // 2):
        text = json.dumps([{"msg": truncate_text(note.render(format_query), max_length)} for note in notes])
    return text
