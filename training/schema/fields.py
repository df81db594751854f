"""The field of a column, from its values and its keys in the config."""

from collections.abc import Mapping, Sequence

from logitserve.messages import MessageLike, Option
from logitserve.model.features import Category, Feature, Number
from logitserve.model.names import format_list
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.columns import make_column_error
from logitserve.training.schema.dates import infer_date
from logitserve.training.schema.levels import LevelCounts, build_category
from logitserve.training.schema.options import ColumnConfig


def build_feature(
    column: ColumnProfile,
    config: ColumnConfig,
    counts: LevelCounts | None,
    missing: Sequence[str],
    served: Mapping[str, Feature],
) -> tuple[Feature | None, MessageLike]:
    """The field and a note, or else None and why the column is excluded. A number has no `counts`."""
    name, label, missing = config.name or column.name, column.label, [*missing, *config.missing]
    previous = served.get(name)
    keys = config.model_dump(include={"description", "reason"}, exclude_none=True)
    keys |= {"name": name, "label": config.label or label, "nullable": previous is not None and previous.nullable}
    keys["column"] = None if keys["label"] == label else label
    if config.declared_type == "date":
        return infer_date(column, config, missing=missing, **keys), ""
    if counts is None:
        if config.reference is not None:
            message = t"{label} has a reference level, but is no category. Pass {Option('category', label)} too."
            raise make_column_error(label, message, "invalid_reference")
        keys |= {"minimum": config.min, "maximum": config.max, "special": sorted(set(config.special or []))}
        # Steps are the same on any scale.
        return Number(
            missing=missing, unit=column.unit, transform=None if config.cuts else config.transform, **keys
        ), ""
    if config.number_keys:
        raise make_column_error(label, f"{label} is a category, so it cannot have the key {config.number_keys[0]}.")
    feature, note = build_category(label, counts, config, previous, missing=missing, **keys)
    if feature and config.type == "boolean" and feature.type != "boolean":
        raise make_column_error(label, f'{label} is not true and false, or 1 and 0. Set its type to "category".')
    if feature and config.reference is not None:
        feature = feature.model_copy(update={"reference": _find_level(feature, label, config.reference)})
    return feature, note


def _find_level(feature: Category, label: str, level: str) -> str:
    if not (index := feature.get_index(level)) < len(feature.levels):
        option = Option("reference", f"{label}={level}")
        message = t"{option} names no stored level. The levels are: {format_list(feature.levels, 40)}."
        raise make_column_error(label, message, "invalid_reference")
    return feature.levels[int(index)]
