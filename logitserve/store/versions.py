"""Reading the store: `<directory>/<name>/<version>/model.json`, and `<directory>/<name>/current`."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import orjson
from pydantic import ValidationError

from logitserve.exceptions import CorruptModelError, InputError, NotFoundError
from logitserve.messages import Option
from logitserve.model.artifact import FORMAT_VERSION, ModelArtifact
from logitserve.model.names import format_list, truncate_text
from logitserve.store.migrations import migrate_document

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
VERSION = re.compile(r"[0-9a-f]{12}")

type Directory = str | os.PathLike[str] | None


@dataclass(frozen=True)
class StoredModel:
    model: ModelArtifact
    directory: Path

    @property
    def version(self) -> str:
        return self.directory.name

    def read_files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.directory.iterdir() if path.is_file()}


def compute_digest(document: object) -> str:
    """A digest of the parsed `model.json`: corruption changes it, and other line ends do not."""
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:12]


def get_bundled_directory() -> Path:
    """The models that ship with logitserve: inside the package in a wheel, and `models` in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return installed if (installed := package / "bundled_models").is_dir() else package.parent / "models"


@dataclass(frozen=True)
class Store:
    """Directories of models. Each name is looked up in them in turn, and training writes to the first."""

    directories: tuple[Path, ...]

    @classmethod
    def from_directory(cls, directory: Directory) -> Self:
        """`directory` or LOGITSERVE_MODELS alone; else `./models`, and behind it the bundled models."""
        directory = os.environ.get("LOGITSERVE_MODELS") if directory is None else directory
        if directory == "":
            option = Option("models_directory")
            raise InputError(t"{option} or LOGITSERVE_MODELS is empty. Name a directory, or omit it.")
        directories = [Path(directory)] if directory else [Path("models"), get_bundled_directory()]
        return cls(tuple(dict.fromkeys(directory.resolve() for directory in directories)))

    def list_names(self) -> list[str]:
        """Every model that has a version, whether or not one is served."""
        found = (path.parent.parent.name for f in self.directories for path in f.glob("*/*/model.json"))
        return sorted({name for name in found if NAME.fullmatch(name)})

    def list_served_names(self) -> list[str]:
        found = (path.parent.name for directory in self.directories for path in directory.glob("*/current"))
        return sorted({name for name in found if NAME.fullmatch(name)})

    def get_current_version(self, name: str) -> str | None:
        """The version that is served, if any is."""
        for path in self._find_paths(name, "current"):
            version = path.read_text(errors="replace").strip()
            if not VERSION.fullmatch(version):
                raise CorruptModelError(f"{path} names no version. Set it with: logitserve promote {name} VERSION")
            if not self._find_paths(name, version):
                raise CorruptModelError(f"{path} names version {version}, which is not in {path.parent}.")
            return version
        return None

    def load(self, name: str, version: str | None = None) -> StoredModel:
        if version is None:
            version = self.get_current_version(name)
        if version is None:
            if name in self.list_names():
                raise NotFoundError(f"No version of {name} is promoted. List them with: logitserve models {name}")
            raise NotFoundError(
                f"There is no model {truncate_text(name)!r}. Models: {format_list(self.list_names()) or 'none'}."
            )
        for directory in self._find_paths(name, version) if VERSION.fullmatch(version) else []:
            return read_version(directory)
        raise NotFoundError(
            f"{name} has no version {truncate_text(version)!r}. List them with: logitserve models {name}"
        )

    def find_served(self, name: str) -> ModelArtifact | None:
        """The served version, if there is one and it loads."""
        with suppress(NotFoundError, CorruptModelError):
            return self.load(name).model
        return None

    def list_version_directories(self, name: str) -> list[Path]:
        found = (path for parent in reversed(self._find_paths(name)) for path in parent.iterdir())
        return list({path.name: path for path in found if VERSION.fullmatch(path.name)}.values())

    def load_versions(self, name: str) -> list[StoredModel]:
        """The versions that open, newest first."""
        found = []
        for directory in self.list_version_directories(name):
            with suppress(CorruptModelError):
                found.append(read_version(directory))
        return sorted(found, key=lambda stored: stored.model.trained_at, reverse=True)

    def _find_paths(self, name: str, *parts: str) -> list[Path]:
        paths = (directory.joinpath(name, *parts) for directory in self.directories if NAME.fullmatch(name))
        return [path for path in paths if path.exists()]


def read_version(directory: Path) -> StoredModel:
    """Open one version, and check it against its digest. This runs no code from the directory."""
    path = directory / "model.json"
    remedy = "Restore it, train again, or promote another version."
    try:
        document = orjson.loads(path.read_bytes())
    except OSError as error:
        raise CorruptModelError(f"{path} cannot be read: {error.strerror}. {remedy}") from None
    except ValueError:
        raise CorruptModelError(f"{path} is corrupt: it is not JSON. {remedy}") from None

    format_version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(format_version, int) and format_version > FORMAT_VERSION:
        raise CorruptModelError(
            f"{path} has format version {format_version}, which is newer than this logitserve reads "
            f"({FORMAT_VERSION}). Upgrade logitserve."
        )
    if compute_digest(document) != directory.name:
        raise CorruptModelError(f"{path} is corrupt: its contents do not match its version. {remedy}")
    try:
        model = ModelArtifact.model_validate(migrate_document(document))
    except ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(map(str, problem["loc"]))
        raise CorruptModelError(f"{path} is corrupt: {location}: {problem['msg']}. {remedy}") from None
    if model.name != directory.parent.name:
        raise CorruptModelError(f"{path} holds the model {model.name}. Name its directory so, or train again.")
    return StoredModel(model, directory)
