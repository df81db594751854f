"""Writing the store. A version appears whole or not at all, and `current` switches in one step."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from logitserve.exceptions import CorruptModelError, InputError, StorageError
from logitserve.messages import Message, join_messages
from logitserve.model.artifact import ModelArtifact
from logitserve.store.compatibility import find_breaking_changes
from logitserve.store.history import HISTORY_FILE, Promotion
from logitserve.store.versions import NAME, Store, StoredModel, compute_digest, read_version

# Given the served version: each way in which a new one predicts worse.
type RegressionCheck = Callable[[ModelArtifact], list[Message]]


@dataclass(frozen=True)
class Publication:
    """A stored version. `blockers` are the reasons why it was not promoted although that was requested."""

    stored: StoredModel
    promoted: bool
    blockers: list[Message]

    @property
    def version(self) -> str:
        return self.stored.version

    def describe_blockers(self) -> Message:
        return Message(t"It does not replace the served version, because {join_messages('; ', self.blockers)}.")


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a model, because the name becomes a directory and a URL. "
            "Use up to 64 letters, digits, - and _, starting with a letter or digit."
        )


def compute_version(model: ModelArtifact) -> str:
    return compute_digest(json.loads(model.model_dump_json()))


def publish_version(
    store: Store,
    model: ModelArtifact,
    files: Mapping[str, bytes],
    *,
    promote: bool,
    note: str | None = None,
    find_regressions: RegressionCheck | None = None,
) -> Publication:
    """Store `model` with `files`, unless a stored version equals it apart from its time and provenance.

    A `model.json` among `files` is kept, so that a version that is copied from another store stays that version.
    """
    with _lock_model(store, model.name) as model_directory:
        if "model.json" not in files:
            files = {"model.json": model.model_dump_json(indent=1).encode() + b"\n", **files}
            if equal := _find_equal_version(store, model.name, json.loads(files["model.json"])):
                model, files = equal.model, equal.read_files()
        version = compute_digest(json.loads(files["model.json"]))
        _write_version(model_directory / version, files)
        blockers = _find_blockers(store, model, version, find_regressions) if promote else []
        if promoted := promote and not blockers:
            _set_current(store, model_directory, version, note)
    return Publication(StoredModel(model, model_directory / version), promoted, blockers)


def promote_version(store: Store, name: str, version: str, note: str | None = None) -> None:
    """Serve a stored version, whether older or newer."""
    stored = store.load(name, version)
    with _lock_model(store, name) as model_directory:
        # A bundled version is copied, so that `current` never points outside its own directory.
        _write_version(model_directory / version, stored.read_files())
        _set_current(store, model_directory, version, note)


def _find_equal_version(store: Store, name: str, document: dict[str, Any]) -> StoredModel | None:
    ignored = dict.fromkeys(["trained_at", "provenance"])
    for directory in store.list_version_directories(name):
        with suppress(OSError, ValueError, TypeError, CorruptModelError):  # A corrupt version equals none.
            if json.loads((directory / "model.json").read_bytes()) | ignored == document | ignored:
                return read_version(directory)
    return None


def _find_blockers(
    store: Store, model: ModelArtifact, version: str, find_regressions: RegressionCheck | None
) -> list[Message]:
    try:
        if store.get_current_version(model.name) in (None, version):
            return []
        served = store.load(model.name).model
    except CorruptModelError as error:
        return [Message("it cannot be compared with the served version: ", error.message)]
    return [*find_breaking_changes(served, model), *(find_regressions(served) if find_regressions else [])]


@contextmanager
def _lock_model(store: Store, name: str) -> Iterator[Path]:
    from filelock import FileLock  # It imports asyncio, which `score` does not need.

    check_name(name)
    model_directory = store.directories[0] / name
    try:
        model_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(model_directory / ".lock"):
            yield model_directory
    except OSError as error:
        raise StorageError(
            f"Cannot write to {model_directory}: {error.strerror}. The served version is unchanged."
        ) from None


def _write_version(directory: Path, files: Mapping[str, bytes]) -> None:
    if directory.exists():
        return
    staging = directory.with_name(".staging")
    shutil.rmtree(staging, ignore_errors=True)  # left by a writer that was killed; this process holds the lock
    try:
        staging.mkdir()
        for name, content in files.items():
            _write_file(staging / name, content)
        staging.rename(directory)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _set_current(store: Store, model_directory: Path, version: str, note: str | None) -> None:
    previous = None
    with suppress(CorruptModelError):
        previous = store.get_current_version(model_directory.name)
    promotion = Promotion(time=datetime.now(UTC), version=version, previous=previous, note=note)
    history = model_directory / HISTORY_FILE
    lines = [*(history.read_bytes().splitlines() if history.exists() else []), promotion.model_dump_json().encode()]
    contents = {HISTORY_FILE: b"\n".join([*lines, b""]), "current": f"{version}\n".encode()}
    # Both files are written before either is replaced, so that a full disk changes neither.
    for name, content in contents.items():
        _write_file(model_directory / f".{name}", content)
    for name in contents:
        (model_directory / f".{name}").replace(model_directory / name)


def _write_file(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
