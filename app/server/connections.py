"""uvicorn's HTTP protocol, with the limits on headers and connections that it has no setting for.

uvicorn does not promise to keep this class's methods, so pyproject.toml bounds its version.
"""

import asyncio
from collections import deque
from time import monotonic
from typing import Any, cast, override

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_CONNECTIONS = 2048
MAX_PIPELINED_REQUESTS = 100
_MAX_PIPELINED_BYTES = 64 << 10
_MAX_HEADER_BYTES = 64 << 10


class _ResponseTransport:
    """Sends the head of one response with its body. uvicorn writes each alone, which is a packet more to send."""

    __slots__ = ("_head", "_transport", "close", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.close, self.is_closing = transport, transport.close, transport.is_closing
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None and not data.startswith(b"HTTP/1.1 100"):
            self._head = data
        elif self._head:
            self._transport.write(self._head + data)
            self._head = b""
        else:
            self._transport.write(data)


class LimitedProtocol(HttpToolsProtocol):
    def __init__(self, *, header_timeout: float, write_timeout: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._header_timeout, self._write_timeout = header_timeout, write_timeout
        self._header_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None
        self._header_bytes = 0  # received since the parser last delivered a complete head, or part of a body
        self._pipelined_bytes = 0
        # With pipelining, `self.cycle` is the latest request, and uvicorn keeps no reference to the active one.
        self._earlier_cycles: deque[RequestResponseCycle] = deque(maxlen=MAX_PIPELINED_REQUESTS + 1)
        self._opening_time = monotonic()

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_keep_alive_timer()  # uvicorn starts it only after a response.
        if len(self.connections) > MAX_CONNECTIONS:
            self._evict_connection()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._header_timer, self._write_timer):
            if timer:
                timer.cancel()
        for cycle in self._earlier_cycles:
            cycle.disconnected = True
            cycle.message_event.set()
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        if self.timeout_keep_alive_task:
            self.timeout_keep_alive_task.cancel()
            self.timeout_keep_alive_task = None
        self._pipelined_bytes = self._pipelined_bytes + len(data) if self.pipeline else 0
        if self._pipelined_bytes > _MAX_PIPELINED_BYTES:
            self._close_after_response()
            return
        self._header_bytes += len(data)
        try:
            self._parse_requests(data)
            if self._header_bytes > _MAX_HEADER_BYTES:
                raise httptools.HttpParserError("The headers are too large.")
        except httptools.HttpParserError:
            self.send_400_response(
                f"The request is not valid HTTP, or has over {_MAX_HEADER_BYTES:,} bytes of headers."
            )
            return
        if (self.cycle is None or self.cycle.response_complete) and not self._header_timer:
            if data.isspace():  # Some clients send an empty line after a body, which starts no request.
                self._start_keep_alive_timer()
            else:
                self._header_timer = self.loop.call_later(self._header_timeout, self.transport.abort)

    @override
    def on_headers_complete(self) -> None:
        if self._header_bytes > _MAX_HEADER_BYTES and len(self._serialize_head()) > _MAX_HEADER_BYTES:
            raise httptools.HttpParserError("The headers are too large.")
        self._header_bytes = 0
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None
        if len(self.pipeline) >= MAX_PIPELINED_REQUESTS:
            self._close_after_response()
        elif not self.parser.should_upgrade():
            if self.cycle and not self.cycle.response_complete:
                self._earlier_cycles.append(self.cycle)
            super().on_headers_complete()
            if self.scope["method"] == "POST":  # Its response always has a body.
                self.cycle.transport = cast(asyncio.Transport, _ResponseTransport(self.transport))

    @override
    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    @override
    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    @override
    def pause_writing(self) -> None:
        """Closing a transport waits for the client to read what is buffered, so only aborting releases it."""
        super().pause_writing()
        self._write_timer = self.loop.call_later(self._write_timeout, self.transport.abort)

    @override
    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer:
            self._write_timer.cancel()

    def _parse_requests(self, data: bytes) -> None:
        """httptools skips the body of a request with an Upgrade header, which Java's client sends by default.

        Such a request is parsed again without that header.
        """
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    raise httptools.HttpParserError("CONNECT is not supported.") from None
                if len(self.pipeline) >= MAX_PIPELINED_REQUESTS:
                    return
                data = self._serialize_head() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def _serialize_head(self) -> bytes:
        """Return the request line and the headers, except Upgrade."""
        line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return b"\r\n".join(
            [line, *(b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"), b"\r\n"]
        )

    def _start_keep_alive_timer(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def _close_after_response(self) -> None:
        """The requests that wait in the pipeline are never started."""
        self.flow.pause_reading()
        for cycle in self._earlier_cycles:
            cycle.keep_alive = False

    def _evict_connection(self) -> None:
        """Close one of the older half, so that a probe's new connection always has time to send its request."""
        connections = [each for each in self.connections if isinstance(each, LimitedProtocol)]
        connections.sort(key=lambda each: each._opening_time)
        evicted = min(connections[: MAX_CONNECTIONS // 2], key=LimitedProtocol._rank_for_eviction)
        self.connections.discard(evicted)
        evicted.transport.abort()

    def _rank_for_eviction(self) -> int:
        """Idle connections go first, then those that wait for their client, then those that wait for the service."""
        if self.transport.get_write_buffer_size():
            return 1
        if self.cycle is None or self.cycle.response_complete:
            return 0
        return 1 if self.cycle.more_body else 2
