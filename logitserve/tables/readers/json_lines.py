"""JSON Lines: one object a line. Values keep their JSON types, as in a request."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, Union

import msgspec
import numpy as np
import orjson
import polars as pl

from logitserve.exceptions import InputError, LimitExceededError, UnsupportedFormatError
from logitserve.tables.cells import MAX_EXACT_INTEGER, MIXED, build_column, choose_dtype
from logitserve.tables.limits import MAX_LINE_LENGTH, check_column_count
from logitserve.tables.readers.input_file import InputFile
from logitserve.tables.table import Contents, RecordBatch, build_frame, slice_batches

_CHUNK_SIZE, _UPLOAD_CHUNK_SIZE = 4 << 20, 1 << 20
_SAMPLE_SIZE = 1 << 16
# Python's json module writes a missing float as NaN. A string is matched too, so that its text is skipped.
_NAN = re.compile(rb'"(?:[^"\\]|\\.)*+"?|NaN')
_ESCAPED_CHARACTER = re.compile(r'["\\\x00-\x1f]')


@dataclass(frozen=True)
class _Chunk:
    content: bytes
    lines: range  # their numbers

    def parse_objects(self) -> dict[int, dict[str, Any] | None]:
        """Return the object of each line that is not blank, by its number, and None if it holds anything else."""
        numbered = enumerate(self.content.split(b"\n"), start=self.lines.start)
        return {number: _parse_object(text) for number, text in numbered if text.strip()}


@dataclass
class _Schema:
    """The types that each key has had so far."""

    types: dict[str, set[type]] = field(default_factory=dict)

    def add_chunk(self, chunk: _Chunk) -> None:
        """The first lines usually have all the keys and types, and msgspec is quick to confirm that."""
        for size in (_SAMPLE_SIZE, None):
            if self.types and self._accepts_content(chunk.content):
                return
            self._add_objects(_Chunk(chunk.content[:size], chunk.lines))

    def _add_objects(self, chunk: _Chunk) -> None:
        rows = filter(None, chunk.parse_objects().values())
        for keys, value_types in dict.fromkeys((tuple(row), tuple(map(type, row.values()))) for row in rows):
            for key, value_type in zip(keys, value_types, strict=True):
                self.types.setdefault(key, set()).add(value_type)

    def _accepts_content(self, content: bytes) -> bool:
        keys = {f"key_{i}": key for i, key in enumerate(self.types) if not _ESCAPED_CHARACTER.search(key)}
        fields = [(name, Union[*self.types[key], None], None) for name, key in keys.items()]
        row_type = msgspec.defstruct("Row", fields, rename=keys, forbid_unknown_fields=True, gc=False)
        try:
            msgspec.json.Decoder(row_type).decode_lines(content)
        except msgspec.DecodeError, UnicodeError, RecursionError:
            return False
        return True


def read_file(file: InputFile) -> Contents:
    """The file is read twice, since any line may add a key or a type."""
    stream, schema, line_count = file.open_seekable(), _Schema(), 0
    if b"[" in stream.read(4096).partition(b"{")[0]:
        raise UnsupportedFormatError(f"{file.source} is a JSON array. Save it as JSON Lines, with one object a line.")
    for chunk in _read_chunks(stream, file):
        schema.add_chunk(chunk)
        check_column_count(len(schema.types), file.source)
        line_count += len(chunk.lines)
    if not schema.types:
        raise InputError(f"{file.source} is not JSON Lines: no line is a JSON object with a key.")

    dtypes = {key: choose_dtype(found) for key, found in schema.types.items()}
    batches = (batch for chunk in _read_chunks(stream, file) for batch in _parse_chunk(chunk, dtypes, file.source))
    head = next(batches)
    return Contents(list(dtypes), head, [chain([head], batches)], line_count, is_streamed=True, is_local=True)


def _read_chunks(stream: IO[bytes], file: InputFile) -> Iterator[_Chunk]:
    stream.seek(0)
    lines = range(1)
    while content := stream.read(_UPLOAD_CHUNK_SIZE if file.limits else _CHUNK_SIZE):
        if len(tail := stream.readline(MAX_LINE_LENGTH)) >= MAX_LINE_LENGTH:
            raise LimitExceededError(f"{file.source} has a line of over {MAX_LINE_LENGTH:,} characters.")
        content = content.removeprefix(codecs.BOM_UTF8) + tail
        if b"\r" in content:
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        is_line_end = np.frombuffer(content, np.uint8) == ord("\n")  # several times quicker than `bytes.count`
        lines = range(lines.stop, lines.stop + int(np.count_nonzero(is_line_end[:-1])) + 1)
        if file.limits:
            file.limits.check_lines(lines.stop)
        yield _Chunk(content, lines)


def _parse_object(text: bytes) -> dict[str, Any] | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return _parse_object(replaced) if (replaced := _NAN.sub(_replace_nan, text)) != text else None
    return value if isinstance(value, dict) else None


def _replace_nan(match: re.Match[bytes]) -> bytes:
    return b"null" if match[0] == b"NaN" else match[0]


def _parse_chunk(chunk: _Chunk, dtypes: dict[str, pl.DataType], source: str) -> Iterator[RecordBatch]:
    if (frame := _parse_regular(chunk, dtypes)) is not None:
        yield from RecordBatch(frame, source, chunk.lines, None, "line").split()
        return
    objects = chunk.parse_objects()
    lines, values = pl.Series(list(objects), dtype=pl.Int64), list(objects.values())
    for indices in slice_batches(len(values), len(dtypes)) if values else []:
        rows = [row or {} for row in values[indices]]
        frame = build_frame(build_column([row.get(key) for row in rows], dtype) for key, dtype in dtypes.items())
        errors = ["The line is no JSON object." if row is None else None for row in values[indices]]
        yield RecordBatch(frame, source, lines[indices], pl.Series(errors, dtype=pl.String), "line")


def _parse_regular(chunk: _Chunk, dtypes: dict[str, pl.DataType]) -> pl.DataFrame | None:
    """Return None unless each line is one row, whose values polars holds exactly."""
    is_sparse = len(chunk.lines) * len(dtypes) > len(chunk.content)  # Its frame would be far larger than its text.
    if is_sparse or MIXED in dtypes.values():
        return None
    try:
        frame = build_frame(pl.read_ndjson(chunk.content, schema=dtypes))
    except pl.exceptions.PolarsError:
        return None
    may_be_rounded = any(column.abs().ge(MAX_EXACT_INTEGER).any() for column in frame if column.dtype == pl.Float64)
    return None if may_be_rounded or len(frame) != len(chunk.lines) else frame
