"""The options of `train`: those of a config file or dict, overridden by flags or keywords. They are stored as TOML."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field, ValidationError

from logitserve.exceptions import InputError
from logitserve.model.names import format_list
from logitserve.options import Options, parse_options
from logitserve.tables.options import SourceOptions
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.options import ColumnConfig, ColumnOptions

type ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None


class ConfigFile(ColumnOptions, TrainingConfig, SourceOptions):
    data: Any = None
    models_directory: Path | None = None
    column: dict[str, ColumnConfig] = Field(default={})


@dataclass(frozen=True)
class Config:
    """`options`, `training` and `reading` are merged. `resolve_roles` merges the columns of `file` and `flags`."""

    data: Any
    options: ColumnOptions
    training: TrainingConfig
    reading: SourceOptions
    file: ConfigFile
    flags: ColumnOptions

    def format_toml(self, names: Sequence[str] = (), columns: Sequence[ColumnConfig] = (), **keys: Any) -> str:
        """The options that were given, `keys`, and a table for each of `columns`. A path or address is left out."""
        options = {
            "data": None,
            **self.options.model_dump(include={"target", "positive", "description"}),
            **self.training.model_dump(exclude_unset=True),
            **self.reading.model_dump(exclude_unset=True, exclude={"query", "scheduler"}),
            **keys,
        }
        settings = zip(names, (column.model_dump(exclude_defaults=True) for column in columns), strict=True)
        options["column"] = {name: each for name, each in settings if each and name and names.count(name) == 1}
        return tomli_w.dumps({key: value for key, value in options.items() if value not in (None, [], {})})


def load_config(source: ConfigSource, data: Any, options: Mapping[str, Any]) -> Config:
    """`data` and `options` override the keys of `source`. A repeatable option adds to the key's list."""
    if isinstance(source, Mapping | None):
        file = validate_keys(ConfigFile, source or {}, "config")
    else:
        file = validate_keys(ConfigFile, _read_toml(Path(source)), os.fspath(source))
    flags, training, reading = parse_options(options, ColumnOptions, TrainingConfig, SourceOptions)
    merged = _merge_flags(file, flags), _merge_flags(file, training), _merge_flags(file, reading)
    return Config(file.data if data is None else data, *merged, file, flags)


def validate_keys[T: Options](group: type[T], keys: Mapping[str, Any], location: str) -> T:
    try:
        return group.model_validate(keys)
    except ValidationError as error:
        messages = []
        for detail in error.errors():
            path, cause = ".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, ").rstrip(".")
            if detail["type"] == "extra_forbidden":
                known = (ColumnConfig if len(detail["loc"]) > 1 else group).model_fields
                cause = f"Unknown key. The keys are: {format_list(list(known), 60)}"
            messages.append(": ".join(filter(None, [location, path, f"{cause}."])))
        raise InputError(*messages) from None


def _read_toml(path: Path) -> dict[str, Any]:
    """A path in the file is relative to it."""
    try:
        keys = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    for key in ("data", "models_directory"):
        if isinstance(value := keys.get(key), str) and value != "-" and "://" not in value:
            keys[key] = str(path.parent / value)
    return keys


def _merge_flags[T: Options](file: ConfigFile, flags: T) -> T:
    base = flags.model_validate(file.model_dump(include=set(type(flags).model_fields), exclude_unset=True))
    lists = {key: getattr(base, key) + value for key, value in flags if value and isinstance(value, list)}
    return base.apply_overrides(flags.model_copy(update=lists))
