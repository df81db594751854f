"""What a reader is given: one file, after any decompression, and the options for reading it."""

import io
import shutil
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions


@dataclass(frozen=True)
class InputFile:
    stream: IO[bytes]
    path: Path | None  # of a regular file with the same bytes
    source: str  # its name in messages
    resources: ExitStack  # closed with the table
    options: ReadOptions
    expected: Collection[str]  # normalised names that its header may hold
    limits: Limits | None  # None unless it is an upload
    is_distributed: bool  # whether it should be split into partitions that workers can read

    def open_seekable(self) -> IO[bytes]:
        """Return the file, or else a copy of the stream. An upload is bounded, and never reaches the disk."""
        if self.path:
            return self.resources.enter_context(self.path.open("rb"))
        copy: IO[bytes] = io.BytesIO() if self.limits else self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self.stream, copy)
        copy.seek(0)
        return copy
