"""Several files as one table: a directory or a glob. Each must have the columns of the first."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from logitserve.exceptions import InputError
from logitserve.model.names import format_list
from logitserve.tables.cells import MIXED, cast_column, find_common_dtype
from logitserve.tables.readers.files import FileReader
from logitserve.tables.table import Contents, RecordBatch, build_frame

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_FORMATS = {
    "_delta_log": "Delta Lake",
    "metadata/*.metadata.json": "Apache Iceberg",
    ".hoodie": "Apache Hudi",
    "snapshot/snapshot-[0-9]*": "Apache Paimon",
}


def list_files(name: str) -> list[Path] | None:
    """The files of a directory or a glob, in order; None for the name of one file.

    As in Spark, a name that starts with `.` or `_` is no data. Nor is Excel's lock file, which starts with `~$`.
    """
    path = Path(name)
    found: Iterable[Path]
    if path.is_dir():
        found = path.rglob("*")
    elif not os.path.lexists(name) and glob.escape(name) != name:
        found = map(Path, glob.glob(name, recursive=True))  # noqa: PTH207
    else:
        return None
    visible = (file for file in found if not any(map(_is_hidden, _list_matched_parts(file, name))))
    if not (files := sorted((file for file in visible if not file.is_dir()), key=_get_sort_key)):
        raise InputError(f"Cannot read {name}: it names no files.")
    _check_table_format(name, files)
    return files


def _check_table_format(name: str, files: list[Path]) -> None:
    """Such a table keeps the files of deleted rows, and only its metadata says which files are current."""
    for directory in {parent for each in {file.parent for file in files} for parent in (each / "_").resolve().parents}:
        for pattern, table_format in _TABLE_FORMATS.items():
            if any(directory.glob(pattern)):
                raise InputError(
                    f"Cannot read {name}: {directory} is a table of {table_format}, whose files may hold deleted or "
                    "outdated rows. Export its current rows to Parquet, or read it into a DataFrame in Python."
                )


def _get_sort_key(path: Path) -> list[str | int]:
    """part.2 comes before part.10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", str(path)))]


def _list_matched_parts(path: Path, name: str) -> list[str]:
    """The directories that `name` spells out are the table's location, and no part of it."""
    return [part for part in path.parts if part not in Path(name).parts]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$"))


@dataclass(frozen=True)
class _Schema:
    source: str
    names: list[str]  # empty strings for a file with no header
    dtypes: list[pl.DataType] | None
    delimiter: str | None

    @classmethod
    def from_contents(cls, contents: Contents, source: str) -> _Schema:
        return cls(source, contents.header or [""] * contents.head.frame.width, contents.dtypes, contents.delimiter)

    def align_columns(self, other: _Schema) -> list[int]:
        """The index in `other` of each column. Only their order may differ."""
        prefix = f"{other.source} differs from {self.source}:"
        if (other.delimiter, other.dtypes is None) != (self.delimiter, self.dtypes is None):
            raise InputError(f"{prefix} it has another format or delimiter.")
        order = list(range(len(self.names)))
        if other.names != self.names:
            if sorted(other.names) != sorted(set(self.names)):
                difference = format_list(sorted(set(self.names) ^ set(other.names))) or "some columns"
                raise InputError(f"{prefix} only one of them has {difference}.")
            order = list(map(other.names.index, self.names))
        if self.dtypes and other.dtypes:
            for name, dtype, index in zip(self.names, self.dtypes, order, strict=True):
                if find_common_dtype([found := other.dtypes[index], dtype]) == MIXED:
                    raise InputError(f"{prefix} its column {name} is {found}, not {dtype}.")
        return order


@dataclass(frozen=True)
class _AlignedPartition:
    batches: Iterable[RecordBatch]
    order: list[int]
    constants: list[str | None]
    dtypes: list[pl.DataType] | None = None  # of the ordered columns, if the format declares them

    def __iter__(self) -> Iterator[RecordBatch]:
        for batch in self.batches:
            columns = map(batch.get_column, self.order)
            if self.dtypes:
                columns = map(cast_column, columns, self.dtypes, strict=True)
            added = [pl.repeat(value, len(batch), dtype=pl.String, eager=True) for value in self.constants]
            yield replace(batch, frame=build_frame([*columns, *added]))


@dataclass(frozen=True)
class _File:
    """A file of the table. As a partition, it is opened only when it is iterated."""

    path: Path
    source: str
    reader: FileReader
    schema: _Schema
    constants: list[str | None]

    def __iter__(self) -> Iterator[RecordBatch]:
        with ExitStack() as resources:
            for partition in self.list_partitions(resources):
                yield from partition

    def list_partitions(self, resources: ExitStack) -> list[_AlignedPartition]:
        contents = self.reader.read_path(self.path, resources, self.source)
        order = self.schema.align_columns(_Schema.from_contents(contents, self.source))
        dtypes = contents.dtypes and [contents.dtypes[index] for index in order]
        return [_AlignedPartition(partition, order, self.constants, dtypes) for partition in contents.partitions]


def read_files(name: str, paths: list[Path], reader: FileReader) -> Contents:
    """Directories named `key=value` add a column, as in Hive. The first file with rows gives the schema."""
    reader = replace(reader, is_distributed=False)
    for path in paths:
        with ExitStack() as resources:
            contents = reader.read_path(path, resources, str(path))
            if len(contents.head):
                break
    schema, directories = _Schema.from_contents(contents, str(path)), _parse_directories(path, name)
    keys = [key for key in directories if contents.header and key not in contents.header]
    files = []
    for each in paths:
        if (values := _parse_directories(each, name)).keys() != directories.keys():
            raise InputError(f"{each} differs from {path}: its directories name other columns.")
        files.append(_File(each.resolve(), str(each), reader, schema, [values[key] for key in keys]))
    partitions = files if contents.dtypes is None or contents.is_local else _list_typed_partitions(files)
    [head] = _AlignedPartition([contents.head], schema.align_columns(schema), [directories[key] for key in keys])
    return replace(
        contents,
        header=contents.header and contents.header + keys,
        first_batch=head,
        partitions=partitions,
        row_count=contents.row_count and contents.row_count * len(paths),
        is_streamed=False,
        is_local=False,
    )


def _list_typed_partitions(files: list[_File]) -> list[_AlignedPartition]:
    """Parquet footers are small, so every schema is checked before any row is read.

    pandas writes integers as floats in a file that has a missing value, and an empty column without a type.
    """
    partitions = []
    for file in files:
        with ExitStack() as resources:
            partitions += file.list_partitions(resources)
    dtypes = list(map(find_common_dtype, zip(*(partition.dtypes or [] for partition in partitions), strict=True)))
    return [replace(partition, dtypes=dtypes) for partition in partitions]


def _parse_directories(path: Path, name: str) -> dict[str, str | None]:
    pairs = (part.partition("=") for part in _list_matched_parts(path.parent, name))
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, equals, value in pairs if equals}
