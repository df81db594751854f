"""A small Parquet file can decode to gigabytes, so an upload is measured before it is read.

pyarrow allocates what each page's header declares, whatever the footer says, and does not expose those headers.
"""

import io
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from logitserve.tables.options import Limits, make_limit_error

_MIN_PAGE_BYTES = 128  # which bounds the number of headers to parse
_MAX_DEPTH = 4
_DICTIONARY_ENCODINGS = {2, 8}
_DELTA_LENGTH_ENCODING, _DELTA_ENCODING = 6, 7
# For each type of page: the field of its own header and, in that, the field of its encoding.
_PAGE_FIELDS = {0: (5, 2), 2: (7, 2), 3: (8, 4)}
_DICTIONARY_PAGE = 2
_BOOLEAN_TYPES, _INTEGER_TYPES, _BINARY_TYPE, _STRUCT_TYPE = (1, 2), (4, 5, 6), 8, 12


class _Page(NamedTuple):
    byte_count: int  # uncompressed
    value_count: int
    encoding: int | None  # None for a dictionary


def check_parquet_limits(reader: Any, file: IO[bytes], limits: Limits) -> list[str]:
    """Returns the columns of strings that are to be read as dictionaries."""
    metadata = reader.metadata
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    limits.check_shape(sum(max(0, group.num_rows) for group in groups), metadata.num_columns)
    dictionary_columns, byte_count, worst_byte_count = [], 0, 0
    for index in range(metadata.num_columns):
        column, encodings = reader.schema.column(index), set()
        value_count = shared_byte_count = 0
        for group in groups:
            pages = []
            for page in _read_pages(file, group.column(index)):
                byte_count += max(page.byte_count, (column.length or 0) * page.value_count, _MIN_PAGE_BYTES)
                limits.check_size(byte_count)
                pages.append(page)
            encodings |= {page.encoding for page in pages}
            chunk_value_count = sum(page.value_count for page in pages if page.encoding is not None)
            value_count += chunk_value_count
            # One shared string may be as long as its whole page.
            shared_byte_count += chunk_value_count * max((page.byte_count for page in pages), default=0)
        if is_nested := column.path != column.name:
            worst_byte_count += 16 * value_count
        else:
            limits.check_shape(value_count, metadata.num_columns)
        if column.physical_type == "BYTE_ARRAY" and encodings & {*_DICTIONARY_ENCODINGS, _DELTA_ENCODING}:
            if is_nested or encodings & {_DELTA_LENGTH_ENCODING, _DELTA_ENCODING}:
                worst_byte_count += shared_byte_count
            else:
                dictionary_columns.append(column.path)
    if worst_byte_count > limits.max_output_bytes:
        raise make_limit_error("The table's lists, structs or delta-encoded strings may be too large once decoded.")
    return dictionary_columns


def _read_pages(file: IO[bytes], chunk: Any) -> Iterator[_Page]:
    start = min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
    file.seek(start)
    while chunk.num_values and file.tell() < start + chunk.total_compressed_size:
        try:
            header = _read_struct(file)
            page_type, byte_count, stored_byte_count = header[1], header[2], header[3]
            own_field, encoding_field = _PAGE_FIELDS[page_type]
            value_count, encoding = header[own_field][1], header[own_field][encoding_field]
            if min(byte_count, stored_byte_count, value_count, encoding) < 0:
                raise ValueError
        except LookupError, TypeError, ValueError:
            raise OSError(f"a page header of the column {chunk.path_in_schema} is corrupt") from None
        file.seek(stored_byte_count, io.SEEK_CUR)
        yield _Page(
            max(byte_count, stored_byte_count), value_count, None if page_type == _DICTIONARY_PAGE else encoding
        )


def _read_struct(file: IO[bytes], depth: int = 0) -> dict[int, Any]:
    """The integers and structs of a struct in Thrift's compact protocol, by field number."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := file.read(1)[0]:
        increment, field_type = divmod(byte, 16)
        number += increment
        if not increment or number > 15 or depth > _MAX_DEPTH:  # Writers number a header's few fields in order.
            raise ValueError
        if field_type in _INTEGER_TYPES:
            zigzag = _read_varint(file)
            fields[number] = (zigzag >> 1) ^ -(zigzag & 1)
        elif field_type == _BINARY_TYPE:
            file.seek(_read_varint(file) & 0xFFFFFFFF, io.SEEK_CUR)
        elif field_type == _STRUCT_TYPE:
            fields[number] = _read_struct(file, depth + 1)
        elif field_type not in _BOOLEAN_TYPES:
            raise ValueError
    return fields


def _read_varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError
