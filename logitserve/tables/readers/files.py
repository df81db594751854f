"""One file, in whichever format its first bytes show."""

import codecs
import io
import re
import shutil
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from logitserve.exceptions import InputError, UnsupportedFormatError
from logitserve.messages import Option
from logitserve.tables.options import Limits, ReadOptions
from logitserve.tables.readers.compression import open_compressed
from logitserve.tables.readers.text import RewoundStream
from logitserve.tables.table import Contents

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .xls
_PARQUET_SIGNATURE = re.compile(rb"PAR1[^ -~\t\r\n]")  # A header may start with the gene PAR1.
_JSON_OBJECT = re.compile(rb'\s*\{\s*["}]')


@dataclass(frozen=True)
class FileReader:
    options: ReadOptions
    expected: Collection[str]  # normalised names
    limits: Limits | None = None
    splits_text: bool = False  # whether a file of delimited text becomes partitions that workers can read

    def read_path(self, path: Path, resources: ExitStack, source: str) -> Contents:
        try:
            file = resources.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {source}: {error.strerror}.") from None
        return self.read_stream(file, resources, source, path if path.is_file() else None)

    def read_stream(self, file: IO[bytes], resources: ExitStack, source: str, path: Path | None = None) -> Contents:
        """`path` names a regular file with the same bytes."""
        start = file.read(4096)
        if decompressed := open_compressed(start, file, source):
            file, path = decompressed, None
            start = file.read(4096)
        stream = io.BufferedReader(RewoundStream(start, file, self.limits))
        if start.startswith(_WORKBOOK_SIGNATURES):
            from logitserve.tables.readers.workbook import read_workbook

            return read_workbook(stream.read(), source, self.options, self.expected, self.limits)
        if self.options.sheet is not None:
            raise InputError(t"{source} is no workbook, so it has no sheets. Leave out {Option('sheet')}.")
        if _PARQUET_SIGNATURE.match(start):
            from logitserve.tables.readers.parquet import read_parquet

            contents = read_parquet(
                path.resolve() if path else self._spool_stream(stream, resources), source, self.limits
            )
            contents.is_local = path is None
            return contents
        if _JSON_OBJECT.match(start.removeprefix(codecs.BOM_UTF8)):
            from logitserve.tables.readers.json_lines import read_json_lines

            seekable = resources.enter_context(path.open("rb")) if path else self._spool_stream(stream, resources)
            return read_json_lines(seekable, source, self.limits)
        if re.match(rb'\s*\[\s*\{\s*"', start):
            raise UnsupportedFormatError(f"{source} is a JSON array. Save it as JSON Lines, with one object a line.")
        return self._read_delimited(stream, source, path)

    def _read_delimited(self, stream: IO[bytes], source: str, path: Path | None) -> Contents:
        from logitserve.tables.readers.delimited import read_delimited, split_delimited

        size = path.stat().st_size if path else 0
        contents = read_delimited(stream, source, self.options, self.expected, self.limits, size)
        extends_ascii = contents.encoding and '\r\n"'.encode(contents.encoding) in (b'\r\n"', b'\xef\xbb\xbf\r\n"')
        if self.splits_text and path and extends_ascii and len(contents.head):
            contents.partitions = split_delimited(path, contents)
            contents.is_streamed = contents.is_local = False
        return contents

    def _spool_stream(self, stream: IO[bytes], resources: ExitStack) -> IO[bytes]:
        """A seekable copy. An upload is bounded, and never reaches the disk."""
        copy: IO[bytes] = io.BytesIO() if self.limits else resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        return copy
