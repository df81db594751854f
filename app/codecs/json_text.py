"""JSON text: parsing it, and finding its structure without parsing it.

A parser holds the GIL from start to end, and its result can be twenty times the size of the text. So a large
array is split first, and parsed in pieces.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import orjson
from pydantic_core import from_json, to_json

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message
from logitserve.model.features import Booleans, Integers
from logitserve.model.names import truncate_text

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
WINDOW_BYTES = 256 << 10  # A parser takes about a millisecond for this much.
MAX_ELEMENT_BYTES = 1 << 20

_QUOTE, _COMMA, _OPENING, _CLOSING = b'",{}'
_BRACKET_TO_BRACE = 0x20  # Setting this bit turns [ into { and ] into }.


def parse_json(text: bytes, subject: str = "The body") -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    try:
        # This parser accepts NaN and 1e999, so that the field that holds one can be named.
        return from_json(text.removeprefix(BYTE_ORDER_MARK), cache_strings="keys")
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "it is nested too deeply")
    try:
        text.decode()
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    raise make_syntax_error(cause if text.strip() else "it is empty", subject)


def decode_document[T](decoder: msgspec.json.Decoder[T], text: bytes) -> T:
    """Decode `text`, with null for NaN. Valid JSON of another type raises `msgspec.ValidationError`."""
    try:
        try:
            return decoder.decode(text)
        except msgspec.DecodeError:
            # Python's clients write a missing number as NaN, which is not JSON.
            return decoder.decode(replace_nan_literals(text.removeprefix(BYTE_ORDER_MARK)))
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError as error:
        raise make_syntax_error(str(error) if text else "it is empty") from None
    except UnicodeDecodeError:
        raise make_syntax_error("it is not UTF-8 text") from None
    except RecursionError:
        raise make_syntax_error("it is nested too deeply") from None


def make_syntax_error(cause: str, subject: str = "The body") -> InputError:
    return InputError(Problem(Message(f"{subject} is not valid JSON: {cause}."), "json_invalid"))


def format_value(value: object) -> str:
    """A client's value, short enough for a message."""
    if isinstance(value, list | dict):
        return "an array" if isinstance(value, list) else "an object"
    return truncate_text(to_json(value).decode().removesuffix(".0"))


def iterate_separators(array: bytes) -> Iterator[Integers]:
    """The offsets of the commas between the elements of `array`, one window of the text at a time."""
    text, depth, starts_in_string = _mask_escapes(array), 0, False
    for start in range(0, len(text), WINDOW_BYTES):
        window = text[start : start + WINDOW_BYTES]
        braces = window | _BRACKET_TO_BRACE
        offsets = np.flatnonzero((window == _QUOTE) | (window == _COMMA) | (braces == _OPENING) | (braces == _CLOSING))
        in_string = np.logical_xor.accumulate(window[offsets] == _QUOTE) ^ starts_in_string
        starts_in_string = in_string[-1] if len(offsets) else starts_in_string
        offsets = offsets[~in_string]
        marks = braces[offsets]
        depths = depth + np.cumsum((marks == _OPENING).view(np.int8) - (marks == _CLOSING).view(np.int8))
        depth = depths[-1] if len(offsets) else depth
        yield start + offsets[(marks == _COMMA) & (depths == 1)]


def count_braces(document: bytes) -> int:
    """An upper bound on the number of objects. `bytes.count` takes fifteen times as long."""
    text = np.frombuffer(document, np.uint8)
    windows = (text[start : start + WINDOW_BYTES] for start in range(0, len(text), WINDOW_BYTES))
    return sum(int(np.count_nonzero(window == _OPENING)) for window in windows)


def count_values(document: bytes) -> tuple[int, int]:
    """The number of arrays and objects in `document`, and of values after the first in each."""
    text = _mask_escapes(document)
    syntax = text[~_find_strings(text)]
    return int(np.count_nonzero(syntax | _BRACKET_TO_BRACE == _OPENING)), int(np.count_nonzero(syntax == _COMMA))


def replace_nan_literals(document: bytes) -> bytes:
    """`document` with null for each NaN that is not in a string."""
    text = _mask_escapes(document)
    marked = np.frombuffer(document, np.uint8).copy()
    marked[(text == ord("N")) & ~_find_strings(text)] = 0xFF  # UTF-8 has no such byte.
    return marked.tobytes().replace(b"\xffa\xff", b"null")


def _mask_escapes(document: bytes) -> np.typing.NDArray[np.uint8]:
    """In the result, every quote opens or closes a string. No offset changes."""
    if b"\\" in document:
        document = document.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    return np.frombuffer(document, np.uint8)


def _find_strings(text: np.typing.NDArray[np.uint8]) -> Booleans:
    in_string: Booleans = np.logical_xor.accumulate(text == _QUOTE)
    return in_string
