"""Loads stored versions, one at a time, and remembers which are corrupt."""

import threading
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from time import monotonic

from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.registry.version_reader import read_version_without_stalling
from logitserve.exceptions import CorruptModelError
from logitserve.store.versions import Store, StoredModel

_RETRY_SECONDS = 300  # A read error on a network mount may pass with no change to the file.


class VersionLoader:
    """Its methods block, so call them in a thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._failures: dict[Path, tuple[object, str]] = {}  # the file's signature, and the error message
        self._training_times: dict[Path, datetime] = {}

    def load(self, name: str, version: str | None = None) -> LoadedModel:
        version = self._store.get_current_version(name) if version is None else version
        directories = {directory.name: directory for directory in self._store.list_version_directories(name)}
        # For an unknown version, the store raises the error that says so.
        return LoadedModel(
            self._read_version(directories[version]) if version in directories else self._store.load(name, version)
        )

    def list_versions(self, loaded: LoadedModel) -> dict[str, datetime]:
        """Return the training time of each stored version that loads, newest first. Each is read only once."""
        times = {loaded.version: loaded.model.trained_at}
        for directory in self._store.list_version_directories(loaded.model.name):
            with suppress(CorruptModelError):
                times[directory.name] = (
                    self._training_times.get(directory) or self._read_version(directory).model.trained_at
                )
        return dict(sorted(times.items(), key=lambda item: item[1], reverse=True))

    def _read_version(self, directory: Path) -> StoredModel:
        with self._lock:
            signature = (_get_file_signature(directory / "model.json"), monotonic() // _RETRY_SECONDS)
            if (failure := self._failures.get(directory)) and failure[0] == signature:
                raise CorruptModelError(failure[1])
            try:
                stored = read_version_without_stalling(directory)
            except CorruptModelError as error:
                self._failures[directory] = signature, str(error)
                raise
            self._training_times[directory] = stored.model.trained_at
            return stored


def _get_file_signature(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
