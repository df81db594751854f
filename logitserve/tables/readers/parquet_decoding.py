"""From Parquet to Arrow. The child process imports this module, so it does not import polars.

pyarrow reads Parquet, since polars holds a whole row group in memory, and ignores the checksums of pages.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from logitserve.exceptions import InputError
from logitserve.tables.limits import Limits, check_column_count, make_limit_error

_BUFFER_SIZE = 1 << 16
_UPLOAD_BATCH_CELL_COUNT = 1 << 18


@contextmanager
def open_parquet(file: Path | IO[bytes], source: str) -> Iterator[Any]:
    try:
        with pq.ParquetFile(
            file,
            buffer_size=_BUFFER_SIZE,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's 9999-12-31 would overflow.
        ) as reader:
            check_column_count(reader.metadata.num_columns, source)
            if not reader.metadata.num_columns:
                raise InputError(f"{source} is empty.")
            yield reader
    except MemoryError:  # pyarrow's is an ArrowException too.
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{source} cannot be read as Parquet: {str(error).strip().rstrip('.')}.") from None


def iterate_batches(reader: Any, row_count: int, **settings: Any) -> Iterator[Any]:
    for batch in reader.iter_batches(row_count, **settings):
        batch.validate(full=True)  # pyarrow checks neither UTF-8 nor a dictionary's indices as it reads.
        yield batch


def decode_upload(content: bytes, source: str, limits: Limits) -> Any:
    """Return the Arrow table. Sizes are measured as it is decoded, since a footer may understate them."""
    batches, row_count, byte_count, variable_byte_count = [], 0, 0, 0
    with open_parquet(pa.BufferReader(content), source) as reader:
        column_count = reader.metadata.num_columns
        for batch in iterate_batches(reader, _UPLOAD_BATCH_CELL_COUNT // column_count, use_threads=False):
            row_count += len(batch)
            byte_count += batch.nbytes
            variable_byte_count += sum(map(_measure_variable_width, batch.columns))
            limits.check_shape(row_count, column_count)
            limits.check_size(variable_byte_count)
            if byte_count > 2 * limits.max_bytes:
                raise make_limit_error(f"The table has over {2 * limits.max_bytes:,} bytes once decoded.")
            batches.append(batch)
        return pa.Table.from_batches(batches, reader.schema_arrow)


def _measure_variable_width(array: Any) -> int:
    """Return the bytes of an array of strings, lists or structs. A dictionary's value counts once for each row."""
    if pa.types.is_primitive(array.type) or pa.types.is_decimal(array.type):
        return 0
    if isinstance(array, pa.DictionaryArray):
        return _measure_variable_width(array.dictionary_decode())
    if pa.types.is_nested(array.type):
        children = array.flatten() if pa.types.is_struct(array.type) else [array.values]
        return sum(max(child.nbytes, _measure_variable_width(child)) for child in children)
    return int(array.nbytes)
