"""What a new version records of its origin."""

import hashlib
import os
from pathlib import Path

from logitserve.model.artifact import Provenance


def create_provenance(source: object, parent: str | None = None) -> Provenance:
    """`source` is the table that the version was made from, in any form that the Python API takes."""
    from importlib.metadata import version  # It takes 25 ms.

    return Provenance(data_sha256=_hash_file(source), logitserve_version=version("logitserve"), parent=parent)


def _hash_file(source: object) -> str | None:
    if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
        return None
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
