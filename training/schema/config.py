"""The options of `train`: those of a config file or dict, overridden by flags or keywords."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from logitserve.exceptions import InputError
from logitserve.model.names import format_list
from logitserve.options import Options, parse_options
from logitserve.tables.options import SourceOptions
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.options import ColumnConfig, ColumnOptions

type ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None

_GROUPS = (ColumnOptions, TrainingConfig, SourceOptions)


class _FileKeys(Options):
    """The keys of a config that are in none of `_GROUPS`."""

    data: Any = None
    models_directory: Path | None = None
    column: dict[str, ColumnConfig] = Field(default={})


@dataclass(frozen=True)
class Config:
    data: Any
    models_directory: Path | None
    options: ColumnOptions
    training: TrainingConfig
    reading: SourceOptions
    # The settings of the columns, in ascending precedence. `resolve_roles` merges them, given the table's header.
    file_shorthands: ColumnOptions
    columns: dict[str, ColumnConfig]
    shorthands: ColumnOptions


def load_config(source: ConfigSource, data: Any, options: Mapping[str, Any]) -> Config:
    """`data` and `options` override the keys of `source`. A repeatable option adds to the key's list."""
    is_path = isinstance(source, str | os.PathLike)
    location = os.fspath(source) if isinstance(source, str | os.PathLike) else "config"
    keys = dict(source or {}) if isinstance(source, Mapping | None) else _read_toml(location)
    own, file_columns, file_training, file_reading = (_validate_keys(keys, g, location) for g in (_FileKeys, *_GROUPS))
    columns, training, reading = parse_options(options, *_GROUPS)
    directory = Path(location).parent if is_path else Path()
    is_relative = is_path and isinstance(own.data, str) and own.data != "-" and "://" not in own.data
    return Config(
        data=data if data is not None else str(directory / own.data) if is_relative else own.data,
        models_directory=own.models_directory and directory / own.models_directory,
        options=_merge_options(file_columns, columns),
        training=file_training.override(_extend_lists(file_training, training)),
        reading=_merge_options(file_reading, reading),
        file_shorthands=file_columns,
        columns=own.column,
        shorthands=columns,
    )


def _read_toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None


def _validate_keys(keys: Mapping[str, Any], group: type[Options], location: str) -> Any:
    """`_FileKeys` also gets the keys that no group declares, and rejects them."""
    known = [name for each in _GROUPS for name in each.model_fields]
    names = keys.keys() - known if group is _FileKeys else keys.keys() & group.model_fields
    try:
        return group.model_validate({name: keys[name] for name in names})
    except ValidationError as error:
        messages = []
        for detail in error.errors():
            path, cause = ".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, ").rstrip(".")
            if detail["type"] == "extra_forbidden":
                valid = list(ColumnConfig.model_fields) if len(detail["loc"]) > 1 else [*group.model_fields, *known]
                cause = f"Unknown key. The keys are: {format_list(valid, 60)}"
            messages.append(": ".join(filter(None, [location, path, f"{cause}."])))
        raise InputError(*messages) from None


def _extend_lists[T: Options](base: T, given: T) -> T:
    lists = {name: value for name, value in given.model_dump(exclude_unset=True).items() if isinstance(value, list)}
    return given.model_copy(update={name: getattr(base, name) + value for name, value in lists.items()})


def _merge_options[T: Options](base: T, given: T) -> T:
    return base.model_copy(update=_extend_lists(base, given).model_dump(exclude_unset=True))
