"""Parquet files. pyarrow reads them, since it streams within a row group and gives the sizes that limits need."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from logitserve.exceptions import InputError
from logitserve.tables.options import Limits
from logitserve.tables.readers.header import check_column_count
from logitserve.tables.readers.parquet_limits import check_parquet_limits
from logitserve.tables.table import Contents, RecordBatch, build_frame, choose_batch_size

_BUFFER_SIZE = 1 << 16


@dataclass(frozen=True)
class ParquetPartition:
    file: Path | IO[bytes]
    source: str
    dtypes: list[pl.DataType]
    limits: Limits | None
    dictionary_columns: list[str]  # read so that a long string that many rows share is not copied for each
    first_row: int
    row_groups: list[int]

    def __iter__(self) -> Iterator[RecordBatch]:
        start, byte_count = self.first_row, 0
        with _open_parquet(self.file, self.source, read_dictionary=self.dictionary_columns) as reader:
            size, uses_threads = choose_batch_size(len(self.dtypes)), self.limits is None
            for rows in reader.iter_batches(size, self.row_groups, use_threads=uses_threads) if self.row_groups else []:
                rows.validate(full=True)  # pyarrow checks neither UTF-8 nor a dictionary's indices as it reads.
                if self.limits:
                    byte_count += sum(map(_measure_dictionary, rows.columns))
                    self.limits.check_size(byte_count)
                columns = map(_convert_array, rows.columns, self.dtypes, strict=True)
                yield RecordBatch(build_frame(columns), self.source, range(start, start + len(rows)))
                start += len(rows)
        if start == self.first_row:
            yield RecordBatch(build_frame(pl.Series(dtype=dtype) for dtype in self.dtypes), self.source, range(0))


def read_parquet(file: Path | IO[bytes], source: str, limits: Limits | None) -> Contents:
    """Only the footer is read here. Small row groups share a partition."""
    with _open_parquet(file, source) as reader:
        metadata, names = reader.metadata, reader.schema_arrow.names
        check_column_count(metadata.num_columns, source)
        dictionary_columns = []
        if limits:
            with file.open("rb") if isinstance(file, Path) else nullcontext(file) as stream:
                dictionary_columns = check_parquet_limits(reader, stream, limits)
        dtypes = [_convert_array(pa.nulls(0, field.type)).dtype for field in reader.schema_arrow]
        row_counts = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
    if not names:
        raise InputError(f"{source} is empty.")
    partitions, row_count = [ParquetPartition(file, source, dtypes, limits, dictionary_columns, 1, [])], 0
    for index, count in enumerate(row_counts):
        # An upload stays whole, since its partition adds up the bytes that it decodes.
        if row_count + 1 - partitions[-1].first_row >= 2 * choose_batch_size(len(names)) and not limits:
            partitions.append(replace(partitions[-1], first_row=row_count + 1, row_groups=[]))
        partitions[-1].row_groups.append(index)
        row_count += count
    return Contents(names, None, partitions, row_count, dtypes=dtypes)


@contextmanager
def _open_parquet(file: Path | IO[bytes], source: str, **settings: Any) -> Iterator[Any]:
    try:
        with pq.ParquetFile(
            file, buffer_size=_BUFFER_SIZE, pre_buffer=False, page_checksum_verification=True, **settings
        ) as reader:
            yield reader
    except (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{source} cannot be read as Parquet: {str(error).strip().rstrip('.')}.") from None


def _measure_dictionary(array: Any) -> int:
    """The bytes of a dictionary array's strings, counted once for each row."""
    if not pa.types.is_dictionary(array.type):
        return 0
    lengths = _convert_array(array.dictionary).cast(pl.Binary).bin.size().cast(pl.Int64)
    return int(lengths.gather(_convert_array(array.indices)).sum())


def _convert_array(array: Any, dtype: pl.DataType | None = None) -> pl.Series:
    if pa.types.is_dictionary(array.type) and dtype in (pl.String, pl.Binary):
        return _convert_array(array.dictionary).gather(_convert_array(array.indices))
    return pl.Series(array)
