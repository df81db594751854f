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
        self._settings, self._capacity, self._time_slice = settings, capacity, time_slice
        self._deadlines: dict[asyncio.Task[Any], float] = {}  # of the requests that wait for their bodies

    async def read(self, request: Request, *, is_single_row: bool = False) -> bytes:
        """The body counts against the capacity until the route returns."""
        headers, deadline = request.scope[HEADERS_KEY], monotonic() + self._settings.body_seconds
        is_compressed = b"content-encoding" in headers and _is_gzip(headers[b"content-encoding"])
        declared_size = int(headers.get(b"content-length", 0))
        self._check_size(declared_size, is_single_row)  # before the client sends it
        piece, has_more = await self._receive_piece(request, deadline)
        if len(piece) == declared_size <= _SMALL_BODY_BYTES and not (has_more or is_compressed):
            return piece
        buffer = io.BytesIO()
        while True:
            start_time = monotonic()
            await self._append_piece(buffer, piece, is_single_row)
            deadline += monotonic() - start_time  # A wait for memory is not the client's delay.
            if not has_more:
                break
            piece, has_more = await self._receive_piece(request, deadline)
        if is_compressed:
            buffer = await self._decompress_body(buffer.getvalue(), is_single_row)
        if not self._time_slice.has_time():  # The caller parses it next.
            await self._time_slice.wait()
        return buffer.getvalue()

    def cancel_late_requests(self) -> None:
        """Call it periodically. A timer for each request would be a tenth of a single prediction's cost."""
        for task, deadline in self._deadlines.items():
            if deadline <= monotonic():
                task.cancel()

    def prepare_json(self, body: bytes, max_rows: int | None = None) -> bytes:
        """Return text that is safe to parse whole, with null for each NaN, which DataFrame clients write."""
        if len(body) > LARGE_BODY_BYTES:  # Parsed, `[[],[],...]` takes twenty times its size.
            container_count, value_count = count_values(body)
            max_value_count = max(20 * (max_rows or self._settings.max_rows), self._settings.max_batch_bytes // 16)
            if 4 * container_count + value_count > max_value_count:
                raise LimitExceededError(f"The body holds over {max_value_count:,} JSON values. {BATCH_ADVICE}")
        return replace_nan_literals(body) if b"NaN" in body else body

    async def _receive_piece(self, request: Request, deadline: float) -> tuple[bytes, bool]:
        """The second result is whether more follows."""
        task = asyncio.current_task()
        assert task is not None
        self._deadlines[task] = deadline
        try:
            message = await request.receive()
        except asyncio.CancelledError:
            if monotonic() < deadline or task.uncancel():
                raise
            timeout = self._settings.body_seconds
            raise RequestTimeoutError(f"The body did not arrive within {timeout:g} seconds.") from None
        finally:
            del self._deadlines[task]
        if message["type"] != "http.request":
            raise ClientDisconnect
        return message.get("body", b""), message.get("more_body", False)

    async def _decompress_body(self, compressed: bytes, is_single_row: bool) -> io.BytesIO:
        """Work in steps that are bounded in input and in output, which `gzip` does not offer."""
        buffer, decompressor = io.BytesIO(), zlib.decompressobj(_GZIP_WINDOW_BITS)
        with suppress(zlib.error):
            for start in range(0, len(compressed), _GZIP_SLICE_BYTES):
                remainder = compressed[start : start + _GZIP_SLICE_BYTES]
                while remainder:
                    await self._time_slice.wait()
                    if decompressor.eof:  # A stream may have several members.
                        decompressor = zlib.decompressobj(_GZIP_WINDOW_BITS)
                    await self._append_piece(buffer, decompressor.decompress(remainder, WINDOW_BYTES), is_single_row)
                    remainder = decompressor.unused_data or decompressor.unconsumed_tail
        if not decompressor.eof:
            raise InputError("Content-Encoding is gzip, but the body is not a complete gzip stream.")
        return buffer

    async def _append_piece(self, buffer: io.BytesIO, piece: bytes, is_single_row: bool) -> None:
        buffer.write(piece)
        self._check_size(buffer.tell(), is_single_row)
        await self._capacity.reserve_body_bytes(len(piece))

    def _check_size(self, size: int, is_single_row: bool) -> None:
        max_size = self._settings.max_row_bytes if is_single_row else self._settings.max_batch_bytes
        if size > max_size:
            advice = _SINGLE_ROW_ADVICE if is_single_row else BATCH_ADVICE
            raise LimitExceededError(f"The body is over the limit of {max_size:,} bytes. {advice}")
        if size > LARGE_BODY_BYTES:
            self._capacity.admit_large_request()


def _is_gzip(encoding: bytes) -> bool:
    if (name := encoding.strip().lower()) not in (*_GZIP_ENCODINGS, b"identity", b""):
        raise HTTPException(415, "Content-Encoding must be gzip, or absent.")
    return name in _GZIP_ENCODINGS
