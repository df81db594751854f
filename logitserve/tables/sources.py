"""The one way to open a user's table, for every command, route and Python function."""

import io
import os
import re
import signal
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, Option
from logitserve.model.names import format_list, normalize_name
from logitserve.tables.decoder import Decoder
from logitserve.tables.frames import FRAME_NAME, is_dask_frame, read_frame
from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions, SourceOptions
from logitserve.tables.partitions import CACHE_MEMORY_BYTES, Batches, CacheStorage
from logitserve.tables.readers.directory import list_files, read_files
from logitserve.tables.readers.files import FileReader
from logitserve.tables.readers.header import split_names
from logitserve.tables.survey import Survey, find_decimal_marks
from logitserve.tables.table import Contents, RecordBatch, Table

_LOOKAHEAD_ROW_COUNT = 10_000
_COLUMN_NUMBER = re.compile(r"#([1-9][0-9]{0,5})")


@contextmanager
def open_table(
    source: Any,
    options: ReadOptions,
    expected: Collection[str],
    *,
    multipass: bool = False,
    limits: Limits | None = None,
) -> Iterator[Table]:
    """`source` is a path, a glob, `-` for standard input, a database URL, a file's bytes or a DataFrame.

    `expected` are names that its header may hold. Without `multipass`, its batches may be iterated only once,
    and its first rows decide the decimal marks.
    """
    renames = _parse_renames(options)
    keys = {normalize_name(name) for name in expected} - {normalize_name(new) for _, new in renames}
    keys |= {normalize_name(old) for old, _ in renames if not _COLUMN_NUMBER.fullmatch(old)}
    scheduler = options.scheduler if isinstance(options, SourceOptions) else None
    with ExitStack() as resources:
        client = None
        if scheduler is not None or is_dask_frame(source):
            from logitserve.tables.cluster import connect_client

            client = connect_client(scheduler, resources)
        reader = FileReader(options, keys - {""}, limits, is_distributed=client is not None)
        name, contents = _read_source(source, reader, resources)
        if contents.delimiter is None and contents.sheet is None:
            _name_typed_columns(contents, options, name)
        header, names = _rename_columns(contents, renames, name)
        batches = _create_batches(contents, client, CacheStorage(resources), multipass, limits)
        input_column_count = _count_input_columns(contents)
        # A Parquet table has one schema, so only its strings call for a pass.
        if multipass and not all(dtype.is_numeric() for dtype in contents.dtypes or [pl.String()]):
            survey = batches.reduce(partial(Survey.from_batch, input_column_count), uses_threads=True)
            batches, marks = survey.unify_dtypes(batches), survey.marks
        else:
            marks = find_decimal_marks(contents.head.frame.head(_LOOKAHEAD_ROW_COUNT), input_column_count)
        needed = [str(index) for index, each in enumerate(header or []) if normalize_name(each) in keys]
        yield Table(
            name,
            header,
            names,
            Decoder.from_marks(marks, options, contents.delimiter, needed),
            contents.head,
            batches,
            options.absent,
            options.percent,
            contents.delimiter,
            contents.sheet,
            contents.sheets,
            contents.notes,
            contents.declarations,
        )


def _read_source(source: Any, reader: FileReader, resources: ExitStack) -> tuple[str, Contents]:
    query = reader.options.query if isinstance(reader.options, SourceOptions) else None
    if isinstance(source, str) and "://" in source:
        from logitserve.tables.readers.database import read_query

        return read_query(source, query, resources)
    if query is not None:
        raise InputError(t"{Option('query')} needs a database URL, such as sqlite:///data.db, in place of the table.")
    if isinstance(source, bytes | bytearray):
        return "The file", reader.read_stream(io.BytesIO(source), resources, "The file")
    if not isinstance(source, str | os.PathLike):
        return FRAME_NAME, read_frame(source)
    name = os.fspath(source)
    if name == "-":
        if sys.platform != "win32":  # polars has system calls restart after a signal, so Ctrl-C would not end a read.
            signal.siginterrupt(signal.SIGINT, True)
        return "standard input", reader.read_stream(sys.stdin.buffer, resources, "standard input")
    paths = list_files(name)
    if paths is not None and (len(paths) > 1 or "=" in str(paths[0].parent)):
        return name, read_files(name, paths, reader)
    path = paths[0] if paths else Path(name)
    return name, reader.read_path(path, resources, str(path) if paths else name)


def _name_typed_columns(contents: Contents, options: ReadOptions, source: str) -> None:
    """Parquet, JSON Lines and DataFrames always have names, which the option `columns` replaces."""
    if options.skip_rows:
        raise InputError(t"{source} has no title lines to skip. Leave out {Option('skip_rows')}.")
    if options.columns:
        contents.header, count = split_names(options.columns), contents.head.frame.width
        if len(contents.header) != count:
            raise InputError(t"{source} has {count} columns, but {Option('columns')} names {len(contents.header)}.")


def _count_input_columns(contents: Contents) -> int:
    """In a scored file, the probabilities' decimal points say nothing about the input's own columns."""
    for index, (name, following) in enumerate(pairwise(contents.header or [])):
        if name == "prediction" and following.startswith("probability_"):
            return index
    return contents.head.frame.width


def _create_batches(
    contents: Contents, client: Any, storage: CacheStorage, multipass: bool, limits: Limits | None
) -> Batches[RecordBatch]:
    partitions = contents.partitions
    if contents.is_streamed:
        partitions = [_Stream(partitions[0], limits)]
    batches: Batches[RecordBatch] = Batches(partitions, storage, contents.row_count)
    if client is not None and contents.is_local:
        contents.notes.append("Dask is not used, because workers cannot read parts of this input. Use Parquet or CSV.")
    elif client is not None:
        from logitserve.tables.cluster import DistributedBatches

        batches = DistributedBatches(partitions, storage, client=client)
    return batches.persist() if multipass and _is_worth_caching(contents) else batches


def _is_worth_caching(contents: Contents) -> bool:
    """Text is slow to parse. Parquet is quick to read again, so it is kept only where it fits in memory."""
    if contents.dtypes is None:
        return not contents.is_in_memory
    return contents.head.nbytes * (contents.row_count or 0) <= len(contents.head) * CACHE_MEMORY_BYTES // 2


class _Stream:
    """Batches that can be iterated once. A second iteration would otherwise find no rows, in silence."""

    def __init__(self, batches: Iterable[RecordBatch], limits: Limits | None) -> None:
        self._batches: Iterable[RecordBatch] | None = batches
        self._limits = limits

    def __iter__(self) -> Iterator[RecordBatch]:
        batches, self._batches = self._batches, None
        if batches is None:
            raise RuntimeError("A table that was opened with multipass=False can be iterated only once.")
        row_count = 0
        for batch in batches:
            row_count += len(batch)
            if self._limits:
                self._limits.check_shape(row_count, batch.frame.width)
            yield batch


def _parse_renames(options: ReadOptions) -> list[tuple[str, str]]:
    renames = []
    for pair in options.map:
        old, equals, new = pair.rpartition("=")
        if not equals or not normalize_name(new):
            raise InputError(t"{Option('map', pair)} must be COLUMN=NAME, as in {Option('map', 'Test 1=mark1')}.")
        renames.append((old.strip(), new.strip()))
    return renames


def _rename_columns(
    contents: Contents, renames: list[tuple[str, str]], source: str
) -> tuple[list[str] | None, list[str] | None]:
    """The header, and the names after `renames`. A table with no header can have its columns named by number."""
    if contents.header is None and not renames:
        return None, None
    typed = [name.strip() for name in contents.header or [""] * contents.head.frame.width]
    if not renames:
        return contents.header, typed
    # A column that is mapped to a name takes it over from any column that had it.
    taken = {normalize_name(new) for _, new in renames}
    keys = [normalize_name(name) for name in typed]
    names = [f"{name} (replaced)" if key in taken else name for name, key in zip(typed, keys, strict=True)]
    for old, new in renames:
        found = [index for index, name in enumerate(typed) if name == old]
        if not found and (number := _COLUMN_NUMBER.fullmatch(old)):
            found = [int(number[1]) - 1] if int(number[1]) <= len(typed) else []
        elif contents.header is None:
            raise InputError(
                t"{source} has no header row, so {Option('map')} has nothing to rename. "
                t"Name the columns with {Option('columns', 'a,b,c')}."
            )
        elif not found:
            old_key = normalize_name(old)
            found = [index for index, key in enumerate(keys) if key == old_key]
        if len(found) != 1:
            count = "several columns" if found else "no column"
            message = Message(t"{source} has {count} {old!r} for {Option('map')}. It has: {format_list(typed, 40)}.")
            raise InputError(Problem(message, "unknown_column", context={"name": old, "found": typed}))
        names[found[0]] = new
    return contents.header or names, names
