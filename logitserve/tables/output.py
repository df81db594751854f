"""The file that a command writes: it appears whole or not at all, and is never the input."""

import io
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from logitserve.exceptions import InputError, StorageError
from logitserve.tables.options import OutputFormat
from logitserve.tables.readers.directory import list_files

_FORMATS: dict[str, OutputFormat] = {".xlsx": "xlsx", ".parquet": "parquet", ".pq": "parquet"}
_UNSUPPORTED_SUFFIXES = {".xls", ".xlsm", ".ods", ".json", ".jsonl", ".tsv", ".gz", ".bz2", ".xz", ".zst", ".zip"}


def choose_output_format(name: str | None) -> OutputFormat:
    suffix = Path(name or "").suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"Cannot write {suffix} files. Name a .csv, .xlsx or .parquet file as the output.")
    return _FORMATS.get(suffix, "csv")


@contextmanager
def open_output(name: str | None, source: Any) -> Iterator[IO[bytes]]:
    """Standard output for None or `-`. `source` is the input, as `open_table` takes it."""
    if name is None or name == "-":
        with suppress(io.UnsupportedOperation):
            _check_not_input(os.fstat(sys.stdout.fileno()), source, "Standard output")
        yield sys.stdout.buffer
        return
    path = Path(name)
    if path.exists() and not path.is_file():  # such as /dev/null, which must not be replaced
        with path.open("wb") as file:
            yield file
        return
    if path.exists():
        _check_not_input(path.stat(), source, f"The output {name}")

    path = path.resolve()
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
        partial.replace(path)
    except OSError as error:
        raise StorageError(f"Cannot write {name}: {error.strerror or error}.") from None
    finally:
        partial.unlink(missing_ok=True)


def _check_not_input(output: os.stat_result, source: Any, description: str) -> None:
    """Replacing the input would lose it, and appending to it would never end."""
    if not stat.S_ISREG(output.st_mode) or not isinstance(source, str | os.PathLike):
        return
    if (name := os.fspath(source)) == "-":
        inputs = [os.fstat(sys.stdin.fileno())]
    else:
        name = name.removeprefix("sqlite:///")
        inputs = [path.stat() for path in list_files(name) or [Path(name)] if path.exists()]
    if any(os.path.samestat(output, each) for each in inputs):
        raise InputError(f"{description} is the input, which is never changed. Write to another file.")
