"""JSON Lines: one object a line. Values keep their JSON types, as in a request."""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO, Any

import orjson
import polars as pl

from logitserve.exceptions import InputError, LimitExceededError, UnsupportedFormatError
from logitserve.tables.cells import build_column, choose_dtype
from logitserve.tables.limits import MAX_LINE_LENGTH, Limits, check_column_count
from logitserve.tables.readers.input_file import InputFile
from logitserve.tables.table import Contents, RecordBatch, build_frame, slice_batches

type Line = tuple[int, dict[str, Any] | None]  # its number, and its object; None if it holds anything else

_CHUNK_SIZE = 1 << 20
# Python's json module writes a missing float as NaN. A string is matched too, so that its text is skipped.
_NAN = re.compile(rb'"(?:[^"\\]|\\.)*+"?|NaN')


def read_file(input_file: InputFile) -> Contents:
    """The file is read twice, since any line may add a key or a type."""
    file, source, limits = input_file.open_seekable(), input_file.source, input_file.limits
    if b"[" in file.read(4096).partition(b"{")[0]:
        raise UnsupportedFormatError(f"{source} is a JSON array. Save it as JSON Lines, with one object a line.")
    file.seek(0)
    types: dict[str, set[type]] = {}
    row_count = 0
    for lines in _parse_chunks(file, source, limits):
        row_count += len(lines)
        for keys, value_types in dict.fromkeys((tuple(row), tuple(map(type, row.values()))) for _, row in lines if row):
            for key, value_type in zip(keys, value_types, strict=True):
                types.setdefault(key, set()).add(value_type)
        check_column_count(len(types), source)
        if limits:
            limits.check_shape(row_count, len(types))
    if not types:
        raise InputError(f"{source} is not JSON Lines: no line is a JSON object with a key.")

    file.seek(0)
    dtypes = {key: choose_dtype(found) for key, found in types.items()}
    batches = (
        _build_batch(lines[indices], dtypes, source)
        for lines in _parse_chunks(file, source, limits)
        if lines
        for indices in slice_batches(len(lines), len(types))
    )
    head = next(batches)
    return Contents(list(types), head, [chain([head], batches)], row_count, is_streamed=True, is_local=True)


def _parse_chunks(file: IO[bytes], source: str, limits: Limits | None) -> Iterator[list[Line]]:
    """The lines that are not blank."""
    line_count = 0
    while chunk := file.read(_CHUNK_SIZE):
        if len(tail := file.readline(MAX_LINE_LENGTH)) >= MAX_LINE_LENGTH:
            raise LimitExceededError(f"{source} has a line of over {MAX_LINE_LENGTH:,} characters.")
        texts = (chunk.removeprefix(codecs.BOM_UTF8) + tail).splitlines()
        numbered = enumerate(texts, start=line_count + 1)
        line_count += len(texts)
        if limits:
            limits.check_lines(line_count)
        yield [(number, _parse_object(text)) for number, text in numbered if text.strip()]


def _parse_object(text: bytes) -> dict[str, Any] | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return _parse_object(replaced) if (replaced := _NAN.sub(_replace_nan, text)) != text else None
    return value if isinstance(value, dict) else None


def _replace_nan(match: re.Match[bytes]) -> bytes:
    return b"null" if match[0] == b"NaN" else match[0]


def _build_batch(lines: Sequence[Line], dtypes: dict[str, pl.DataType], source: str) -> RecordBatch:
    objects = [row or {} for _, row in lines]
    frame = build_frame(build_column([row.get(key) for row in objects], dtype) for key, dtype in dtypes.items())
    errors = pl.Series(["The line is no JSON object." if row is None else None for _, row in lines], dtype=pl.String)
    return RecordBatch(frame, source, pl.Series([number for number, _ in lines], dtype=pl.Int64), errors, "line")
