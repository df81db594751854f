"""The codec of `/v2/models/{name}/infer`. An invalid row fails the whole request."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from starlette.responses import Response

from logitserve.app.codecs.codec import Chunks, Codec
from logitserve.app.codecs.json_text import WINDOW_BYTES
from logitserve.app.codecs.tensors.inputs import InputDecoder
from logitserve.app.codecs.tensors.messages import HEADER_LENGTH, parse_request
from logitserve.app.codecs.tensors.outputs import OutputEncoder
from logitserve.app.inference import Inference, InferenceOptions, Rows
from logitserve.app.limits.capacity import Capacity
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.exceptions import InputError
from logitserve.model.features import Floats
from logitserve.model.predictor import Predictions


class Block(NamedTuple):
    """Consecutive rows of one request. A chunk is one block, or else blocks of one row each."""

    values: Floats
    inputs: InputDecoder
    start: int


type BlockResult = Predictions | str  # the reason for a rejection


class TensorCodec(Codec[Block, BlockResult]):
    def __init__(self, loaded: LoadedModel, body: bytes, json_length: bytes | None, capacity: Capacity) -> None:
        """`json_length` is the header that says where the binary tensors start."""
        offset = len(body) if json_length is None else _parse_length(json_length, len(body))
        message = parse_request(body[:offset])
        threshold = loaded.model.resolve_threshold(message.parameters.threshold if message.parameters else None)
        self._inputs = InputDecoder(loaded, message.inputs, memoryview(body)[offset:])
        self._outputs, self._capacity = OutputEncoder(loaded, message), capacity
        self.loaded, self.options = loaded, InferenceOptions(threshold, intervals=self._outputs.needs_intervals)
        if self._inputs.row_count == 1 and len(body) <= WINDOW_BYTES:
            *_, [self.single_item] = self.iterate_chunks()

    def iterate_chunks(self) -> Chunks[Block]:
        self._capacity.check_row_count(self._inputs.row_count)
        self._capacity.check_value_count(self._inputs.row_count * len(self.loaded.feature_indices))
        values = self._inputs.allocate_values()
        for _ in self._inputs.decode_into(values):
            yield ()
        for start in range(0, len(values), self.loaded.rows_per_step):
            yield [Block(values[start : start + self.loaded.rows_per_step], self._inputs, start)]

    def decode(self, items: Sequence[Block]) -> Rows[Block]:
        def get_cell(row_index: int, index: int) -> object:
            block, offset = (items[0], row_index) if len(items) == 1 else (items[row_index], 0)
            return block.inputs.get_unseen_level(block.start + offset, index)

        values = items[0].values if len(items) == 1 else np.concatenate([block.values for block in items])
        return Rows(items, values, None, get_cell)

    def encode(
        self, rows: Rows[Block], inference: Inference, rejected_indices: list[int]
    ) -> Iterable[list[BlockResult]]:
        if len(rows.items) == 1:
            return [[_describe_row(rows.items[0], rejected_indices[0]) if rejected_indices else inference.predictions]]
        results: list[BlockResult] = list(_split_rows(inference.predictions))
        for index in rejected_indices:
            results.insert(index, _describe_row(rows.items[index], 0))
        return [results]

    def add_results(self, results: list[BlockResult]) -> None:
        [result] = results
        if isinstance(result, str):
            raise InputError(result)
        self._outputs.add(result)
        self.response_size = self._outputs.size

    def build_response(self) -> Response:
        return self._outputs.build_response(self.options.threshold)


def _parse_length(header: bytes, body_length: int) -> int:
    if not (header.isdigit() and len(header) < 20 and 0 < int(header) <= body_length):
        raise InputError(f"{HEADER_LENGTH} must be the length of the JSON at the start of the body.")
    return int(header)


def _describe_row(block: Block, offset: int) -> str:
    return block.inputs.describe_invalid_row(block.values[offset], block.start + offset)


def _split_rows(batch: Predictions) -> Iterator[Predictions]:
    arrays = [array[:, None] for array in (batch.values, batch.probabilities, batch.predicted, batch.intervals)]
    masks = [None] * len(batch.predicted) if batch.warning_mask is None else batch.warning_mask[:, None]
    return map(Predictions, *arrays, masks, strict=True)
