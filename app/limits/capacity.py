"""The limits on one request, and on what all requests together may hold in a worker's memory."""

import asyncio

from logitserve.app.settings import DEFAULT_MAX_BATCH_BYTES, Settings
from logitserve.exceptions import LimitExceededError, ServiceUnavailableError

LARGE_BODY_BYTES = 512 << 10
BATCH_ADVICE = "Send fewer rows at a time, or use `logitserve score`, which has no limit."


class Capacity:
    """Use it from the event loop only, except for the checks of one request's size. A request is its task."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._body_sizes: dict[object, int] = {}
        self._body_bytes = 0
        self._large_requests: set[object] = set()
        # One large request may exceed the budget for bodies, so that some request completes.
        self._excess_lock = asyncio.Lock()
        self._excess_request: object = None
        self.unsent_bytes = 0  # of responses that their clients have not read yet
        self.max_response_bytes = 4 * max(settings.max_batch_bytes, DEFAULT_MAX_BATCH_BYTES)

    def is_large_request(self) -> bool:
        return asyncio.current_task() in self._large_requests

    def admit_large_request(self) -> None:
        """Large requests are processed one at a time. Admitting a request again has no effect."""
        if not self.is_large_request() and len(self._large_requests) > self._settings.max_waiting:
            raise _make_overload_error(f"{self._settings.max_waiting} large requests are waiting already")
        self._large_requests.add(asyncio.current_task())

    async def reserve_body_bytes(self, byte_count: int) -> None:
        """Past the budget, a large body waits, and the rest of it stays with the client by TCP's flow control."""
        request, budget, timeout = asyncio.current_task(), self._settings.max_batch_bytes, self._settings.body_seconds
        self._body_sizes[request] = self._body_sizes.get(request, 0) + byte_count
        self._body_bytes += byte_count
        if request not in self._large_requests:
            if self._body_bytes > 4 * budget:
                raise _make_overload_error(f"Requests of {self._body_bytes:,} bytes are waiting already")
        elif self._body_bytes > budget and request is not self._excess_request:
            try:
                await asyncio.wait_for(self._excess_lock.acquire(), timeout)
            except TimeoutError:
                raise _make_overload_error(f"Large requests have held the memory for {timeout:g} seconds") from None
            self._excess_request = request

    def release_request(self) -> None:
        if self._body_sizes or self._large_requests:
            request = asyncio.current_task()
            self._large_requests.discard(request)
            self._body_bytes -= self._body_sizes.pop(request, 0)
            if request is self._excess_request:
                self._excess_request = None
                self._excess_lock.release()

    def check_unsent_bytes(self) -> None:
        if self.unsent_bytes > self.max_response_bytes:
            raise _make_overload_error(f"Responses of {self.unsent_bytes:,} bytes are waiting to be read")

    def check_row_count(self, row_count: int, result_size: int = 0, max_rows: int | None = None) -> None:
        """`result_size` is the least that a row adds to the response. `max_rows` defaults to the setting."""
        if row_count > (max_rows := max_rows or self._settings.max_rows):
            raise LimitExceededError(f"The request has over {max_rows:,} rows. {BATCH_ADVICE}")
        self.check_response_size(row_count * result_size)

    def check_value_count(self, value_count: int) -> None:
        """Allow as many as an FP32 tensor can hold. One of single bytes would otherwise take eight times its size."""
        if value_count > (max_value_count := self._settings.max_batch_bytes // 4):
            raise LimitExceededError(f"The request has over {max_value_count:,} values. {BATCH_ADVICE}")

    def check_response_size(self, byte_count: int) -> None:
        if byte_count > self.max_response_bytes:
            raise LimitExceededError(f"The response would be over {self.max_response_bytes:,} bytes. {BATCH_ADVICE}")


def _make_overload_error(cause: str) -> ServiceUnavailableError:
    return ServiceUnavailableError(f"{cause}. Try again shortly.")
