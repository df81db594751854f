"""A request's body as a file. Reading it is the work of `logitserve.tables`, in a thread."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from starlette.requests import Request

from logitserve.app.codecs.media_types import UNSPECIFIC_TYPES, parse_content_type
from logitserve.app.codecs.query import is_page_request
from logitserve.app.limits.capacity import LARGE_BODY_BYTES
from logitserve.app.limits.executor import MAX_SMALL_TURNS
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.service import get_service
from logitserve.exceptions import UnsupportedFormatError
from logitserve.protocol import PARQUET, XLSX
from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions

PARQUET_SIGNATURE = b"PAR1"

_TEXT_TYPES = {"text/csv", "application/csv", "text/tab-separated-values", "application/vnd.ms-excel"}
_FILE_TYPES = {*_TEXT_TYPES, *UNSPECIFIC_TYPES, XLSX, PARQUET, "application/x-parquet", "application/parquet"}
_COMPRESSED_SIGNATURES = (b"PK\x03\x04", PARQUET_SIGNATURE, b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh", b"\xfd7zXZ")

_imported_modules: set[str] = set()  # `sys.modules` also lists a module whose import has only begun.


@dataclass(frozen=True)
class Upload[Reading: ReadOptions]:
    body: bytes
    options: Reading
    limits: Limits
    is_large: bool = False


def check_upload[Reading: ReadOptions](
    request: Request, loaded: LoadedModel, options: Reading, body: bytes, max_rows: int | None = None
) -> Upload[Reading]:
    """The result's options have the request's charset as `encoding`. `max_rows` defaults to the setting."""
    settings, (media_type, parameters) = get_service(request).settings, parse_content_type(request)
    is_compressed = body.startswith(_COMPRESSED_SIGNATURES)
    if media_type.startswith("multipart/"):
        raise UnsupportedFormatError("The body is a form, as `curl -F` sends, but must be the file itself.")
    if media_type not in _FILE_TYPES:
        raise UnsupportedFormatError("The body must be JSON, CSV, Excel or Parquet, but Content-Type differs.")
    if body and b"\n" not in body and b"\r" not in body and not (is_compressed or is_page_request(request.scope)):
        raise UnsupportedFormatError("The body has no line ends: `curl -d` strips them.")
    if "charset" in parameters and options.encoding is None and not is_compressed:
        options = options.model_copy(update={"encoding": parameters["charset"]})
    is_large = (
        is_compressed
        or len(body) > LARGE_BODY_BYTES
        or max(body.count(b"\n"), body.count(b"\r")) > MAX_SMALL_TURNS * loaded.rows_per_step
    )
    return Upload(body, options, Limits(max_rows or settings.max_rows, settings.max_batch_bytes), is_large)


async def preload_module(name: str) -> None:
    """Import a file codec in a thread, because loading polars would stall the event loop."""
    if name not in _imported_modules:
        await asyncio.to_thread(import_module, name)
        _imported_modules.add(name)


async def run_on_file[T, Reading: ReadOptions](
    request: Request, loaded: LoadedModel, options: Reading, body: bytes, function: Callable[[Reading, Limits], T]
) -> T:
    """Check the upload, then call `function` in a thread."""
    upload = check_upload(request, loaded, options, body)
    executor = get_service(request).executor
    return await executor.run(request, lambda: function(upload.options, upload.limits), is_large=upload.is_large)
