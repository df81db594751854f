"""The elements of a tensor, which arrive as JSON or as raw bytes after the JSON (the binary tensor extension)."""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, reduce
from operator import iadd
from types import GenericAlias
from typing import Annotated, Any

import msgspec
import numpy as np
import orjson

from logitserve.app.codecs.json_decoder import DECODE_ERRORS
from logitserve.app.codecs.json_text import MAX_ELEMENT_BYTES, WINDOW_BYTES, format_value, iterate_separators
from logitserve.app.codecs.tensors.messages import Datatype, RequestInput
from logitserve.exceptions import InputError, LimitExceededError

type Elements = list[Any] | np.typing.NDArray[Any]

_JSON_TYPES: dict[Datatype, type] = {"BYTES": str, "BOOL": bool, "FP16": float, "FP32": float, "FP64": float}
_INTEGER: Any = Annotated[float, msgspec.Meta(multiple_of=1)]  # An int could be too large for a float.
_LENGTH = struct.Struct("<I")
_MIN_UNTYPED_BYTES = 1000  # Below this, checking the text costs more than the faster parser saves.
_NUMBERS_PER_PIECE, _STRINGS_PER_PIECE = 1 << 15, 1 << 12


def iterate_elements(tensor: RequestInput, content: memoryview) -> Iterator[Elements]:
    """The elements in row-major order, in pieces that each take a few milliseconds at most."""
    if tensor.binary_size is None:
        return _iterate_json_elements(tensor)
    if tensor.datatype == "BYTES":
        return _iterate_strings(tensor, content)
    dtype = _get_dtype(tensor.datatype)
    if len(content) != dtype.itemsize * math.prod(tensor.shape):
        raise _make_content_error(tensor)
    numbers = np.frombuffer(content, dtype)
    return (numbers[start : start + _NUMBERS_PER_PIECE] for start in range(0, len(numbers), _NUMBERS_PER_PIECE))


def pack_string(text: str) -> bytes:
    """A BYTES element: its length in four bytes, then itself."""
    return _LENGTH.pack(len(text.encode())) + text.encode()


def describe_input(tensor: RequestInput) -> str:
    return f"The input {format_value(tensor.name)}"


def _iterate_json_elements(tensor: RequestInput) -> Iterator[list[Any]]:
    array, start = bytes(tensor.data), 1
    if not array.startswith(b"["):
        raise InputError(f"{describe_input(tensor)} needs `data`, an array, or a binary_data_size.")
    if len(array) > WINDOW_BYTES:
        for end in _iterate_cuts(array):
            yield _decode_array(tensor, b"[%b]" % array[start:end])
            start = end + 1
        array = b"[" + array[start:]
    yield _decode_array(tensor, array)


def _iterate_cuts(array: bytes) -> Iterator[int]:
    """The last separator in each window that has one. Among numbers, every comma is a separator."""
    if _holds_only_numbers(array):
        ends = (array.rfind(b",", start, start + WINDOW_BYTES) for start in range(0, len(array), WINDOW_BYTES))
        return (end for end in ends if end >= 0)
    return (separators[-1] for separators in iterate_separators(array) if len(separators))


def _decode_array(tensor: RequestInput, array: bytes) -> list[Any]:
    if len(array) > MAX_ELEMENT_BYTES + 2 * WINDOW_BYTES:
        raise LimitExceededError(f"{describe_input(tensor)} has an element of over {MAX_ELEMENT_BYTES:,} bytes.")
    if len(array) > _MIN_UNTYPED_BYTES and _JSON_TYPES.get(tensor.datatype) is float and _holds_only_numbers(array):
        with suppress(orjson.JSONDecodeError):
            numbers: list[Any] = orjson.loads(array)  # It reads floats twice as fast as msgspec, but checks no type.
            return numbers
    is_nested = len(tensor.shape) == 2 and array[1:].lstrip().startswith(b"[")
    try:
        elements: list[Any] = _get_decoder(tensor.datatype, is_nested).decode(array)
    except DECODE_ERRORS as error:
        cause = str(error).partition(" - at ")[0] if isinstance(error, msgspec.ValidationError) else "Invalid text"
        raise InputError(f"{describe_input(tensor)} is {tensor.datatype}, but an element is not. {cause}.") from None
    if not is_nested:
        return elements
    if set(map(len, elements)) != {tensor.shape[1]}:
        raise InputError(f"{describe_input(tensor)} has rows that do not fit its shape, {tensor.shape}.")
    return reduce(iadd, elements, [])


def _holds_only_numbers(array: bytes) -> bool:
    """Or null. Any other JSON value starts with one of these characters."""
    return array.find(b"[", 1) < 0 and not any(map(array.__contains__, b'{"tf'))


@cache
def _get_decoder(datatype: Datatype, is_nested: bool) -> msgspec.json.Decoder[Any]:
    flat = GenericAlias(list, _JSON_TYPES.get(datatype, _INTEGER) | None)
    return msgspec.json.Decoder(GenericAlias(list, flat) if is_nested else flat)


@cache
def _get_dtype(datatype: Datatype) -> np.dtype[Any]:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")


def _iterate_strings(tensor: RequestInput, content: memoryview) -> Iterator[list[str]]:
    end = 0
    while end < len(content):
        strings: list[str] = []
        try:
            while end < len(content) and len(strings) < _STRINGS_PER_PIECE:
                start = end + _LENGTH.size
                end = start + _LENGTH.unpack_from(content, end)[0]
                strings.append(str(content[start:end], "utf-8"))
        except ValueError, struct.error:
            raise _make_content_error(tensor) from None
        if end > len(content):
            raise _make_content_error(tensor)
        yield strings


def _make_content_error(tensor: RequestInput) -> InputError:
    return InputError(f"{describe_input(tensor)} has bytes that are not {tensor.datatype} {tensor.shape}.")
