"""Reads a large version in a child process.

Checking the digest of a 95 MB `model.json` holds the GIL for seconds, and takes several times the file's size in
memory. The child sends back the checked and migrated model, which is quick to parse.
"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from logitserve.exceptions import CorruptModelError
from logitserve.model.artifact import ModelArtifact
from logitserve.store.versions import StoredModel, read_version

_MAX_IN_PROCESS_BYTES = 4 << 20
_CORRUPT_STATUS = 65


def read_version_without_stalling(directory: Path) -> StoredModel:
    size = 0
    with suppress(OSError):
        size = (directory / "model.json").stat().st_size
    if size <= _MAX_IN_PROCESS_BYTES:
        return read_version(directory)
    # -P keeps the working directory, which may hold anything, off the module path.
    child = subprocess.run([sys.executable, "-P", "-m", __name__, directory], capture_output=True)
    if child.returncode == _CORRUPT_STATUS:
        raise CorruptModelError(child.stdout.decode(errors="replace"))
    if child.returncode:
        raise CorruptModelError(
            f"The process that reads {directory} ended with status {child.returncode}. Check the memory limit."
        )
    return StoredModel(ModelArtifact.model_validate_json(child.stdout), directory)


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(read_version(Path(sys.argv[1])).model.model_dump_json().encode())
    except CorruptModelError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(_CORRUPT_STATUS)
