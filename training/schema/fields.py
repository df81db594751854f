"""The field of a column, from its values and its keys in the config."""

from collections.abc import Mapping, Sequence

import polars as pl

from logitserve.messages import Message, MessageLike, Option
from logitserve.model.features import Category, Feature, Number
from logitserve.model.names import format_list
from logitserve.tables.decoder import map_distinct
from logitserve.training.data import pooling
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.dates import infer_date
from logitserve.training.schema.levels import build_category
from logitserve.training.schema.options import ColumnConfig
from logitserve.training.schema.questions import make_column_error
from logitserve.training.schema.row_decoder import RowDecoder


def build_feature(
    column: ColumnProfile,
    config: ColumnConfig,
    counts: pl.DataFrame | None,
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
        transform = None if config.cuts else config.transform  # Steps are the same on any scale.
        return Number(missing=missing, unit=column.unit, transform=transform, **keys), ""
    if config.number_keys:
        raise make_column_error(label, f"{label} is a category, so it cannot have the key {config.number_keys[0]}.")
    feature, note = build_category(label, counts, config, previous, missing=missing, **keys)
    if feature and config.type == "boolean" and feature.type != "boolean":
        raise make_column_error(label, f'{label} is not true and false, or 1 and 0. Set its type to "category".')
    if feature and config.reference is not None:
        if not (index := feature.get_index(config.reference)) < len(feature.levels):
            option = Option("reference", f"{label}={config.reference}")
            message = t"{option} names no stored level. The levels are: {format_list(feature.levels, 40)}."
            raise make_column_error(label, message, "invalid_reference")
        feature = feature.model_copy(update={"reference": feature.levels[int(index)]})
    return feature, note


def pool_categories(
    rows: RowDecoder, counts: Mapping[int, pl.DataFrame], max_weights: int
) -> Mapping[int, tuple[Feature, MessageLike]]:
    """Each category that loses levels to `max_weights`, with a note. `counts` comes from `count_levels`."""
    features, level_counts, changes = rows.features, {}, {}
    for index, feature in features.items():
        if isinstance(feature, Category):
            levels = map_distinct(counts[index]["text"], feature.decode_text)
            level_counts[feature.name] = pooling.count_levels(feature, levels, counts[index]["count"].to_numpy())
    kept = pooling.pool_levels(list(features.values()), level_counts, len(rows.spelling), max_weights)
    for index, new in zip(features, kept, strict=True):
        if new is not features[index] and isinstance(new, Category):
            note = Message(
                t"{new.label}: the commonest {len(new.levels):,} of {len(level_counts[new.name]):,} levels are kept, "
                t"and the others are pooled into one, to stay within {Option('max_weights', max_weights)}."
            )
            changes[index] = new, note
    return changes
