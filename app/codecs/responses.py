"""Responses whose content is serialized already."""

from starlette.responses import Response

_JSON_HEADER = (b"content-type", b"application/json")


class SerializedJSONResponse(Response):
    """It skips the general header handling, which would be a tenth of a single prediction's cost."""

    background = None

    def __init__(self, body: bytes, status_code: int = 200) -> None:
        self.body, self.status_code = body, status_code
        self.raw_headers = [_JSON_HEADER, (b"content-length", b"%d" % len(body))]
