"""Parquet files, which are streamed in batches. An upload is decoded whole, in the child process."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa

from logitserve.exceptions import InputError
from logitserve.tables.limits import Limits
from logitserve.tables.readers.child_process import call_in_child
from logitserve.tables.readers.input_file import InputFile
from logitserve.tables.readers.parquet_decoding import decode_upload, iterate_batches, open_parquet
from logitserve.tables.table import Contents, RecordBatch, build_frame, choose_batch_size


@dataclass(frozen=True)
class ParquetPartition:
    file: Path | IO[bytes]
    source: str
    first_row: int
    row_groups: list[int]

    def __iter__(self) -> Iterator[RecordBatch]:
        start = self.first_row
        with open_parquet(self.file, self.source) as reader:
            size = choose_batch_size(len(reader.schema_arrow))
            for rows in iterate_batches(reader, size, row_groups=self.row_groups) if self.row_groups else []:
                yield _convert_batch(rows.columns, self.source, start)
                start += len(rows)
            if start == self.first_row:
                yield _make_empty_batch(reader.schema_arrow, self.source)


def read_file(file: InputFile) -> Contents:
    """Only the footer is read here. Small row groups share a partition."""
    if file.limits:
        return _read_upload(file.stream.read(), file.source, file.limits)
    partitions, row_count = [ParquetPartition(file.path or file.open_seekable(), file.source, 1, [])], 0
    with open_parquet(partitions[0].file, file.source) as reader:
        metadata, schema = reader.metadata, reader.schema_arrow
        for index in range(metadata.num_row_groups):
            if row_count + 1 - partitions[-1].first_row >= 2 * choose_batch_size(len(schema)):
                partitions.append(replace(partitions[-1], first_row=row_count + 1, row_groups=[]))
            partitions[-1].row_groups.append(index)
            row_count += metadata.row_group(index).num_rows
        dtypes = _make_empty_batch(schema, file.source).frame.dtypes
        return Contents(schema.names, None, partitions, row_count, is_local=file.path is None, dtypes=dtypes)


def _read_upload(content: bytes, source: str, limits: Limits) -> Contents:
    table = call_in_child(partial(decode_upload, content, source, limits), source, limits)
    return Contents.from_batch(table.column_names, _convert_batch(table.columns, source, 1))


def _make_empty_batch(schema: Any, source: str) -> RecordBatch:
    return _convert_batch([pa.nulls(0, field.type) for field in schema], source, 1)


def _convert_batch(arrays: list[Any], source: str, first_row: int) -> RecordBatch:
    """polars has no decimals of over 38 digits, so they become text."""
    try:
        frame = build_frame(pl.Series(a.cast(pa.string()) if pa.types.is_decimal256(a.type) else a) for a in arrays)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{source} has a column of an unsupported type: {error}. Leave it out.") from None
    return RecordBatch(frame, source, range(first_row, first_row + len(frame)))
