"""The field of a column, from its values and its keys in the config."""

from collections.abc import Mapping, Sequence

from logitserve.messages import Message, MessageLike, Option
from logitserve.model.features import Category, Feature, Number
from logitserve.model.names import format_list, format_row_count
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.columns import make_column_error
from logitserve.training.schema.dates import infer_date
from logitserve.training.schema.levels import MIN_LEVEL_ROWS, LevelCounts, build_category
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
    levels = build_category(label, counts, missing, config, pooled=isinstance(previous, Category) and previous.pooled)
    if isinstance(levels, Message):
        return None, levels
    feature, note = levels.feature, ""
    if config.type == "boolean" and feature.type != "boolean":
        raise make_column_error(label, f'{label} is not true and false, or 1 and 0. Set its type to "category".')
    if config.reference is not None:
        keys["reference"] = _find_level(feature, config.reference)
    was_open = isinstance(previous, Category) and previous.unseen_as_missing
    keys["unseen_as_missing"] = not feature.pooled and (was_open or levels.rare_row_count > 0)
    if levels.rare_row_count:
        outcome = "are pooled into one" if feature.pooled else "count as missing"
        note = (
            f"{label}: levels with under {MIN_LEVEL_ROWS} rows or ids are not stored, and {outcome} "
            f"({format_row_count(levels.rare_row_count)})."
        )
    return feature.model_copy(update=keys), note


def _find_level(feature: Category, level: str) -> str:
    if not (index := feature.get_index(level)) < len(feature.levels):
        option = Option("reference", f"{feature.label}={level}")
        message = t"{option} names no stored level. The levels are: {format_list(feature.levels, 40)}."
        raise make_column_error(feature.label, message, "invalid_reference")
    return feature.levels[int(index)]
