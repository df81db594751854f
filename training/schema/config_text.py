"""A config as TOML."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from logitserve.training.schema.config import Config
from logitserve.training.schema.options import ColumnConfig


def format_config(config: Config, names: Sequence[str], columns: Sequence[ColumnConfig], **keys: Any) -> str:
    """The config that a version stores. It has no path or address."""
    tables = [format_column(name, column) for name, column in zip(names, columns, strict=True) if is_key(name, names)]
    return "\n".join([format_options(config, **keys), *filter(None, tables)])


def format_options(config: Config, **keys: Any) -> str:
    """`keys`, and the options that were given, apart from the shorthands for columns."""
    options = {
        **config.options.model_dump(include={"target", "positive", "description"}),
        **config.training.model_dump(exclude_unset=True),
        **config.reading.model_dump(exclude_unset=True, exclude={"query", "scheduler"}),
    }
    return format_keys({"data": None} | options | keys)


def format_column(name: str, column: ColumnConfig) -> str:
    keys = column.model_dump(exclude_defaults=True)
    return tomli_w.dumps({"column": {name: keys}}) if keys else ""


def format_keys(keys: Mapping[str, Any]) -> str:
    return tomli_w.dumps({key: value for key, value in keys.items() if value not in (None, [])})


def is_key(name: str, names: Sequence[str]) -> bool:
    """Whether `name` identifies one column."""
    return bool(name) and names.count(name) == 1
