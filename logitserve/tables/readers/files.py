"""One file, in whichever format its first bytes show.

To add a format, write a module with a function `read_file(InputFile) -> Contents`, and list it in `_READERS`.
"""

import io
import re
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions
from logitserve.tables.readers.compression import open_compressed
from logitserve.tables.readers.input_file import InputFile
from logitserve.tables.readers.text import RewoundStream
from logitserve.tables.table import Contents

# The first module whose signature matches reads the file. Only that module is imported.
_READERS = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1[^ -~\t\r\n]",  # A header may start with the gene PAR1.
    # .sav, .dta from Stata 13, older .dta, .sas7bdat and .xpt
    "statistical": rb"\$FL[23]@|<stata_dta>|[h-s][\x01\x02]\x01|\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "json_lines": rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*\{\s*")',
    "delimited": rb"",
}


@dataclass(frozen=True)
class FileReader:
    options: ReadOptions
    expected: Collection[str]  # normalised names
    limits: Limits | None = None
    is_distributed: bool = False

    def read_path(self, path: Path, resources: ExitStack, source: str) -> Contents:
        try:
            file = resources.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {source}: {error.strerror}.") from None
        return self.read_stream(file, resources, source, path.resolve() if path.is_file() else None)

    def read_stream(self, file: IO[bytes], resources: ExitStack, source: str, path: Path | None = None) -> Contents:
        """`path` names a regular file with the same bytes."""
        start = file.read(4096)
        if decompressed := open_compressed(start, file, source):
            file, path = decompressed, None
            start = file.read(4096)
        name = next(name for name, signature in _READERS.items() if re.match(signature, start))
        if self.options.sheet is not None and name != "workbook":
            raise InputError(t"{source} is no workbook, so it has no sheets. Leave out {Option('sheet')}.")
        stream = io.BufferedReader(RewoundStream(start, file, self.limits))
        opened = InputFile(
            stream, path, source, resources, self.options, self.expected, self.limits, self.is_distributed
        )
        contents: Contents = import_module(f"{__package__}.{name}").read_file(opened)
        return contents
