"""The settings of each column of a table, from the config and from the flags that are its shorthands."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.names import format_list
from logitserve.options import make_option_error
from logitserve.tables.table import Table
from logitserve.training.schema.config import Config, validate_keys
from logitserve.training.schema.options import ColumnConfig, ColumnOptions, Role

type _Layer = dict[int, dict[str, Any]]  # the keys of each column, by its index

_SINGLE_ROLES: list[Role] = ["count", "weight", "time"]
SHORTHANDS: dict[str, dict[str, Any]] = {
    "drop": {"role": "ignore"},
    "id": {"role": "id"},
    **{role: {"role": role} for role in _SINGLE_ROLES},
    "keep": {"keep": True},
    "category": {"type": "category", "keep_rare_levels": True},
    "date": {"role": "feature", "type": "date"},
}


@dataclass(frozen=True)
class Roles:
    """`target`, `count`, `weight` and `time` are indices into `columns`."""

    target: int
    columns: list[ColumnConfig]
    count: int | None
    weight: int | None
    time: int | None

    def is_reserved(self, index: int) -> bool:
        """Whether the column is the target, a weight or the time. The time may be kept as a feature too."""
        is_time = index == self.time and not self.columns[index].is_kept
        return is_time or index in (self.target, self.count, self.weight)


def resolve_roles(table: Table, config: Config, target: int) -> Roles:
    names = table.names or []
    settings: list[dict[str, Any]] = [{} for _ in names]
    _apply_layer(settings, {index: keys._asdict() for index, keys in table.declarations.items()})
    _apply_layer(settings, _expand(table, config.file, settings))
    tables = {table.require_column(name, "config"): keys for name, keys in config.file.column.items()}
    _apply_layer(settings, {index: keys.model_dump(exclude_unset=True) for index, keys in tables.items()})
    _apply_layer(settings, _expand(table, config.flags, settings))
    if settings[target].pop("role", "feature") != "feature":
        raise _make_conflict_error(names[target])
    indices = {role: [i for i, keys in enumerate(settings) if keys.get("role") == role] for role in _SINGLE_ROLES}
    for role, found in indices.items():
        if len(found) > 1:
            raise InputError(f"Only one column can have the role {role}, got {format_list([names[i] for i in found])}.")
    columns = [validate_keys(ColumnConfig, keys, name) for name, keys in zip(names, settings, strict=True)]
    return Roles(target, columns, *(next(iter(found), None) for found in indices.values()))


def _apply_layer(settings: list[dict[str, Any]], layer: _Layer) -> None:
    """The layer takes over each role that it assigns, and its `keep` overrules an earlier exclusion."""
    assigned = {keys.get("role") for keys in layer.values()} & {"id", *_SINGLE_ROLES}
    for index, keys in enumerate(settings):
        given = layer.get(index, {})
        if keys.get("role") in assigned:
            keys["role"] = "ignore"
        if keys.get("role") in ("id", "ignore") and (given.get("keep") or given.get("keep_rare_levels")):
            del keys["role"]
        keys |= given


def parse_shorthand(option: str, value: str) -> tuple[str, dict[str, Any]]:
    """The column that a flag names, and the keys that it stands for."""
    name, separator, date_format = value.partition("=%") if option in ("date", "time") else (value, "", "")
    return name, SHORTHANDS[option] | ({"format": f"%{date_format}"} if separator else {})


def _expand(table: Table, options: ColumnOptions, settings: list[dict[str, Any]]) -> _Layer:
    """`settings` hold the earlier layers."""
    layer: _Layer = defaultdict(dict)
    for option in SHORTHANDS:
        value = getattr(options, option)
        for each in [value] if isinstance(value, str) else value or []:
            name, keys = parse_shorthand(option, each)
            previous = layer[index := table.require_column(name, option)]
            if option == "date" and (settings[index] | previous).get("role") == "time":  # It is a feature too.
                previous |= keys | {"role": "time", "keep": True}
                continue
            # Another role replaces --drop, and --keep adds to it.
            if "role" in previous and (previous["role"] == "ignore") != ("role" in keys) and option != "drop":
                raise _make_conflict_error(name)
            previous |= keys
    for reference in options.reference:
        index, level = _parse_reference(table, reference)
        layer[index]["reference"] = level
    return layer


def _make_conflict_error(name: str) -> InputError:
    return InputError(f"The options disagree about {name}: they give it two roles. Remove one of them.")


def _parse_reference(table: Table, reference: str) -> tuple[int, str]:
    """Both a column's name and a level may hold an equals sign, so the longest exact name wins."""
    splits = [(reference[:i], reference[i + 1 :]) for i, character in enumerate(reference) if character == "="]
    if not splits:
        raise make_option_error("reference", t"{Option('reference', reference)} must have the form COLUMN=LEVEL.")
    name, level = next((split for split in reversed(splits) if split[0] in (table.names or [])), splits[0])
    return table.require_column(name, "reference"), level
