"""The codecs of `/predict`: one JSON row, and an array of them."""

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
from logitserve.app.codecs.row_buffer import JSON, RowBuffer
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
    row_index: int  # in its request
    id: RowId | None
    problems: list[RowProblem]


type RowResult = bytes | RejectedRow  # Valid rows give a line of JSON each.


class JsonCodec(Codec[Row, RowResult]):
    has_provenance = True  # whether each result names the model, the version and the threshold
    max_problem_count = MAX_PROBLEMS_PER_ROW
    _row_count = 0

    def decode(self, items: Sequence[Row]) -> Rows[Row]:
        values, ids = self.loaded.decoder.build_values(items)
        return Rows(items, values, ids, lambda row_index, index: items[row_index][index])

    def decode_rejected(self, rows: Rows[Row], rejected_indices: list[int]) -> Floats:
        return self.loaded.inspector.decode_cells([rows.items[index] for index in rejected_indices])[1]

    def encode(self, rows: Rows[Row], inference: Inference, rejected_indices: list[int]) -> Iterator[list[RowResult]]:
        lines = serialize_lines(inference, self.options, has_provenance=self.has_provenance)
        first_index, self._row_count = self._row_count, self._row_count + len(rows.items)
        if not rejected_indices and self.single_item is None:
            yield [lines]
            return
        results: list[RowResult] = [*lines.splitlines(keepends=True)]
        start = 0
        for indices in batched(rejected_indices, max(1, self.loaded.rows_per_step // _REJECTED_ROW_COST), strict=False):
            rejected = [rows.items[index] for index in indices]
            problems = self.loaded.inspector.find_problems(rejected, self.max_problem_count)
            for index, row, row_problems in zip(indices, rejected, problems, strict=True):
                row_index = first_index + index if self.single_item is None else 0
                results.insert(index, RejectedRow(row_index, row[-1], row_problems))
            yield results[start : indices[-1] + 1]
            start = indices[-1] + 1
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
            return SerializedJSONResponse(self._result[:-1])
        detail = [problem.serialize() for problem in self._result.problems]
        return SerializedJSONResponse(orjson.dumps({"detail": detail}), 422)


class ArrayCodec(JsonCodec):
    """An invalid row fails alone."""

    has_provenance = False

    def __init__(self, loaded: LoadedModel, options: InferenceOptions, body: bytes, capacity: Capacity) -> None:
        self.loaded, self.options = loaded, options
        row_size = loaded.serializer.estimate_row_size(options.explain)
        self._reader = RowArrayReader(loaded, body, lambda row_count: capacity.check_row_count(row_count, row_size))
        self._output = RowBuffer(JSON, b'{%b,"results":[' % loaded.serializer.serialize_provenance(options.threshold))
        self._failed_count = 0

    def iterate_chunks(self) -> Chunks[Row]:
        return self._reader.iterate_chunks()

    def add_results(self, results: list[RowResult]) -> None:
        lines = [result if isinstance(result, bytes) else self._serialize_error(result) for result in results]
        self.response_size = self._output.add_lines(b"".join(lines))

    def build_response(self) -> Response:
        """`failed` comes last, so that the results need no copy."""
        response = self._output.build_response(b'],"failed":%d}' % self._failed_count)
        response.raw_headers.append((b"x-failed-rows", b"%d" % self._failed_count))
        response.raw_headers.append((b"x-model-version", self.loaded.version.encode()))
        return response

    def _serialize_error(self, row: RejectedRow) -> bytes:
        self._failed_count += 1
        if self._failed_count > _MAX_DETAILED_ROWS:
            self.max_problem_count = 1
        detail = [problem.serialize(row.row_index) for problem in row.problems[: self.max_problem_count]]
        return b'{%b"error":%b}\n' % (serialize_id(row.id), orjson.dumps(detail))


def serialize_lines(inference: Inference, options: InferenceOptions, *, has_provenance: bool) -> bytes:
    """Return a line of JSON for each valid row."""
    serializer = inference.loaded.serializer
    return serializer.serialize_lines(
        inference.predictions,
        inference.ids,
        explain=options.explain,
        reason_count=options.reason_count,
        last_members=b"," + serializer.serialize_provenance(options.threshold) if has_provenance else b"",
    )
