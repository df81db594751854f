"""The codec of a platform's JSON. An invalid row fails the whole request.

Each result names the model and its version, because the platforms drop headers.
"""

from collections.abc import Callable, Iterable
from itertools import batched
from weakref import WeakKeyDictionary

from pydantic_core import to_json
from starlette.responses import Response

from logitserve.app.codecs.codec import Chunks
from logitserve.app.codecs.json_decoder import Row
from logitserve.app.codecs.json_rows import JsonCodec, RejectedRow, RowResult
from logitserve.app.codecs.platforms.payload import Payload, RowConverter
from logitserve.app.codecs.row_buffer import RowBuffer
from logitserve.app.inference import resolve_options
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message

_CONVERSION_COST = 4  # of a row, relative to one on the batch route
_MAX_SMALL_BYTES = 8 << 10

_converters = WeakKeyDictionary[LoadedModel, RowConverter]()


class PayloadCodec(JsonCodec):
    def __init__(
        self, loaded: LoadedModel, payload: Payload, output: RowBuffer, check_row_count: Callable[[int, int], None]
    ) -> None:
        self.loaded, self.options = loaded, resolve_options(loaded, payload.options)
        self._payload, self._output, self._check_row_count = payload, output, check_row_count
        self._converter = _converters.get(loaded) or _converters.setdefault(loaded, RowConverter(loaded.model.features))
        # Parsed, the rows can take twenty times their size, so a larger body is parsed only when its turn comes.
        self._parsed = self._converter.convert(payload) if len(payload.data) <= _MAX_SMALL_BYTES else None
        if self._parsed and self._parsed[0] == 1:
            [self.single_item] = self._decode_objects(self._parsed[1])

    def iterate_chunks(self) -> Chunks[Row]:
        row_count, objects = self._parsed or self._converter.convert(self._payload)
        self._check_row_count(row_count, self.loaded.serializer.estimate_row_size(self.options.explain))
        for chunk in batched(objects, max(1, self.loaded.rows_per_step // _CONVERSION_COST), strict=False):
            yield self._decode_objects(chunk)

    def add_results(self, results: list[RowResult]) -> None:
        self.response_size = self._output.add_lines(b"".join(map(_check_result, results)))

    def build_response(self) -> Response:
        return self._output.build_response()

    def _decode_objects(self, objects: Iterable[dict[str, object]]) -> list[Row]:
        return [self.loaded.decoder.decode_row(to_json(row)) for row in objects]


def _check_result(result: RowResult) -> bytes:
    if isinstance(result, RejectedRow):
        raise InputError(*(Problem(Message(p.message), p.type, (result.row_index, *p.path)) for p in result.problems))
    return result
