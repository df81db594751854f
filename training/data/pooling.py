"""Categories with more levels than `max_weights` allows: the commonest are kept, and the others are pooled."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from logitserve.model.features import Booleans, Category, Feature, Floats

_MIN_KEPT_LEVELS = 20  # A model that is too large even so is rejected, rather than stripped of its categories.
_CURVE_COLUMNS = 18  # left free for each other field, so that the search can give it a curve
_MAX_CURVE_SHARE = 0.25


def count_levels(category: Category, indices: Floats, counts: Floats) -> Floats:
    """The number of rows at each of the category's `levels`, where `counts` rows hold each of `indices`."""
    level_count = len(category.levels)
    return np.bincount(np.fmin(indices, level_count).astype(np.intp), counts, level_count + 1)[:-1].astype(float)


def pool_levels(
    features: Sequence[Feature], level_counts: Mapping[str, Floats], class_count: int, max_weights: int
) -> list[Feature]:
    """`level_counts` has the result of `count_levels` for each category, by its name."""
    categories = [feature for feature in features if isinstance(feature, Category)]
    # Any field may have a column for missing values, beside its line or its pooled level.
    level_budget = max_weights // (class_count - 1) - 2 * len(features)
    if not categories or sum(len(category.levels) for category in categories) <= level_budget:
        return list(features)
    level_budget -= min(_CURVE_COLUMNS * (len(features) - len(categories)), int(_MAX_CURVE_SHARE * level_budget))
    priorities = np.concatenate([_prioritize_levels(each, level_counts[each.name]) for each in categories])
    is_kept = np.isinf(priorities)
    is_kept[np.argsort(-priorities, kind="stable")[: max(level_budget, 0)]] = True
    masks = np.split(is_kept, np.cumsum([len(category.levels) for category in categories[:-1]]))
    pooled = {each.name: _keep_levels(each, mask) for each, mask in zip(categories, masks, strict=True)}
    return [pooled.get(feature.name, feature) for feature in features]


def _prioritize_levels(category: Category, counts: Floats) -> Floats:
    """The row counts, with infinity for each level that must be kept."""
    priorities = counts.astype(float)
    priorities[np.argsort(-counts, kind="stable")[:_MIN_KEPT_LEVELS]] = np.inf
    priorities[category.levels.index(category.reference)] = np.inf
    return priorities


def _keep_levels(category: Category, is_kept: Booleans) -> Category:
    if is_kept.all():
        return category
    # A copy would keep the cached indices of the old levels.
    keys = {"levels": list(compress(category.levels, is_kept)), "pooled": True, "unseen_as_missing": False}
    return Category.model_validate(category.model_dump() | keys)
