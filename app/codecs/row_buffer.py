"""The body of a response that has a result for each row."""

import io

from starlette.responses import Response

from logitserve.app.codecs.responses import SerializedJSONResponse

JSON, CSV = "application/json", "text/csv"


class RowBuffer:
    """Collects lines. In JSON they become the elements of an array, which `start` opens."""

    def __init__(self, media_type: str, start: bytes = b'{"predictions":[') -> None:
        self.media_type = media_type
        self._buffer = io.BytesIO()
        self._start_size = self._buffer.write(start if media_type == JSON else b"")

    def add_lines(self, lines: bytes) -> int:
        """Each line has its line end. Return the size of the body so far."""
        self._buffer.write(lines.replace(b"\n", b",") if self.media_type == JSON else lines)
        return self._buffer.tell()

    def build_response(self, end: bytes = b"]}") -> Response:
        if self.media_type != JSON:
            return Response(self._buffer.getvalue(), media_type=self.media_type)
        self._buffer.seek(max(self._start_size, self._buffer.tell() - 1))  # over the last comma
        self._buffer.write(end)
        return SerializedJSONResponse(self._buffer.getvalue())
