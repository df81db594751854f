"""The body of a platform's response. Each result names the model and its version, since platforms drop headers."""

import io

from starlette.responses import Response

JSON, JSON_LINES, CSV = "application/json", "application/jsonlines", "text/csv"
JSON_LINES_TYPES = (JSON_LINES, "application/jsonl", "application/x-ndjson")


class PlatformOutput:
    """`{"predictions": [...]}`, or else a line for each row, which a batch transform can join to its input."""

    def __init__(self, media_type: str) -> None:
        self.media_type = media_type
        start, self._separator, self._end = (
            (b'{"predictions":[', b",", b"]}") if media_type == JSON else (b"", b"\n", b"\n")
        )
        self._buffer = io.BytesIO()
        self._start_size = self._buffer.write(start)

    def add_rows(self, rows: list[bytes]) -> int:
        """Return the size of the body so far."""
        if self._buffer.tell() > self._start_size:
            self._buffer.write(self._separator)
        self._buffer.write(self._separator.join(rows))
        return self._buffer.tell()

    def build_response(self) -> Response:
        if self._buffer.tell():
            self._buffer.write(self._end)
        return Response(self._buffer.getvalue(), media_type=self.media_type)
