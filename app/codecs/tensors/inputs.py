"""The input tensors of a request into `values`."""

from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any

import numpy as np

from logitserve.app.codecs.json_decoder import pack_floats
from logitserve.app.codecs.json_text import format_value
from logitserve.app.codecs.tensors.elements import Elements, describe_input, iterate_elements
from logitserve.app.codecs.tensors.messages import RequestInput
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.exceptions import InputError
from logitserve.model.features import Floats
from logitserve.model.names import format_list
from logitserve.model.validation import describe_invalid_value

_NON_NUMERIC_TYPES = ("BYTES", "BOOL")
_MAX_UNSEEN_LEVELS = 200_000  # The prediction log gets "(other)" for any more.


class InputDecoder:
    """The input is one matrix, or a tensor for each feature. `content` is all that follows the JSON."""

    __slots__ = ("_features", "_is_matrix", "_loaded", "_tensors", "_unseen_levels", "row_count")

    def __init__(self, loaded: LoadedModel, inputs: list[RequestInput], content: memoryview) -> None:
        self._loaded, self._features = loaded, loaded.model.features
        self._is_matrix = len(inputs) == 1 and inputs[0].name not in loaded.feature_indices
        self.row_count = inputs[0].shape[0] if inputs[0].shape else 0
        self._check_layout(inputs)
        self._tensors: dict[int, tuple[RequestInput, memoryview]] = {}  # by the index of the first feature
        self._unseen_levels: dict[tuple[int, int], object] = {}  # by the index of the row and of the feature
        offset = 0
        for tensor in inputs:
            start, offset = offset, offset + (tensor.binary_size or 0)
            self._tensors[loaded.feature_indices.get(tensor.name, 0)] = tensor, content[start:offset]
        if offset != len(content):
            raise InputError(f"{len(content):,} bytes follow the JSON, but each binary_data_size sums to {offset:,}.")

    def allocate_values(self) -> Floats:
        """Each tensor is contiguous in it, so its memory becomes resident only as the tensors are decoded."""
        return np.empty((self.row_count, len(self._features)), order="C" if self._is_matrix else "F")

    def decode_into(self, values: Floats) -> Iterator[None]:
        """Fill `values`, which is rows × features. It yields after each piece of a tensor."""
        for first_index, (tensor, content) in self._tensors.items():
            target, count = values.ravel() if self._is_matrix else values[:, first_index], 0
            has_levels = tensor.datatype in _NON_NUMERIC_TYPES or self._loaded.decoder.value_maps
            for elements in iterate_elements(tensor, content):
                start, count = count, count + len(elements)
                if count <= len(target):
                    numbers = self._convert_levels(tensor, elements, first_index, start) if has_levels else elements
                    target[start:count] = pack_floats(numbers) if isinstance(numbers, list) else numbers
                yield
            if count != len(target):
                raise InputError(f"{describe_input(tensor)} has shape {tensor.shape}, but holds {count:,} values.")

    def get_unseen_level(self, row_index: int, index: int) -> object:
        return self._unseen_levels.get((row_index, index), "(other)")

    def describe_invalid_row(self, row: Floats, row_index: int) -> str:
        index = int(self._loaded.predictor.validator.validate(row[None])[1].argmax())
        offset = row_index * len(self._features) + index if self._is_matrix else row_index
        for elements in iterate_elements(*self._tensors[0 if self._is_matrix else index]):
            if offset < len(elements):
                break
            offset -= len(elements)
        [original] = _convert_to_list(elements[offset : offset + 1])
        cause = describe_invalid_value(self._features[index], row[index], format_value(original))
        return f"Row {row_index}: {cause}"

    def _check_layout(self, inputs: list[RequestInput]) -> None:
        names = self._loaded.feature_indices
        if self._is_matrix:
            if (shape := inputs[0].shape)[1:] != [len(names)]:
                expected = f"[rows, {len(names)}]: {format_list(list(names))}"
                raise InputError(f"The input has shape {shape}, but must be {expected}.")
            return
        given = [tensor.name for tensor in inputs]
        if len(given) != len(names) or set(given) != names.keys():
            raise InputError(
                f"The inputs must be one matrix, or these: {format_list(list(names), 40)}. "
                f"They are: {format_list(given)}."
            )
        for tensor in inputs:
            if tensor.shape not in ([self.row_count], [self.row_count, 1]):
                raise InputError(f"{describe_input(tensor)} has shape {tensor.shape}, but must be [{self.row_count}].")

    def _convert_levels(self, tensor: RequestInput, elements: Elements, first_index: int, offset: int) -> Elements:
        """`elements` with a float for all that is not a number. The first of them is at `offset` in the tensor."""
        stride = len(self._features) if self._is_matrix else 1
        for index in range(first_index, first_index + stride):
            if tensor.datatype in _NON_NUMERIC_TYPES or index in self._loaded.decoder.value_maps:
                elements, start = _convert_to_list(elements), (index - first_index - offset) % stride
                # A binary tensor has no null, so NaN stands for it.
                cells = [None if cell != cell else cell for cell in elements[start::stride]]
                elements[start::stride] = converted = list(map(self._get_converter(tensor, index), cells))
                self._keep_unseen_levels(cells, converted, (offset + start) // stride, index)
        return elements

    def _keep_unseen_levels(self, cells: list[object], converted: list[float], first_row: int, index: int) -> None:
        if self._loaded.unseen_indices is not None and len(self._unseen_levels) < _MAX_UNSEEN_LEVELS:
            is_pooled = map(float(self._loaded.unseen_indices[index]).__eq__, converted)
            for row_index, cell in compress(enumerate(cells, first_row), is_pooled):
                self._unseen_levels[row_index, index] = cell

    def _get_converter(self, tensor: RequestInput, index: int) -> Callable[[object], float]:
        """True equals 1 in a lookup. That suits a matrix of numbers, which has no other way to give a boolean."""
        feature, levels = self._features[index], self._loaded.decoder.value_maps.get(index)
        is_boolean = feature.tensor_datatype == "BOOL"
        if levels is not None and (is_boolean == (tensor.datatype == "BOOL") or (is_boolean and self._is_matrix)):
            return levels.__getitem__
        return feature.decode_json


def _convert_to_list(elements: Elements) -> list[Any]:
    return elements if isinstance(elements, list) else elements.tolist()
