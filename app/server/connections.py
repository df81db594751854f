"""The limits on connections that uvicorn has no setting for. Its parser limits headers to 64 KiB."""

import asyncio
from typing import Any

from uvicorn.protocols.http.zttp_impl import ZttpProtocol

MAX_CONNECTIONS = 2048
_MAX_PIPELINED_BYTES = 64 << 10


class LimitedProtocol(ZttpProtocol):
    """uvicorn's keep-alive timeout starts only after a response, and any byte that arrives cancels it."""

    def __init__(self, *, header_timeout: float, write_timeout: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._header_timeout, self._write_timeout = header_timeout, write_timeout
        self._header_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None
        self._pipelined_bytes = 0
        self._opening_time = self.loop.time()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # A proxy may open a connection ahead of its first request, so this one is as idle as any other.
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)
        if len(self.connections) > MAX_CONNECTIONS:
            # Rejecting the new connection, as uvicorn's limit does, would let idle ones exclude the probes.
            idle = [each for each in self.connections if isinstance(each, LimitedProtocol) and each._is_idle()]
            min(idle, key=lambda each: each._opening_time).transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._header_timer, self._write_timer):
            if timer:
                timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        previous = self.cycle
        is_pipelined = previous is not None and not previous.response_complete and not previous.more_body
        super().data_received(data)
        if is_pipelined:
            self._pipelined_bytes += len(data)
            if self._pipelined_bytes > _MAX_PIPELINED_BYTES:  # The parser would buffer 8 MiB of later requests.
                self.flow.pause_reading()
                self.shutdown()
        elif self.cycle is not previous:
            self._pipelined_bytes = 0
            if self._header_timer:
                self._header_timer.cancel()
                self._header_timer = None
        elif not self._header_timer and (previous is None or previous.response_complete):
            self._header_timer = self.loop.call_later(self._header_timeout, self.transport.abort)

    def pause_writing(self) -> None:
        """Closing a transport waits for the client to read what is buffered, so only aborting releases it."""
        super().pause_writing()
        self._write_timer = self.loop.call_later(self._write_timeout, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer:
            self._write_timer.cancel()

    def _is_idle(self) -> bool:
        is_responding = (self.cycle and not self.cycle.response_complete) or self.transport.get_write_buffer_size()
        return not (is_responding or self.transport.is_closing())
