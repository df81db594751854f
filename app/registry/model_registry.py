"""The models in memory, kept in step with the store. A version is loaded completely before it replaces another."""

import asyncio
import os
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from logitserve.app.observability.logs import logger
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.registry.version_loader import VersionLoader
from logitserve.exceptions import CorruptModelError, InputError, LogitserveError, NotFoundError
from logitserve.model.names import format_list, truncate_text
from logitserve.store.versions import Store

_MAX_PINNED_VERSIONS = 8
_MAX_PINNED_BYTES = 64 << 20  # The most recently used version stays, whatever its size.


class Registry:
    def __init__(self, store: Store, shared_directory: Path | None = None) -> None:
        """Workers record the versions that they serve in `shared_directory`."""
        self.store = store
        self.served: dict[str, LoadedModel] = {}  # Replaced, never mutated: requests read it while a thread refreshes.
        self.failures: dict[str, str] = {}  # For each model whose promoted version does not load, the reason.
        self._shared_directory = shared_directory
        self._loader = VersionLoader(store)
        self._pinned: OrderedDict[tuple[str, str], LoadedModel] = OrderedDict()
        self._pinned_lock = asyncio.Lock()
        self.list_versions = self._loader.list_versions

    def load_all(self) -> None:
        """Load every promoted version, or raise."""
        served = {name: self._loader.load(name) for name in self.store.list_served_names()}
        if not served:
            raise InputError(
                f"{self.store.directories[0]} holds no model to serve. Train or promote one, or see --models."
            )
        self._replace_served(served)

    def load_shared(self) -> None:
        """Start as one worker of several: with what the others serve, even if the store is corrupt by now."""
        for record in self._shared_directory.glob("*.served") if self._shared_directory else []:
            with suppress(LogitserveError):
                self.served[record.stem] = self._loader.load(record.stem, record.read_text())
        self.refresh()

    def refresh(self) -> None:
        """Follow each model's `current` file. A version that does not load changes nothing."""
        served, failures = {}, {}
        lost_names = {name for name, loaded in self.served.items() if _is_store_lost(loaded)}
        for name in sorted(lost_names.union(self.store.list_served_names())) or self.served:
            if previous := self.served.get(name):
                served[name] = previous
            try:
                if name in lost_names:  # The bundled model of that name must not replace it.
                    raise NotFoundError(f"{served[name].directory} is gone, and its store is empty. Check the mount.")
                if not previous or previous.version != self.store.get_current_version(name):
                    served[name] = self._loader.load(name)
            except (LogitserveError, OSError) as error:
                failures[name] = str(error)
                if failures[name] != self.failures.get(name):
                    fields = {"model": name, "serving": previous and previous.version, "reason": failures[name]}
                    logger.error("A model does not load", extra=fields)
        self.failures = failures
        if served != self.served:
            self._replace_served(served)

    async def load_pinned(self, name: str, version: str | None) -> LoadedModel:
        """A version that is stored, but is not the served one."""
        if version is None:
            raise NotFoundError(
                f"No model {truncate_text(name)!r} is served. Models: {format_list(list(self.served))}."
            )
        key = name, version
        if key not in self._pinned:
            async with self._pinned_lock:
                if key not in self._pinned:
                    self._pinned[key] = await asyncio.to_thread(self._load_for_client, name, version)
                    self._evict_pinned()
        self._pinned.move_to_end(key)
        return self._pinned[key]

    def _load_for_client(self, name: str, version: str) -> LoadedModel:
        try:
            return self._loader.load(name, version)
        except CorruptModelError as error:
            # The reason names a path on this machine, which only the operator may see.
            logger.error("A pinned version does not load", extra={"model": name, "reason": str(error)})
            raise CorruptModelError(f"Version {version} of {name} does not load. The service's log says why.") from None

    def _evict_pinned(self) -> None:
        while len(self._pinned) > 1 and (
            len(self._pinned) > _MAX_PINNED_VERSIONS
            or sum(loaded.estimated_bytes for loaded in self._pinned.values()) > _MAX_PINNED_BYTES
        ):
            self._pinned.popitem(last=False)

    def _replace_served(self, served: dict[str, LoadedModel]) -> None:
        previous, self.served = self.served, served
        for name in previous.keys() - served.keys():
            logger.info("No longer serving", extra={"model": name})
        for name, loaded in served.items():
            if loaded is not previous.get(name):
                fields = {"model": name, "version": loaded.version, "directory": str(loaded.directory)}
                logger.info("Serving", extra=fields)
                if self._shared_directory:
                    record = self._shared_directory / f"{os.getpid()}.tmp"
                    record.write_text(loaded.version)
                    record.replace(self._shared_directory / f"{name}.served")


def _is_store_lost(loaded: LoadedModel) -> bool:
    """A directory that has lost all its models was unmounted or renamed. That is no request to stop serving them."""
    return not loaded.directory.is_dir() and not any(loaded.directory.parents[1].glob("*/current"))
