"""Reading request bodies within their limits of size and time."""

import asyncio
import io
import zlib
from contextlib import suppress
from time import monotonic
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from logitserve.app.codecs.json_text import WINDOW_BYTES, count_values, replace_nan_literals
from logitserve.app.limits.capacity import BATCH_ADVICE, LARGE_BODY_BYTES, Capacity
from logitserve.app.limits.time_slice import TimeSlice
from logitserve.app.scope import HEADERS_KEY
from logitserve.app.settings import Settings
from logitserve.exceptions import InputError, LimitExceededError, RequestTimeoutError

_SINGLE_ROW_ADVICE = "This route takes one row; send many to its /batch."
_SMALL_BODY_BYTES = 8 << 10  # One for each connection takes little memory and time, so they need no accounting.
_GZIP_ENCODINGS = (b"gzip", b"x-gzip")
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS
_GZIP_SLICE_BYTES = 16 << 10


class BodyReader:
    def __init__(self, settings: Settings, capacity: Capacity, time_slice: TimeSlice) -> None:
        self.settings, self.capacity, self.time_slice = settings, capacity, time_slice
        self.deadlines: dict[asyncio.Task[Any], float] = {}  # of the requests that wait for their bodies

    def read(self, request: Request, *, is_single_row: bool = False) -> PendingBody:
        """`async with reader.read(request) as body`. The body counts against the capacity until the block ends."""
        if is_single_row:
            return PendingBody(self, request, self.settings.max_row_bytes, _SINGLE_ROW_ADVICE)
        return PendingBody(self, request, self.settings.max_batch_bytes, BATCH_ADVICE)

    def cancel_late_requests(self) -> None:
        """Call it periodically. A timer for each request would be a tenth of a single prediction's cost."""
        for task, deadline in self.deadlines.items():
            if deadline <= monotonic():
                task.cancel()

    def prepare_json(self, body: bytes, max_rows: int | None = None) -> bytes:
        """`body` as text that is safe to parse whole, with null for each NaN, which DataFrame clients write."""
        if len(body) > LARGE_BODY_BYTES:  # Parsed, `[[],[],...]` takes twenty times its size.
            container_count, value_count = count_values(body)
            max_value_count = max(20 * (max_rows or self.settings.max_rows), self.settings.max_batch_bytes // 16)
            if 4 * container_count + value_count > max_value_count:
                raise LimitExceededError(f"The body holds over {max_value_count:,} JSON values. {BATCH_ADVICE}")
        return replace_nan_literals(body) if b"NaN" in body else body


class PendingBody:
    """A class, because a generator-based context manager would be a tenth of a single prediction's cost."""

    __slots__ = ("_advice", "_deadline", "_max_bytes", "_reader", "_request")

    def __init__(self, reader: BodyReader, request: Request, max_bytes: int, advice: str) -> None:
        self._reader, self._request, self._max_bytes, self._advice = reader, request, max_bytes, advice
        self._deadline = monotonic() + reader.settings.body_seconds

    async def __aenter__(self) -> bytes:
        headers = self._request.scope[HEADERS_KEY]
        is_compressed = b"content-encoding" in headers and _is_gzip(headers[b"content-encoding"])
        declared_size = int(headers.get(b"content-length", 0))
        try:
            if declared_size > _SMALL_BODY_BYTES:
                self._check_size(declared_size)  # before the client sends it
            body, has_more = await self._receive_piece()
            if has_more or is_compressed or len(body) > _SMALL_BODY_BYTES or len(body) > self._max_bytes:
                body = await self._receive_rest(body, has_more)
                if is_compressed:
                    body = await self._decompress_body(body)
                if not self._reader.time_slice.has_time():  # The caller parses it next.
                    await self._reader.time_slice.wait()
        except BaseException:
            await self.__aexit__()
            raise
        return body

    async def __aexit__(self, *exception: object) -> None:
        self._reader.capacity.release_request(self._request)

    async def _receive_piece(self) -> tuple[bytes, bool]:
        """The second result is whether more follows."""
        deadlines, task = self._reader.deadlines, asyncio.current_task()
        assert task is not None
        deadlines[task] = self._deadline
        try:
            message = await self._request.receive()
        except asyncio.CancelledError:
            if monotonic() < self._deadline or task.uncancel():
                raise
            timeout = self._reader.settings.body_seconds
            raise RequestTimeoutError(f"The body did not arrive within {timeout:g} seconds.") from None
        finally:
            del deadlines[task]
        if message["type"] != "http.request":
            raise ClientDisconnect
        return message.get("body", b""), message.get("more_body", False)

    async def _receive_rest(self, piece: bytes, has_more: bool) -> bytes:
        buffer = io.BytesIO()
        await self._append_piece(buffer, piece)
        while has_more:
            piece, has_more = await self._receive_piece()
            await self._append_piece(buffer, piece)
        return buffer.getvalue()

    async def _decompress_body(self, compressed: bytes) -> bytes:
        """In steps that are bounded in input and in output, which `gzip` does not offer."""
        buffer, decompressor = io.BytesIO(), zlib.decompressobj(_GZIP_WINDOW_BITS)
        with suppress(zlib.error):
            for start in range(0, len(compressed), _GZIP_SLICE_BYTES):
                remainder = compressed[start : start + _GZIP_SLICE_BYTES]
                while remainder:
                    await self._reader.time_slice.wait()
                    if decompressor.eof:  # A stream may have several members.
                        decompressor = zlib.decompressobj(_GZIP_WINDOW_BITS)
                    await self._append_piece(buffer, decompressor.decompress(remainder, WINDOW_BYTES))
                    remainder = decompressor.unused_data or decompressor.unconsumed_tail
        if not decompressor.eof:
            raise InputError("Content-Encoding is gzip, but the body is not a complete gzip stream.")
        return buffer.getvalue()

    async def _append_piece(self, buffer: io.BytesIO, piece: bytes) -> None:
        capacity = self._reader.capacity
        buffer.write(piece)
        self._check_size(buffer.tell())
        capacity.reserve_body_bytes(self._request, len(piece))
        if not capacity.claim_body_budget(self._request):
            start_time = monotonic()
            await capacity.wait_for_body_budget(self._request)
            self._deadline += monotonic() - start_time

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise LimitExceededError(f"The body is over the limit of {self._max_bytes:,} bytes. {self._advice}")
        if size > LARGE_BODY_BYTES:
            self._reader.capacity.admit_large_request(self._request)


def _is_gzip(encoding: bytes) -> bool:
    if (name := encoding.strip().lower()) not in (*_GZIP_ENCODINGS, b"identity", b""):
        raise HTTPException(415, "Content-Encoding must be gzip, or absent.")
    return name in _GZIP_ENCODINGS
