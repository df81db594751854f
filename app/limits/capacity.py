"""The limits on one request, and on what all requests together may hold in a worker's memory."""

import asyncio

from starlette.requests import Request

from logitserve.app.settings import DEFAULT_MAX_BATCH_BYTES, Settings
from logitserve.exceptions import LimitExceededError, ServiceUnavailableError

LARGE_BODY_BYTES = 512 << 10
BATCH_ADVICE = "Send fewer rows at a time, or use `logitserve score`, which has no limit."


class Capacity:
    """Use it from the event loop only, except for the checks of one request's size."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._body_sizes: dict[Request, int] = {}
        self._body_bytes = 0
        self._exempt_request: Request | None = None  # It may exceed the budget, so that some request completes.
        self._body_released = asyncio.Event()
        self.large_requests: set[Request] = set()
        self.unsent_bytes = 0  # of responses that their clients have not read yet
        self.max_response_bytes = 4 * max(settings.max_batch_bytes, DEFAULT_MAX_BATCH_BYTES)

    def admit_large_request(self, request: Request) -> None:
        """Large requests are processed one at a time. Admitting a request again has no effect."""
        if request not in self.large_requests and len(self.large_requests) > self._settings.max_waiting:
            raise _make_overload_error(f"{self._settings.max_waiting} large requests are waiting already")
        self.large_requests.add(request)

    def reserve_body_bytes(self, request: Request, byte_count: int) -> None:
        """Large bodies wait instead of failing, and leave most of the limit to small ones."""
        self._body_sizes[request] = self._body_sizes.get(request, 0) + byte_count
        self._body_bytes += byte_count
        if self._body_bytes > 4 * self._settings.max_batch_bytes and request not in self.large_requests:
            raise _make_overload_error(f"Requests of {self._body_bytes:,} bytes are waiting already")

    def claim_body_budget(self, request: Request) -> bool:
        """Whether more of this request's body may be read now."""
        if self._body_bytes <= self._settings.max_batch_bytes or request not in self.large_requests:
            return True
        if self._exempt_request is None:
            self._exempt_request = request
        return self._exempt_request is request

    async def wait_for_body_budget(self, request: Request) -> None:
        """Meanwhile the rest of the body stays with the client, by TCP's flow control."""
        timeout = self._settings.body_seconds
        try:
            async with asyncio.timeout(timeout):
                while not self.claim_body_budget(request):
                    self._body_released.clear()
                    await self._body_released.wait()
        except TimeoutError:
            raise _make_overload_error(f"Other large requests have held the memory for {timeout:g} seconds") from None

    def release_request(self, request: Request) -> None:
        self.large_requests.discard(request)
        if request in self._body_sizes or request is self._exempt_request:
            self._body_bytes -= self._body_sizes.pop(request, 0)
            if request is self._exempt_request:
                self._exempt_request = None
            self._body_released.set()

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
