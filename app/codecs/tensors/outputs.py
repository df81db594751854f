"""Predictions into the output tensors of a response."""

from typing import Any

import msgspec
import orjson
from starlette.responses import Response

from logitserve.app.codecs.responses import SerializedJSONResponse
from logitserve.app.codecs.tensors.elements import pack_string
from logitserve.app.codecs.tensors.messages import (
    HEADER_LENGTH,
    InferenceRequest,
    InferenceResponse,
    OutputName,
    RequestOutput,
    ResponseOutput,
    ResponseParameters,
    TensorParameters,
)
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.exceptions import InputError
from logitserve.model.features import Floats
from logitserve.model.predictor import Predictions

INTERVAL_OUTPUTS: tuple[OutputName, ...] = ("interval_low", "interval_high")

_DEFAULT_OUTPUTS = [RequestOutput("predict"), RequestOutput("predict_proba")]
_EMPTY_ROWS = rb",\"rows\":[]"  # In a message, its quotes would be escaped once more.
_encode_json = msgspec.json.Encoder().encode


class OutputEncoder:
    """Serializes each batch of predictions as it comes, so that building the response only joins the pieces."""

    __slots__ = ("_loaded", "_outputs", "_request", "_row_count", "_warning_rows", "needs_intervals", "size")

    def __init__(self, loaded: LoadedModel, request: InferenceRequest) -> None:
        self._loaded, self._request = loaded, request
        self._outputs: list[tuple[OutputName, bool, list[bytes]]] = []  # the name, whether binary, and the pieces
        self._warning_rows: dict[int, bytearray] = {}  # for each warning, a comma after each row index
        self._row_count = self.size = 0
        self.needs_intervals = False
        for output in request.outputs or _DEFAULT_OUTPUTS:
            is_binary = output.parameters.binary_data if output.parameters else None
            if is_binary is None:
                is_binary = bool(request.parameters and request.parameters.binary_data_output)
            if output.name == "points" and loaded.model.points is None:
                raise InputError(f"{loaded.model.name} has no point scale, so it has no output points.")
            self._outputs.append((output.name, is_binary, []))
            self.needs_intervals |= output.name in INTERVAL_OUTPUTS
        if self.needs_intervals and not loaded.predictor.interval_classes:
            raise InputError(f"{loaded.model.name} has no covariance, so it has no interval outputs.")

    def add(self, predictions: Predictions) -> None:
        for name, is_binary, pieces in self._outputs:
            pieces.append(piece := self._serialize_output(predictions, name, is_binary))
            self.size += len(piece)
        if predictions.warning_mask is not None:
            rows, indices = predictions.find_warnings()
            rows_by_warning: dict[int, list[int]] = {}
            for row, index in zip((self._row_count + rows).tolist(), indices.tolist(), strict=True):
                rows_by_warning.setdefault(index, []).append(row)
            for index, warning_rows in rows_by_warning.items():
                piece = orjson.dumps(warning_rows)[1:-1] + b","
                self._warning_rows.setdefault(index, bytearray()).extend(piece)
                self.size += len(piece)
        self._row_count += len(predictions.predicted)

    def build_response(self, threshold: float | None) -> Response:
        loaded, outputs, binary_pieces = self._loaded, [], []
        for name, is_binary, pieces in self._outputs:
            output = describe_output(loaded, name, self._row_count)
            if is_binary:
                output.parameters = TensorParameters(sum(map(len, pieces)))
                binary_pieces += pieces or [b""]
            else:
                output.data = _join_array(pieces)
            outputs.append(output)
        warnings = self._serialize_warnings() if self._warning_rows else "[]"
        parameters = ResponseParameters(loaded.serializer.class_list, warnings, threshold)
        response = InferenceResponse(loaded.model.name, loaded.version, self._request.id or "", parameters, outputs)
        head = _encode_json(response)
        if not binary_pieces:
            return SerializedJSONResponse(head)
        body = b"".join([head, *binary_pieces])
        return Response(body, headers={HEADER_LENGTH: str(len(head))}, media_type="application/octet-stream")

    def _serialize_warnings(self) -> Any:
        """A JSON string that holds JSON: each warning once, with the rows that it is about.

        The rows can take tens of megabytes and need no escaping, so they go in after the rest is encoded twice.
        """
        indices, warnings = sorted(self._warning_rows), self._loaded.predictor.warnings
        text = _encode_json(_encode_json([{**warnings[index], "rows": []} for index in indices]).decode())
        first, *others = text.split(_EMPTY_ROWS)
        parts: list[bytes | bytearray] = [first]
        for index, following in zip(indices, others, strict=True):
            parts += _EMPTY_ROWS[:-1], self._warning_rows.pop(index)[:-1], b"]", following
        return msgspec.Raw(b"".join(parts))

    def _serialize_output(self, predictions: Predictions, name: OutputName, is_binary: bool) -> bytes:
        if name == "predict":
            serializer = self._loaded.serializer
            labels = list(map(pack_string, self._loaded.model.classes)) if is_binary else serializer.classes
            return (b"" if is_binary else b",").join(map(labels.__getitem__, predictions.predicted.tolist()))
        if name == "predict_proba":
            numbers = predictions.probabilities
        elif name == "points":
            numbers = self._loaded.predictor.compute_points(predictions)
        else:
            numbers = predictions.intervals[:, INTERVAL_OUTPUTS.index(name) :: 2]
        return numbers.astype("<f8", copy=False).tobytes() if is_binary else _serialize_numbers(numbers)


def describe_output(loaded: LoadedModel, name: OutputName, row_count: int) -> ResponseOutput:
    if name == "predict":
        return ResponseOutput(name, "BYTES", [row_count])
    if name == "points":
        return ResponseOutput(name, "FP64", [row_count])
    classes = loaded.predictor.interval_classes if name in INTERVAL_OUTPUTS else loaded.model.classes
    return ResponseOutput(name, "FP64", [row_count, len(classes)])


def _serialize_numbers(array: Floats) -> bytes:
    """A JSON array without its brackets."""
    return orjson.dumps(array.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def _join_array(pieces: list[bytes]) -> msgspec.Raw:
    return msgspec.Raw(b"[%b]" % b",".join(pieces))
