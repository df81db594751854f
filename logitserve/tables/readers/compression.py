"""Compressed files. A decompressor is imported only for a file that needs it."""

import io
import re
from dataclasses import dataclass
from importlib import import_module
from typing import IO, cast

from logitserve.exceptions import InputError
from logitserve.tables.readers.text import RewoundStream

_MODULES = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]1AY&SY": "bz2",
    rb"\xfd7zXZ\x00": "lzma",
    rb"\x28\xb5\x2f\xfd": "compression.zstd",
}
_ZIP_SIGNATURE = b"PK\x03\x04"
_TABLE_SUFFIXES = (b".csv", b".tsv", b".txt", b".dat", b".data", b".jsonl", b".ndjson")


def open_compressed(start: bytes, rest: IO[bytes], source: str) -> IO[bytes] | None:
    """The uncompressed bytes of the file that begins with `start`; None if it is not compressed."""
    module = next((name for signature, name in _MODULES.items() if re.match(signature, start)), None)
    if module:
        file = import_module(module).open(RewoundStream(start, rest))
    elif start.startswith(_ZIP_SIGNATURE) and _get_first_name(start).lower().endswith(_TABLE_SUFFIXES):
        file = _open_only_member(rest if rest.seekable() else io.BytesIO(start + rest.read()), source)
    else:
        return None
    return cast(IO[bytes], _DecompressedStream(file, source))


def _get_first_name(start: bytes) -> bytes:
    """The name of a zip archive's first member, which tells a zipped table from a workbook."""
    return start[30 : 30 + int.from_bytes(start[26:28], "little")]


def _open_only_member(file: IO[bytes], source: str) -> IO[bytes]:
    import zipfile

    try:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(names) == 1:
            if archive.getinfo(names[0]).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("its method is not Deflate")  # zipfile does not bound the others' output
            return archive.open(names[0])
    except Exception as error:
        raise _make_error(source, error) from None
    raise InputError(f"{source} is a zip archive of {len(names):,} files. Extract the table from it.")


@dataclass(frozen=True)
class _DecompressedStream:
    file: IO[bytes]
    source: str

    def read(self, size: int) -> bytes:
        try:
            return self.file.read(size)
        except Exception as error:  # Each decompressor has exception classes of its own.
            raise _make_error(self.source, error) from None


def _make_error(source: str, error: Exception) -> InputError:
    return InputError(f"{source} cannot be decompressed: {error}.")
