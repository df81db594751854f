"""The codecs of `/predict`: one JSON row, and an array of them."""

import io
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import orjson
from starlette.responses import Response

from logitserve.app.codecs.codec import Chunks, Codec
from logitserve.app.codecs.json_arrays import RowArrayReader
from logitserve.app.codecs.json_decoder import MalformedRow, Row
from logitserve.app.codecs.json_encoder import serialize_id
from logitserve.app.codecs.responses import SerializedJSONResponse
from logitserve.app.codecs.row_problems import MAX_PROBLEMS_PER_ROW, RowProblem
from logitserve.app.inference import Inference, InferenceOptions, Rows
from logitserve.app.limits.capacity import Capacity
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.exceptions import InputError
from logitserve.model.features import Floats
from logitserve.protocol import RowId

_REJECTED_ROW_COST = 20  # relative to a valid row
_MAX_DETAILED_ROWS = 1000  # Each later rejected row of a batch gets only its first problem.


class RejectedRow(NamedTuple):
    id: RowId | None
    problems: list[RowProblem]


type RowResult = bytes | RejectedRow  # A valid row gives a serialized JSON object.


class JsonCodec(Codec[Row, RowResult]):
    has_provenance = True  # whether each result names the model, the version and the threshold
    max_problem_count = MAX_PROBLEMS_PER_ROW

    def decode(self, items: Sequence[Row]) -> Rows[Row]:
        values, ids = self.loaded.decoder.build_values(items)
        return Rows(items, values, ids, lambda row_index, index: items[row_index][index])

    def decode_rejected(self, rows: Rows[Row], rejected_indices: list[int]) -> Floats:
        return self.loaded.inspector.decode_cells([rows.items[index] for index in rejected_indices])[1]

    def encode(self, rows: Rows[Row], inference: Inference, rejected_indices: list[int]) -> Iterator[list[RowResult]]:
        results: list[RowResult] = [*serialize_objects(inference, self.options, has_provenance=self.has_provenance)]
        start = 0
        for indices in batched(rejected_indices, max(1, self.loaded.rows_per_step // _REJECTED_ROW_COST), strict=False):
            rejected = [rows.items[index] for index in indices]
            problems = self.loaded.inspector.find_problems(rejected, self.max_problem_count)
            for index, row, row_problems in zip(indices, rejected, problems, strict=True):
                results.insert(index, RejectedRow(row[-1], row_problems))
            yield results[start : indices[-1] + 1]
            start = indices[-1] + 1
        if start < len(results):
            yield results[start:]


class RowCodec(JsonCodec):
    def __init__(self, loaded: LoadedModel, options: InferenceOptions, body: bytes) -> None:
        self.loaded, self.options = loaded, options
        self.single_item = row = loaded.decoder.decode_row(body)
        if isinstance(row, MalformedRow) and isinstance(row.document, list):
            path = f"/predict/{loaded.model.name}/batch"
            raise InputError(f"This route takes one row, as a JSON object. Send an array to {path}.")

    def add_results(self, results: list[RowResult]) -> None:
        [self._result] = results

    def build_response(self) -> Response:
        if isinstance(self._result, bytes):
            return SerializedJSONResponse(self._result)
        detail = [problem.serialize() for problem in self._result.problems]
        return SerializedJSONResponse(orjson.dumps({"detail": detail}), 422)


class ArrayCodec(JsonCodec):
    """An invalid row fails alone."""

    has_provenance = False

    def __init__(self, loaded: LoadedModel, options: InferenceOptions, body: bytes, capacity: Capacity) -> None:
        self.loaded, self.options = loaded, options
        row_size = loaded.serializer.estimate_row_size(options.explain)
        self._reader = RowArrayReader(loaded, body, lambda row_count: capacity.check_row_count(row_count, row_size))
        self._output = io.BytesIO()
        self._output.write(b'{%b,"results":[' % loaded.serializer.serialize_provenance(options.threshold))
        self._row_count = self._failed_count = 0

    def iterate_chunks(self) -> Chunks[Row]:
        return self._reader.iterate_chunks()

    def add_results(self, results: list[RowResult]) -> None:
        objects = [
            result if isinstance(result, bytes) else self._serialize_error(result, index)
            for index, result in enumerate(results, self._row_count)
        ]
        self._output.writelines([b"," if self._row_count else b"", b",".join(objects)])
        self._row_count += len(results)
        self.response_size = self._output.tell()

    def build_response(self) -> Response:
        """`failed` comes last, so that the results need no copy."""
        self._output.write(b'],"failed":%d}' % self._failed_count)
        headers = {"X-Failed-Rows": str(self._failed_count), "X-Model-Version": self.loaded.version}
        return Response(self._output.getvalue(), media_type="application/json", headers=headers)

    def _serialize_error(self, row: RejectedRow, row_index: int) -> bytes:
        self._failed_count += 1
        if self._failed_count > _MAX_DETAILED_ROWS:
            self.max_problem_count = 1
        detail = [problem.serialize(row_index) for problem in row.problems[: self.max_problem_count]]
        return b'{%b"error":%b}' % (serialize_id(row.id), orjson.dumps(detail))


def serialize_objects(inference: Inference, options: InferenceOptions, *, has_provenance: bool) -> list[bytes]:
    """Return a JSON object for each valid row."""
    serializer = inference.loaded.serializer
    end = b",%b}" % serializer.serialize_provenance(options.threshold) if has_provenance else b"}"
    # Serialized JSON holds no line end, so one can separate the rows.
    text = serializer.serialize_rows(
        inference.predictions,
        inference.ids,
        explain=options.explain,
        reason_count=options.reason_count,
        separator=end + b"\n{",
    )
    return (b"{%b%b" % (text, end)).split(b"\n") if text else []
